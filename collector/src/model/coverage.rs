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
    /// A bit for each of the user's probes whose file some process ran, with the breakpoints in place.
    pub seen_probes: u8,
    /// A bit for each of the user's probes whose file no process in scope had run yet.
    pub unused_probes: u8,
    /// For each of the user's probes, why it could not see some process's hits. It may end early.
    pub hidden_probes: Vec<Option<Arc<str>>>,
}

impl Coverage {
    pub const UNUSED_FILE: &str = "no process in scope was seen running the probed file: \
                                   probe a program or library that /proc/PID/maps lists";

    /// The coverage of tasks that had no account, so that no probe could count for them.
    pub fn of_lost_tasks() -> Self {
        Self { gc_late: true, late_probes: u8::MAX, ..Self::default() }
    }

    pub fn add(&mut self, other: &Self) {
        self.gc_seen |= other.gc_seen;
        self.gc_late |= other.gc_late;
        self.late_probes |= other.late_probes;
        self.seen_probes |= other.seen_probes;
        self.unused_probes |= other.unused_probes;
        for (probe, reason) in other.hidden_probes.iter().enumerate() {
            reason.iter().for_each(|reason| self.hide_probe(probe, reason));
        }
        if self.gc_hidden.is_none() {
            self.gc_hidden.clone_from(&other.gc_hidden);
        }
    }

    /// Records why the probe with this index cannot see some process, unless it has a reason already.
    pub fn hide_probe(&mut self, probe: usize, reason: &Arc<str>) {
        self.hidden_probes.resize(self.hidden_probes.len().max(probe + 1), None);
        self.hidden_probes[probe].get_or_insert_with(|| reason.clone());
    }

    pub fn is_late(&self, probe: usize) -> bool {
        has_bit(self.late_probes, probe)
    }

    pub fn has_seen(&self, probe: usize) -> bool {
        has_bit(self.seen_probes, probe)
    }

    /// Whether no process had run the probe's file, not even before the probe was attached to it.
    pub fn is_unused(&self, probe: usize) -> bool {
        has_bit(self.unused_probes & !self.late_probes, probe)
    }

    /// Why the probe cannot see some process.
    pub fn hidden_reason(&self, probe: usize) -> Option<&str> {
        self.hidden_probes.get(probe)?.as_deref()
    }

    /// Why the probe's count may be too low by any amount.
    pub fn blind_spot(&self, probe: usize) -> Option<&str> {
        self.hidden_reason(probe).filter(|_| self.is_late(probe))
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

fn has_bit(probes: u8, probe: usize) -> bool {
    probe < u8::BITS as usize && probes >> probe & 1 != 0
}
