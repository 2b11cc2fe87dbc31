//! Sums intervals for the next report, keeping only as much detail as the report will show.
//!
//! A row whose task has ended and that is not among the top rows can never get there, so it is folded
//! into the remainder as others arrive. The rows that are shown stay exact. If a folded row does come
//! back, it is marked as incomplete.
//!
//! The row of a name outlives its tasks, so those are merged into it as they end. Only where there are more than a
//! thousand names are the smallest folded.

use std::cmp::Reverse;
use std::hash::BuildHasher;

use foldhash::HashSet;
use foldhash::quality::FixedState;

use super::delays::{delay_granularity, victims};
use super::names::Census;
use super::rollup::{has_row, row_key};
use super::{Reporter, join_forks};
use crate::model::{By, Culprit, Delay, Entry, Granularity, Interval, Key, ScopeKind, TaskIdentity};

/// This many rows are kept beyond those that will be shown, and this many delays between tasks that have ended.
const SPARE: usize = 1000;

#[derive(Default)]
pub struct Pending {
    sum: Option<Interval>,
    /// The entries and delays that the last fold left.
    kept: usize,
    folded: BloomFilter,
    census: Census,
}

impl Pending {
    /// How much time it covers.
    pub fn duration_ns(&self) -> u64 {
        self.sum.as_ref().map_or(0, |sum| sum.duration_ns)
    }

    /// How many entries and delays it holds.
    #[cfg(test)]
    pub(super) fn size(&self) -> usize {
        self.sum.as_ref().map_or(0, |sum| sum.entries.len() + sum.delays.len())
    }

    pub fn take(&mut self, reporter: &Reporter) -> Option<Interval> {
        let Self { sum, folded, mut census, .. } = std::mem::take(self);
        let mut sum = sum?;
        if reporter.joins_forks {
            join_forks(&mut sum);
        }
        if census.has_begun() {
            sum = census.merge(&sum, reporter.by, |_| true);
            folded.mark_groups(&mut sum, reporter.by);
        }
        Some(sum)
    }

    pub fn add(&mut self, reporter: &Reporter, mut next: Interval) {
        let granularity = reporter.granularity();
        if let Some(sum) = self.sum.as_ref().filter(|_| !self.folded.is_empty() && !reporter.by.is_name()) {
            for Entry { task, stats } in next.entries.values_mut() {
                let is_new = !sum.entries.contains_key(&task.key_at(sum.granularity));
                stats.is_incomplete |= is_new && self.folded.may_have(&row_key(task, granularity));
            }
        }
        let mut sum = match self.sum.take() {
            Some(mut sum) => {
                sum.extend(next);
                sum
            }
            None => next,
        };
        // Thread granularity is needed to tell whether a command had one thread.
        let may_be_one_thread = |sum: &Interval| sum.entries.len() < SPARE || reporter.is_one_thread(sum);
        if sum.granularity < granularity
            && !(reporter.setup.scope.kind == ScopeKind::Command && may_be_one_thread(&sum))
        {
            let finer = std::mem::replace(&mut sum, Interval::new(std::time::UNIX_EPOCH, granularity));
            sum.extend(finer);
        }
        self.sum = Some(sum);
    }

