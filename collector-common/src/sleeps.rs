//! Defines how the kernel programs store the time in which a task neither ran nor waited for a CPU.

use bytemuck::{Pod, Zeroable};

use crate::bins::{BINS, Histogram};

/// Why a task sleeps.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reason {
    /// On a futex.
    Futex,
    /// In `poll` or one of its kin.
    Poll,
    /// On a pipe, a socket or a terminal.
    Stream,
    /// On storage.
    Disk,
    /// In `nanosleep` or one of its kin.
    Timer,
    /// Waiting for a child.
    Child,
    /// Stopped, traced or frozen.
    Stopped,
    /// In any other uninterruptible sleep.
    Kernel,
    /// In any other sleep.
    Other,
}

impl Reason {
    /// How many there are.
    pub const COUNT: usize = Self::Other as usize + 1;
    /// All of them, in order.
    pub const ALL: [Self; Self::COUNT] = {
        use Reason::{Child, Disk, Futex, Kernel, Other, Poll, Stopped, Stream, Timer};
        [Futex, Poll, Stream, Disk, Timer, Child, Stopped, Kernel, Other]
    };
}

/// The index in [`SleepTimes`] of the time off a CPU whose reason the switch hook did not see, because it was detached.
pub const UNSEEN: usize = Reason::COUNT;
/// The index of the time that a hypervisor took from the running task.
pub const STEAL: usize = UNSEEN + 1;
/// The index of the time that interrupts took from the running task.
pub const IRQ: usize = STEAL + 1;
/// Nanoseconds for each [`Reason`], and then [`UNSEEN`], [`STEAL`] and [`IRQ`].
pub type SleepTimes = [u64; IRQ + 1];

/// Stands in place of a [`Reason`] for a task that does not sleep.
pub const AWAKE: u8 = 15;

/// The [`Reason`] of an interruptible sleep in each system call, by its number: for 64-bit programs, and then for 32-bit
/// ones. A call that has [`Reason::Disk`] has it for uninterruptible sleeps too.
pub type CallReasons = [[u8; 512]; 2];
/// Stands in [`CallReasons`] for the call that resumes an interrupted one.
pub const RESUMED: u8 = 14;

/// Where a task's sleeps stood at its last switch-out.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct SleepCursor {
    /// The scheduler's clock minus the task's runtime and run delay. That grows only while the task neither runs nor
    /// waits. The low four bits are the [`Reason`] of the sleep that began then, or [`AWAKE`].
    pub mark: u64,
    /// Unless the task's count has grown by one at the next switch, the hook has missed some.
    pub switches: u32,
    /// The [`Reason`] of the last interruptible sleep, which a resumed call has too.
    pub call_reason: u32,
}

/// The part of an account that holds its sleeps. The switch hook's fields lie together, to share cache lines.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Sleeps {
    /// The times up to the moment of the record. If the hook misses a switch, some can move from a reason to
    /// [`UNSEEN`] by the next record.
    pub times: SleepTimes,
    /// The [`Reason`] for which the task sleeps now, or [`AWAKE`].
    pub open_reason: u64,
    /// How long after the start of the iterator's pass that sleep began, if it did. `times` has it up to the later of
    /// the two.
    pub open_lag_ns: u64,
    /// The bins of the sleeps up to the cursor.
    pub bins: [u32; BINS],
    /// Puts what follows at the start of a cache line, in an account that has no other optional part.
    pub padding: [u64; 4],
    /// The longest of those.
    pub longest_ns: u64,
    /// See [`SleepCursor`].
    pub cursor: SleepCursor,
    /// The times up to the cursor. The commonest reasons come first.
    pub booked: SleepTimes,
}

impl Sleeps {
    /// The sleeps up to the cursor.
    pub fn histogram(&self) -> Histogram {
        Histogram { sum: self.booked[..Reason::COUNT].iter().sum(), max: self.longest_ns, bins: self.bins }
    }
}

/// The bits that [`flush::CLOCKS`](crate::config::flush::CLOCKS) returns: what the scheduler leaves out of runtimes.
pub mod left_out {
    /// The time that a hypervisor stole.
    pub const STEAL: u32 = 1;
    /// The time in interrupts.
    pub const IRQ: u32 = 2;
}
