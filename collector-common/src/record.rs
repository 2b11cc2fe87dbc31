//! What the kernel programs send to user space.
//!
//! An account travels as a [`Header`] and [`Times`], followed by
//! [`Counters`](crate::counters::Counters) and [`Probes`] where those are on. Its values only grow
//! over the thread's whole life, and user space subtracts.

use bytemuck::{Pod, Zeroable};

use crate::bins::Histogram;
use crate::counters::{Counters, Row};

/// The first word of every message.
pub mod kind {
    /// An account, as the task iterator found it.
    pub const SNAPSHOT: u32 = 1;
    /// An account at the end of a segment: what follows belongs to another identity.
    pub const CHECKPOINT: u32 = 2;
    /// An account's last values.
    pub const CLOSE: u32 = 3;
    /// A [`CgroupNews`](super::CgroupNews) of a new cgroup.
    pub const CGROUP_MADE: u32 = 4;
    /// A [`CgroupNews`](super::CgroupNews) of a removed cgroup.
    pub const CGROUP_REMOVED: u32 = 5;
    /// This word alone: threads have changed cgroup, and only a pass of the iterator finds them.
    pub const THREADS_MOVED: u32 = 6;
}

/// The additive figures of a task, indexed by the constants in [`sum`].
pub type Sums = [u64; sum::COUNT];

/// Indices into [`Sums`]. Recordings store them, so new ones go at the end.
pub mod sum {
    /// Time on a CPU.
    pub const CPU_NS: usize = 0;
    /// Time runnable and not on a CPU.
    pub const WAIT_NS: usize = 1;
    /// Switch-outs in order to sleep.
    pub const VOLUNTARY_SWITCHES: usize = 2;
    /// All other switch-outs.
    pub const INVOLUNTARY_SWITCHES: usize = 3;
    /// Moves between CPUs.
    pub const MIGRATIONS: usize = 4;
    /// Page faults without I/O.
    pub const MINOR_FAULTS: usize = 5;
    /// Page faults with I/O.
    pub const MAJOR_FAULTS: usize = 6;
    /// Timer ticks that found the task in user mode.
    pub const USER_TICKS_NS: usize = 7;
    /// Timer ticks that found the task in the kernel.
    pub const SYSTEM_TICKS_NS: usize = 8;
    /// Finished uninterruptible sleeps.
    pub const UNINTERRUPTIBLE_NS: usize = 9;
    /// The part of those that the kernel marked as waiting for I/O.
    pub const IO_WAIT_NS: usize = 10;
    /// How many there are.
    pub const COUNT: usize = 11;
}

/// A task's name, padded with zeros.
pub type Name = [u8; 16];

/// Names a thread for good, whatever becomes of its pid.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct ThreadId {
    /// When it was created.
    pub start_ns: u64,
    /// Its first tid in the initial namespace.
    pub host_tid: u64,
}

/// One program run by one process, in one cgroup.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct Party {
    /// When the process was created.
    pub start_ns: u64,
    /// Its cgroup in the v2 tree.
    pub cgroup_id: u64,
    /// Its pid in the reader's namespace.
    pub pid: u32,
    /// Grows with each exec.
    pub exec_id: u32,
}

/// Whose work an account holds at present.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
pub struct Identity {
    /// The process and cgroup.
    pub party: Party,
    /// The thread's id in the reader's namespace.
    pub tid: u32,
    /// Flag: the cgroup lies outside the chosen subtree, so this work does not count.
    pub outside: u32,
    /// The thread's name.
    pub name: Name,
    /// The name of the process's main thread.
    pub process_name: Name,
}

/// A CPU limit that applies to a task.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Limit {
    /// The limited cgroup, with [`Limit::V1`] set if it is not in the v2 tree. Zero for no limit.
    pub id: u64,
    /// How long the limit has held the group back, ever.
    pub throttled_ns: u64,
}

impl Limit {
    /// See [`Limit::id`].
    pub const V1: u64 = 1 << 63;
}

