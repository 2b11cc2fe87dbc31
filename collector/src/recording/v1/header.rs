//! Reads the header, and turns the command-line flags that it holds into data.

use serde::Deserialize;

use super::stats::{FIELDS, HISTOGRAMS, SUMS};
use crate::model::{Bins, Event, EventCode, Field, Granularity, Host, Plan, ProbeCosts, ScopeInfo, Setup};
use crate::recording::{self, ReportOptions};

/// An event's `type` and `config`, as in `perf_event_attr`.
#[derive(Deserialize)]
pub struct Code(u32, u64);

impl Code {
    pub fn read(self) -> Option<EventCode> {
        EventCode::from_attr(self.0, self.1)
    }
}

#[derive(Deserialize)]
struct Events(Vec<(String, Code)>);

impl Events {
    fn read(self) -> Option<Vec<Event>> {
        self.0.into_iter().map(|(name, code)| Some(Event { name, code: code.read()? })).collect()
    }
}

#[derive(Deserialize)]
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
    pub fn read(self) -> Option<recording::Header> {
        let groups = self.groups.into_iter().map(Events::read).collect::<Option<_>>()?;
        let setup = Setup {
            explains: false,
            host: Host {
                name: self.host_name,
                kernel: self.kernel,
                cpu_model: self.cpu_model,
                cpus: self.online_cpus,
                rss_error_bytes: None,
            },
            scope: ScopeInfo {
                kind: serde_json::from_value(self.scope.into()).ok()?,
                pids: self.scope_pids,
                children: false,
                cgroup: self.scope_cgroup,
                cpus: self.scope_cpus,
            },
            user_only: self.user_only,
            instruction_bins: match self.instruction_bin_width {
                0 => Bins::Exponential,
                width => Bins::Linear { width },
            },
            plan: Plan { fixed: self.fixed.read()?, groups },
            probes: self.probes,
            per_cpu: self.per_cpu,
            isolated_cpus: Vec::new(),
            delays: self.delays,
            requested: None,
            arguments: false,
            unavailable: self.unavailable.into_iter().collect(),
            notes: self.notes,
            probe_costs: ProbeCosts { hit_ns: self.probe_hit_ns, gc_pause_ns: self.gc_pause_cost_ns },
        };
        let flags = Flags(&self.options);
        let mut header = recording::Header {
            setup,
            granularity: *[Granularity::Thread, Granularity::Process, Granularity::Cgroup]
                .get(usize::from(self.granularity))?,
            events: self.named.read()?,
            command: self.command,
            interval_ns: flags.time_ns("interval"),
            runs: flags.number("repeat"),
            options: ReportOptions { metrics_files: self.metrics_files, ..flags.report_options() },
            ..recording::Header::default()
        };
        let has_field = |field| FIELDS.contains(&field) || SUMS.map(Field::Task).contains(&field);
        header.mark_unrecorded(has_field, |kind| HISTOGRAMS.contains(&kind));
        Some(header)
    }
}

/// The live command's options, each as its long name and one value as it was typed.
struct Flags<'a>(&'a [(String, String)]);

impl Flags<'_> {
    fn report_options(&self) -> ReportOptions {
        ReportOptions {
            by: self.all("by").pop(),
            sort: self.all("sort").pop(),
            top: self.number("top"),
            histograms: self.all("hist"),
            rate: self.all("rate").pop(),
            target_per_s: self.number("target"),
            guarantee_percent: self.number("guarantee"),
            rate_window_ns: self.time_ns("rate-window"),
            warmup_ns: self.time_ns("warmup"),
            metrics: self.all("metrics"),
            definitions: self.all("define"),
            metrics_files: Vec::new(),
        }
    }

    fn all(&self, name: &str) -> Vec<String> {
        self.0.iter().filter(|(flag, _)| flag == name).map(|(_, value)| value.clone()).collect()
    }

    fn number<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.all(name).pop()?.replace(['_', '%'], "").parse().ok()
    }

    fn time_ns(&self, name: &str) -> Option<u64> {
        humantime::parse_duration(&self.all(name).pop()?).ok()?.as_nanos().try_into().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_are_read_in_every_form_that_they_could_be_typed_in() {
        let typed =
            "top=3 hist=wait_ns hist=slice_ns rate=calls target=1_000 guarantee=99.9% rate-window=1m30s warmup=0";
        let pairs =
            typed.split(' ').filter_map(|flag| flag.split_once('=')).map(|(name, value)| (name.into(), value.into()));
        let expected = ReportOptions {
            top: Some(3),
            histograms: vec!["wait_ns".into(), "slice_ns".into()],
            rate: Some("calls".into()),
            target_per_s: Some(1000.0),
            guarantee_percent: Some(99.9),
            rate_window_ns: Some(90_000_000_000),
            warmup_ns: Some(0),
            ..ReportOptions::default()
        };
        assert_eq!(Flags(&pairs.collect::<Vec<_>>()).report_options(), expected);
    }
}
