//! Lays out the sleeps of some threads in [`Stats`], and names their reasons.

pub use slicestat_common::sleeps::Reason;
use slicestat_common::sleeps::{IRQ, STEAL, UNSEEN};

use super::{Field, Stats};

/// A time in [`Stats::sleeps`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OffCpu {
    Asleep(Reason),
    /// The part of all those whose reason is an estimate, because the switch hook was detached.
    Estimated,
    Steal,
    Irq,
    /// The part of a reason's time that is from threads which did next to nothing else.
    Idle(Reason),
}

impl OffCpu {
    pub const COUNT: usize = IRQ + 1 + Reason::COUNT;

    /// It agrees with [`slicestat_common::sleeps::SleepTimes`] as far as that goes.
    pub const fn index(self) -> usize {
        match self {
            Self::Asleep(reason) => reason as usize,
            Self::Estimated => UNSEEN,
            Self::Steal => STEAL,
            Self::Irq => IRQ,
            Self::Idle(reason) => IRQ + 1 + reason as usize,
        }
    }
}

/// The reasons for which a thread may sleep merely because it has nothing to do.
pub const IDLE_REASONS: [Reason; 6] =
    [Reason::Futex, Reason::Poll, Reason::Stream, Reason::Timer, Reason::Child, Reason::Other];

/// The word for a reason in metric names, labels and tables.
pub fn reason_name(reason: Reason) -> &'static str {
    ["futex", "poll", "stream", "disk", "timer", "child", "stopped", "kernel", "other"][reason as usize]
}

/// The name of the metric that holds a reason's time.
pub fn reason_metric(reason: Reason) -> String {
    format!("sleep_{}_ns", reason_name(reason))
}

/// Completes "asleep" in a sentence.
pub fn reason_phrase(reason: Reason) -> &'static str {
    match reason {
        Reason::Futex => "on a futex",
        Reason::Poll => "in poll",
        Reason::Stream => "on a pipe, socket or terminal",
        Reason::Disk => "on the disk",
        Reason::Timer => "on a timer",
        Reason::Child => "waiting for a child",
        Reason::Stopped => "while stopped or frozen",
        Reason::Kernel => "uninterruptibly in the kernel",
        Reason::Other => "for another reason",
    }
}

impl Stats {
    pub fn off_cpu_ns(&self, part: OffCpu) -> u64 {
        self.get(Field::OffCpu(part))
    }

    pub fn sleep_ns(&self) -> u64 {
        self.sleeps.iter().take(Reason::COUNT).copied().fold(0, u64::saturating_add)
    }

    /// What a hypervisor and interrupts took from the running tasks.
    pub fn taken_ns(&self) -> u64 {
        self.off_cpu_ns(OffCpu::Steal).saturating_add(self.off_cpu_ns(OffCpu::Irq))
    }
}
