//! Holds everything that was counted between two snapshots. Intervals can be added without losing any figure.

use std::collections::BTreeMap;
use std::time::SystemTime;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use indexmap::map::Entry as Slot;
use serde::Serialize;

use super::{EventCode, Explanation, Granularity, Key, Members, Stats, TaskIdentity};

#[derive(Clone, Debug, PartialEq)]
pub struct Interval {
    /// By the wall clock. Nothing is calculated from it.
    pub start: SystemTime,
    /// Its start by the monotonic clock, or zero if a recording does not say.
    pub clock_ns: u64,
    /// By the monotonic clock.
    pub duration_ns: u64,
    /// For how much of that the switch hook was detached, to shed load.
    pub unhooked_ns: u64,
    /// The switches that gave no sample because the hook had missed the task's previous one, as it does while detached.
    pub unsampled_switches: u64,
    pub counting: Counting,
    /// Why an event has no count.
    pub missing_events: BTreeMap<EventCode, String>,
    /// How finely `entries` and `delays` tell work apart.
    pub granularity: Granularity,
    pub entries: IndexMap<Key, Entry, RandomState>,
    /// The work that is in no entry: that of tasks whose accounts were lost, and of rows that were folded.
    pub remainder: Stats,
    /// The distinct tasks that have been merged into groups. Collections and recordings have none.
    pub members: Members,
    /// The same work as the entries and the remainder, by CPU.
    pub cpus: BTreeMap<u32, Stats>,
    /// By victim, culprit and [`Delay::is_between_unnamed_cgroups`].
    pub delays: IndexMap<(Key, Culprit<Key>, bool), Delay, RandomState>,
    /// Empty unless the collection [explains](super::Setup::explains).
    pub explanation: Explanation,
    /// An embedding program's own counters, which belong to no task.
    pub own_counts: BTreeMap<String, u64>,
    pub lost: LossCounts,
    pub incompleteness: Incompleteness,
}

/// How hardware counters were read. A sum of intervals takes the least exact of their modes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Counting {
    #[default]
    Off,
    Exact,
    Sampled,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entry {
    pub task: TaskIdentity,
    pub stats: Stats,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Delay {
    pub victim: TaskIdentity,
    pub culprit: Culprit<TaskIdentity>,
    pub wait_ns: u64,
    /// The two are in different cgroups, although their identities do not show it: both lie outside the mounted tree.
    pub is_between_unnamed_cgroups: bool,
}

impl Delay {
    pub fn new(victim: TaskIdentity, culprit: Culprit<TaskIdentity>, wait_ns: u64) -> Self {
        Self { victim, culprit, wait_ns, is_between_unnamed_cgroups: false }
    }

    /// Whether the culprit is a task in another cgroup than the victim's.
    pub fn is_between_cgroups(&self) -> bool {
        matches!(&self.culprit, Culprit::Task(task) if self.is_between_unnamed_cgroups || task.cgroup != self.victim.cgroup)
    }
}

/// What kept a task from its CPU.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Culprit<T> {
    Task(T),
    /// Tasks outside the reader's pid namespace.
    OtherTenants,
    /// A CPU quota.
    Throttled,
    /// Tasks whose delays were too small to keep apart. Collections and recordings have none.
    Folded {
        neighbours: bool,
    },
    /// The same process as the victim, where a group's identity cannot show that. Only reports by name have it.
    OwnThreads,
}

impl<T> Culprit<T> {
    pub fn map<U>(&self, convert: impl FnOnce(&T) -> U) -> Culprit<U> {
        match self {
            Self::Task(task) => Culprit::Task(convert(task)),
            Self::OtherTenants => Culprit::OtherTenants,
            Self::Throttled => Culprit::Throttled,
            Self::OwnThreads => Culprit::OwnThreads,
            &Self::Folded { neighbours } => Culprit::Folded { neighbours },
        }
    }
}

/// What the kernel programs could not record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct LossCounts {
    /// Threads that exited, ran another program or changed cgroup while the kernel had no room for their records. Their
    /// sums are in `(other)` or in the thread's next row, and their last histogram samples are gone.
    pub accounts: u64,
    /// Tasks that found the table full. Their sums are in `(other)` until a snapshot finds room for them.
    pub tasks: u64,
    /// Counter reads that failed. Nothing was credited for them.
    pub counter_reads: u64,
}

impl LossCounts {
    pub(crate) fn add(&mut self, other: Self) {
        self.accounts = self.accounts.saturating_add(other.accounts);
        self.tasks = self.tasks.saturating_add(other.tasks);
        self.counter_reads = self.counter_reads.saturating_add(other.counter_reads);
    }
}

/// Which figures may be too low, because of lost accounts and tasks.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Incompleteness {
    /// The figures of the stats that are [marked incomplete](Stats::is_incomplete).
    pub marked_rows: bool,
    /// The figures of any row, since not every loss could be attributed to a process.
    pub every_row: bool,
    /// The totals, since some work is not even in the remainder.
    pub totals: bool,
}

impl Incompleteness {
    pub fn add(&mut self, other: Self) {
        self.marked_rows |= other.marked_rows;
        self.every_row |= other.every_row;
        self.totals |= other.totals;
    }

