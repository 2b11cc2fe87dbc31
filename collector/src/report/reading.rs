//! One row's summed counts in, the value of any metric out, with a note of how far it is estimated.

use std::cell::Cell;

use slicestat_common::bins::Scheme;
use slicestat_common::record::sum;

use super::inputs::{INPUTS, PERCENTILES};
use super::{Bin, By, Distribution, Estimate, How};
use crate::metrics::{EventCode, Metric, Source, Value};
use crate::sample::{Bins, Counting, HistogramKind, Interval, Setup, Tally};

pub struct Reading<'a> {
    pub setup: &'a Setup,
    pub interval: &'a Interval,
    pub tally: &'a Tally,
    /// What the row is. None for the total.
    pub by: Option<By>,
    /// Whether this is all the work of a command that had one thread.
    pub is_whole_thread: bool,
    /// Whether some of the work that belongs here may be missing.
    pub lacks_work: bool,
    /// The one row of counters that has every event of the metric being read.
    shared_row: Cell<Option<usize>>,
    estimate: Cell<Option<Estimate>>,
}

impl<'a> Reading<'a> {
    pub fn new(setup: &'a Setup, interval: &'a Interval, tally: &'a Tally, by: Option<By>) -> Self {
        let shortfall = interval.shortfall;
        Self {
            lacks_work: match by {
                None => shortfall.totals,
                Some(By::Cpu) => shortfall.is_any(),
                Some(_) => shortfall.every_row || tally.lacks_work,
            },
            setup,
            interval,
            tally,
            by,
            is_whole_thread: false,
            shared_row: Cell::new(None),
            estimate: Cell::new(None),
        }
    }

    pub fn value(&self, metric: &Metric) -> (Option<Value>, Option<Estimate>) {
        let (plan, events) = (&self.setup.plan, metric.events());
        let has_all = |row: &usize| events.iter().all(|event| plan.slot(*row, event.code).is_some());
        // A ratio's sides must come from the same stretches of time. A lone event uses all that it has.
        self.shared_row.set((0..plan.rows()).find(has_all).filter(|_| events.len() > 1));
        self.estimate.set(None);
        if events.len() > 1 && self.shared_row.get().is_none() {
            self.doubt(How::Split, 1.0);
        }
        if self.lacks_work && metric.name != "duration_ns" {
            self.doubt_completeness();
        }
        let value = metric.evaluate(self);
        (value, self.estimate.take().filter(|_| value.is_some()))
    }

    pub fn doubt(&self, how: How, coverage: f64) {
        self.add_doubt(Estimate { how, coverage: Some(coverage) });
    }

    pub fn doubt_completeness(&self) {
        self.add_doubt(Estimate { how: How::Partial, coverage: None });
    }

    fn add_doubt(&self, doubt: Estimate) {
        let before = self.estimate.get().unwrap_or(doubt);
        let coverage = doubt.coverage.zip(before.coverage).map(|(new, old)| new.min(old));
        self.estimate.set(Some(Estimate { how: doubt.how.max(before.how), coverage }));
    }

    pub fn sum(&self, index: usize) -> Option<u64> {
        Some(self.tally.sums[index])
    }

    /// A sum that only the switch hook keeps, and only for tasks.
    pub fn task_sum(&self, index: usize) -> Option<u64> {
        if self.by.is_none() && self.interval.shortfall.is_any() {
            self.doubt_completeness();
        }
        self.sum(index).filter(|_| self.by != Some(By::Cpu) && self.interval.unhooked_ns == 0)
    }

    /// The share of the switches that a histogram has a sample of, if it is known to lack some.
    fn sample_coverage(&self, kind: HistogramKind) -> Option<f64> {
        let lost = self.interval.lost;
        let may_lack = self.interval.unhooked_ns > 0
            || lost.accounts > 0
            || self.interval.shortfall.is_any()
            || (kind == HistogramKind::SliceInstructions && lost.counter_reads > 0);
        let (samples, switches) = (self.tally.histogram(kind).count(), self.tally.switches());
        (may_lack && kind != HistogramKind::GcPauseNs && samples < switches).then(|| samples as f64 / switches as f64)
    }