/// The nearest limits above a task: as a rule, its container's and its pod's.
pub type Limits = [Limit; 2];

/// The start of an account's record.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Header {
    /// One of [`kind`].
    pub kind: u32,
    /// Grows with each checkpoint, which orders the records of the two streams.
    pub segment: u32,
    /// The thread.
    pub thread: ThreadId,
    /// Whose the growth since the thread's previous record is.
    pub identity: Identity,
    /// Everything since the account was opened.
    pub sums: Sums,
    /// The process's peak resident memory.
    pub peak_pages: u64,
    /// Its resident memory when this thread began to exit, or zero.
    pub final_pages: u64,
    /// The limits that apply now.
    pub limits: Limits,
    /// The limits as they stood when this identity began.
    pub first_limits: Limits,
}

/// The histograms that every account has.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Times {
    /// Time on the CPU before each switch-out.
    pub slice_ns: Histogram,
    /// The wait before each of those slices.
    pub wait_ns: Histogram,
}

/// The most probes that can be counted at once.
pub const PROBES: usize = 8;
/// The index of the number of garbage collections in [`ProbeCounts`].
pub const GC_COUNT: usize = PROBES;
/// The index of their total pause in [`ProbeCounts`].
pub const GC_NS: usize = PROBES + 1;

/// Hits per probe, and then [`GC_COUNT`] and [`GC_NS`].
pub type ProbeCounts = [u64; PROBES + 2];

/// What probes have counted in a task.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Probes {
    /// Hits and collections.
    pub counts: ProbeCounts,
    /// Each garbage-collection pause.
    pub gc_pause_ns: Histogram,
}

/// The work of the tasks in scope on one CPU.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct CpuAccount {
    /// Flag, set by user space: this CPU was not chosen, and work on it does not count.
    pub excluded: u64,
    /// The additive figures.
    pub sums: Sums,
    /// Slices and waits that ended here.
    pub times: Times,
    /// Hardware events.
    pub counters: Counters,
}

/// What happened on one CPU that no account holds.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Journal {
    /// Tasks that could not be given an account.
    pub unopened: u64,
    /// Closes and checkpoints that fitted neither the ring nor the backlog.
    pub unsent: u64,
    /// Losses whose [`Party`] was put in the `DOUBTED` map.
    pub named: u64,
    /// Losses whose [`Party`] is not in the `DOUBTED` map, so that any row may be low.
    pub unnamed: u64,
    /// Losses that are missing from the figures below too, so that the totals may be low.
    pub uncounted: u64,
    /// Counter reads that failed.
    pub failed_reads: u64,
    /// Accounts whose threads began to exit.
    pub exits_begun: u64,
    /// Those of them that were closed.
    pub exits_finished: u64,
    /// The monotonic time of the last close of one of the launched command's own threads.
    pub ended_ns: u64,
    /// The work of tasks without an account, and what unsent closes had not reported yet.
    pub sums: Sums,
    /// The same of [`Counters::on_cpu_ns`].
    pub on_cpu_ns: u64,
    /// The same of the events that are always counted.
    pub fixed: Row,
    /// The same of probes.
    pub probes: ProbeCounts,
}

/// A cgroup of the v2 tree was made or removed.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct CgroupNews {
    /// One of [`kind`].
    pub kind: u32,
    /// The length of `name`.
    pub name_length: u32,
    /// The cgroup, which is also the inode of its folder.
    pub id: u64,
    /// Its parent.
    pub parent_id: u64,
    /// The name of its folder.
    pub name: [u8; 256],
}

/// The length of an account's record.
pub const fn record_bytes(counters: bool, probes: bool) -> usize {
    size_of::<Header>()
        + size_of::<Times>()
        + if counters { size_of::<Counters>() } else { 0 }
        + if probes { size_of::<Probes>() } else { 0 }
}

const _: () = assert!(size_of::<Header>() == 256 && size_of::<Times>() == 1312);
