//! Tracks the agent's own metrics: its mode, coverage, cost and losses.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use rustix::time::{ClockId, clock_gettime};

use super::answer::PushOutcome;
use super::flight::{DumpCounts, DumpOutcome};
use super::push::Pusher;
use crate::collect::{Cost, Shedding};
use crate::host::procfs;
use crate::model::Unit::{Bytes, Count, Nanoseconds, Ratio};
use crate::model::{By, Counting, Interval, LossCounts, Setup, Unit};
use crate::output::Sinks;
use crate::output::export::{Family, Kind};

pub struct Health {
    pub began: SystemTime,
    /// None unless the flight recorder is on.
    pub dumps: Option<Arc<DumpCounts>>,
    shedding: Option<Shedding>,
    unhooked_ns: u64,
    lost: LossCounts,
    /// This and the following fields describe the latest interval.
    cost: Cost,
    counting: Counting,
    hooked_share: f64,
}

impl Health {
    pub fn new(shedding: Option<Shedding>, cost: Cost) -> Self {
        let (began, lost) = (SystemTime::now(), LossCounts::default());
        Self { began, dumps: None, shedding, unhooked_ns: 0, lost, cost, counting: Counting::Off, hooked_share: 1.0 }
    }

    pub fn note(&mut self, interval: &Interval, cost: Cost) {
        self.unhooked_ns += interval.unhooked_ns;
        self.lost.add(interval.lost);
        (self.cost, self.counting) = (cost, interval.counting);
        self.hooked_share = (1.0 - interval.unhooked_ns as f64 / interval.duration_ns.max(1) as f64).max(0.0);
    }

    pub fn families<'a>(&self, setup: &Setup, by: By, pusher: Option<&Pusher>, sinks: &Sinks) -> Vec<Family<'a>> {
        let info = [
            ("version", env!("CARGO_PKG_VERSION")),
            ("kernel", &setup.host.kernel),
            ("cpu_model", &setup.host.cpu_model),
            ("scope", &crate::text::word(&setup.scope.kind)),
            ("row", &crate::text::word(&by)),
        ];
        let mode = match self.counting {
            _ if self.cost.duty < 1.0 => "windowed",
            Counting::Sampled => "sampled",
            Counting::Exact | Counting::Off => "exact",
        };
        let modes = ["exact", "sampled", "windowed"].map(|known| (known, u64::from(known == mode)));
        let LossCounts { accounts, tasks, counter_reads } = self.lost;
        let losses = [("accounts", accounts), ("tasks", tasks), ("counter_reads", counter_reads)];
        let cpu = clock_gettime(ClockId::ProcessCPUTime);
        let mut families = vec![
            gauge("info", Count, "What the agent is and measures").with(&info, 1.0),
            gauge("cpus", Count, "CPUs that were online at the start").with(&[], setup.host.cpus.into()),
            each(gauge("mode", Count, "1 for the way in which it collects now"), "mode", modes),
            gauge("duty_ratio", Ratio, "Share of the time for which the switch hook is meant to be attached")
                .with(&[], self.cost.duty),
            gauge("coverage_ratio", Ratio, "Share of the latest interval for which the switch hook was attached")
                .with(&[], self.hooked_share),
            counter("unhooked", Nanoseconds, "Time for which the switch hook was detached")
                .with(&[], self.unhooked_ns as f64),
            counter("bpf_cpu", Nanoseconds, "Estimated CPU time of the kernel programs")
                .with(&[], self.cost.spent_ns as f64),
            gauge("switch_cost", Nanoseconds, "Calibrated cost of one context switch to the kernel programs")
                .with(&[], self.cost.switch_ns),
            counter("cpu", Nanoseconds, "CPU time of the agent's process")
                .with(&[], cpu.tv_sec as f64 * 1e9 + cpu.tv_nsec as f64),
            each(counter("lost", Count, "What the kernel programs could not record"), "what", losses),
        ];
        if let Some(bytes) = procfs::resident_bytes().map(|bytes| bytes as f64) {
            families.push(gauge("resident_memory", Bytes, "Resident memory of the agent's process").with(&[], bytes));
        }
        if let Some(bytes) = setup.host.rss_error_bytes {
            let help = "By how much the kernel's count of a process's resident memory can be off";
            families.push(gauge("rss_error", Bytes, help).with(&[], bytes as f64));
        }
        if let Some(Shedding::Budget { share }) = self.shedding {
            let help = "Share of all CPUs that the kernel programs may take";
            families.push(gauge("budget_ratio", Ratio, help).with(&[], share));
        }
        if let Some(lost) = sinks.iter().filter_map(|sink| sink.lost_intervals()).reduce(u64::saturating_add) {
            let help = "Intervals that could not be written to the recording";
            families.push(counter("unrecorded_intervals", Count, help).with(&[], lost as f64));
        }
        if let Some(pusher) = pusher {
            let requests = PushOutcome::NAMES.into_iter().zip(pusher.requests.iter().map(|count| count.load(Relaxed)));
            families.extend([
                each(counter("otlp_requests", Count, "OTLP requests, by how they ended"), "outcome", requests),
                counter("otlp_rejected_points", Count, "Points that the receiver rejected in a partial success")
                    .with(&[], pusher.rejected_points.load(Relaxed) as f64),
            ]);
        }
        if let Some(dumps) = &self.dumps {
            let fill = |family, label, outcomes| {
                dumps.of(outcomes).fold(family, |family: Family<'a>, (trigger, outcome, count)| {
                    family.with(&[("trigger", trigger), (label, outcome)], count as f64)
                })
            };
            let passed_over = counter("triggers_passed_over", Count, "Triggers that fired and got no dump, by reason");
            families.extend([
                fill(counter("dumps", Count, "Dumps of the flight recorder"), "outcome", &DumpOutcome::DUMPED[..]),
                fill(passed_over, "reason", &DumpOutcome::PASSED_OVER),
            ]);
            families.retain(|family| !family.points.is_empty());
        }
        families
    }
}

fn gauge<'a>(stem: &str, unit: Unit, help: &str) -> Family<'a> {
    Family::new(Kind::Gauge, &format!("agent_{stem}"), unit, help)
}

fn counter<'a>(stem: &str, unit: Unit, help: &str) -> Family<'a> {
    Family { kind: Kind::Counter, ..gauge(stem, unit, help) }
}

fn each<'a>(
    family: Family<'a>,
    label: &'static str,
    counts: impl IntoIterator<Item = (&'static str, u64)>,
) -> Family<'a> {
    counts.into_iter().fold(family, |family, (value, count)| family.with(&[(label, value)], count as f64))
}
