//! Reports probe and GC counts: their values, whether they are estimates, and notes on their cost and coverage.

use slicestat_common::record::{PROBES, Sum};

use super::evaluator::Evaluator;
use crate::model::{By, HistogramKind, Interval, Need, Setup, Stats};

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

impl Evaluator<'_> {
    /// The hits of the user's probe with this index.
    pub(super) fn hits(&self, index: usize) -> Option<u64> {
        if index < PROBES && self.stats.coverage.late_probes >> index & 1 != 0 {
            self.mark_partial();
        }
        (self.by != Some(By::Cpu)).then(|| self.stats.probe_count(index))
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
    cost.into_iter().chain(hidden.map(|reason| format!("Some process's collections are not counted: {reason}.")))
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
