//! The header, which is a JSON object. A reader ignores the keys that it does not know.

use std::collections::BTreeMap;
use std::io;

use serde::{Deserialize, Serialize};

use super::explanation;
use super::interval::LAYOUT;
use super::schema::{Mapping, Names};
use crate::model::{
    Bins, Event, EventCode, Granularity, Host, Plan, PmuFormat, ProbeCosts, Requested, ScopeInfo, ScopeKind, Setup,
};
use crate::recording::{Header, ReportOptions};

/// The field names are keys of the format. A new one needs `#[serde(default)]`, since earlier files lack it.
#[derive(Serialize, Deserialize)]
struct Stored {
    host: Host,
    scope: ScopeKind,
    scope_pids: Vec<u32>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    scope_children: bool,
    scope_cgroup: Option<String>,
    scope_cpus: Vec<u32>,
    command: Option<Vec<String>>,
    runs: Option<u32>,
    interval_ns: Option<u64>,
    granularity: Granularity,
    per_cpu: bool,
    #[serde(default)]
    isolated_cpus: Vec<u32>,
    delays: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    explains: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    requested: Option<Requested>,
    #[serde(default)]
    arguments: bool,
    user_only: bool,
    /// None for exponential bins.
    instruction_bin_width: Option<u64>,
    fixed_events: Events,
    event_groups: Vec<Events>,
    named_events: Events,
    #[serde(default)]
    pmu_formats: Vec<PmuFormat>,
    probes: Vec<String>,
    probe_hit_ns: Vec<Option<u64>>,
    gc_pause_cost_ns: u64,
    unavailable: BTreeMap<String, String>,
    notes: Vec<String>,
    options: ReportOptions,
    sections: Names,
}

#[derive(Serialize, Deserialize)]
struct Events(Vec<StoredEvent>);

/// An event's name, with the `type` and `config` of its `perf_event_attr`. Few also have a `config1` or one PMU.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum StoredEvent {
    Short(String, u32, u64),
    Long(String, u32, u64, u64, Option<u32>),
}

impl Events {
    fn of(events: Vec<Event>) -> Self {
        let store = |Event { name, code }| match code {
            EventCode { kind, config, config1: 0, pmu: None } => StoredEvent::Short(name, kind as u32, config),
            EventCode { kind, config, config1, pmu } => StoredEvent::Long(name, kind as u32, config, config1, pmu),
        };
        Self(events.into_iter().map(store).collect())
    }

    fn read(self) -> Option<Vec<Event>> {
        let read = |event| match event {
            StoredEvent::Short(name, kind, config) => Some(Event { name, code: EventCode::from_attr(kind, config)? }),
            StoredEvent::Long(name, kind, config, config1, pmu) => {
                Some(Event { name, code: EventCode { config1, pmu, ..EventCode::from_attr(kind, config)? } })
            }
        };
        self.0.into_iter().map(read).collect()
    }
}

/// The sections that a header lists.
pub fn sections(explains: bool) -> Names {
    let mut sections = LAYOUT.schema.names();
    sections.retain(|name, _| explains || !explanation::SECTIONS.contains(&name.as_str()));
    sections
}

pub fn write_header(header: Header) -> io::Result<Vec<u8>> {
    // Listing every field makes a new one a compile error here, until it is stored.
    let Header { setup, granularity, events, pmu_formats, command, runs, interval_ns, options, unrecorded: _ } = header;
    let Setup {
        host,
        scope:
            ScopeInfo { kind: scope, pids: scope_pids, children: scope_children, cgroup: scope_cgroup, cpus: scope_cpus },
        user_only,
        instruction_bins,
        plan: Plan { fixed, groups },
        probes,
        probe_costs: ProbeCosts { hit_ns: probe_hit_ns, gc_pause_ns: gc_pause_cost_ns },
        per_cpu,
        isolated_cpus,
        delays,
        requested,
        arguments,
        unavailable,
        notes,
        explains,
    } = setup;
    let stored = Stored {
        host,
        scope,
        scope_pids,
        scope_children,
        scope_cgroup,
        scope_cpus,
        command,
        runs,
        interval_ns,
        granularity,
        per_cpu,
        isolated_cpus,
        delays,
        requested,
        arguments,
        user_only,
        instruction_bin_width: match instruction_bins {
            Bins::Exponential => None,
            Bins::Linear { width } => Some(width),
        },
        fixed_events: Events::of(fixed),
        event_groups: groups.into_iter().map(Events::of).collect(),
        named_events: Events::of(events),
        pmu_formats,
        probes,
        probe_hit_ns,
        gc_pause_cost_ns,
        unavailable,
        notes,
        options,
        explains,
        sections: sections(explains),
    };
    Ok(serde_json::to_vec(&stored)?)
}

/// None if the bytes are invalid.
pub fn read_header(bytes: &[u8]) -> Option<(Header, Mapping)> {
    let stored: Stored = serde_json::from_slice(bytes).ok()?;
    let mapping = LAYOUT.schema.map(&stored.sections)?;
    let groups = stored.event_groups.into_iter().map(Events::read).collect::<Option<_>>()?;
    let setup = Setup {
        explains: stored.explains,
        host: stored.host,
        scope: ScopeInfo {
            kind: stored.scope,
            pids: stored.scope_pids,
            children: stored.scope_children,
            cgroup: stored.scope_cgroup,
            cpus: stored.scope_cpus,
        },
        user_only: stored.user_only,
        instruction_bins: stored.instruction_bin_width.map_or(Bins::Exponential, |width| Bins::Linear { width }),
        plan: Plan { fixed: stored.fixed_events.read()?, groups },
        probes: stored.probes,
        probe_costs: ProbeCosts { hit_ns: stored.probe_hit_ns, gc_pause_ns: stored.gc_pause_cost_ns },
        per_cpu: stored.per_cpu,
        isolated_cpus: stored.isolated_cpus,
        delays: stored.delays,
        requested: stored.requested,
        arguments: stored.arguments,
        unavailable: stored.unavailable,
        notes: stored.notes,
    };
    let mut header = Header {
        setup,
        granularity: stored.granularity,
        events: stored.named_events.read()?,
        pmu_formats: stored.pmu_formats,
        command: stored.command,
        runs: stored.runs,
        interval_ns: stored.interval_ns,
        options: stored.options,
        unrecorded: Default::default(),
    };
    let stats = &LAYOUT.stats;
    header.mark_unrecorded(|field| stats.has_field(&mapping, field), |kind| stats.has_histogram(&mapping, kind));
    Some((header, mapping))
}
