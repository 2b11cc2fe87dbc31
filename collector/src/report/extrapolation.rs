//! Decides how much of a row's work was observed, and scales what was observed up to all of it.
//!
//! The switch hook may be detached to shed load, and counters may be multiplexed. Everything that they measure is
//! weighed against a figure that the kernel keeps all the time, its [`Basis`]. Reports and exports both fill in by that
//! weight, so a new sum of the switch hook needs no code for it.

use slicestat_common::record::Sum;

use super::{Estimate, EstimateKind};
use crate::formula::Metric;
use crate::model::{HistogramKind, Interval, Need, Quantity, Stats};

/// The exact figure that stands for the amount of work.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Basis {
    /// For hardware events.
    CpuTime,
    /// For histograms, and the sums that the switch hook keeps.
    Switches,
    /// For delays.
    WaitTime,
}

impl Basis {
    /// None for a metric that is exact without the switch hook.
    pub fn of(metric: &Metric) -> Option<Self> {
        let of_sums = || metric.quantities().any(Quantity::needs_switch_hook).then_some(Self::Switches);
        (!metric.events().is_empty()).then_some(Self::CpuTime).or_else(of_sums)
    }

    /// The name of the metric that holds it.
    pub fn metric(self) -> &'static str {
        match self {
            Self::CpuTime => "cpu_ns",
            Self::Switches => "switches",
            Self::WaitTime => "wait_ns",
        }
    }
}

/// The part of a row's work that was observed, by some [`Basis`].
#[derive(Clone, Copy, Debug)]
pub struct Observed {
    seen: u64,
    all: u64,
}

impl Observed {
    const WHOLE: Self = Self { seen: 1, all: 1 };

    /// For a count of events that was measured for `measured_ns`. `is_multiplexed` says that event groups take turns.
    pub fn cpu_time(interval: &Interval, stats: &Stats, measured_ns: u64, is_multiplexed: bool) -> Self {
        // The counters' clock is advanced by the switch hook, so it stops while the hook is detached.
        let has_clock = interval.unhooked_ns == 0 && stats.on_cpu_ns() > 0;
        let ran_ns = if has_clock { stats.on_cpu_ns() } else { stats.sums[Sum::CpuNs] };
        // A torn read can leave the two clocks slightly apart. That is ignored unless something could have caused a
        // real gap.
        let may_have_gaps = is_multiplexed || interval.unhooked_ns > 0 || interval.lost != Default::default();
        let is_torn = !may_have_gaps && ran_ns.saturating_sub(measured_ns) < ran_ns / 1000;
        Self::part(measured_ns, ran_ns, !is_torn)
    }

    /// For the sums that the switch hook keeps. It adds to them at the switches that give a sample of `slice_ns`.
    pub fn switches(interval: &Interval, stats: &Stats) -> Self {
        Self::part(stats.histogram(HistogramKind::SliceNs).count(), stats.switches(), interval.has_missed_switches())
    }

    /// For a histogram, which also lacks the samples of lost accounts.
    pub fn samples(interval: &Interval, stats: &Stats, kind: HistogramKind) -> Self {
        let may_lack = interval.has_missed_switches()
            || interval.lost.accounts > 0
            || interval.incompleteness.is_any()
            || (kind.needs() == Need::ExactCounters && interval.lost.counter_reads > 0)
            || (kind == HistogramKind::WaitNs && stats.sums[Sum::UntimedWaits] > 0);
        // Sleeps are sampled at the same switches as slices.
        let counted = if kind == HistogramKind::SleepNs { HistogramKind::SliceNs } else { kind };
        Self::part(stats.histogram(counted).count(), stats.switches(), may_lack && counted.is_per_switch())
    }

    /// For a victim's delays, which blame someone for `blamed_ns`. A wait is blamed when it ends, so that may include
    /// time from an earlier interval, and be more than the victim's whole wait.
    pub fn wait_time(interval: &Interval, victim: &Stats, blamed_ns: u64) -> Self {
        let all = victim.sums[Sum::WaitNs];
        let seen =
            if interval.has_missed_switches() { victim.histogram(HistogramKind::WaitNs).sum.min(all) } else { all };
        Self { seen: seen.max(blamed_ns), all }
    }

    /// Figures that are read a moment apart can differ, so a shortfall counts only if something `may_lack`.
    fn part(seen: u64, all: u64, may_lack: bool) -> Self {
        if may_lack && seen < all { Self { seen, all } } else { Self::WHOLE }
    }

    /// The share that was observed, unless that is all of it.
    pub fn coverage(self) -> Option<f64> {
        (self.seen < self.all).then(|| self.seen as f64 / self.all as f64)
    }

    /// The mark of a figure that has been scaled, unless all was observed.
    pub fn estimate(self) -> Option<Estimate> {
        self.coverage().map(|coverage| Estimate { how: EstimateKind::Scaled, coverage: Some(coverage) })
    }

    /// What `amount` comes to for all of the work. None if none of it was observed.
    pub fn scale(self, amount: u128) -> Option<u64> {
        amount.checked_mul(self.all.into())?.checked_div(self.seen.into())?.try_into().ok()
    }
}
