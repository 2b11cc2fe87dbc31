//! Defines how the kernel programs store the counts of hardware events.
//!
//! Each CPU has up to [`SLOTS`] events active at a time. The first few are *fixed*, and always count. The others
//! belong to whichever event *group* user space has rotated in.

use bytemuck::{Pod, Zeroable};

use crate::bins::Histogram;

/// Events that are open at one time.
pub const SLOTS: usize = 8;
/// The number of event groups in an account. Group 0 holds the fixed events, and the others are multiplexed.
pub const MAX_GROUPS: usize = 16;

/// The counts of one event group, which all cover the same periods of time.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct GroupCounts {
    /// The total length of those periods.
    pub measured_ns: u64,
    /// The count in each slot. A multiplexed group also counts the fixed slots, for ratios with them.
    pub counts: [u64; SLOTS],
}

/// The events of one task or CPU.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Counters {
    /// Time on a CPU, measured or not, by the clock of [`GroupCounts::measured_ns`].
    pub on_cpu_ns: u64,
    /// See [`MAX_GROUPS`].
    pub groups: [GroupCounts; MAX_GROUPS],
    /// Instructions before each switch-out.
    pub slice_instructions: Histogram,
}

/// Describes which events a CPU's slots hold. It is one word, so that it changes atomically.
#[repr(C, align(8))]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct Selection {
    /// How many slots are fixed.
    pub fixed: u8,
    /// How many slots are in use, the fixed ones included.
    pub used: u8,
    /// The group that is rotated in, or 0 for none.
    pub group: u8,
    /// Flag: overflows credit the counts, and nothing is read at a switch.
    pub sampled: u8,
    /// Flag: slot 0 is fixed and holds instructions, read exactly.
    pub slices: u8,
    /// Flag: the switch hook is detached, so it is not known which tasks have run.
    pub paused: u8,
    /// Unused.
    pub padding: [u8; 2],
}

/// Which event has overflowed. It is the cookie of the overflow program's link.
#[repr(C, align(8))]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct SampledEvent {
    /// See [`MAX_GROUPS`].
    pub group: u16,
    /// See [`SLOTS`].
    pub slot: u16,
    /// Distinguishes the event from earlier ones with the same group and slot.
    pub serial: u32,
}
