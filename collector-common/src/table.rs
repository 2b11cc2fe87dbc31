//! Defines the layout of the account table, which user space sizes before the programs load.
//!
//! An entry has three parts: the kernel programs' private state (the *notes*), the record as it is sent, and the
//! notes for the record's optional parts.

use core::mem::offset_of;

use bytemuck::{Pod, Zeroable};

use crate::counters::GroupCounts;
use crate::record::{ProbeCounts, Sums, ThreadId, record_bytes};
use crate::sleeps::Sleeps;

/// The length of the notes that come before the record.
pub const NOTES_BYTES: usize = 88 + 3 * size_of::<Sums>();
/// A cache line. Each slot starts at one.
pub const LINE_BYTES: usize = 64;
/// A slot's number shares a word with its task's address. Slot 0 stays blank.
pub const SLOT_BITS: u32 = 16;
/// The size of the ring buffer. Records may fill half, and the rest is reserved for cgroup events.
pub const RING_BYTES: u32 = 2 << 20;

/// The notes on a task's [`Counters`](crate::counters::Counters).
#[repr(C)]
pub struct CounterNotes {
    /// The instructions at the last switch-out.
    pub slice_start: u64,
    /// The time that had not been measured by then.
    pub unmeasured_ns: u64,
    /// The time on a CPU that was last reported to user space.
    pub reported_on_cpu_ns: u64,
    /// The counts of the fixed events that were last reported.
    pub reported: GroupCounts,
}

/// The notes on a task's [`Probes`](crate::record::Probes).
#[repr(C)]
pub struct ProbeNotes {
    /// The counts that were last reported to user space.
    pub reported: ProbeCounts,
    /// When the present garbage-collection pause began, or zero. The low bit marks a collection.
    pub gc_began_ns: u64,
}

/// The length of an entry.
pub const fn entry_bytes(counters: bool, probes: bool, sleeps: bool) -> usize {
    NOTES_BYTES
        + record_bytes(counters, probes, sleeps)
        + if counters { size_of::<CounterNotes>() } else { 0 }
        + if probes { size_of::<ProbeNotes>() } else { 0 }
}

// An entry is padded to whole lines. With the 64 bytes that a hash map adds, it must not spill into the next slab size.
const _: () = assert!(entry_bytes(false, false, false) + 64 <= 2048 && entry_bytes(true, false, false) + 64 <= 4096);

const _: () = assert!((entry_bytes(false, false, false) + offset_of!(Sleeps, longest_ns)).is_multiple_of(LINE_BYTES));

/// The key of a record that waits in the backlog.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct SegmentId {
    /// The thread that the record belongs to.
    pub thread: ThreadId,
    /// See [`Header::segment`](crate::record::Header::segment).
    pub segment: u64,
}

/// Counts that all CPUs share.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct TableCounts {
    /// The accounts in the table.
    pub accounts: u64,
    /// The records that have ever been put in the backlog.
    pub backlogged: u64,
}
