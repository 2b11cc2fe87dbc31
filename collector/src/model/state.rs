//! Names what a thread is doing at one moment.

use serde::{Serialize, Serializer};

use super::{Reason, reason_name, reason_phrase};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ThreadState {
    Running,
    /// Runnable, behind other tasks.
    Waiting,
    /// Runnable, and held back by a CPU quota.
    Throttled,
    Asleep(Reason),
    /// The trace does not tell.
    Unknown,
}

impl ThreadState {
    /// Every state but [`Self::Unknown`].
    pub fn known() -> impl Iterator<Item = Self> {
        [Self::Running, Self::Waiting, Self::Throttled].into_iter().chain(Reason::ALL.map(Self::Asleep))
    }

    /// Its word in options, JSON and recordings.
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::Throttled => "throttled",
            Self::Asleep(reason) => reason_name(reason),
            Self::Unknown => "unknown",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::known().find(|state| state.name() == name)
    }

    /// Whether no thread chooses to be in this state, and more CPUs would not get it out.
    pub fn is_obstacle(self) -> bool {
        matches!(self, Self::Throttled | Self::Asleep(Reason::Disk | Reason::Stopped | Reason::Kernel))
    }

    /// Whether a thread in this state surely has work to do.
    pub fn is_busy_or_blocked(self) -> bool {
        matches!(self, Self::Running | Self::Waiting) || self.is_obstacle()
    }

    /// Completes "it was" in a sentence.
    pub fn phrase(self) -> String {
        match self {
            Self::Running => "running".into(),
            Self::Waiting => "waiting for a CPU".into(),
            Self::Throttled => "throttled by a CPU quota".into(),
            Self::Asleep(Reason::Disk) => "waiting for the disk".into(),
            Self::Asleep(Reason::Child) => "waiting for a child".into(),
            Self::Asleep(Reason::Stopped) => "stopped or frozen".into(),
            Self::Asleep(reason) => format!("asleep {}", reason_phrase(reason)),
            Self::Unknown => "in an unknown state".into(),
        }
    }

    /// The same for a root. No thread ended its sleep, or the chain would go on.
    pub fn root_phrase(self) -> String {
        match self {
            Self::Asleep(Reason::Futex) => "asleep until a futex timed out".into(),
            Self::Asleep(Reason::Poll | Reason::Stream) => "waiting for outside input or a time-out".into(),
            state => state.phrase(),
        }
    }
}

impl Serialize for ThreadState {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
