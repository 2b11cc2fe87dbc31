//! Defines the trace: a ring of switches and wake-ups for each CPU, which is overwritten in place.

use bytemuck::{Pod, Zeroable};

use crate::record::Name;
use crate::sleeps::Reason;

/// Stands in place of a tid for a CPU's idle task.
pub const IDLE: u32 = 0;
/// Stands in place of a tid for any task outside the reader's pid namespace.
pub const OUTSIDER: u32 = u32::MAX;
/// Stands in [`Event::instructions`] for a slice that was not counted.
pub const UNCOUNTED: u64 = u64::MAX;

/// See [`Event::is_brief`]. A sleep of this length is too short to be a stall.
pub const BRIEF_NS: u64 = 8_000_000;

/// The values of [`Event::kind`].
pub mod kind {
    /// The subject leaves the CPU to the other task.
    pub const SWITCH: u8 = 0;
    /// The same, for the last time.
    pub const LAST_SWITCH: u8 = 1;
    /// The other task wakes the subject.
    pub const WAKEUP: u8 = 2;
    /// An interrupt that has landed on the other task wakes the subject.
    pub const INTERRUPT: u8 = 3;
    /// The other task has created the subject.
    pub const FORK: u8 = 4;
    /// The other task wakes the subject, as one of the two exits.
    pub const EXIT: u8 = 5;
}

/// One slot of a ring. It names its subject in full, so that it needs no earlier event, which may have been overwritten.
/// Only a [brief](Event::is_brief) one does not.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Event {
    /// By the monotonic clock.
    pub time_ns: u64,
    /// For a switch, those of the slice that ends.
    pub instructions: u64,
    /// The task that leaves the CPU, or is woken.
    pub subject: Subject,
    /// The tid of the task that gets the CPU, or that has it during a wake-up.
    pub other: u32,
    /// One of [`kind`].
    pub kind: u8,
    /// The [`Reason`] of the sleep that a switch begins or a wake-up ends, or [`AWAKE`](crate::sleeps::AWAKE).
    pub reason: u8,
    /// Flag: the subject is in scope.
    pub is_measured: u8,
    /// Flag: it is a wake-up within [`BRIEF_NS`] of the subject's last slice. It has only the subject's tid and no reason,
    /// and is never of the kind [`kind::EXIT`]. That spares a busy host several cache misses for each.
    pub is_brief: u8,
    /// For a switch, how long the other task has been on this run queue.
    pub queued_us: u32,
    /// For a switch, the wrapping total of the time for which the other task's queue has been throttled.
    pub throttled_us: u32,
    /// Some bits of that queue's address.
    pub queue: u32,
    /// Unused.
    pub padding: u32,
}

/// A task, in the reader's pid namespace. One outside it has only [`OUTSIDER`] as its tid.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
pub struct Subject {
    /// The thread's id.
    pub tid: u32,
    /// The process's id.
    pub pid: u32,
    /// The thread's name.
    pub name: Name,
    /// The process's name.
    pub process_name: Name,
}

/// Where a CPU's ring stands. It fills two cache lines, so that no two CPUs share one.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Head {
    /// How many events have been written. It grows after each is complete.
    pub events: u64,
    /// The task that got the CPU at the last switch that was traced, as its address.
    pub running: u64,
    /// The address of the CPU's run queue, as of that switch.
    pub run_queue: u64,
    /// The tid of that task.
    pub running_tid: u64,
    /// The monotonic clock minus the scheduler's, as of that switch. It wraps.
    pub clock_offset_ns: u64,
    /// Unused.
    pub padding: [u64; 11],
}

/// The index in [`Thresholds`] of running, after those of each [`Reason`].
pub const RUNNING: usize = Reason::COUNT;
/// The index of waiting for a CPU.
pub const WAITING: usize = RUNNING + 1;
/// The index of being throttled.
pub const THROTTLED: usize = WAITING + 1;
/// For each state, the length in nanoseconds from which one stretch of it fires a trigger. Zero for never.
pub type Thresholds = [u64; THROTTLED + 1];

/// Tells user space that a stretch has ended which reached its threshold.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Fired {
    /// An index into [`Thresholds`].
    pub state: u64,
    /// The stretch's length.
    pub time_ns: u64,
    /// When it ended, by the monotonic clock.
    pub ended_ns: u64,
    /// Whose stretch it was.
    pub subject: Subject,
}

impl Event {
    /// Whether the subject is a task that the reader may know about.
    #[inline(always)]
    pub fn is_subject_visible(&self) -> bool {
        self.subject.tid != IDLE && self.subject.tid != OUTSIDER
    }
}
