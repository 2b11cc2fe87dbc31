//! Merges tasks into [groups](TaskIdentity::grouped) of one name, and counts each group's distinct members.
//!
//! A task is merged only once it has ended or the report is due, so all of its work goes to the last name that it had.

use std::hash::{BuildHasher, Hash};

use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};

use super::rollup::{self, row_key};
use crate::model::{By, Culprit, Delay, Entry, Granularity, Interval, Key, Members, Process, TaskIdentity};

/// Tasks that are idle, and not known to have ended, are merged only when there are more entries than this.
const MOST_IDLE: usize = 20_000;
/// How many fingerprints of ended tasks make a generation. It fills a hash table of about a megabyte.
const GENERATION: usize = 110_000;

/// The interval with every task merged into its group.
pub fn grouped(interval: &Interval, by: By) -> Interval {
    Census::default().merge(interval, by, |_| true)
}

/// The members of some of the groups together, given their `sum`. They are known unless some task is in several groups,
/// or was lost.
pub fn members_of_rest(grouped: &Interval, sum: Members) -> Members {
    let mut in_groups = grouped.remainder.members;
    grouped.entries.values().for_each(|entry| in_groups.add(entry.stats.members));
    let known = |count: fn(Members) -> Option<u32>| {
        count(sum).filter(|_| count(in_groups) == count(grouped.members) && !grouped.incompleteness.is_any())
    };
    Members { processes: known(|it| it.processes), threads: known(|it| it.threads) }
}

/// Remembers what has been counted, because a task can have more work after it was merged.
#[derive(Default)]
pub struct Census {
    /// The tasks that have ended. Only a record that was held up can follow, so the older generation is dropped.
    ended: [HashSet<u64>; 2],
    /// The tasks that were merged while they may only have been idle.
    idle: HashSet<u64>,
}

/// A process or, with its tid and start time, one of its threads.
type TaskId = ((u32, u64), Option<(u32, u64)>);

fn ids(task: &TaskIdentity) -> impl Iterator<Item = TaskId> {
    let thread = task.thread.as_ref().map(|thread| (thread.tid, thread.start_ns));
    task.process.iter().flat_map(move |process| [(process.id(), None), (process.id(), thread)])
}

/// The processes and threads that are known to have exited.
fn exited(interval: &Interval) -> HashSet<TaskId> {
    let of = |task: &TaskIdentity| {
        let process = task.process.as_ref().is_some_and(|process| process.life.has_exited());
        [process, task.thread.as_ref().is_some_and(|thread| thread.has_exited)]
    };
    let tasks = interval.entries.values().flat_map(|Entry { task, .. }| ids(task).zip(of(task)));
    tasks.filter_map(|(id, has_exited)| has_exited.then_some(id)).collect()
}

impl Census {
    /// Whether it has merged any task.
    pub fn has_begun(&self) -> bool {
        !(self.idle.is_empty() && self.ended.iter().all(HashSet::is_empty))
    }

    /// The interval with the tasks merged that have ended. `alive` are those that may do more work.
    pub fn merge_ended(&mut self, interval: &Interval, by: By, alive: &[TaskIdentity]) -> Interval {
        self.age();
        let alive: HashSet<_> = alive.iter().flat_map(ids).collect();
        let (exited, is_large) = (exited(interval), interval.entries.len() + interval.delays.len() > MOST_IDLE);
        self.merge(interval, by, |task| (is_large || exited.contains(&task)) && !alive.contains(&task))
    }

    /// Merges the processes and threads that are `due`. A process that is not keeps its own entries, since it may yet
    /// be renamed, and its threads are merged within it.
    pub fn merge(&mut self, interval: &Interval, by: By, due: impl Fn(TaskId) -> bool) -> Interval {
        let latest: HashMap<_, _> = rollup::latest(interval, Granularity::Process);
        // An entry can have an earlier name of its process.
        let latest = |task: &'_ TaskIdentity| -> Option<Process> {
            latest.get(&row_key(task, Granularity::Process)).map_or(task, |latest| *latest).process.clone()
        };
        let threads = rollup::latest(interval, Granularity::Thread);
        let (exited, mut merged) = (exited(interval), interval.without_tasks());
        merged.members.add(Members { processes: Some(0), threads: Some(0) });
        for Entry { task, stats } in interval.entries.values() {
            let Some(process) = latest(task).filter(|process| !process.is_group()) else {
                merged.add_stats_copy(task, stats);
                continue;
            };
            let thread = threads.get(&row_key(task, Granularity::Thread)).and_then(|latest| latest.thread.as_ref());
            let thread_id = thread.filter(|thread| !thread.is_group()).map(|thread| (thread.tid, thread.start_ns));
            let (whole, part) = ((process.id(), None), (process.id(), thread_id));
            let (is_due, is_member) = (due(whole), !process.life.is_bare_fork());
            if !is_due && !due(part) {
                merged.add_stats_copy(task, stats);
                continue;
            }
            let group = TaskIdentity {
                thread: thread.filter(|_| by == By::ThreadName).map(|thread| thread.group(&process)),
                process: Some(if is_due { process.group() } else { process }),
                cgroup: None,
            };
            let has_ended = |task| exited.contains(&task) || exited.contains(&whole);
            let mut count = |within: Option<Key>| {
                let mut count = |task, counts| u32::from(counts && self.is_new((task, &within), has_ended(task)));
                Members {
                    processes: Some(count(whole, is_member && is_due)),
                    threads: Some(count(part, is_member && part != whole)),
                }
            };
            let (in_group, in_all) = (count(Some(group.grouped(by).key())), count(None));
            let index = merged.add_stats_copy(&group, stats);
            merged.entries[index].stats.members.add(in_group);
            merged.members.add(in_all);
        }
        let measured: HashSet<_> =
            interval.entries.values().filter_map(|it| it.task.process.as_ref().map(Process::id)).collect();
        for delay in interval.delays.values() {
            // Cgroups are dropped, so that the groups of all cgroups share their delays.
            let party = |task: &TaskIdentity, is_victim: bool| {
                let process = latest(task).map(|it| match it {
                    _ if it.is_group() || !due((it.id(), None)) => it,
                    _ if is_victim || measured.contains(&it.id()) => it.group(),
                    _ => it.group_of_strangers(),
                });
                TaskIdentity { process, ..TaskIdentity::default() }
            };
            let is_victim = |task: &TaskIdentity| {
                !task.is_group() && row_key(task, Granularity::Process) == row_key(&delay.victim, Granularity::Process)
            };
            let culprit = match &delay.culprit {
                Culprit::Task(task) if is_victim(task) => Culprit::OwnThreads,
                culprit => culprit.map(|task| party(task, false)),
            };
            let is_between_unnamed_cgroups = delay.is_between_cgroups();
            merged.add_delay(Delay {
                victim: party(&delay.victim, true),
                culprit,
                is_between_unnamed_cgroups,
                ..*delay
            });
        }
        merged
    }

    fn is_new(&mut self, member: impl Hash, has_ended: bool) -> bool {
        let fingerprint = FixedState::default().hash_one(member);
        if self.ended.iter().chain([&self.idle]).any(|seen| seen.contains(&fingerprint)) {
            return false;
        }
        if has_ended { &mut self.ended[0] } else { &mut self.idle }.insert(fingerprint)
    }

    /// Forgets the tasks that ended long ago. It is not done within a merge, which can meet a task twice.
    fn age(&mut self) {
        if self.ended[0].len() >= GENERATION {
            self.ended[1] = std::mem::take(&mut self.ended[0]);
        }
    }
}

#[cfg(all(test, feature = "cli"))]
mod tests;
