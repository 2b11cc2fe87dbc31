//! Records how completely the probes covered a set of processes, and so whether their counts may be too low.

use std::sync::Arc;

const NO_RUNTIME: &str = "no CPython, HotSpot, Go or Node runtime was seen running";

/// The default is that of processes without a runtime, probed throughout.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Coverage {
    /// Some runtime's collections were counted.
    pub gc_seen: bool,
    /// One of those runtimes ran for a while before its hooks were in place.
    pub gc_late: bool,
    /// Why some process's collections, if it had any, were not counted.
    pub gc_hidden: Option<Arc<str>>,
    /// A bit for each of the user's probes that some process ran without, or that lost hits.
    pub late_probes: u8,
}

impl Coverage {
    /// The coverage of tasks that had no account, so that no probe could count for them.
    pub fn of_lost_tasks() -> Self {
        Self { gc_late: true, late_probes: u8::MAX, ..Self::default() }
    }

    pub fn add(&mut self, other: &Self) {
        self.gc_seen |= other.gc_seen;
        self.gc_late |= other.gc_late;
        self.late_probes |= other.late_probes;
        if self.gc_hidden.is_none() {
            self.gc_hidden.clone_from(&other.gc_hidden);
        }
    }

    /// Why there is no count of collections, if there is none.
    pub fn gc_absence(&self) -> Option<&str> {
        (!self.gc_seen).then(|| self.gc_hidden.as_deref().unwrap_or(NO_RUNTIME))
    }

    /// Whether there is a count of collections, but it may be too low.
    pub fn gc_is_partial(&self) -> bool {
        self.gc_seen && (self.gc_late || self.gc_hidden.is_some())
    }
}
