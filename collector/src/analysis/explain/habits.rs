//! Learns how long each thread and each group usually sleeps. That is what tells a stall from idleness.

use std::hash::Hash;

use foldhash::HashMap;

use super::groups::Groups;
use super::lanes::Span;
use crate::model::{Reason, ThreadGroup, ThreadState};

/// Each bin is twice as wide as the one before it, from a microsecond on.
const BINS: usize = 28;
/// The reasons of the sleeps that can be a stall or idleness.
const AMBIGUOUS: [Reason; 4] = [Reason::Futex, Reason::Poll, Reason::Stream, Reason::Other];
/// Fewer sleeps make no habit.
const FEWEST_SLEEPS: u64 = 4;
/// Beyond this many groups or threads, those that have been quiet for longest are forgotten.
const MOST_HABITS: usize = 4000;

#[derive(Default)]
pub struct Habits {
    groups: HashMap<ThreadGroup, Box<Habit>>,
    threads: HashMap<u32, Box<Habit>>,
}

/// How a sleep compares with the others of its thread and its group.
#[derive(Clone, Copy, PartialEq)]
pub enum Rarity {
    Usual,
    /// It is several times longer than most, but such sleeps take up half the time or more.
    Routine,
    Unusual,
}

#[derive(Default)]
struct Habit {
    /// The time of all its spans, and the end of the latest.
    time_ns: u64,
    seen_ns: u64,
    sleeps: [u64; BINS],
    /// For each ambiguous reason, the time of the sleeps in each bin.
    slept_ns: [[u64; BINS]; AMBIGUOUS.len()],
}

fn bin(span: &Span) -> usize {
    ((span.time_ns() >> 10).max(1).ilog2() as usize).min(BINS - 1)
}

fn row(span: &Span) -> Option<usize> {
    AMBIGUOUS.iter().position(|&reason| span.state == ThreadState::Asleep(reason))
}

fn forget_quiet<K: Eq + Hash>(habits: &mut HashMap<K, Box<Habit>>) {
    if habits.len() > MOST_HABITS {
        let mut times = Vec::from_iter(habits.values().map(|habit| habit.seen_ns));
        let oldest_ns = *times.select_nth_unstable(habits.len() - MOST_HABITS).1;
        habits.retain(|_, habit| habit.seen_ns >= oldest_ns);
    }
}

impl Habits {
    pub fn learn<'a>(&mut self, spans: &'a [Span], groups: &mut Groups<'a>) {
        forget_quiet(&mut self.groups);
        forget_quiet(&mut self.threads);
        let mut active = HashMap::default();
        for span in spans.iter().filter(|span| span.thread.is_measured) {
            if span.is_birth() {
                self.threads.remove(&span.thread.tid);
            } else if span.state != ThreadState::Unknown {
                let group = groups.of(&span.thread);
                active
                    .entry(group)
                    .or_insert_with(|| self.groups.remove(groups.get(group)).unwrap_or_default())
                    .add(span);
                self.threads.entry(span.thread.tid).or_default().add(span);
            }
        }
        self.groups.extend(active.into_iter().map(|(group, habit)| (groups.get(group).clone(), habit)));
    }

    /// None if the sleep's reason leaves no doubt whether it is idleness.
    pub fn rarity(&self, sleep: &Span, group: &ThreadGroup) -> Option<Rarity> {
        // Threads that have only their process's name may do unlike work, so one sleep of its own says more than theirs.
        let is_telling = |habit: &&Habit| group.name == group.process || habit.count() >= FEWEST_SLEEPS;
        let habits = [
            self.groups.get(group).map(Box::as_ref),
            self.threads.get(&sleep.thread.tid).map(Box::as_ref).filter(is_telling),
        ];
        let (row, habits) = (row(sleep)?, || habits.iter().flatten());
        Some(if !habits().all(|habit| habit.has_shorter_sleeps(sleep)) {
            Rarity::Usual
        } else if habits().any(|habit| habit.is_mostly_in(row, sleep)) {
            Rarity::Routine
        } else {
            Rarity::Unusual
        })
    }
}

impl Habit {
    fn add(&mut self, span: &Span) {
        (self.time_ns, self.seen_ns) = (self.time_ns + span.time_ns(), span.to_ns);
        self.sleeps[bin(span)] += u64::from(span.is_ended_sleep());
        if let Some(row) = row(span) {
            self.slept_ns[row][bin(span)] += span.time_ns();
        }
    }

    fn count(&self) -> u64 {
        self.sleeps.iter().sum()
    }

    /// Whether most of its sleeps are several times shorter than this one, as far as it has a habit.
    fn has_shorter_sleeps(&self, sleep: &Span) -> bool {
        self.count() < FEWEST_SLEEPS
            || 2 * self.sleeps[..bin(sleep).saturating_sub(1)].iter().sum::<u64>() > self.count()
    }

    /// Whether half its time or more is in sleeps of this reason that are about an eighth as long as this one, or longer.
    fn is_mostly_in(&self, row: usize, sleep: &Span) -> bool {
        2 * self.slept_ns[row][bin(sleep).saturating_sub(3)..].iter().sum::<u64>() >= self.time_ns
    }
}
