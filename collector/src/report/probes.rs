//! Reports probe and GC counts: their values, whether they are estimates, and notes on their cost and coverage.

use slicestat_common::record::Sum;

use super::evaluator::Evaluator;
use crate::formula::Metric;
use crate::model::{By, Coverage, HistogramKind, Interval, Need, Setup, Stats};

/// The share of the CPU time above which the probes' cost is pointed out.
const NOTABLE_COST: f64 = 0.01;

/// Why no row has figures of garbage collection.
pub fn gc_absence<'a>(setup: &'a Setup, interval: &'a Interval) -> Option<&'a str> {
    if let Some(reason) = setup.unmet(Need::Gc) {
        return Some(reason);
    }
    let all_stats = interval.entries.values().map(|entry| &entry.stats).chain([&interval.remainder]);
    // Prefer coverage in which a runtime was seen, and then coverage with a reason why none was.
    all_stats.map(|stats| &stats.coverage).max_by_key(|it| (it.gc_seen, it.gc_hidden.is_some()))?.gc_absence()
}

/// Why no row has a count of the user's probe with this name.
pub fn probe_absence<'a>(setup: &Setup, interval: &'a Interval, name: &str) -> Option<&'a str> {
    let probe = setup.probes.iter().position(|probe| probe == name)?;
    let all_stats = || interval.entries.values().map(|entry| &entry.stats).chain([&interval.remainder]);
    if all_stats().any(|stats| has_watched(stats, probe)) {
        return None;
    }
    let is_unused = interval.remainder.coverage.is_unused(probe) && !all_stats().any(|it| it.coverage.is_late(probe));
    all_stats().find_map(|stats| stats.coverage.hidden_reason(probe)).or(is_unused.then_some(Coverage::UNUSED_FILE))
}

/// Whether the probe is known to work for some of these processes.
fn has_watched(stats: &Stats, probe: usize) -> bool {
    stats.probe_count(probe) > 0 || stats.coverage.has_seen(probe)
}

impl Evaluator<'_> {
    /// The hits of the user's probe with this index.
    pub(super) fn hits(&self, index: usize) -> Option<u64> {
        if self.stats.coverage.is_late(index) {
            self.mark_partial();
        }
        let is_hidden = self.by.is_some() && self.hits_absence(index).is_some();
        (self.by != Some(By::Cpu) && !is_hidden).then(|| self.stats.probe_count(index))
    }

    fn hits_absence(&self, index: usize) -> Option<&str> {
        self.stats.coverage.blind_spot(index).filter(|_| !has_watched(self.stats, index))
    }

    /// Why the probes give this row no value for a metric that other rows have.
    pub(super) fn probe_absence_in_row(&self, metric: &Metric) -> Option<&str> {
        let of_gc = self.gc_absence().filter(|_| metric.needs(Need::Gc));
        of_gc.or_else(|| self.probes_of(metric).find_map(|index| self.hits_absence(index)))
    }

    /// Why a probe that the metric needs may have missed any number of hits.
    pub fn blind_spot(&self, metric: &Metric) -> Option<&str> {
        self.probes_of(metric).find_map(|index| self.stats.coverage.blind_spot(index))
    }

    fn probes_of(&self, metric: &Metric) -> impl Iterator<Item = usize> {
        metric.inputs().iter().filter_map(|input| self.setup.probes.iter().position(|probe| *probe == input.name))
    }

    pub(super) fn has_gc(&self) -> bool {
        if self.stats.coverage.gc_is_partial() {
            self.mark_partial();
        }
        self.gc_absence().is_none()
    }

    /// Why this row has no figures of garbage collection.
    pub(super) fn gc_absence(&self) -> Option<&str> {
        match self.by {
            Some(By::Cpu) => Some("collections are not counted per CPU"),
            _ => self.stats.coverage.gc_absence(),
        }
    }
}

/// Estimates how much of the CPU time in `stats` went to probes.
pub fn cost_ns(setup: &Setup, stats: &Stats) -> u64 {
    let costs = &setup.probe_costs;
    let hits = costs.hit_ns.iter().enumerate().map(|(index, hit_ns)| (stats.probe_count(index), hit_ns.unwrap_or(0)));
    let pauses = (stats.histogram(HistogramKind::GcPauseNs).count(), costs.gc_pause_ns);
    hits.chain([pauses]).fold(0, |total, (count, each_ns)| total.saturating_add(count.saturating_mul(each_ns)))
}

pub fn notes(setup: &Setup, total: &Stats) -> impl Iterator<Item = String> + use<> {
    let (cost_ns, cpu_ns) = (cost_ns(setup, total) as f64, total.sums[Sum::CpuNs] as f64);
    let cost = (cpu_ns > 0.0 && cost_ns > NOTABLE_COST * cpu_ns).then(|| {
        format!(
            "The probes cost about {:.1} ms, which is {:.0}% of the CPU time shown. Probe something that is hit less often.",
            cost_ns / 1e6,
            // The cost is an estimate of a part of the CPU time, so it is capped at 100%.
            (100.0 * cost_ns / cpu_ns).min(100.0)
        )
    });
    let hidden = total.coverage.gc_hidden.as_ref().filter(|_| total.coverage.gc_seen);
    let hidden = hidden.map(|reason| format!("Some process's collections are not counted: {reason}."));
    let watched = setup.probes.iter().enumerate().filter(|&(index, _)| has_watched(total, index));
    let blind_spots = watched.filter_map(|(index, name)| {
        Some(format!("The count of {name} may be too low: {}.", total.coverage.blind_spot(index)?))
    });
    cost.into_iter().chain(hidden).chain(blind_spots.collect::<Vec<_>>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cost_is_noted_above_one_percent() {
        let mut setup = Setup::default();
        setup.probe_costs.hit_ns = vec![None, Some(1000)];
        let notes_with = |hits| {
            let mut total = Stats { probes: vec![7, hits], ..Stats::default() };
            total.sums[Sum::CpuNs] = 1_000_000_000;
            notes(&setup, &total).collect::<Vec<_>>()
        };
        assert!(notes_with(10_000).is_empty());
        assert!(notes_with(20_000)[0].contains("20.0 ms, which is 2%"));
    }
}
