//! Sums the chains by victim and reason, and picks those that are worth a line.

use std::cmp::Reverse;

use indexmap::IndexMap;

use super::SLIVER;
use crate::model::{Chain, Reason, Root, Stall, ThreadGroup, ThreadState};
use crate::report::{ChainRow, Explained};

const MOST_SLEEPS: usize = 6;
const MOST_ROOTS: usize = 3;
/// A sleep is idleness unless this share of it was held up, or it has a stall.
const LEAST_HELD: f64 = 0.2;

/// The sleeps of one group for one reason, without those that were time-outs.
pub struct Sleep<'a> {
    pub victim: &'a ThreadGroup,
    pub reason: ThreadState,
    pub time_ns: u64,
    /// The part of that whose root was busy or blocked, or was that of a stall.
    held_ns: u64,
    pub has_stall: bool,
    /// The waker of the largest part.
    pub waker: Option<&'a ThreadGroup>,
    /// The largest first, each with its share.
    pub roots: Vec<(&'a Root, f64)>,
}

/// The sums of `times`, the largest first.
fn ranked<K: std::hash::Hash + Eq>(times: impl Iterator<Item = (K, u64)>) -> IndexMap<K, u64> {
    let mut sums = IndexMap::<K, u64>::new();
    for (key, time_ns) in times {
        let sum_ns = sums.entry(key).or_default();
        *sum_ns = sum_ns.saturating_add(time_ns);
    }
    sums.sort_by_key(|_, time_ns| Reverse(*time_ns));
    sums
}

impl<'a> Sleep<'a> {
    fn of(rows: &[&'a ChainRow], stalls: &[Stall]) -> Self {
        let Chain { victim, reason, .. } = &rows[0].chain;
        let stalls = Vec::from_iter(stalls.iter().filter(|it| it.state == *reason && it.victim.group() == *victim));
        let roots = ranked(rows.iter().map(|row| (&row.chain.root, row.time_ns)));
        let is_held = |root: &Root| root.state.is_busy_or_blocked() || stalls.iter().any(|stall| stall.root == *root);
        let held_ns = roots.iter().filter(|(root, _)| is_held(root)).map(|(_, ns)| *ns).fold(0, u64::saturating_add);
        let time_ns = roots.values().copied().fold(0, u64::saturating_add);
        let shares = roots.into_iter().map(|(root, ns)| (root, ns as f64 / time_ns as f64));
        Self {
            victim,
            reason: *reason,
            time_ns,
            held_ns,
            has_stall: !stalls.is_empty(),
            waker: ranked(rows.iter().map(|row| (row.chain.waker.as_ref(), row.time_ns))).first().and_then(|it| *it.0),
            roots: shares.filter(|(_, share)| *share >= SLIVER).take(MOST_ROOTS).collect(),
        }
    }

    fn is_held(&self) -> bool {
        self.has_stall || self.held_ns as f64 >= LEAST_HELD * self.time_ns as f64
    }
}

/// Those that were held up most come first. If none was, there is the longest that another thread ended, which shows whom
/// the threads were waiting for.
pub fn sleeps(explained: &Explained) -> Vec<Sleep<'_>> {
    // A wait for a child is the critical path's to explain.
    let is_shown = |Chain { reason, waker, .. }: &Chain| match reason {
        ThreadState::Asleep(Reason::Child) if explained.critical_path.is_some() => false,
        ThreadState::Asleep(Reason::Timer) => false,
        _ => waker.is_some() || reason.is_obstacle(),
    };
    let mut rows = IndexMap::<_, Vec<_>>::new();
    for row in explained.chains.iter().filter(|row| is_shown(&row.chain)) {
        rows.entry((&row.chain.victim, row.chain.reason)).or_default().push(row);
    }
    let all = rows.values().map(|rows| Sleep::of(rows, &explained.stalls)).filter(|sleep| !sleep.roots.is_empty());
    let least_ns = SLIVER * explained.duration_ns as f64;
    let is_long = |sleep: &Sleep| sleep.has_stall || sleep.time_ns as f64 >= least_ns;
    let (mut held, idle): (Vec<_>, Vec<_>) = all.filter(is_long).partition(Sleep::is_held);
    held.sort_by_key(|sleep| Reverse(sleep.held_ns));
    held.truncate(MOST_SLEEPS);
    let largest_ns = held.first().map_or(0, |sleep| sleep.held_ns);
    held.extend(idle.into_iter().max_by_key(|sleep| sleep.held_ns).filter(|sleep| sleep.held_ns >= largest_ns));
    held
}
