//! Tallies in, columns out, and back.

use serde::{Deserialize, Serialize};
use slicestat_common::bins::BINS;

use super::column::{Column, Lists, Steps, Texts};
use crate::model::{Coverage, Histogram, Stats};

/// The time on a CPU, and 16 rows of a time and 8 counts.
const MAX_COUNTERS: usize = 1 + 16 * 9;
const MAX_PROBES: usize = 10;

#[derive(Default, Serialize, Deserialize)]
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
    pub fn push(&mut self, stats: &Stats) {
        let Stats {
            sums,
            throttled_ns,
            peak_bytes,
            final_bytes,
            counters,
            probes,
            coverage,
            histograms,
            is_incomplete: _,
        } = stats;
        self.sums.iter_mut().zip(sums).for_each(|(column, &sum)| column.push(sum));
        self.throttled_ns.push(*throttled_ns);
        self.peak_bytes.push(*peak_bytes);
        self.final_bytes.push(*final_bytes);
        self.counters.push(counters);
        self.probes.push(probes);
        self.coverage.push(coverage);
        self.histograms.iter_mut().zip(histograms).for_each(|(columns, histogram)| columns.push(histogram));
    }

    pub fn take(&mut self) -> Option<Stats> {
        Some(Stats {
            sums: take_each(&mut self.sums, Column::take)?,
            throttled_ns: self.throttled_ns.take()?,
            peak_bytes: self.peak_bytes.take()?,
            final_bytes: self.final_bytes.take()?,
            counters: self.counters.take(MAX_COUNTERS)?.collect(),
            probes: self.probes.take(MAX_PROBES)?.collect(),
            histograms: take_each(&mut self.histograms, Histograms::take)?,
            coverage: self.coverage.take()?,
            is_incomplete: false,
        })
    }
}

fn take_each<C, T: Default, const N: usize>(
    columns: &mut [C; N],
    take: impl Fn(&mut C) -> Option<T>,
) -> Option<[T; N]> {
    let mut values = std::array::from_fn(|_| T::default());
    for (value, column) in values.iter_mut().zip(columns) {
        *value = take(column)?;
    }
    Some(values)
}

#[derive(Default, Serialize, Deserialize)]
struct Coverages {
    gc_seen: Column,
    gc_late: Column,
    gc_hidden: Texts,
    late_probes: Column,
}

impl Coverages {
    fn push(&mut self, Coverage { gc_seen, gc_late, gc_hidden, late_probes }: &Coverage) {
        self.gc_seen.push(*gc_seen);
        self.gc_late.push(*gc_late);
        self.gc_hidden.push(gc_hidden.as_deref());
        self.late_probes.push(*late_probes);
    }

    fn take(&mut self) -> Option<Coverage> {
        Some(Coverage {
            gc_seen: self.gc_seen.take_flag()?,
            gc_late: self.gc_late.take_flag()?,
            gc_hidden: self.gc_hidden.take()?,
            late_probes: self.late_probes.take()?,
        })
    }
}

/// Each has the count of every bin from its first to its last, so its bins cannot be out of order.
#[derive(Default, Serialize, Deserialize)]
struct Histograms {
    sum: Column,
    max: Column,
    max_exact: Column,
    first_bin: Column,
    counts: Lists,
}

impl Histograms {
    fn push(&mut self, Histogram { sum, max, max_exact, bins }: &Histogram) {
        self.sum.push(*sum);
        self.max.push(*max);
        self.max_exact.push(*max_exact);
        let (first, mut counts) = (bins.first().map_or(0, |&(bin, _)| bin), Vec::new());
        for &(bin, count) in bins {
            counts.resize(usize::from(bin - first), 0);
            counts.push(count);
        }
        self.first_bin.push(first);
        self.counts.push(&counts);
    }

    fn take(&mut self) -> Option<Histogram> {
        let first: u8 = self.first_bin.take()?;
        let mut bins: Vec<_> = (first..).zip(self.counts.take(BINS.checked_sub(first.into())?)?).collect();
        bins.retain(|&(_, count)| count > 0);
        Some(Histogram { sum: self.sum.take()?, max: self.max.take()?, max_exact: self.max_exact.take_flag()?, bins })
    }
}
