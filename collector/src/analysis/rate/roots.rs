//! Finds the root of the sleep that the missed windows lost, from the explanations of the windows.
//!
//! A sleep counts in the window in which it ends, so the first window after a miss is taken together with the missed
//! ones. From the time that leads to each root, the time that as much work usually spends on that root is subtracted.
//! That leaves out ordinary idleness.

use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use crate::model::{Interval, Reason, Root, ThreadGroup, ThreadState};

/// Beyond this many, the half with the least time is dropped.
const MOST_CHAINS: usize = 1024;
/// The share of the lost sleep that chains must account for. They lack a sleep that has not ended.
const ENOUGH: f64 = 0.5;

#[derive(Default)]
pub struct Roots {
    /// By victim, the reason of its sleep, and root.
    chains: IndexMap<(ThreadGroup, ThreadState, Root), ChainSums, RandomState>,
    /// The metric's count, in proportion to the time that the trace covered.
    counts: ByKind,
    /// For the missed windows.
    covered_ns: f64,
    duration_ns: f64,
    is_after_miss: bool,
}

#[derive(Default)]
struct ChainSums {
    time_ns: ByKind,
    /// The time of its stalls that ended in a missed window, or lasted from one into the next.
    stalled_ns: f64,
}

/// A sum for each kind of window.
#[derive(Clone, Copy, Default)]
struct ByKind {
    missed: f64,
    /// The first window after a miss.
    recovery: f64,
    held: f64,
}

impl Roots {
    pub fn is_after_miss(&self) -> bool {
        self.is_after_miss
    }

    /// Takes the next window. `workers` are the groups of the threads that may be judged.
    pub fn add(&mut self, window: &Interval, workers: &HashSet<ThreadGroup>, count: f64, missed: bool) {
        let (explanation, is_recovery) = (&window.explanation, std::mem::replace(&mut self.is_after_miss, missed));
        let add = |sums: &mut ByKind, amount: f64| match (missed, is_recovery) {
            (true, _) => sums.missed += amount,
            (false, true) => sums.recovery += amount,
            (false, false) => sums.held += amount,
        };
        let (covered_ns, duration_ns) = (explanation.covered_ns.min(window.duration_ns), window.duration_ns.max(1));
        add(&mut self.counts, count * covered_ns as f64 / duration_ns as f64);
        if missed {
            self.covered_ns += covered_ns as f64;
            self.duration_ns += duration_ns as f64;
        }
        for (chain, &time_ns) in explanation.chains.iter().filter(|(chain, _)| workers.contains(&chain.victim)) {
            let sums = self.chains.entry((chain.victim.clone(), chain.reason, chain.root.clone())).or_default();
            add(&mut sums.time_ns, time_ns as f64);
        }
        for stall in explanation.stalls.iter().filter(|stall| missed || is_recovery && stall.at < window.start) {
            if let Some(sums) = self.chains.get_mut(&(stall.victim.group(), stall.state, stall.root.clone())) {
                sums.stalled_ns += stall.time_ns as f64;
            }
        }
        if self.chains.len() > MOST_CHAINS {
            let total_ns = |ChainSums { time_ns, .. }: &ChainSums| time_ns.missed + time_ns.recovery + time_ns.held;
            self.chains.sort_by(|_, a, _, b| total_ns(b).total_cmp(&total_ns(a)));
            self.chains.truncate(MOST_CHAINS / 2);
        }
    }

    /// The root of most of the `lost_ns` that a thread of the group `victim` slept for `reason`. None if the chains do
    /// not show that sleep.
    pub fn find(&self, victim: &ThreadGroup, reason: Reason, lost_ns: f64) -> Option<Root> {
        let enough_ns = ENOUGH * lost_ns * self.covered_ns / self.duration_ns;
        let largest = |time_ns: &dyn Fn(&ChainSums) -> f64| {
            let chains = self.chains.iter().filter(|(key, _)| (&key.0, key.1) == (victim, ThreadState::Asleep(reason)));
            let roots = chains.map(|((.., root), sums)| (root, time_ns(sums))).filter(|&(_, time_ns)| time_ns > 0.0);
            let is_enough = enough_ns > 0.0 && roots.clone().map(|(_, time_ns)| time_ns).sum::<f64>() >= enough_ns;
            roots.filter(|_| is_enough).max_by(|(_, a), (_, b)| a.total_cmp(b)).map(|(root, _)| root.clone())
        };
        // Without a window that shows what is usual, only stalls are known not to be idleness.
        let of_stalls = if self.counts.held > 0.0 { None } else { largest(&|sums| sums.stalled_ns) };
        of_stalls.or_else(|| largest(&|sums| self.excess_ns(sums.time_ns)))
    }

    /// By how much a chain's time in and after the missed windows exceeds what their work usually has.
    fn excess_ns(&self, time_ns: ByKind) -> f64 {
        let per_count = |time_ns: f64, count: f64| if time_ns > 0.0 { time_ns / count } else { 0.0 };
        let ByKind { missed, recovery, held } = self.counts;
        let usual_ns = if held > 0.0 {
            per_count(time_ns.held, held)
        } else if recovery > 0.0 {
            per_count(time_ns.missed, missed).min(per_count(time_ns.recovery, recovery))
        } else {
            0.0
        };
        time_ns.missed + time_ns.recovery - usual_ns * (missed + recovery)
    }
}
