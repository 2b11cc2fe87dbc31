//! A recording's header, which holds what is needed to interpret its intervals on another machine.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use slicestat_common::bins::Linear;
use slicestat_common::counters::{MAX_GROUPS, SLOTS};
use slicestat_common::record::PROBES;

use crate::error::Result;
use crate::host::Cpu;
use crate::model::{Bins, Event, Field, Granularity, HistogramKind, PmuFormat, QUANTITIES, Setup, stored_fields};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Header {
    pub setup: Setup,
    pub granularity: Granularity,
    /// The events that the machine had names for.
    pub events: Vec<Event>,
    /// How its core PMUs encoded events.
    pub pmu_formats: Vec<PmuFormat>,
    /// What was run, if the scope is a command.
    pub command: Option<Vec<String>>,
    /// How many runs of it were asked for. Zero if that was left open.
    pub runs: Option<u32>,
    /// How often snapshots were taken, if that was fixed.
    pub interval_ns: Option<u64>,
    pub options: ReportOptions,
    /// The quantities that the file has no column for, because they came with a later release.
    pub unrecorded: BTreeSet<&'static str>,
}

/// What the user chose for the live report. They are the defaults of later reports.
///
/// The field names are keys of the format. Choices are kept as words, so that one from a later release can be ignored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReportOptions {
    pub by: Option<String>,
    pub sort: Option<String>,
    pub top: Option<usize>,
    pub histograms: Vec<String>,
    /// The metric whose rate is shown.
    pub rate: Option<String>,
    pub target_per_s: Option<f64>,
    pub guarantee_percent: Option<f64>,
    pub rate_window_ns: Option<u64>,
    pub warmup_ns: Option<u64>,
    pub metrics: Vec<String>,
    /// Each is `NAME=FORMULA`.
    pub definitions: Vec<String>,
    /// The path and the text of each.
    pub metrics_files: Vec<(String, String)>,
}

impl Header {
    /// The CPU that the recording was made on.
    pub fn cpu(&self) -> Result<Cpu> {
        let model = &self.setup.host.cpu_model;
        let mut cpu = Cpu::named(model).or_else(|_| {
            log::warn!("this slicestat does not know the CPU {model}, so it has only the generic metrics for it");
            Cpu::named("generic")
        })?;
        cpu.formats.clone_from(&self.pmu_formats);
        Ok(cpu.with_events(self.events.iter().chain(self.setup.plan.events()).cloned()))
    }

    /// Whether the recording is of `run --repeat`.
    pub fn is_repeated(&self) -> bool {
        self.runs.is_some_and(|runs| runs != 1)
    }

    /// Makes every quantity unavailable that depends on a column which the file lacks.
    pub(super) fn mark_unrecorded(
        &mut self,
        has_field: impl Fn(Field) -> bool,
        has_histogram: impl Fn(HistogramKind) -> bool,
    ) {
        let missing: Vec<_> = stored_fields().map(|(_, field)| field).filter(|&field| !has_field(field)).collect();
        let quantities = QUANTITIES.iter().filter(|quantity| missing.iter().any(|&field| quantity.reads(field)));
        let histograms = HistogramKind::ALL.into_iter().filter(|&kind| !has_histogram(kind));
        self.unrecorded = quantities.map(|quantity| quantity.name).chain(histograms.map(HistogramKind::name)).collect();
        let reasons = self.unrecorded.iter().map(|&name| (name.into(), "the recording does not hold it".into()));
        self.setup.unavailable.extend(reasons);
    }

    /// Whether a collection could have had this setup. Reports rely on that.
    pub(super) fn is_possible(&self) -> bool {
        let Setup { plan, probes, probe_costs, instruction_bins, .. } = &self.setup;
        let widest_group = plan.groups.iter().map(Vec::len).max().unwrap_or(0);
        plan.groups.len() < MAX_GROUPS
            && plan.fixed.len() + widest_group <= SLOTS
            && probes.len().max(probe_costs.hit_ns.len()) <= PROBES
            && matches!(instruction_bins, Bins::Exponential | Bins::Linear { width: 1..=Linear::MAX_WIDTH })
    }

    /// Whether the intervals under a `later` header can be added to those under this one.
    ///
    /// The later header may have more quantities, as after an upgrade, and may word its reasons differently. What this one
    /// lacks stays unavailable throughout. What only the later one lacks would be too low in a sum.
    pub(super) fn agrees_with(&self, later: &Self) -> bool {
        let [ours, theirs] = [self, later].map(|Self { setup, granularity, command, .. }| {
            let counted = (&setup.plan, setup.user_only, setup.instruction_bins, &setup.probes, &setup.isolated_cpus);
            (&setup.host.name, &setup.scope, command, granularity, setup.per_cpu, setup.delays, counted)
        });
        ours == theirs && later.setup.unavailable.keys().all(|name| self.setup.unavailable.contains_key(name))
    }
}
