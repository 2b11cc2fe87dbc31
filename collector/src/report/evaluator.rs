//! Evaluates a metric on one row's summed counts, and says whether and how the value is estimated.

use std::cell::Cell;

use slicestat_common::record::Sum;

use super::{Distribution, Estimate, EstimateKind};
use crate::formula::{Measurements, Metric};
use crate::model::{
    Aggregation, By, Counting, EventCode, HistogramKind, Input, InputKind, Interval, Need, Origin, Quantity, Setup,
    Stats, Value,
};

pub struct Evaluator<'a> {
    pub setup: &'a Setup,
    pub interval: &'a Interval,
    pub stats: &'a Stats,
    /// What the row is. None for the total.
    pub by: Option<By>,
    /// Whether this is all the work of a command that had one thread.
    pub is_whole_thread: bool,
    /// Whether some of the work that belongs here may be missing.
    pub is_incomplete: bool,
    /// The event group that holds every event of the metric being evaluated, if there is one.
    shared_group: Cell<Option<usize>>,
    estimate: Cell<Option<Estimate>>,
}

impl<'a> Evaluator<'a> {
    pub fn new(setup: &'a Setup, interval: &'a Interval, stats: &'a Stats, by: Option<By>) -> Self {
        let incompleteness = interval.incompleteness;
        Self {
            is_incomplete: match by {
                None => incompleteness.totals,
                Some(By::Cpu) => incompleteness.is_any(),
                Some(_) => incompleteness.every_row || stats.is_incomplete,
            },
            setup,
            interval,
            stats,
            by,
            is_whole_thread: false,
            shared_group: Cell::new(None),
            estimate: Cell::new(None),
        }
    }

    pub fn value(&self, metric: &Metric) -> (Option<Value>, Option<Estimate>) {
        let (plan, events) = (&self.setup.plan, metric.events());
        let has_all = |group: &usize| events.iter().all(|event| plan.slot(*group, event.code).is_some());
        // Both sides of a ratio must be counted at the same times. A single event uses every group that has it.
        self.shared_group.set((0..plan.group_count()).find(has_all).filter(|_| events.len() > 1));
        self.estimate.set(None);
        if events.len() > 1 && self.shared_group.get().is_none() {
            self.mark_estimated(EstimateKind::Split, 1.0);
        }
        if self.is_incomplete && !metric.quantity().is_some_and(Quantity::is_wall_time) {
            self.mark_partial();
        }
        let value = metric.evaluate(self);
        (value, self.estimate.take().filter(|_| value.is_some()))
    }

    pub fn mark_estimated(&self, how: EstimateKind, coverage: f64) {
        self.add_mark(Estimate { how, coverage: Some(coverage) });
    }

    pub fn mark_partial(&self) {
        self.add_mark(Estimate { how: EstimateKind::Partial, coverage: None });
    }

    fn add_mark(&self, mark: Estimate) {
        let before = self.estimate.get().unwrap_or(mark);
        let coverage = mark.coverage.zip(before.coverage).map(|(new, old)| new.min(old));
        self.estimate.set(Some(Estimate { how: mark.how.max(before.how), coverage }));
    }

    fn quantity(&self, quantity: &Quantity) -> Option<u64> {
        let is_met = match quantity.needs {
            Need::Gc => self.has_gc(),
            Need::OneThread => self.is_whole_thread,
            _ => true,
        };
        // A task without an account adds to the total only the sums that the kernel itself keeps.
        if quantity.needs_switch_hook() && self.by.is_none() && self.interval.incompleteness.is_any() {
            self.mark_partial();
        }
        if !is_met || quantity.needs_switch_hook() && self.interval.unhooked_ns > 0 {
            return None;
        }
        if let Origin::Sampled(..) = quantity.origin {
            self.mark_estimated(EstimateKind::Sampled, 1.0);
        }
        quantity.value(self.stats, self.interval.duration_ns).filter(|&value| match quantity.aggregation {
            Aggregation::Maximum => value > 0,
            Aggregation::Sum | Aggregation::Level => self.by.is_none_or(|by| quantity.rows.include(by)),
        })
    }

