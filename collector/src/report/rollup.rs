//! An interval's entries in, one summed tally per row out.

use std::ops::Deref;

use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use crate::sample::{Entry, Grain, HistogramKind, Interval, Key, Tally, Who};

/// One tally, or the sum of several. Unlike a `Cow` it is small, which counts with a row per thread.
pub enum Summed<'a> {
    One(&'a Tally),
    Several(Box<Tally>),
}

impl Summed<'_> {
    pub fn add(&mut self, other: &Tally) {
        if let Self::One(first) = *self {
            *self = Self::Several(Box::new(first.clone()));
        }
        if let Self::Several(total) = self {
            total.add(other);
        }
    }
}

impl Default for Summed<'_> {
    fn default() -> Self {
        Self::Several(Box::default())
    }
}

impl Deref for Summed<'_> {
    type Target = Tally;

    fn deref(&self) -> &Tally {
        match self {
            Self::One(tally) => tally,
            Self::Several(total) => total,
        }
    }
}

/// What makes two entries one row. A task that changes cgroup keeps its row.
pub fn row_key(who: &Who, grain: Grain) -> Key {
    let key = who.key_at(grain);
    Key { cgroup: key.cgroup.filter(|_| grain == Grain::Cgroup), ..key }
}

/// Whether the work is known finely enough to have a row. That of a cgroup itself has none among tasks.
pub fn has_row(who: &Who, grain: Grain) -> bool {
    match grain {
        Grain::Thread => who.thread.is_some(),
        Grain::Process => who.process.is_some(),
        Grain::Cgroup => true,
    }
}

/// Each row with its latest names.
pub fn rows(interval: &Interval, grain: Grain) -> IndexMap<Key, (&Who, Summed<'_>), RandomState> {
    let mut rows =
        IndexMap::<_, (&Who, Summed), _>::with_capacity_and_hasher(interval.entries.len(), RandomState::default());
    let mut lacking = HashSet::default();
    for Entry { who, tally } in interval.entries.values() {
        if !has_row(who, grain) {
            lacking.extend(who.key().process.filter(|_| tally.lacks_work && interval.shortfall.marked_rows));
            continue;
        }
        rows.entry(row_key(who, grain))
            .and_modify(|(latest, total)| {
                *latest = who;
                total.add(tally);
            })
            .or_insert((who, Summed::One(tally)));
    }
    // Lost work is known by process, and may be any of its threads'.
    for (_, (_, total)) in rows.iter_mut().filter(|(key, _)| key.process.is_some_and(|it| lacking.contains(&it))) {
        total.add(&Tally::lacking());
    }
    rows
}

/// The sum of the CPUs' tallies, with what only tasks have.
pub fn total_of_cpus(interval: &Interval) -> Tally {
    let (mut total, mut cpus) = (interval.total(), Tally::default());
    interval.cpus.values().for_each(|tally| cpus.add(tally));
    // CPUs keep the sums that come before the sleeps, and every histogram but that of pauses.
    let per_cpu = ..slicestat_common::record::sum::UNINTERRUPTIBLE_NS;
    total.sums[per_cpu].copy_from_slice(&cpus.sums[per_cpu]);
    total.counters = cpus.counters;
    let per_cpu = ..HistogramKind::GcPauseNs as usize;
    total.histograms[per_cpu].swap_with_slice(&mut cpus.histograms[per_cpu]);
    total
}
