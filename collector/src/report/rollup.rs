//! Sums an interval's entries into one [`Stats`] per row.

use std::ops::Deref;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use slicestat_common::record::Sum;

use crate::model::{By, Entry, Granularity, HistogramKind, Interval, Key, Stats, TaskIdentity};

/// Borrowed stats, or the sum of several. It is smaller than a `Cow`, which matters with a row per thread.
pub enum Summed<'a> {
    One(&'a Stats),
    Several(Box<Stats>),
}

impl Summed<'_> {
    pub fn add(&mut self, other: &Stats) {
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
    type Target = Stats;

    fn deref(&self) -> &Stats {
        match self {
            Self::One(stats) => stats,
            Self::Several(total) => total,
        }
    }
}

/// What makes two entries one row. A task that changes cgroup keeps its row.
pub fn row_key(task: &TaskIdentity, granularity: Granularity) -> Key {
    let key = task.key_at(granularity);
    Key { cgroup: key.cgroup.filter(|_| granularity == Granularity::Cgroup), ..key }
}

/// Whether the identity is detailed enough for a row at this granularity. Stats that belong to a cgroup itself have no
/// thread or process row.
pub fn has_row(task: &TaskIdentity, granularity: Granularity) -> bool {
    match granularity {
        Granularity::Thread => task.thread.is_some(),
        Granularity::Process => task.process.is_some(),
        Granularity::Cgroup => true,
    }
}

/// Replaces the identity of a row with that of its next entry, unless that knows less. The thread that ended a process
/// has its last name, and until then its main thread has.
fn advance<'a>(latest: &mut &'a TaskIdentity, next: &'a TaskIdentity) {
    let authority = |TaskIdentity { thread, process, .. }: &TaskIdentity| {
        let process = process.as_ref()?;
        Some((process.life.end.is_some(), thread.as_ref().is_some_and(|thread| thread.tid == process.pid)))
    };
    if authority(next) >= authority(latest) {
        *latest = next;
    }
}

/// The identity of each row.
pub fn latest(interval: &Interval, granularity: Granularity) -> HashMap<Key, &TaskIdentity> {
    let mut rows = HashMap::default();
    for task in interval.entries.values().map(|entry| &entry.task).filter(|task| has_row(task, granularity)) {
        advance(rows.entry(row_key(task, granularity)).or_insert(task), task);
    }
    rows
}

/// Each row with its latest names.
pub fn rows(interval: &Interval, granularity: Granularity) -> IndexMap<Key, (&TaskIdentity, Summed<'_>), RandomState> {
    let mut rows = IndexMap::<_, (&TaskIdentity, Summed), _>::with_capacity_and_hasher(
        interval.entries.len(),
        RandomState::default(),
    );
    let mut lacking = HashSet::default();
    for Entry { task, stats } in interval.entries.values() {
        if !has_row(task, granularity) {
            lacking.extend(task.key().process.filter(|_| stats.is_incomplete && interval.incompleteness.marked_rows));
            continue;
        }
        rows.entry(row_key(task, granularity))
            .and_modify(|(latest, total)| {
                advance(latest, task);
                total.add(stats);
            })
            .or_insert((task, Summed::One(stats)));
    }
    // Lost work is known only by process, so all of the process's threads are marked.
    for (_, (_, total)) in rows.iter_mut().filter(|(key, _)| key.process.is_some_and(|it| lacking.contains(&it))) {
        total.add(&Stats::incomplete());
    }
    rows
}

/// The work of the isolated CPUs, which have no stats of their own: what the tasks did, and the other CPUs did not.
pub fn on_isolated_cpus(interval: &Interval, isolated_cpus: &[u32]) -> Stats {
    let mut rest = Stats::default();
    if isolated_cpus.is_empty() {
        return rest;
    }
    let (tasks, mut cpus) = (interval.total(), Stats::default());
    interval.cpus.values().for_each(|stats| cpus.add(stats));
    for index in 0..Sum::READ_FROM_TASK {
        rest.sums[index] = tasks.sums[index].saturating_sub(cpus.sums[index]);
    }
    // Nothing is counted there, so only the counters' clock runs.
    rest.counters.extend(tasks.counters.first().map(|_| rest.sums[Sum::CpuNs]));
    for kind in [HistogramKind::SliceNs, HistogramKind::WaitNs] {
        rest.histograms[kind as usize].clone_from(tasks.histogram(kind));
        rest.histograms[kind as usize].subtract(cpus.histogram(kind));
    }
    rest
}

/// The sum of the CPUs' stats, plus the quantities that only tasks have.
pub fn total_of_cpus(interval: &Interval, isolated_cpus: &[u32]) -> Stats {
    let (mut total, mut cpus) = (interval.total(), on_isolated_cpus(interval, isolated_cpus));
    interval.cpus.values().for_each(|stats| cpus.add(stats));

    let per_cpu = ..Sum::READ_FROM_TASK;
    total.sums[per_cpu].copy_from_slice(&cpus.sums[per_cpu]);
    total.counters = cpus.counters;
    for kind in HistogramKind::ALL.into_iter().filter(|kind| kind.quantity().rows.include(By::Cpu)) {
        total.histograms[kind as usize] = std::mem::take(&mut cpus.histograms[kind as usize]);
    }
    total
}