    pub fn is_any(self) -> bool {
        self != Self::default()
    }
}

impl Interval {
    pub fn new(start: SystemTime, granularity: Granularity) -> Self {
        Self {
            start,
            clock_ns: 0,
            duration_ns: 0,
            unhooked_ns: 0,
            unsampled_switches: 0,
            counting: Counting::Off,
            missing_events: BTreeMap::new(),
            granularity,
            entries: IndexMap::default(),
            remainder: Stats::default(),
            members: Members::default(),
            cpus: BTreeMap::new(),
            delays: IndexMap::default(),
            explanation: Explanation::default(),
            own_counts: BTreeMap::new(),
            lost: LossCounts::default(),
            incompleteness: Incompleteness::default(),
        }
    }

    /// A copy without the entries and delays.
    pub fn without_tasks(&self) -> Self {
        Self {
            missing_events: self.missing_events.clone(),
            entries: IndexMap::default(),
            remainder: self.remainder.clone(),
            cpus: self.cpus.clone(),
            delays: IndexMap::default(),
            explanation: self.explanation.clone(),
            own_counts: self.own_counts.clone(),
            ..*self
        }
    }

    /// Adds work. An entry takes the latest names.
    pub fn add_stats(&mut self, task: TaskIdentity, stats: Stats) {
        let task = task.coarsened(self.granularity);
        match self.entries.entry(task.key()) {
            Slot::Occupied(slot) => {
                let entry = slot.into_mut();
                entry.task.update(task);
                entry.stats.add(&stats);
            }
            Slot::Vacant(slot) => drop(slot.insert(Entry { task, stats })),
        }
    }

    /// Like [`Self::add_stats`], but borrows the stats. Returns the entry's index.
    pub fn add_stats_copy(&mut self, task: &TaskIdentity, stats: &Stats) -> usize {
        let task = task.coarsened(self.granularity);
        let slot = self.entries.entry(task.key());
        let (index, entry) = (slot.index(), slot.or_default());
        entry.task.update(task);
        entry.stats.add(stats);
        index
    }

    pub fn add_delay(&mut self, delay: Delay) {
        let victim = delay.victim.coarsened(self.granularity);
        let culprit = delay.culprit.map(|task| task.coarsened(self.granularity));
        let key = (victim.key(), culprit.map(TaskIdentity::key), delay.is_between_unnamed_cgroups);
        let before_ns = self.delays.get(&key).map_or(0, |delay| delay.wait_ns);
        self.delays.insert(key, Delay { victim, culprit, wait_ns: before_ns.saturating_add(delay.wait_ns), ..delay });
    }

    /// Every task identity in the entries and delays. Only their names may be changed.
    pub fn identities_mut(&mut self) -> impl Iterator<Item = &mut TaskIdentity> {
        let in_delays = self.delays.values_mut().flat_map(|Delay { victim, culprit, .. }| {
            std::iter::once(victim).chain(if let Culprit::Task(task) = culprit { Some(task) } else { None })
        });
        self.entries.values_mut().map(|entry| &mut entry.task).chain(in_delays)
    }

    /// Extends this interval by the one that follows it.
    pub fn extend(&mut self, next: Self) {
        if self.duration_ns == 0 {
            (self.start, self.clock_ns) = (next.start, next.clock_ns);
        }
        // The time between two runs, and a recording's gaps, are no part of the sum.
        let shift_ns = self.clock_ns.wrapping_add(self.duration_ns).wrapping_sub(next.clock_ns);
        self.duration_ns = self.duration_ns.saturating_add(next.duration_ns);
        self.unhooked_ns = self.unhooked_ns.saturating_add(next.unhooked_ns);
        self.unsampled_switches = self.unsampled_switches.saturating_add(next.unsampled_switches);
        self.counting = self.counting.max(next.counting);
        // An event that had counted nothing may have been validated since.
        self.missing_events = next.missing_events;
        for Entry { mut task, stats } in next.entries.into_values() {
            task.process.iter_mut().for_each(|process| process.life.shift(shift_ns));
            self.add_stats(task, stats);
        }
        self.remainder.add(&next.remainder);
        self.members.add(next.members);
        for (cpu, stats) in &next.cpus {
            self.cpus.entry(*cpu).or_default().add(stats);
        }
        next.delays.into_values().for_each(|delay| self.add_delay(delay));
        self.explanation.extend(next.explanation);
        for (name, count) in next.own_counts {
            let total = self.own_counts.entry(name).or_default();
            *total = total.saturating_add(count);
        }
        self.lost.add(next.lost);
        self.incompleteness.add(next.incompleteness);
    }

    /// Whether what the switch hook measures may lack some switches.
    pub fn has_missed_switches(&self) -> bool {
        self.unhooked_ns > 0 || self.unsampled_switches > 0
    }

    /// The work of all tasks.
    pub fn total(&self) -> Stats {
        let mut total = self.remainder.clone();
        self.entries.values().for_each(|entry| total.add(&entry.stats));
        // A task can be a member of several groups.
        Stats { members: self.members, ..total }
    }
}
