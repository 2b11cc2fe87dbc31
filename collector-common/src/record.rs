//! Defines the records that the kernel programs send to user space.
//!
//! An account travels as a [`Header`] and [`Times`], followed by
//! [`Counters`], [`Probes`] and [`Sleeps`] where those are on. Its values only grow over the thread's whole life, and
//! user space subtracts.

use core::ops::{Index, IndexMut};

use bytemuck::{Pod, Zeroable};

use crate::bins::Histogram;
use crate::counters::{Counters, GroupCounts};
use crate::processes::Lifecycle;
use crate::sleeps::Sleeps;

/// The first word of every message.
pub mod kind {
    /// An account, as the task iterator found it.
    pub const SNAPSHOT: u32 = 1;
    /// An account at the end of a segment. The thread's later work belongs to another identity.
    pub const CHECKPOINT: u32 = 2;
    /// An account's last values.
    pub const CLOSE: u32 = 3;
    /// A [`CgroupEvent`](super::CgroupEvent) of a new cgroup.
    pub const CGROUP_MADE: u32 = 4;
    /// A [`CgroupEvent`](super::CgroupEvent) of a removed cgroup.
    pub const CGROUP_REMOVED: u32 = 5;
    /// A message of only this word. Threads have changed cgroup, and it takes a pass of the iterator to find them.
    pub const THREADS_MOVED: u32 = 6;
}

/// A task's sums, indexed by [`Sum`].
pub type Sums = [u64; Sum::COUNT];

macro_rules! sums {
    (read_from_task { $($(#[$read_doc:meta])* $read:ident,)* } added_by_hooks { $($(#[$doc:meta])* $added:ident,)* }) => {
        /// A per-thread figure that only grows. Each needs an entry in user space's table of quantities.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Sum {
            $($(#[$read_doc])* $read,)*
            $($(#[$doc])* $added,)*
        }

        impl Sum {
            /// How many of the sums the kernel keeps in `task_struct`. They come first, and CPUs have them too.
            pub const READ_FROM_TASK: usize = [$(Self::$read),*].len();
            /// How many there are.
            pub const COUNT: usize = Self::READ_FROM_TASK + [$(Self::$added),*].len();
        }
    };
}

sums! {
    read_from_task {
        /// Time on a CPU.
        CpuNs,
        /// Time runnable and not on a CPU.
        WaitNs,
        /// Switch-outs in order to sleep.
        VoluntarySwitches,
        /// All other switch-outs.
        InvoluntarySwitches,
        /// Moves between CPUs.
        Migrations,
        /// Page faults without I/O.
        MinorFaults,
        /// Page faults with I/O.
        MajorFaults,
        /// Timer ticks that found the task in user mode.
        UserTicksNs,
        /// Timer ticks that found the task in the kernel.
        SystemTicksNs,
    }
    added_by_hooks {
        /// Finished uninterruptible sleeps.
        UninterruptibleNs,
        /// The part of those that the kernel marked as waiting for I/O.
        IoWaitNs,
        /// Waits that the kernel ran together with the sleep before them. They are left out of `WaitNs`.
        UntimedWaits,
    }
}

impl Index<Sum> for [u64] {
    type Output = u64;

    #[inline(always)]
    fn index(&self, sum: Sum) -> &u64 {
        &self[sum as usize]
    }
}

impl IndexMut<Sum> for [u64] {
    #[inline(always)]
    fn index_mut(&mut self, sum: Sum) -> &mut u64 {
        &mut self[sum as usize]
    }
}

/// A task's name, padded with zeros.
pub type Name = [u8; 16];

/// Identifies a thread permanently, even if its tid changes or is reused.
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
pub struct ProcessKey {
    /// When the process was created.
    pub start_ns: u64,
    /// Its cgroup in the v2 tree.
    pub cgroup_id: u64,
    /// Its pid in the reader's namespace.
    pub pid: u32,
    /// Grows with each exec.
    pub exec_id: u32,
}

/// The process, cgroup and names to which an account's work is currently attributed.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
pub struct Identity {
    /// The process and cgroup.
    pub process_key: ProcessKey,
    /// The thread's id in the reader's namespace.
    pub tid: u32,
    /// Flag: the cgroup lies outside the chosen subtree, so this work does not count.
    pub outside: u32,
    /// The thread's name.
    pub name: Name,
    /// The name of the process's main thread.
    pub process_name: Name,
    /// The process's parent and end.
    pub lifecycle: Lifecycle,
}

/// A CPU quota that applies to a task.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Quota {
    /// The cgroup that has the quota, with [`Quota::V1`] set if it is not in the v2 tree. Zero for no quota.
    pub id: u64,
    /// The total time for which the quota has throttled the group.
    pub throttled_ns: u64,
}

impl Quota {
    /// See [`Quota::id`].
    pub const V1: u64 = 1 << 63;
}

/// The two nearest CPU quotas above a task: usually its container's and its pod's.
pub type Quotas = [Quota; 2];

/// The start of an account's record.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Header {
    /// One of [`kind`].
    pub kind: u32,
    /// Grows with each checkpoint. It orders the records from the iterator against those from the ring buffer.
    pub segment: u32,
    /// The thread.
    pub thread: ThreadId,
    /// The identity to which the growth since the thread's previous record belongs.
    pub identity: Identity,
    /// Everything since the account was opened.
    pub sums: Sums,
    /// The process's peak resident memory.
    pub peak_pages: u64,
    /// Its resident memory when this thread began to exit, or zero.
    pub final_pages: u64,
    /// The CPU quotas that apply now.
    pub quotas: Quotas,
    /// The CPU quotas as they stood when this identity began.
    pub first_quotas: Quotas,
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

/// One CPU's loss counters, with the work and other figures that no account holds.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct LossCounters {
    /// Tasks that could not be given an account.
    pub unopened: u64,
    /// Closes and checkpoints that fitted neither the ring nor the backlog.
    pub unsent: u64,
    /// Losses whose [`ProcessKey`] was put in the `INCOMPLETE` map.
    pub named: u64,
    /// Losses whose [`ProcessKey`] is not in the `INCOMPLETE` map, so that any row may be low.
    pub unnamed: u64,
    /// Losses that are missing from the figures below too, so that the totals may be low.
    pub uncounted: u64,
    /// Counter reads that failed.
    pub failed_reads: u64,
    /// Switches that gave no sample, because the hook had missed the task's previous switch.
    pub unsampled_switches: u64,
    /// Accounts whose threads began to exit.
    pub exits_begun: u64,
    /// Those of them that were closed.
    pub exits_finished: u64,
    /// The monotonic time of the last close of one of the launched command's own threads.
    pub ended_ns: u64,
    /// The work of tasks without an account, and what unsent closes had not reported yet.
    pub sums: Sums,
    /// The unaccounted part of [`Counters::on_cpu_ns`].
    pub on_cpu_ns: u64,
    /// The unaccounted counts of the fixed events.
    pub fixed: GroupCounts,
    /// The unaccounted counts of probes.
    pub probes: ProbeCounts,
}

/// A cgroup of the v2 tree was made or removed.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct CgroupEvent {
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
pub const fn record_bytes(counters: bool, probes: bool, sleeps: bool) -> usize {
    size_of::<Header>()
        + size_of::<Times>()
        + if counters { size_of::<Counters>() } else { 0 }
        + if probes { size_of::<Probes>() } else { 0 }
        + if sleeps { size_of::<Sleeps>() } else { 0 }
}

const _: () =
    assert!(size_of::<Header>() == 168 + size_of::<Lifecycle>() + size_of::<Sums>() && size_of::<Times>() == 1312);
