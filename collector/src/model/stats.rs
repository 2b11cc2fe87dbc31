//! Everything that was counted for one thread, or any group of them, over some time.

use slicestat_common::counters::{GroupCounts, SLOTS};
use slicestat_common::record::{Sum, Sums};

use super::Unit;
use super::{Coverage, Histogram};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HistogramKind {
    SliceInstructions,
    SliceNs,
    WaitNs,
    GcPauseNs,
}

impl HistogramKind {
    pub const ALL: [Self; 4] = [Self::SliceInstructions, Self::SliceNs, Self::WaitNs, Self::GcPauseNs];

    pub fn name(self) -> &'static str {
        ["slice_instructions", "slice_ns", "wait_ns", "gc_pause_ns"][self as usize]
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }

    pub fn unit(self) -> Unit {
        if self == Self::SliceInstructions { Unit::Count } else { Unit::Nanoseconds }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stats {
    pub sums: Sums,
    pub throttled_ns: u64,
    /// The largest peak of resident memory among the processes, or zero if none has any.
    pub peak_bytes: u64,
    /// The largest resident memory that one of them had as it exited, or zero.
    pub final_bytes: u64,
    /// Time on a CPU by the counters' clock, and then as many [`GroupCounts`]s as are in use.
    pub counters: Vec<u64>,
    /// Laid out as [`slicestat_common::record::ProbeCounts`], or empty.
    pub probes: Vec<u64>,
    /// What those counts are worth.
    pub coverage: Coverage,
    /// By [`HistogramKind`].
    pub histograms: [Histogram; 4],
    /// Some of the work that belongs here may be in the remainder instead.
    pub is_incomplete: bool,
}

impl Stats {
    /// Nothing but the mark of missing work.
    pub fn incomplete() -> Self {
        Self { is_incomplete: true, ..Self::default() }
    }

    pub fn add(&mut self, other: &Self) {
        add(&mut self.sums, &other.sums);
        self.throttled_ns = self.throttled_ns.saturating_add(other.throttled_ns);
        self.peak_bytes = self.peak_bytes.max(other.peak_bytes);
        self.final_bytes = self.final_bytes.max(other.final_bytes);
        self.is_incomplete |= other.is_incomplete;
        self.coverage.add(&other.coverage);
        for (totals, counts) in [(&mut self.counters, &other.counters), (&mut self.probes, &other.probes)] {
            totals.resize(totals.len().max(counts.len()), 0);
            add(totals, counts);
        }
        for (total, histogram) in self.histograms.iter_mut().zip(&other.histograms) {
            total.add(histogram);
        }
    }

    /// Whether nothing happened. Memory is a level, and does not count as something happening.
    pub fn is_idle(&self) -> bool {
        let mut counts = self.sums.iter().chain(&self.counters).chain(&self.probes);
        self.throttled_ns == 0
            && counts.all(|&count| count == 0)
            && self.histograms.iter().all(|histogram| histogram.bins.is_empty() && histogram.sum == 0)
    }

    pub fn switches(&self) -> u64 {
        self.sums[Sum::VoluntarySwitches].saturating_add(self.sums[Sum::InvoluntarySwitches])
    }

    pub fn histogram(&self, kind: HistogramKind) -> &Histogram {
        &self.histograms[kind as usize]
    }

    pub fn probe_count(&self, index: usize) -> u64 {
        self.probes.get(index).copied().unwrap_or(0)
    }

    pub fn on_cpu_ns(&self) -> u64 {
        self.counters.first().copied().unwrap_or(0)
    }

    /// Row 0 for the fixed events, and row g for group g.
    pub fn row(&self, index: usize) -> GroupCounts {
        let words = self.counters.get(1 + index * (1 + SLOTS)..).and_then(<[u64]>::first_chunk::<{ 1 + SLOTS }>);
        words.map_or(bytemuck::Zeroable::zeroed(), |words| bytemuck::cast(*words))
    }
}

fn add(totals: &mut [u64], counts: &[u64]) {
    for (total, count) in totals.iter_mut().zip(counts) {
        *total = total.saturating_add(*count);
    }
}

/// Raises `seen` to `now` and gives the growth. A copy can tear, and then one value steps back.
pub fn advance(seen: &mut u64, now: u64) -> u64 {
    let growth = now.saturating_sub(*seen);
    *seen += growth;
    growth
}
