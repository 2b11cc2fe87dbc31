//! Learns how long each group of threads usually sleeps. That is what tells a stall from idleness.

use foldhash::HashMap;

use super::groups::{GroupId, Groups};
use super::lanes::Span;
use crate::model::{Reason, ThreadGroup, ThreadState};

/// Each bin is twice as wide as the one before it, from a microsecond on.
const BINS: usize = 32;
/// The reasons of the sleeps that can be a stall or idleness.
pub const AMBIGUOUS: [Reason; 4] = [Reason::Futex, Reason::Poll, Reason::Stream, Reason::Other];
/// A group with fewer sleeps has no typical one.
const FEWEST_SLEEPS: u64 = 4;
/// Beyond this many groups, those that have been quiet are forgotten.
const MOST_GROUPS: usize = 2000;

#[derive(Default)]
pub struct Habits(HashMap<ThreadGroup, Habit>);

#[derive(Clone, Default)]
pub struct Habit {
    /// The time of all its spans.
    time_ns: u64,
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

impl Habits {
    pub fn learn<'a>(&mut self, spans: &'a [Span], groups: &mut Groups<'a>) {
        let mut active = HashMap::<GroupId, Habit>::default();
        for span in spans.iter().filter(|span| span.thread.is_measured && span.state != ThreadState::Unknown) {
            let group = groups.of(&span.thread);
            let habit = active.entry(group).or_insert_with(|| self.0.remove(groups.get(group)).unwrap_or_default());
            habit.time_ns += span.time_ns();
            habit.sleeps[bin(span)] += u64::from(span.is_ended_sleep());
            if let Some(row) = row(span) {
                habit.slept_ns[row][bin(span)] += span.time_ns();
            }
        }
        if self.0.len() > MOST_GROUPS {
            self.0.clear();
        }
        self.0.extend(active.into_iter().map(|(group, habit)| (groups.get(group).clone(), habit)));
    }

    pub fn of(&self, group: &ThreadGroup) -> Option<&Habit> {
        self.0.get(group)
    }
}

impl Habit {
    /// Whether most of the group's sleeps are several times shorter than this one.
    pub fn is_long(&self, sleep: &Span) -> bool {
        let (shorter, all): (u64, u64) =
            (self.sleeps[..bin(sleep).saturating_sub(1)].iter().sum(), self.sleeps.iter().sum());
        all < FEWEST_SLEEPS || 2 * shorter > all
    }

    /// Whether the group spends half its time or more in sleeps of this reason that are about an eighth as long, or longer.
    pub fn is_routine(&self, sleep: &Span) -> bool {
        let alike_ns = |row: usize| self.slept_ns[row][bin(sleep).saturating_sub(3)..].iter().sum::<u64>();
        row(sleep).is_some_and(|row| 2 * alike_ns(row) >= self.time_ns)
    }
}
