//! All that was counted between two snapshots. Intervals add up, and no figure is lost by that.

use std::collections::BTreeMap;
use std::time::SystemTime;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use indexmap::map::Entry as Slot;
use serde::Serialize;

use super::{Grain, Key, Tally, Who};
use crate::metrics::EventCode;

#[derive(Clone, Debug, PartialEq)]
pub struct Interval {
    /// By the wall clock, which nothing is calculated from.
    pub start: SystemTime,
    /// By the monotonic clock.
    pub duration_ns: u64,
    /// For how much of that the switch hook was detached, to shed load.
    pub unhooked_ns: u64,
    pub counting: Counting,
    /// Why an event has no count.
    pub missing_events: BTreeMap<EventCode, String>,
    /// How finely `entries` and `delays` tell work apart.
    pub grain: Grain,
    pub entries: IndexMap<Key, Entry, RandomState>,
    /// The work that is in no entry: that of tasks whose accounts were lost, and of rows that were folded.
    pub remainder: Tally,
    /// The same work as the entries and the remainder, by CPU.
    pub cpus: BTreeMap<u32, Tally>,
    /// By victim and culprit.
    pub delays: IndexMap<(Key, Culprit<Key>), Delay, RandomState>,
    /// An embedding program's own counters, which belong to no task.
    pub own_counts: BTreeMap<String, u64>,
    pub lost: Lost,
    pub shortfall: Shortfall,
}

/// How hardware counters were read. A sum of intervals has the least exact of their ways.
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
    pub who: Who,
    pub tally: Tally,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Delay {
    pub victim: Who,
    pub culprit: Culprit<Who>,
    pub wait_ns: u64,
}

/// What kept a task from its CPU.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Culprit<T> {
    Task(T),
    /// Tasks outside the reader's pid namespace.
    Stranger,
    /// A CPU limit.
    Throttled,
    /// Tasks whose delays were too small to keep apart. Collections and recordings have none.
    Folded {
        neighbours: bool,
    },
}

impl<T> Culprit<T> {
    pub fn map<U>(&self, convert: impl FnOnce(&T) -> U) -> Culprit<U> {
        match self {
            Self::Task(task) => Culprit::Task(convert(task)),
            Self::Stranger => Culprit::Stranger,
            Self::Throttled => Culprit::Throttled,
            &Self::Folded { neighbours } => Culprit::Folded { neighbours },
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Lost {
    /// Accounts that ended while the backlog was full. Their sums are in the remainder, or in the row of
    /// their thread's next identity, and their last samples are gone.
    pub accounts: u64,
    /// Tasks that found the table full. Their sums are in the remainder until a snapshot finds room for them.
    pub tasks: u64,
    /// Counter reads that failed. Nothing was credited for them.
    pub counter_reads: u64,
}

impl Lost {
    pub fn add(&mut self, other: Self) {
        self.accounts = self.accounts.saturating_add(other.accounts);
        self.tasks = self.tasks.saturating_add(other.tasks);
        self.counter_reads = self.counter_reads.saturating_add(other.counter_reads);
    }
}

/// Which figures may be too low, because of lost accounts and tasks.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Shortfall {
    /// Those of the tallies that [lack work](Tally::lacks_work).
    pub marked_rows: bool,
    /// Those of any row, since not every loss could be put down to a process.
    pub every_row: bool,
    /// The totals, since some work is not even in the remainder.
    pub totals: bool,
}

impl Shortfall {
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
    pub fn new(start: SystemTime, grain: Grain) -> Self {
        Self {
            start,
            duration_ns: 0,
            unhooked_ns: 0,
            counting: Counting::Off,
            missing_events: BTreeMap::new(),
            grain,
            entries: IndexMap::default(),
            remainder: Tally::default(),
            cpus: BTreeMap::new(),
            delays: IndexMap::default(),
            own_counts: BTreeMap::new(),
            lost: Lost::default(),
            shortfall: Shortfall::default(),
        }
    }

    /// Adds work. An entry takes the latest names.
    pub fn credit(&mut self, who: Who, tally: Tally) {
        let who = who.coarsened(self.grain);
        match self.entries.entry(who.key()) {
            Slot::Occupied(slot) => {
                let entry = slot.into_mut();
                entry.who = who;
                entry.tally.add(&tally);
            }
            Slot::Vacant(slot) => drop(slot.insert(Entry { who, tally })),
        }
    }

    /// The same for a tally that its owner will use again.
    pub fn credit_copy(&mut self, who: &Who, tally: &Tally) {
        let who = who.coarsened(self.grain);
        let entry = self.entries.entry(who.key()).or_default();
        entry.who = who;
        entry.tally.add(tally);
    }

    pub fn blame(&mut self, Delay { victim, culprit, wait_ns }: Delay) {
        let victim = victim.coarsened(self.grain);
        let culprit = culprit.map(|who| who.coarsened(self.grain));
        let key = (victim.key(), culprit.map(Who::key));
        let before_ns = self.delays.get(&key).map_or(0, |delay| delay.wait_ns);
        self.delays.insert(key, Delay { victim, culprit, wait_ns: before_ns.saturating_add(wait_ns) });
    }

    /// Everyone whom it names. Only their names may be changed.
    pub fn whos_mut(&mut self) -> impl Iterator<Item = &mut Who> {
        let parties = self.delays.values_mut().flat_map(|Delay { victim, culprit, .. }| {
            std::iter::once(victim).chain(if let Culprit::Task(who) = culprit { Some(who) } else { None })
        });
        self.entries.values_mut().map(|entry| &mut entry.who).chain(parties)
    }

    /// Extends this interval by the one that follows it.
    pub fn extend(&mut self, next: Self) {
        if self.duration_ns == 0 {
            self.start = next.start;
        }
        self.duration_ns = self.duration_ns.saturating_add(next.duration_ns);
        self.unhooked_ns = self.unhooked_ns.saturating_add(next.unhooked_ns);
        self.counting = self.counting.max(next.counting);
        // An event that had counted nothing may have proved itself since.
        self.missing_events = next.missing_events;
        for Entry { who, tally } in next.entries.into_values() {
            self.credit(who, tally);
        }
        self.remainder.add(&next.remainder);
        for (cpu, tally) in &next.cpus {
            self.cpus.entry(*cpu).or_default().add(tally);
        }
        next.delays.into_values().for_each(|delay| self.blame(delay));
        for (name, count) in next.own_counts {
            let total = self.own_counts.entry(name).or_default();
            *total = total.saturating_add(count);
        }
        self.lost.add(next.lost);
        self.shortfall.add(next.shortfall);
    }

    /// The work of all tasks.
    pub fn total(&self) -> Tally {
        let mut total = self.remainder.clone();
        self.entries.values().for_each(|entry| total.add(&entry.tally));
        total
    }
}
