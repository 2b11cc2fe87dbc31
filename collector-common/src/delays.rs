//! Defines the map in which the kernel programs attribute wait time to the processes that caused it.

use bytemuck::{Pod, Zeroable};

use crate::record::{Name, ProcessKey};

/// The most pairs that the kernel holds at a time.
pub const PAIRS: u32 = 1 << 16;

/// The culprit when the victim was throttled by a CPU quota.
pub const THROTTLED: ProcessKey = ProcessKey { start_ns: u64::MAX, cgroup_id: 0, pid: 0, exec_id: 0 };
/// The culprit that stands for every task outside the reader's pid namespace.
pub const OTHER_TENANTS: ProcessKey = ProcessKey { start_ns: 0, cgroup_id: 0, pid: 0, exec_id: 0 };

/// The key of the map of delays.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct Pair {
    /// The process that waited.
    pub victim: ProcessKey,
    /// The process that had the CPU.
    pub culprit: ProcessKey,
}

/// The value of the map of delays.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct PairDelay {
    /// The time that the victim lost.
    pub wait_ns: u64,
    /// The victim's process name.
    pub victim_name: Name,
    /// The culprit's process name. It is stored here because the culprit may have no account.
    pub culprit_name: Name,
}
