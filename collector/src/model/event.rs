//! Identifies a perf event.

use std::fmt;

/// The kind of an event: the `type` of its `perf_event_attr`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum EventKind {
    /// One of perf's generic hardware events.
    Hardware = 0,
    /// An event that the kernel counts itself.
    Software = 1,
    /// One of perf's generic cache events.
    Cache = 3,
    /// An event in the CPU's own encoding.
    Raw = 4,
}

/// What identifies an event to the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct EventCode {
    /// The `type` of its `perf_event_attr`.
    pub kind: EventKind,
    /// The `config` of its `perf_event_attr`.
    pub config: u64,
}

impl EventCode {
    /// From the `type` and `config` of a `perf_event_attr`. None for a type that slicestat does not count.
    pub fn from_attr(kind: u32, config: u64) -> Option<Self> {
        let kinds = [EventKind::Hardware, EventKind::Software, EventKind::Cache, EventKind::Raw];
        Some(Self { kind: kinds.into_iter().find(|&known| known as u32 == kind)?, config })
    }

    pub fn raw(config: u64) -> Self {
        Self { kind: EventKind::Raw, config }
    }
}

impl fmt::Display for EventCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            EventKind::Hardware => write!(f, "generic event {}", self.config),
            EventKind::Software => write!(f, "software event {}", self.config),
            EventKind::Cache => write!(f, "cache event {:#x}", self.config),
            EventKind::Raw => write!(f, "event {:#x}", self.config),
        }
    }
}

/// Something that a counter can count.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Event {
    /// A name that `event(...)` accepts for it.
    pub name: String,
    /// Its identity: two names with one code are one event.
    pub code: EventCode,
}
