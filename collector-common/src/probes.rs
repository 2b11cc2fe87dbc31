//! What the probe programs and user space tell each other.

use bytemuck::{Pod, Zeroable};

use crate::record::ProcessKey;

/// What a hook in a runtime stands for. It is the hook's cookie.
///
/// Only [`GcEdge::End`] adds anything up, and only once after a beginning. So a file that is hooked
/// twice, as when a program execs itself, still counts each collection once.
#[repr(u64)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GcEdge {
    /// A pause begins, and is a collection.
    BeginCollection,
    /// A pause begins, and may not complete a collection.
    BeginPause,
    /// The present pause completes a collection.
    Collection,
    /// The present pause is not the collector's.
    Cancel,
    /// The present pause ends.
    End,
}

/// How the names of the libraries that hold a runtime begin.
pub const RUNTIME_LIBRARIES: [&[u8]; 3] = [b"libjvm.", b"libnode.", b"libpytho"];

/// The key in the `HELD` map whose presence allows processes to be held.
pub const MAY_HOLD: u64 = 0;

/// What tells one content of a file from the next, in the kernel and to `stat` alike.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct FileVersion {
    /// Its length.
    pub bytes: u64,
    /// The low bits of the second in which it was last written.
    pub modified_s: u32,
    /// The nanosecond within that.
    pub modified_ns: u32,
}

/// A file as the kernel programs know it.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct FileId {
    /// The address of its inode. Device and number are ambiguous between snapshots of a volume.
    pub inode: u64,
    /// Its content.
    pub version: FileVersion,
}

/// The values of [`ProcessEvent::kind`].
pub mod event_kind {
    /// The process is a new child of `parent`.
    pub const FORKED: u16 = 1;
    /// The process has begun to run `file`.
    pub const EXECUTED: u16 = 2;
    /// The process maps `file`, one of the [`RUNTIME_LIBRARIES`](super::RUNTIME_LIBRARIES).
    pub const LOADED: u16 = 3;
    /// The process, which was in the `AWAITED` map, has started a thread.
    pub const THREADED: u16 = 4;
    /// The process is a new child that borrows its parent's memory until it execs.
    pub const VFORKED: u16 = 5;
}

/// A process in scope has new code.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct ProcessEvent {
    /// One of [`event_kind`].
    pub kind: u16,
    /// Flag: the process was sent SIGSTOP, and waits for SIGCONT.
    pub held: u16,
    /// The process's descriptor for `file` if that is yet to be mapped, or else -1.
    pub descriptor: i32,
    /// The monotonic time.
    pub at_ns: u64,
    /// The process.
    pub process: ProcessKey,
    /// See [`event_kind::FORKED`].
    pub parent: ProcessKey,
    /// See [`event_kind::EXECUTED`] and [`event_kind::LOADED`].
    pub file: FileId,
}

impl ProcessEvent {
    /// The key in the `HELD` map. Its low half is the pid, and its high half keeps the release of
    /// one hold from erasing the next.
    pub const fn ticket(&self) -> u64 {
        self.at_ns << 32 | self.process.pid as u64
    }
}

const _: () = assert!(size_of::<ProcessEvent>() == 88);
