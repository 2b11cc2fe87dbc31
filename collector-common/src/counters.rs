//! Hardware events, as the kernel programs count them.
//!
//! Each CPU has up to [`SLOTS`] events open at a time. The first few are *fixed*, and are always
//! there. The others belong to whichever *group* user space has rotated in.

use bytemuck::{Pod, Zeroable};

use crate::bins::Histogram;

/// Events that are open at one time.
pub const SLOTS: usize = 8;
/// Rows of an account. Row 0 is for the fixed events, and row g for group g.
pub const MAX_GROUPS: usize = 16;

/// Events counted over the same stretches of time.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct GroupCounts {
    /// The length of those stretches.
    pub measured_ns: u64,
    /// The count in each slot. A group's row includes the fixed slots, for its ratios.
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

/// What a CPU's slots hold. It is one word, so that it changes at once.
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
    /// Flag: the switch hook is detached, so nobody knows who has run.
    pub paused: u8,
    /// Unused.
    pub padding: [u8; 2],
}

/// Which event has overflowed. It is the cookie of the overflow program's link.
#[repr(C, align(8))]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct SampledEvent {
    /// See [`MAX_GROUPS`].
    pub row: u16,
    /// See [`SLOTS`].
    pub slot: u16,
    /// Tells the event from those that had this row and slot before it.
    pub serial: u32,
}
