//! Everything that was counted for one thread, or any group of them, over some time.

use slicestat_common::counters::{GroupCounts, SLOTS};
use slicestat_common::record::{GC_COUNT, GC_NS, Sum, Sums};

use super::{Coverage, Histogram, HistogramKind, Members, OffCpu};

/// A field of [`Stats`] that holds one number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Field {
    Task(Sum),
    ThrottledNs,
    PeakBytes,
    FinalBytes,
    GcCount,
    GcNs,
    OffCpu(OffCpu),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stats {
    pub sums: Sums,
    pub throttled_ns: u64,
    /// The largest peak of resident memory among the processes, or zero if none has any.
    pub peak_bytes: u64,
    /// The largest resident memory that one of them had as it exited, or zero.
    pub final_bytes: u64,
    /// Time on a CPU by the counters' clock, followed by one [`GroupCounts`] for each event group in use.
    pub counters: Vec<u64>,
    /// Laid out as [`slicestat_common::record::ProbeCounts`], or empty.
    pub probes: Vec<u64>,
    /// By [`OffCpu::index`], or empty.
    pub sleeps: Vec<u64>,
    /// How completely the probes covered this work.
    pub coverage: Coverage,
    /// By [`HistogramKind`].
    pub histograms: [Histogram; HistogramKind::COUNT],
    /// Some of the work that belongs here may be in the remainder instead.
    pub is_incomplete: bool,
    /// Only a group of tasks has them counted.
    pub members: Members,
}

impl Stats {
    /// Empty stats that are marked as incomplete.
    pub fn incomplete() -> Self {
        Self { is_incomplete: true, ..Self::default() }
    }

    pub fn get(&self, field: Field) -> u64 {
        match field {
            Field::Task(sum) => self.sums[sum],
            Field::ThrottledNs => self.throttled_ns,
            Field::PeakBytes => self.peak_bytes,
            Field::FinalBytes => self.final_bytes,
            Field::GcCount => self.probe_count(GC_COUNT),
            Field::GcNs => self.probe_count(GC_NS),
            Field::OffCpu(part) => self.sleeps.get(part.index()).copied().unwrap_or(0),
        }
    }

    pub fn set(&mut self, field: Field, value: u64) {
        match field {
            Field::Task(sum) => self.sums[sum] = value,
            Field::ThrottledNs => self.throttled_ns = value,
            Field::PeakBytes => self.peak_bytes = value,
            Field::FinalBytes => self.final_bytes = value,
            Field::GcCount => set(&mut self.probes, GC_NS + 1, GC_COUNT, value),
            Field::GcNs => set(&mut self.probes, GC_NS + 1, GC_NS, value),
            Field::OffCpu(part) => set(&mut self.sleeps, OffCpu::COUNT, part.index(), value),
        }
    }

    pub fn add(&mut self, other: &Self) {
        add(&mut self.sums, &other.sums);
        self.throttled_ns = self.throttled_ns.saturating_add(other.throttled_ns);
        self.peak_bytes = self.peak_bytes.max(other.peak_bytes);
        self.final_bytes = self.final_bytes.max(other.final_bytes);
        self.is_incomplete |= other.is_incomplete;
        self.members.add(other.members);
        self.coverage.add(&other.coverage);
        let lists = [&mut self.counters, &mut self.probes, &mut self.sleeps];
        for (totals, counts) in lists.into_iter().zip([&other.counters, &other.probes, &other.sleeps]) {
            totals.resize(totals.len().max(counts.len()), 0);
            add(totals, counts);
        }
        for (total, histogram) in self.histograms.iter_mut().zip(&other.histograms) {
            total.add(histogram);
        }
    }

    /// Whether nothing happened. Memory is a level, and does not count as something happening.
    pub fn is_idle(&self) -> bool {
        let mut counts = self.sums.iter().chain(&self.counters).chain(&self.probes).chain(&self.sleeps);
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

    /// The counts of one event group. Group 0 has the fixed events.
    pub fn group_counts(&self, index: usize) -> GroupCounts {
        let words = self.counters.get(1 + index * (1 + SLOTS)..).and_then(<[u64]>::first_chunk::<{ 1 + SLOTS }>);
        words.map_or(bytemuck::Zeroable::zeroed(), |words| bytemuck::cast(*words))
    }
}

/// A list stays empty until there is a non-zero value to store.
fn set(list: &mut Vec<u64>, length: usize, index: usize, value: u64) {
    if value > 0 || !list.is_empty() {
        list.resize(length, 0);
        list[index] = value;
    }
}

fn add(totals: &mut [u64], counts: &[u64]) {
    for (total, count) in totals.iter_mut().zip(counts) {
        *total = total.saturating_add(*count);
    }
}

/// Raises `seen` to `now`, and returns the growth. A torn read can make a value step back, which counts as no growth.
pub fn advance(seen: &mut u64, now: u64) -> u64 {
    let growth = now.saturating_sub(*seen);
    *seen += growth;
    growth
}