    /// Folds what the report will not show, once there is much of it. `alive` returns the tasks that may do more work.
    pub fn fold(&mut self, reporter: &Reporter, alive: impl FnOnce(Granularity) -> Vec<TaskIdentity>) {
        let has_task_rows = reporter.by != By::Cpu;
        let shown = if has_task_rows || reporter.setup.delays { reporter.top } else { Some(0) };
        let size = |sum: &Interval| sum.entries.len() + sum.delays.len();
        let is_due = |sum: &&mut Interval| size(sum) > self.kept + self.kept / 2 + SPARE;
        let Some(sum) = self.sum.as_mut().filter(is_due).filter(|_| shown.is_some() || reporter.by.is_name()) else {
            return;
        };
        let (granularity, most) = (reporter.by.granularity(), shown.unwrap_or(usize::MAX).saturating_add(SPARE));
        let coarse = delay_granularity(granularity);
        let mut alive = alive(granularity);
        if reporter.joins_forks {
            join_forks(sum);
        }
        if reporter.by.is_name() {
            *sum = self.census.merge_ended(sum, reporter.by, &alive);
            // The tasks that are left have yet to join their groups, so both are kept.
            let tasks = sum.identities_mut().filter(|task| !task.is_group());
            alive = tasks.flat_map(|task| [task.grouped(reporter.by), task.clone()]).collect();
        }
        let keepers = || alive.iter().chain(reporter.order(sum).take(most));
        let rows: HashSet<_> = keepers().map(|task| row_key(task, granularity)).collect();
        let mut kept_victims: HashSet<_> = keepers().map(|task| row_key(task, coarse)).collect();
        if reporter.setup.delays {
            kept_victims.extend(victims(sum, coarse).into_iter().take(most).map(|(task, _)| row_key(task, coarse)));
        }

        for Entry { task, stats } in std::mem::take(&mut sum.entries).into_values() {
            if rows.contains(&row_key(&task, granularity)) {
                sum.add_stats(task, stats);
                continue;
            }
            if has_row(&task, granularity) {
                self.folded.insert(&row_key(&task, granularity));
            }
            if kept_victims.contains(&row_key(&task, coarse)) {
                // Keep it at process level, since the process's wait is still to be split among culprits.
                sum.add_stats(task.coarsened(coarse), stats);
            } else {
                sum.remainder.add(&stats);
            }
        }
        let alive = alive.iter().map(|task| row_key(task, coarse)).collect();
        fold_delays(sum, coarse, &kept_victims, &alive, most);
        self.kept = size(sum);
    }
}

/// Keeps only the delays of `victims` apart. Culprits are folded, except in the `most` largest delays and where
/// they are still alive or among the worst.
fn fold_delays(
    sum: &mut Interval,
    granularity: Granularity,
    victims: &HashSet<Key>,
    alive: &HashSet<Key>,
    most: usize,
) {
    for delay in std::mem::take(&mut sum.delays).into_values() {
        if victims.contains(&row_key(&delay.victim, granularity)) {
            sum.add_delay(delay);
        } else if granularity != Granularity::Cgroup {
            // The ranking of culprits covers the victims that have no row, too.
            sum.add_delay(Delay { victim: delay.victim.coarsened(Granularity::Cgroup), ..delay });
        }
    }
    let mut delays = std::mem::take(&mut sum.delays);
    let worst = super::culprits::worst(delays.values(), granularity);
    delays.sort_by_key(|_, delay| Reverse(delay.wait_ns));
    for (rank, delay) in delays.into_values().enumerate() {
        let is_kept =
            |key: Key| alive.contains(&key) || worst.contains(&key) || key == row_key(&delay.victim, granularity);
        sum.add_delay(match &delay.culprit {
            Culprit::Task(task) if rank >= most && !is_kept(row_key(task, granularity)) => {
                let culprit = Culprit::Folded { neighbours: delay.is_between_cgroups() };
                Delay::new(delay.victim, culprit, delay.wait_ns)
            }
            _ => delay,
        });
    }
}

/// A Bloom filter of one megabyte. After 200,000 keys, its false positive rate is 1 in 10,000.
#[derive(Default)]
struct BloomFilter(Vec<u64>);

impl BloomFilter {
    const BITS: u64 = 1 << 23;

    fn bits(key: &Key) -> [(usize, u64); 4] {
        [0, 1, 2, 3]
            .map(|seed| FixedState::with_seed(seed).hash_one(key) % Self::BITS)
            .map(|bit| (bit as usize / 64, 1 << (bit % 64)))
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn insert(&mut self, key: &Key) {
        self.0.resize(Self::BITS as usize / 64, 0);
        Self::bits(key).into_iter().for_each(|(word, bit)| self.0[word] |= bit);
    }

    /// Marks the groups that were folded and have come back.
    fn mark_groups(&self, sum: &mut Interval, by: By) {
        for Entry { task, stats } in sum.entries.values_mut().filter(|_| !self.is_empty()) {
            stats.is_incomplete |= self.may_have(&row_key(task, by.granularity()));
        }
    }

    fn may_have(&self, key: &Key) -> bool {
        Self::bits(key).into_iter().all(|(word, bit)| self.0[word] & bit != 0)
    }
}

#[cfg(all(test, feature = "cli"))]
mod tests;
