//! Intervals in, their sum out, with only as much kept apart as the report will show.
//!
//! A row that has ended and is not among the first cannot be later, so it is folded into the
//! remainder as others come. The rows that are shown stay exact. Should a folded row come back after
//! all, it is marked.

use std::cmp::Reverse;
use std::hash::BuildHasher;

use foldhash::HashSet;
use foldhash::quality::FixedState;

use super::delays::{party_grain, victims};
use super::rollup::{has_row, row_key};
use super::{By, Reporter};
use crate::sample::{Culprit, Delay, Entry, Grain, Interval, Key, Who};

/// This many rows are kept beyond those that will be shown, and this many delays between tasks that have ended.
const SPARE: usize = 1000;

#[derive(Default)]
pub struct Pending {
    sum: Option<Interval>,
    /// The entries and delays that the last fold left.
    kept: usize,
    folded: Sieve,
}

impl Pending {
    /// How much time it covers.
    pub fn duration_ns(&self) -> u64 {
        self.sum.as_ref().map_or(0, |sum| sum.duration_ns)
    }

    pub fn take(&mut self) -> Option<Interval> {
        std::mem::take(self).sum
    }

    pub fn add(&mut self, reporter: &Reporter, mut next: Interval) {
        let grain = reporter.by.grain();
        if let Some(sum) = self.sum.as_ref().filter(|_| !self.folded.is_empty()) {
            for Entry { who, tally } in next.entries.values_mut() {
                let is_new = !sum.entries.contains_key(&who.key_at(sum.grain));
                tally.lacks_work |= is_new && self.folded.may_have(&row_key(who, grain));
            }
        }
        let mut sum = match self.sum.take() {
            Some(mut sum) => {
                sum.extend(next);
                sum
            }
            None => next,
        };
        // Whether a command had one thread is known only at the finest grain.
        let may_be_one_thread = |sum: &Interval| sum.entries.len() < SPARE || reporter.is_one_thread(sum);
        if sum.grain < grain && !(reporter.setup.scope.kind == "command" && may_be_one_thread(&sum)) {
            let finer = std::mem::replace(&mut sum, Interval::new(std::time::UNIX_EPOCH, grain));
            sum.extend(finer);
        }
        self.sum = Some(sum);
    }

    /// Folds what the report will not show, once there is much of it. `alive` gives those who may do more work.
    pub fn fold(&mut self, reporter: &Reporter, alive: impl FnOnce(Grain) -> Vec<Who>) {
        let has_task_rows = reporter.by != By::Cpu;
        let shown = if has_task_rows || reporter.setup.delays { reporter.top } else { Some(0) };
        let size = |sum: &Interval| sum.entries.len() + sum.delays.len();
        let (Some(sum), Some(shown)) =
            (self.sum.as_mut().filter(|sum| size(sum) > self.kept + self.kept / 2 + SPARE), shown)
        else {
            return;
        };
        let (grain, most) = (reporter.by.grain(), shown.saturating_add(SPARE));
        let coarse = party_grain(grain);
        let alive = alive(grain);
        let keepers = || alive.iter().chain(reporter.order(sum).take(most));
        let rows: HashSet<_> = keepers().map(|who| row_key(who, grain)).collect();
        let mut parties: HashSet<_> = keepers().map(|who| row_key(who, coarse)).collect();
        if reporter.setup.delays {
            parties.extend(victims(sum, coarse).into_iter().take(most).map(|(_, who)| row_key(who, coarse)));
        }

        for Entry { who, tally } in std::mem::take(&mut sum.entries).into_values() {
            if rows.contains(&row_key(&who, grain)) {
                sum.credit(who, tally);
                continue;
            }
            if has_row(&who, grain) {
                self.folded.insert(&row_key(&who, grain));
            }
            if parties.contains(&row_key(&who, coarse)) {
                // Its process's wait is yet to be shared out.
                sum.credit(who.coarsened(coarse), tally);
            } else {
                sum.remainder.add(&tally);
            }
        }
        let alive = alive.iter().map(|who| row_key(who, coarse)).collect();
        fold_delays(sum, coarse, &parties, &alive, most);
        self.kept = size(sum);
    }
}

/// Keeps the delays of `victims` only, and names the `most` largest and those whose culprits are alive.
fn fold_delays(sum: &mut Interval, grain: Grain, victims: &HashSet<Key>, alive: &HashSet<Key>, most: usize) {
    let mut delays = std::mem::take(&mut sum.delays);
    delays.retain(|_, delay| victims.contains(&row_key(&delay.victim, grain)));
    delays.sort_by_key(|_, delay| Reverse(delay.wait_ns));
    for (rank, Delay { victim, culprit, wait_ns }) in delays.into_values().enumerate() {
        let is_kept =
            |who| [row_key(who, grain)].iter().any(|key| alive.contains(key) || *key == row_key(&victim, grain));
        let culprit = match &culprit {
            Culprit::Task(who) if rank >= most && !is_kept(who) => {
                Culprit::Folded { neighbours: who.cgroup != victim.cgroup }
            }
            _ => culprit,
        };
        sum.blame(Delay { victim, culprit, wait_ns });
    }
}

/// A Bloom filter of a megabyte. After 200,000 keys it errs once in 10,000 times.
#[derive(Default)]
struct Sieve(Vec<u64>);

impl Sieve {
    const BITS: u64 = 1 << 23;

    fn places(key: &Key) -> [(usize, u64); 4] {
        [0, 1, 2, 3]
            .map(|seed| FixedState::with_seed(seed).hash_one(key) % Self::BITS)
            .map(|bit| (bit as usize / 64, 1 << (bit % 64)))
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn insert(&mut self, key: &Key) {
        self.0.resize(Self::BITS as usize / 64, 0);
        Self::places(key).into_iter().for_each(|(word, bit)| self.0[word] |= bit);
    }

    fn may_have(&self, key: &Key) -> bool {
        Self::places(key).into_iter().all(|(word, bit)| self.0[word] & bit != 0)
    }
}

#[cfg(all(test, feature = "cli"))]
mod tests;
