//! Puts an interval's explanation in the order and the form in which reports show it.

use std::cmp::Reverse;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use serde::ser::SerializeStruct as _;
use serde::{Serialize, Serializer};

use crate::model::{Chain, Explanation, Stall, Step, ThreadGroup, ThreadState, timestamp};

/// It serialises to the JSON key `explanation`.
#[derive(Clone, Debug, Serialize)]
pub struct Explained {
    /// That of the report.
    #[serde(skip)]
    pub duration_ns: u64,
    /// The share of the report's time for which the trace had every event.
    pub coverage: f64,
    /// The largest first.
    pub chains: Vec<ChainRow>,
    /// The longest first.
    pub stalls: Vec<Stall>,
    /// None unless the report covers whole runs of a command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub critical_path: Option<Vec<StepRow>>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ChainRow {
    #[serde(flatten)]
    pub chain: Chain,
    pub time_ns: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct StepRow {
    #[serde(flatten)]
    pub group: ThreadGroup,
    pub pid: Option<u32>,
    pub state: ThreadState,
    /// From the start of the report.
    pub start_ns: u64,
    pub time_ns: u64,
    /// See [`Step::is_folded`].
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub folded: bool,
}

impl Explained {
    pub fn of(explanation: &Explanation, duration_ns: u64) -> Self {
        let row = |(chain, &time_ns): (&Chain, &u64)| ChainRow { chain: chain.clone(), time_ns };
        let mut chains = Vec::from_iter(explanation.chains.iter().map(row));
        chains.sort_by_cached_key(|ChainRow { chain: Chain { victim, reason, waker, root }, time_ns }| {
            (Reverse(*time_ns), victim.clone(), reason.name(), waker.clone(), root.group.clone(), root.state.name())
        });
        let mut end_ns = 0u64;
        let steps = Vec::from_iter(explanation.critical_path.iter().cloned().map(|step| {
            let (Step { group, pid, state, time_ns, is_folded }, start_ns) = (step, end_ns);
            end_ns = end_ns.saturating_add(time_ns);
            StepRow { group, pid, state, start_ns, time_ns, folded: is_folded }
        }));
        Self {
            duration_ns,
            coverage: (explanation.covered_ns as f64 / duration_ns.max(1) as f64).min(1.0),
            chains,
            stalls: explanation.stalls.clone(),
            critical_path: (end_ns > 0 && end_ns.abs_diff(duration_ns) <= duration_ns / 1000).then_some(steps),
        }
    }

    /// Whether the trace missed enough for a reader to be told.
    pub fn is_partial(&self) -> bool {
        self.coverage < 0.99
    }

    /// The critical path's time by name and state, the largest first.
    pub fn critical_sums(&self) -> Vec<(&ThreadGroup, ThreadState, u64)> {
        let mut sums = IndexMap::<_, u64, RandomState>::default();
        for step in self.critical_path.iter().flatten() {
            let sum_ns = sums.entry((&step.group, step.state)).or_default();
            *sum_ns = sum_ns.saturating_add(step.time_ns);
        }
        sums.sort_by_key(|_, time_ns| Reverse(*time_ns));
        sums.into_iter().map(|((group, state), time_ns)| (group, state, time_ns)).collect()
    }
}

impl Serialize for Stall {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_struct("Stall", 6)?;
        object.serialize_field("at", &timestamp(self.at))?;
        object.serialize_field("victim", &self.victim)?;
        object.serialize_field("state", &self.state)?;
        object.serialize_field("time_ns", &self.time_ns)?;
        object.serialize_field("root", &self.root)?;
        object.serialize_field("threads", &self.threads)?;
        object.end()
    }
}
