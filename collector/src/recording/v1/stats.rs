//! Reads stats from their columns.

use serde::Deserialize;
use slicestat_common::bins::BINS;
use slicestat_common::record::Sum;

use super::column::{Column, Lists, Steps, Texts};
use crate::model::{Coverage, Field, Histogram, HistogramKind, Stats};
use crate::recording::limits::MAX_COUNTERS;

/// The sums that version 1 has, in the order of its columns.
pub const SUMS: [Sum; 11] = [
    Sum::CpuNs,
    Sum::WaitNs,
    Sum::VoluntarySwitches,
    Sum::InvoluntarySwitches,
    Sum::Migrations,
    Sum::MinorFaults,
    Sum::MajorFaults,
    Sum::UserTicksNs,
    Sum::SystemTicksNs,
    Sum::UninterruptibleNs,
    Sum::IoWaitNs,
];
/// Its other fields.
pub const FIELDS: [Field; 5] = [Field::ThrottledNs, Field::PeakBytes, Field::FinalBytes, Field::GcCount, Field::GcNs];
pub const HISTOGRAMS: [HistogramKind; 4] =
    [HistogramKind::SliceInstructions, HistogramKind::SliceNs, HistogramKind::WaitNs, HistogramKind::GcPauseNs];
const MAX_PROBES: usize = 10;

#[derive(Deserialize)]
pub struct StatsColumns {
    sums: [Column; 11],
    throttled_ns: Column,
    peak_bytes: Steps,
    final_bytes: Column,
    counters: Lists,
    probes: Lists,
    coverage: Coverages,
    histograms: [Histograms; 4],
}

impl StatsColumns {
    pub fn take(&mut self) -> Option<Stats> {
        let mut stats = Stats {
            throttled_ns: self.throttled_ns.take()?,
            peak_bytes: self.peak_bytes.take()?,
            final_bytes: self.final_bytes.take()?,
            counters: self.counters.take(MAX_COUNTERS)?.collect(),
            probes: self.probes.take(MAX_PROBES)?.collect(),
            coverage: self.coverage.take()?,
            ..Stats::default()
        };
        for (sum, column) in SUMS.into_iter().zip(&mut self.sums) {
            stats.sums[sum] = column.take()?;
        }
        for (kind, columns) in HISTOGRAMS.into_iter().zip(&mut self.histograms) {
            stats.histograms[kind as usize] = columns.take()?;
        }
        Some(stats)
    }
}

#[derive(Deserialize)]
struct Coverages {
    gc_seen: Column,
    gc_late: Column,
    gc_hidden: Texts,
    late_probes: Column,
}

impl Coverages {
    fn take(&mut self) -> Option<Coverage> {
        Some(Coverage {
            gc_seen: self.gc_seen.take_flag()?,
            gc_late: self.gc_late.take_flag()?,
            gc_hidden: self.gc_hidden.take()?,
            late_probes: self.late_probes.take()?,
            ..Coverage::default()
        })
    }
}

/// Each has the count of every bin from its first to its last, so its bins cannot be out of order.
#[derive(Deserialize)]
struct Histograms {
    sum: Column,
    max: Column,
    max_exact: Column,
    first_bin: Column,
    counts: Lists,
}

impl Histograms {
    fn take(&mut self) -> Option<Histogram> {
        let first: u8 = self.first_bin.take()?;
        let mut bins: Vec<_> = (first..).zip(self.counts.take(BINS.checked_sub(first.into())?)?).collect();
        bins.retain(|&(_, count)| count > 0);
        Some(Histogram { sum: self.sum.take()?, max: self.max.take()?, max_exact: self.max_exact.take_flag()?, bins })
    }
}
