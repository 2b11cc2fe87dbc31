//! Counts what became of each trigger, for the agent's metrics.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::trigger::{SIGNAL, Trigger};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DumpOutcome {
    Written,
    Failed,
    /// It came too soon after a dump.
    Cooldown,
    /// The sleep was no stall.
    Idle,
    /// The trace had too little of it, because a ring had wrapped or load was shed.
    NotInTrace,
    /// The recorder had used up its CPU time.
    OverBudget,
}

impl DumpOutcome {
    pub const DUMPED: [Self; 2] = [Self::Written, Self::Failed];
    pub const PASSED_OVER: [Self; 4] = [Self::Cooldown, Self::Idle, Self::NotInTrace, Self::OverBudget];

    fn name(self) -> &'static str {
        match self {
            Self::Written => "written",
            Self::Failed => "failed",
            Self::Cooldown => "cooldown",
            Self::Idle => "idle",
            Self::NotInTrace => "not_in_trace",
            Self::OverBudget => "over_budget",
        }
    }
}

/// Every count exists from the start, so that `increase()` sees the first dump.
pub struct DumpCounts(Vec<(&'static str, DumpOutcome, AtomicU64)>);

impl DumpCounts {
    pub fn new(triggers: &[Trigger]) -> Self {
        let outcomes = || DumpOutcome::DUMPED.into_iter().chain(DumpOutcome::PASSED_OVER);
        let of_states = triggers.iter().flat_map(|it| outcomes().map(|outcome| (it.state.name(), outcome)));
        let all = DumpOutcome::DUMPED.into_iter().map(|outcome| (SIGNAL, outcome)).chain(of_states);
        Self(all.map(|(trigger, outcome)| (trigger, outcome, AtomicU64::new(0))).collect())
    }

    pub fn add(&self, trigger: &str, outcome: DumpOutcome) {
        if let Some((.., count)) = self.0.iter().find(|it| (it.0, it.1) == (trigger, outcome)) {
            count.fetch_add(1, Relaxed);
        }
    }

    /// The trigger, the outcome's name and the count, for each of `outcomes`.
    pub fn of(&self, outcomes: &[DumpOutcome]) -> impl Iterator<Item = (&'static str, &'static str, u64)> {
        let chosen = self.0.iter().filter(|(_, outcome, _)| outcomes.contains(outcome));
        chosen.map(|(trigger, outcome, count)| (*trigger, outcome.name(), count.load(Relaxed)))
    }
}
