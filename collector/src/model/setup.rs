//! What stays the same throughout a collection: the host, the scope, and what was being counted.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Bins, Event, EventCode, HistogramKind, Need, Quantity};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Setup {
    pub host: Host,
    pub scope: ScopeInfo,
    pub user_only: bool,
    /// The bins of `slice_instructions`. Every other histogram is exponential.
    pub instruction_bins: Bins,
    pub plan: Plan,
    /// The name of each probe, in the order of the counts in the stats.
    pub probes: Vec<String>,
    pub probe_costs: ProbeCosts,
    /// Whether intervals have stats per CPU.
    pub per_cpu: bool,
    /// The isolated CPUs that were left alone. They have no stats, though their tasks do.
    pub isolated_cpus: Vec<u32>,
    /// Whether intervals say who kept whom waiting.
    pub delays: bool,
    /// Whether intervals have an explanation.
    pub explains: bool,
    /// None in the recording of an earlier release.
    pub requested: Option<Requested>,
    /// Whether processes have their arguments.
    pub arguments: bool,
    /// Why an input of the metrics is not measured, by its name.
    pub unavailable: BTreeMap<String, String>,
    /// What a reader of any report should know.
    pub notes: Vec<String>,
}

impl Setup {
    /// Notes why the quantities that have this need are not measured.
    pub fn mark_unmet(&mut self, need: Need, reason: &str) {
        let quantities = Quantity::all().filter(|quantity| quantity.needs == need);
        self.unavailable.extend(quantities.map(|quantity| (quantity.name.into(), reason.into())));
    }

    /// Why a need is not met, if it is not.
    pub fn unmet(&self, need: Need) -> Option<&str> {
        self.unavailable.get(Quantity::all().find(|quantity| quantity.needs == need)?.name).map(String::as_str)
    }

    pub fn bins(&self, kind: HistogramKind) -> Bins {
        if kind == HistogramKind::SliceInstructions { self.instruction_bins } else { Bins::Exponential }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Host {
    pub name: String,
    pub kernel: String,
    pub cpu_model: String,
    /// How many were online at the start.
    pub cpus: u32,
    /// By how much the kernel's count of a process's resident memory can be off, where that has a fixed bound.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rss_error_bytes: Option<u64>,
}

/// Whose work was measured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ScopeKind {
    #[default]
    Host,
    /// Every task of a pid namespace other than the host's.
    PidNamespace,
    Command,
    Pids,
    Process,
    Thread,
    Cgroup,
    /// A pod that was chosen from a recording.
    Pod,
    /// A kind that a later release recorded.
    #[serde(other)]
    Other,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ScopeInfo {
    pub kind: ScopeKind,
    pub pids: Vec<u32>,
    /// Whether the descendants that `pids` had at the start are included.
    pub children: bool,
    pub cgroup: Option<String>,
    /// Empty for all of them.
    pub cpus: Vec<u32>,
}

/// The values of `--counters` and `--max-threads`. The field names are keys of the recording format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Requested {
    pub counters: String,
    pub max_threads: Option<u32>,
}

/// The CPU time that probes add to their target, as measured on this machine at the start.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProbeCosts {
    /// For a hit of each of the user's probes, where it could be measured.
    pub hit_ns: Vec<Option<u64>>,
    /// For the hooks on one pause of a garbage collector.
    pub gc_pause_ns: u64,
}

/// Assigns events to groups and slots. Group 0 holds only the fixed events.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// Counted all the time, in the first slots of every group.
    pub fixed: Vec<Event>,
    /// Multiplexed, in the slots after the fixed events. These groups are numbered from 1.
    pub groups: Vec<Vec<Event>>,
}

impl Plan {
    /// The number of event groups, including group 0. Zero if there are no events.
    pub fn group_count(&self) -> usize {
        if self.events().next().is_none() { 0 } else { 1 + self.groups.len() }
    }

    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.fixed.iter().chain(self.groups.iter().flatten())
    }

    pub fn slot(&self, group: usize, code: EventCode) -> Option<usize> {
        let multiplexed = group.checked_sub(1).and_then(|index| self.groups.get(index));
        self.fixed.iter().chain(multiplexed.into_iter().flatten()).position(|event| event.code == code)
    }

    /// Whether slot 0 always holds instructions, which `slice_instructions` needs.
    pub fn has_fixed_instructions(&self) -> bool {
        self.fixed.first().is_some_and(|event| event.name == "instructions")
    }
}