    pub fn distribution(&self, kind: HistogramKind) -> Distribution {
        let (histogram, bins) = (self.tally.histogram(kind), self.setup.bins(kind));
        let [p50, p90, p99, p999] = PERCENTILES.map(|(_, share)| histogram.quantile(share, bins));
        let bin = |&(index, count): &(u8, u64)| Bin {
            index,
            lo: bins.lower_edge(index.into()),
            hi: bins.upper_edge(index.into()),
            count,
        };
        Distribution {
            scheme: if bins == Bins::Exponential { "exp" } else { "linear" },
            count: histogram.count(),
            sum: histogram.sum,
            max: Some(histogram.max).filter(|_| !histogram.bins.is_empty()),
            max_exact: histogram.max_exact,
            p50,
            p90,
            p99,
            p999,
            coverage: self.sample_coverage(kind),
            bins: histogram.bins.iter().map(bin).collect(),
        }
    }

    fn percentile(&self, name: &str) -> Option<u64> {
        let (histogram, suffix) = name.split_once('.')?;
        let kind = HistogramKind::named(histogram)?;
        if kind == HistogramKind::GcPauseNs && !self.has_gc() {
            return None;
        }
        if let Some(coverage) = self.sample_coverage(kind) {
            self.doubt(How::Sampled, coverage);
        }
        let histogram = self.tally.histogram(kind);
        match PERCENTILES.iter().find(|(name, _)| *name == suffix) {
            Some(&(_, share)) => histogram.quantile(share, self.setup.bins(kind)),
            None => Some(histogram.max).filter(|_| !histogram.bins.is_empty()),
        }
    }
}

impl Source for Reading<'_> {
    fn input(&self, name: &str) -> Option<Value> {
        let count = if self.setup.unavailable.contains_key(name) {
            None
        } else if let Some(input) = INPUTS.iter().find(|input| input.name == name) {
            (input.read)(self)
        } else if let Some(index) = self.setup.probes.iter().position(|probe| probe == name) {
            self.hits(index)
        } else if let Some(&count) = self.interval.own_counts.get(name) {
            self.by.is_none().then_some(count)
        } else {
            self.percentile(name)
        };
        count.map(Value::Count)
    }

    /// Scales by this row's own time in this interval.
    fn event(&self, code: EventCode) -> Option<Value> {
        let plan = &self.setup.plan;
        let rows = match (self.shared_row.get(), plan.slot(0, code)) {
            (Some(row), _) => row..row + 1,
            (None, Some(_)) => 0..1,
            (None, None) => 1..plan.rows(),
        };
        let counted = rows.filter_map(|row| Some((self.tally.row(row), plan.slot(row, code)?)));
        let (count, measured_ns) = counted
            .map(|(row, slot)| (u128::from(row.counts[slot]), row.measured_ns))
            .reduce(|total, (count, measured_ns)| (total.0 + count, total.1.saturating_add(measured_ns)))?;
        let cpu_ns = self.tally.sums[sum::CPU_NS];
        // The counters' clock is the switch hook's, and stops with it.
        let ran_ns = if self.interval.unhooked_ns > 0 { cpu_ns } else { self.tally.on_cpu_ns() };
        if measured_ns == 0 {
            return (ran_ns == 0 && cpu_ns == 0).then_some(Value::Count(0));
        }
        if self.interval.counting == Counting::Sampled {
            self.doubt(How::Sampled, 1.0);
        }
        // A copy can tear between the two clocks, which is no gap unless something can have made one.
        let may_have_gaps =
            plan.groups.len() > 1 || self.interval.unhooked_ns > 0 || self.interval.lost != Default::default();
        if measured_ns >= ran_ns || (!may_have_gaps && ran_ns - measured_ns < ran_ns / 1000) {
            return count.try_into().ok().map(Value::Count);
        }
        self.doubt(How::Scaled, measured_ns as f64 / ran_ns as f64);
        (count.checked_mul(ran_ns.into())? / u128::from(measured_ns)).try_into().ok().map(Value::Count)
    }
}
