//! The `stats` section. Its columns for quantities and histograms come from the table of quantities.

use slicestat_common::bins::BINS;
use slicestat_common::record::PROBES;

use super::codec::{Decoder, Encoder};
use super::schema::{Column, Mapping, Schema};
use crate::model::{Coverage, Field, Histogram, HistogramKind, Stats, stored_fields};
use crate::recording::limits::MAX_COUNTERS;

const SECTION: &str = "stats";

pub struct StatsColumns {
    fields: Vec<(Field, Column)>,
    counters: [Column; 2],
    probe_hits: [Column; 2],
    gc_seen: Column,
    gc_late: Column,
    gc_hidden: Column,
    late_probes: Column,
    seen_probes: Column,
    unused_probes: Column,
    hidden_probes: [Column; 2],
    is_incomplete: Column,
    histograms: [HistogramColumns; HistogramKind::COUNT],
}

impl StatsColumns {
    pub fn declare(schema: &mut Schema) -> Self {
        let fields = stored_fields().map(|(name, field)| (field, schema.optional(SECTION, name))).collect();
        let mut column = |name| schema.required(SECTION, name);
        Self {
            fields,
            counters: ["counters.length", "counters"].map(&mut column),
            probe_hits: ["probe_hits.length", "probe_hits"].map(&mut column),
            gc_seen: column("gc_seen"),
            gc_late: column("gc_late"),
            gc_hidden: column("gc_hidden"),
            late_probes: column("late_probes"),
            is_incomplete: column("incomplete"),
            seen_probes: schema.optional(SECTION, "seen_probes"),
            unused_probes: schema.optional(SECTION, "unused_probes"),
            hidden_probes: ["hidden_probes.length", "hidden_probes"].map(|name| schema.optional(SECTION, name)),
            histograms: HistogramKind::ALL.map(|kind| HistogramColumns::declare(schema, kind.name())),
        }
    }

    pub fn has_field(&self, mapping: &Mapping, field: Field) -> bool {
        self.fields.iter().any(|&(known, column)| known == field && mapping.present[column.0])
    }

    pub fn has_histogram(&self, mapping: &Mapping, kind: HistogramKind) -> bool {
        let HistogramColumns { sum, max, max_exact, first_bin, length, counts } = self.histograms[kind as usize];
        [sum, max, max_exact, first_bin, length, counts].iter().all(|column| mapping.present[column.0])
    }

    pub fn write<'a>(&self, stats: &'a Stats, out: &mut Encoder<'a>) {
        // Listing every field makes a new one a compile error here, until it is stored or is in the table
        // of quantities.
        let Stats {
            sums: _,
            throttled_ns: _,
            peak_bytes: _,
            final_bytes: _,
            sleeps: _,
            counters,
            probes,
            coverage,
            histograms,
            is_incomplete,
            members: _,
        } = stats;
        for &(field, column) in &self.fields {
            // The threads of a process share their peak.
            if field == Field::PeakBytes {
                out.step(column, stats.get(field))
            } else {
                out.number(column, stats.get(field))
            }
        }
        out.list(self.counters, counters);
        out.list(self.probe_hits, &probes[..probes.len().min(PROBES)]);
        let Coverage { gc_seen, gc_late, gc_hidden, late_probes, seen_probes, unused_probes, hidden_probes } = coverage;
        out.number(self.gc_seen, *gc_seen);
        out.number(self.gc_late, *gc_late);
        out.text(self.gc_hidden, gc_hidden.as_deref());
        out.number(self.late_probes, *late_probes);
        out.number(self.seen_probes, *seen_probes);
        out.number(self.unused_probes, *unused_probes);
        out.number(self.hidden_probes[0], hidden_probes.len() as u64);
        hidden_probes.iter().for_each(|reason| out.text(self.hidden_probes[1], reason.as_deref()));
        out.number(self.is_incomplete, *is_incomplete);
        self.histograms.iter().zip(histograms).for_each(|(columns, histogram)| columns.write(histogram, out));
    }

    pub fn read(&self, from: &mut Decoder) -> Option<Stats> {
        let mut stats = Stats {
            counters: from.list(self.counters, MAX_COUNTERS)?,
            probes: from.list(self.probe_hits, PROBES)?,
            coverage: Coverage {
                gc_seen: from.number(self.gc_seen)?,
                gc_late: from.number(self.gc_late)?,
                gc_hidden: from.text(self.gc_hidden)?,
                late_probes: from.number(self.late_probes)?,
                seen_probes: from.number(self.seen_probes)?,
                unused_probes: from.number(self.unused_probes)?,
                hidden_probes: (0..from.number(self.hidden_probes[0]).filter(|&length: &usize| length <= PROBES)?)
                    .map(|_| from.text(self.hidden_probes[1]))
                    .collect::<Option<_>>()?,
            },
            is_incomplete: from.number(self.is_incomplete)?,
            ..Stats::default()
        };
        for &(field, column) in &self.fields {
            stats.set(field, if field == Field::PeakBytes { from.step(column)? } else { from.number(column)? });
        }
        for (columns, histogram) in self.histograms.iter().zip(&mut stats.histograms) {
            *histogram = columns.read(from)?;
        }
        Some(stats)
    }
}

/// A histogram has the count of every bin from its first to its last, so its bins cannot be out of order.
#[derive(Clone, Copy)]
struct HistogramColumns {
    sum: Column,
    max: Column,
    max_exact: Column,
    first_bin: Column,
    length: Column,
    counts: Column,
}

impl HistogramColumns {
    fn declare(schema: &mut Schema, histogram: &str) -> Self {
        let [sum, max, max_exact, first_bin, length, counts] =
            ["sum", "max", "max_exact", "first_bin", "counts.length", "counts"]
                .map(|part| schema.optional(SECTION, &format!("{histogram}.{part}")));
        Self { sum, max, max_exact, first_bin, length, counts }
    }

    fn write(&self, Histogram { sum, max, max_exact, bins }: &Histogram, out: &mut Encoder) {
        out.number(self.sum, *sum);
        out.number(self.max, *max);
        out.number(self.max_exact, *max_exact);
        let first = bins.first().map_or(0, |&(bin, _)| u64::from(bin));
        let mut next = first;
        for &(bin, count) in bins {
            (next..bin.into()).for_each(|_| out.number(self.counts, 0u64));
            out.number(self.counts, count);
            next = u64::from(bin) + 1;
        }
        out.number(self.first_bin, first);
        out.number(self.length, next - first);
    }

    fn read(&self, from: &mut Decoder) -> Option<Histogram> {
        let (first, length): (u8, u8) = (from.number(self.first_bin)?, from.number(self.length)?);
        let mut bins = Vec::with_capacity(length.into());
        for bin in first..first.checked_add(length).filter(|&end| usize::from(end) <= BINS)? {
            match from.number(self.counts)? {
                0 => {}
                count => bins.push((bin, count)),
            }
        }
        Some(Histogram {
            sum: from.number(self.sum)?,
            max: from.number(self.max)?,
            max_exact: from.number(self.max_exact)?,
            bins,
        })
    }
}
