//! Evaluates a metric on one row's summed counts, and says whether and how the value is estimated.

use std::cell::Cell;

use slicestat_common::record::Sum;

use super::extrapolation::Observed;
use super::{Distribution, Estimate, EstimateKind};
use crate::formula::{Measurements, Metric};
use crate::model::{
    Aggregation, By, Counting, EventCode, Field, HistogramKind, Input, InputKind, Interval, Need, OffCpu, Origin,
    Quantity, Setup, Stats, Value,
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
    /// A bit for each event group that holds every event of the metric being evaluated.
    shared_groups: Cell<u32>,
    estimate: Cell<Option<Estimate>>,
    /// Whether an input of that metric was observed for none of the row's work.
    is_unobserved: Cell<bool>,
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
            shared_groups: Cell::new(0),
            estimate: Cell::new(None),
            is_unobserved: Cell::new(false),
        }
    }

    pub fn value(&self, metric: &Metric) -> (Option<Value>, Option<Estimate>) {
        let (plan, events) = (&self.setup.plan, metric.events());
        let has_all = |group: &usize| events.iter().all(|event| plan.slot(*group, event.code).is_some());
        // Both sides of a ratio must be counted at the same times.
        let groups = (0..plan.group_count()).filter(|_| !events.is_empty()).filter(has_all);
        self.shared_groups.set(groups.map(|group| 1 << group).sum());
        self.estimate.set(None);
        self.is_unobserved.set(false);
        if events.len() > 1 && self.shared_groups.get() == 0 {
            self.mark_estimated(EstimateKind::Split, 1.0);
        }
        if self.is_incomplete && !metric.quantity().is_some_and(Quantity::is_wall_time) {
            self.mark_partial();
        }
        let value = metric.evaluate(self);
        (value, self.estimate.take().filter(|_| value.is_some()))
    }

    /// Why the metric that was evaluated last has no value in this row, where other rows may have one.
    pub fn absence(&self, metric: &Metric) -> Option<&str> {
        self.probe_absence_in_row(metric)
            .or(self.is_unobserved.get().then_some("it was not being measured at any time when these tasks ran"))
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
        let needs_account = quantity.needs_switch_hook() || quantity.is_of_sleep_set();
        if needs_account && self.by.is_none() && self.interval.incompleteness.is_any() {
            self.mark_partial();
        }
        let is_maximum = quantity.aggregation == Aggregation::Maximum;
        if !is_met || !is_maximum && self.by.is_some_and(|by| !quantity.rows.include(by)) {
            return None;
        }
        if let Origin::Sampled(..) = quantity.origin {
            self.mark_estimated(EstimateKind::Sampled, 1.0);
        }
        if quantity.reads(Field::Task(Sum::WaitNs)) && self.stats.sums[Sum::UntimedWaits] > 0 {
            self.mark_partial();
        }
        if quantity.is_of_sleep_set() {
            self.mark_unseen_sleeps(quantity);
        }
        let value = if quantity.needs_switch_hook() {
            quantity.value(&self.with_hook_sums_scaled()?, self.interval.duration_ns)?
        } else {
            quantity.value(self.stats, self.interval.duration_ns)?
        };
        if quantity.is_resident_memory() && self.setup.host.rss_error_bytes.is_some_and(|error| value <= error) {
            self.add_mark(Estimate { how: EstimateKind::Approximate, coverage: None });
        }
        Some(value).filter(|&value| value > 0 || !is_maximum)
    }

    /// While the switch hook is detached, reasons are estimated, and what is taken from a task passes for sleep.
    fn mark_unseen_sleeps(&self, quantity: &Quantity) {
        let estimated_ns = self.stats.off_cpu_ns(OffCpu::Estimated);
        if estimated_ns == 0 {
            return;
        }
        if [OffCpu::Steal, OffCpu::Irq].into_iter().any(|part| quantity.reads(Field::OffCpu(part))) {
            self.mark_partial();
        } else {
            let coverage = 1.0 - estimated_ns as f64 / self.stats.sleep_ns().max(estimated_ns) as f64;
            self.mark_estimated(EstimateKind::Scaled, coverage);
        }
    }

    /// The row's sums, as they would be had the switch hook seen every switch.
    fn with_hook_sums_scaled(&self) -> Option<Stats> {
        let (observed, mut sums) = (Observed::switches(self.interval, self.stats), self.stats.sums);
        for sum in &mut sums[Sum::READ_FROM_TASK..] {
            *sum = self.scale(observed, (*sum).into())?;
        }
        Some(Stats { sums, ..Stats::default() })
    }

    /// Scales an amount up to all of the row's work, and marks the metric if that changes it.
    fn scale(&self, observed: Observed, amount: u128) -> Option<u64> {
        observed.estimate().into_iter().for_each(|estimate| self.add_mark(estimate));
        self.note_coverage(observed);
        observed.scale(amount)
    }

    fn note_coverage(&self, observed: Observed) {
        self.is_unobserved.set(self.is_unobserved.get() || observed.coverage() == Some(0.0));
    }

    pub fn distribution(&self, kind: HistogramKind) -> Distribution {
        let coverage = Observed::samples(self.interval, self.stats, kind).coverage();
        Distribution::new(self.stats.histogram(kind), self.setup.bins(kind), coverage)
    }

    /// A percentile of a histogram or, without a share, its maximum.
    fn statistic(&self, kind: HistogramKind, share: Option<f64>) -> Option<u64> {
        if kind.needs() == Need::Gc && !self.has_gc() {
            return None;
        }
        let observed = Observed::samples(self.interval, self.stats, kind);
        self.note_coverage(observed);
        if let Some(coverage) = observed.coverage() {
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
        let usable = Some(self.shared_groups.get()).filter(|&groups| groups != 0).unwrap_or(u32::MAX);
        // Group 0 covers the times of all the others.
        let usable = if usable & 1 != 0 && plan.slot(0, code).is_some() { 1 } else { usable };
        let groups = (0..plan.group_count()).filter(|group| usable >> group & 1 != 0);
        let counted = groups.filter_map(|group| Some((self.stats.group_counts(group), plan.slot(group, code)?)));
        let (count, measured_ns) = counted
            .map(|(group, slot)| (u128::from(group.counts[slot]), group.measured_ns))
            .reduce(|total, (count, measured_ns)| (total.0 + count, total.1.saturating_add(measured_ns)))?;
        if self.interval.counting == Counting::Sampled && measured_ns > 0 {
            self.mark_estimated(EstimateKind::Sampled, 1.0);
        }
        let observed = Observed::cpu_time(self.interval, self.stats, measured_ns, plan.groups.len() > 1);
        self.scale(observed, count).map(Value::Count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formula::Catalogue;
    use crate::host::Cpu;
    use crate::model::{Granularity, Plan};

    #[test]
    fn a_ratio_uses_the_group_of_each_kind_of_core_and_a_count_that_one_lacks_is_scaled() {
        let catalogue = Catalogue::new(&Cpu::named("generic").unwrap());
        let metrics = catalogue.select(&["branch_miss_ratio", "l1d_misses"]).unwrap();
        let [ratio, count] = [0, 1].map(|index| metrics[index].events());
        let plan = Plan { fixed: Vec::new(), groups: vec![[ratio, count].concat(), ratio.into()] };
        // Each group is the time measured and eight counts.
        let groups = [[0; 9], [300, 10, 100, 60, 0, 0, 0, 0, 0], [100, 70, 300, 0, 0, 0, 0, 0, 0]];
        let stats = Stats { counters: [&[400][..], &groups.concat()].concat(), ..Stats::default() };
        let setup = Setup { plan, ..Setup::default() };
        let interval = Interval::new(std::time::UNIX_EPOCH, Granularity::Thread);
        let evaluator = Evaluator::new(&setup, &interval, &stats, None);
        assert_eq!(evaluator.value(&metrics[0]), (Some(Value::Real(0.2)), None));
        let scaled = Estimate { how: EstimateKind::Scaled, coverage: Some(0.75) };
        assert_eq!(evaluator.value(&metrics[1]), (Some(Value::Count(80)), Some(scaled)));
    }
}
