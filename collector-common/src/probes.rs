//! Defines the cookies, map keys and events that the probe programs and user space exchange.

use bytemuck::{Pod, Zeroable};

use crate::record::ProcessKey;

/// The meaning of a hook in a runtime's garbage collector. It is the hook's cookie.
///
/// Only [`GcEdge::End`] adds to the counts, and only once per pause. So a file that is hooked twice, as when a
/// program execs itself, still counts each collection once.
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

/// The name prefixes of the libraries that contain a runtime.
pub const RUNTIME_LIBRARIES: [&[u8]; 3] = [b"libjvm.", b"libnode.", b"libpytho"];

/// The key in the `HELD` map whose presence allows processes to be held.
pub const MAY_HOLD: u64 = 0;

/// Distinguishes the versions of a file, by fields that both the kernel programs and `stat` can read.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct FileVersion {
    /// Its length.
    pub bytes: u64,
    /// The low bits of its modification time, in seconds.
    pub modified_s: u32,
    /// The nanoseconds of its modification time.
    pub modified_ns: u32,
}

/// A file as the kernel programs know it.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct FileId {
    /// The address of its inode. Device and number are ambiguous between snapshots of a volume.
    pub inode: u64,
    /// Its version.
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

/// Reports that a process in scope has new code that may need probes.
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
    /// The key in the `HELD` map. Its low half is the pid. Its high half comes from the time, so that releasing one
    /// hold does not remove the next hold of the same process.
    pub const fn ticket(&self) -> u64 {
        self.at_ns << 32 | self.process.pid as u64
    }
}

const _: () = assert!(size_of::<ProcessEvent>() == 88);
