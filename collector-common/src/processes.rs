//! Defines what the kernel programs tell about a process, beyond its key and name.

use bytemuck::{Pod, Zeroable};

/// Where a process came from, and how it ended.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
pub struct Lifecycle {
    /// When its last thread exited, by the monotonic clock, or zero.
    pub ended_ns: u64,
    /// Its parent's pid in the reader's namespace.
    pub parent_pid: u32,
    /// Its status, as `wait` gives it.
    pub wait_status: u16,
    /// The bits of [`event`] that have happened to the thread.
    pub events: u8,
    /// The low byte of the exec id at the time of `events`. A snapshot can find them beside the next program's key.
    pub exec_id: u8,
}

/// The bits of [`Lifecycle::events`].
pub mod event {
    /// The process was forked during the collection, and still ran its parent's program.
    pub const FORKED: u8 = 1;
    /// An exec replaced the program.
    pub const REPLACED: u8 = 2;
    /// The thread exited.
    pub const EXITED: u8 = 4;
}

impl Lifecycle {
    /// The events that happened in the program with this exec id.
    #[inline(always)]
    pub fn events_in(&self, exec_id: u32) -> u8 {
        if self.exec_id == exec_id as u8 { self.events } else { 0 }
    }

    /// Adds an event in the program with this exec id.
    #[inline(always)]
    pub fn note(&mut self, event: u8, exec_id: u32) {
        (self.events, self.exec_id) = (self.events_in(exec_id) | event, exec_id as u8);
    }
}

/// Arguments are cut after this many bytes.
pub const ARGUMENT_BYTES: usize = 4096;
/// The size of the ring buffer that carries arguments.
pub const ARGUMENT_RING_BYTES: u32 = 4 << 20;

/// The start of a message with a process's arguments. They follow, each ended by a zero.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct ArgumentsHeader {
    /// When the process was created.
    pub start_ns: u64,
    /// Its pid in the reader's namespace.
    pub pid: u32,
    /// Its exec id.
    pub exec_id: u32,
    /// Their length. If it is more than [`ARGUMENT_BYTES`], the rest is not in the message.
    pub length: u64,
}
