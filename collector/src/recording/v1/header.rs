//! A recording's header in, its stored form out, and back.

use serde::{Deserialize, Serialize};
use slicestat_common::bins::Linear;
use slicestat_common::counters::{MAX_GROUPS, SLOTS};
use slicestat_common::record::PROBES;

use crate::model::Event;
use crate::model::EventCode;
use crate::model::EventKind;
use crate::model::{Bins, Granularity, Host, Plan, ProbeCosts, ScopeInfo, Setup};
use crate::recording;

/// An event's `type` and `config`, as in `perf_event_attr`.
#[derive(Serialize, Deserialize)]
pub struct Code(u32, u64);

impl Code {
    pub fn of(EventCode { kind, config }: EventCode) -> Self {
        Self(kind as u32, config)
    }

    pub fn read(self) -> Option<EventCode> {
        let kinds = [EventKind::Hardware, EventKind::Software, EventKind::Cache, EventKind::Raw];
        Some(EventCode { kind: kinds.into_iter().find(|&kind| kind as u32 == self.0)?, config: self.1 })
    }
}

#[derive(Serialize, Deserialize)]
struct Events(Vec<(String, Code)>);

impl Events {
    fn of(events: Vec<Event>) -> Self {
        Self(events.into_iter().map(|Event { name, code }| (name, Code::of(code))).collect())
    }

    fn read(self) -> Option<Vec<Event>> {
        self.0.into_iter().map(|(name, code)| Some(Event { name, code: code.read()? })).collect()
    }
}

#[derive(Serialize, Deserialize)]
pub struct Header {
    host_name: String,
    kernel: String,
    cpu_model: String,
    online_cpus: u32,
    scope: String,
    scope_pids: Vec<u32>,
    scope_cgroup: Option<String>,
    scope_cpus: Vec<u32>,
    command: Option<Vec<String>>,
    granularity: u8,
    per_cpu: bool,
    delays: bool,
    user_only: bool,
    /// Zero for exponential bins.
    instruction_bin_width: u64,
    fixed: Events,
    groups: Vec<Events>,
    named: Events,
    probes: Vec<String>,
    probe_hit_ns: Vec<Option<u64>>,
    gc_pause_cost_ns: u64,
    unavailable: Vec<(String, String)>,
    notes: Vec<String>,
    options: Vec<(String, String)>,
    metrics_files: Vec<(String, String)>,
}

impl Header {
    pub fn of(
        recording::Header { setup, granularity, events, command, options, metrics_files }: recording::Header,
    ) -> Self {
        let Setup {
            host: Host { name: host_name, kernel, cpu_model, cpus: online_cpus },
            scope: ScopeInfo { kind: scope, pids: scope_pids, cgroup: scope_cgroup, cpus: scope_cpus },
            user_only,
            instruction_bins,
            plan: Plan { fixed, groups },
            probes,
            per_cpu,
            delays,
            unavailable,
            notes,
            probe_costs: ProbeCosts { hit_ns: probe_hit_ns, gc_pause_ns: gc_pause_cost_ns },
        } = setup;
        Self {
            host_name,
            kernel,
            cpu_model,
            online_cpus,
            scope: crate::text::word(&scope),
            scope_pids,
            scope_cgroup,
            scope_cpus,
            command,
            granularity: match granularity {
                Granularity::Thread => 0,
                Granularity::Process => 1,
                Granularity::Cgroup => 2,
            },
            per_cpu,
            delays,
            user_only,
            instruction_bin_width: match instruction_bins {
                Bins::Exponential => 0,
                Bins::Linear { width } => width,
            },
            fixed: Events::of(fixed),
            groups: groups.into_iter().map(Events::of).collect(),
            named: Events::of(events),
            probes,
            probe_hit_ns,
            gc_pause_cost_ns,
            unavailable: unavailable.into_iter().collect(),
            notes,
            options,
            metrics_files,
        }
    }

    pub fn read(self) -> Option<recording::Header> {
        let widest_group = self.groups.iter().map(|group| group.0.len()).max().unwrap_or(0);
        let counters_fit = self.groups.len() < MAX_GROUPS && self.fixed.0.len() + widest_group <= SLOTS;
        if !counters_fit || self.probes.len().max(self.probe_hit_ns.len()) > PROBES {
            return None;
        }
        let groups = self.groups.into_iter().map(Events::read).collect::<Option<_>>()?;
        let setup = Setup {
            host: Host { name: self.host_name, kernel: self.kernel, cpu_model: self.cpu_model, cpus: self.online_cpus },
            scope: ScopeInfo {
                kind: serde_json::from_value(self.scope.into()).ok()?,
                pids: self.scope_pids,
                cgroup: self.scope_cgroup,
                cpus: self.scope_cpus,
            },
            user_only: self.user_only,
            instruction_bins: match self.instruction_bin_width {
                0 => Bins::Exponential,
                width @ 1..=Linear::MAX_WIDTH => Bins::Linear { width },
                _ => return None,
            },
            plan: Plan { fixed: self.fixed.read()?, groups },
            probes: self.probes,
            per_cpu: self.per_cpu,
            delays: self.delays,
            unavailable: self.unavailable.into_iter().collect(),
            notes: self.notes,
            probe_costs: ProbeCosts { hit_ns: self.probe_hit_ns, gc_pause_ns: self.gc_pause_cost_ns },
        };
        Some(recording::Header {
            setup,
            granularity: *[Granularity::Thread, Granularity::Process, Granularity::Cgroup]
                .get(usize::from(self.granularity))?,
            events: self.named.read()?,
            command: self.command,
            options: self.options,
            metrics_files: self.metrics_files,
        })
    }
}