    /// The share of the switches that a histogram has a sample of, if it is known to lack some.
    fn sample_coverage(&self, kind: HistogramKind) -> Option<f64> {
        let lost = self.interval.lost;
        let may_lack = self.interval.unhooked_ns > 0
            || lost.accounts > 0
            || self.interval.incompleteness.is_any()
            || (kind.needs() == Need::ExactCounters && lost.counter_reads > 0);
        let (samples, switches) = (self.stats.histogram(kind).count(), self.stats.switches());
        (may_lack && kind.is_per_switch() && samples < switches).then(|| samples as f64 / switches as f64)
    }

    pub fn distribution(&self, kind: HistogramKind) -> Distribution {
        Distribution::new(self.stats.histogram(kind), self.setup.bins(kind), self.sample_coverage(kind))
    }

    /// A percentile of a histogram or, without a share, its maximum.
    fn statistic(&self, kind: HistogramKind, share: Option<f64>) -> Option<u64> {
        if kind.needs() == Need::Gc && !self.has_gc() {
            return None;
        }
        if let Some(coverage) = self.sample_coverage(kind) {
            self.mark_estimated(EstimateKind::Sampled, coverage);
        }
        let histogram = self.stats.histogram(kind);
        match share {
            Some(share) => histogram.quantile(share, self.setup.bins(kind)),
            None => Some(histogram.max).filter(|_| !histogram.bins.is_empty()),
        }
    }
}

impl Measurements for Evaluator<'_> {
    fn input(&self, Input { name, kind }: &Input) -> Option<Value> {
        let count = match *kind {
            _ if self.setup.unavailable.contains_key(name) => None,
            InputKind::Quantity(quantity) => self.quantity(quantity),
            InputKind::Statistic(histogram, share) => self.statistic(histogram, share),
            InputKind::Custom => match self.setup.probes.iter().position(|probe| probe == name) {
                Some(index) => self.hits(index),
                None => self.interval.own_counts.get(name).copied().filter(|_| self.by.is_none()),
            },
        };
        count.map(Value::Count)
    }

    /// A multiplexed count is scaled by this row's own time on a CPU in this interval.
    fn event(&self, code: EventCode) -> Option<Value> {
        let plan = &self.setup.plan;
        let groups = match (self.shared_group.get(), plan.slot(0, code)) {
            (Some(group), _) => group..group + 1,
            (None, Some(_)) => 0..1,
            (None, None) => 1..plan.group_count(),
        };
        let counted = groups.filter_map(|group| Some((self.stats.group_counts(group), plan.slot(group, code)?)));
        let (count, measured_ns) = counted
            .map(|(group, slot)| (u128::from(group.counts[slot]), group.measured_ns))
            .reduce(|total, (count, measured_ns)| (total.0 + count, total.1.saturating_add(measured_ns)))?;
        let cpu_ns = self.stats.sums[Sum::CpuNs];
        // The counters' clock is advanced by the switch hook, so it stops while the hook is detached.
        let ran_ns = if self.interval.unhooked_ns > 0 { cpu_ns } else { self.stats.on_cpu_ns() };
        if measured_ns == 0 {
            return (ran_ns == 0 && cpu_ns == 0).then_some(Value::Count(0));
        }
        if self.interval.counting == Counting::Sampled {
            self.mark_estimated(EstimateKind::Sampled, 1.0);
        }
        // A torn read can leave the two clocks slightly apart. That is ignored unless something could
        // have caused a real gap.
        let may_have_gaps =
            plan.groups.len() > 1 || self.interval.unhooked_ns > 0 || self.interval.lost != Default::default();
        if measured_ns >= ran_ns || (!may_have_gaps && ran_ns - measured_ns < ran_ns / 1000) {
            return count.try_into().ok().map(Value::Count);
        }
        self.mark_estimated(EstimateKind::Scaled, measured_ns as f64 / ran_ns as f64);
        (count.checked_mul(ran_ns.into())? / u128::from(measured_ns)).try_into().ok().map(Value::Count)
    }
}
