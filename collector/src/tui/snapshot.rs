//! Holds an interval with its report and a short history.

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::SystemTime;

use foldhash::HashMap;
use slicestat_common::record::Sum;

use super::rows::{Subject, ViewRow};
use crate::model::{By, Explanation, Interval, Key, Setup, Stall, Stats, TaskIdentity};
use crate::report::{Report, Reporter, names};

/// History goes back this many intervals, or fewer if they hold more entries than this between them.
pub const HISTORY_LENGTH: usize = 120;
const ENTRIES: usize = 150_000;

pub struct Snapshot {
    pub interval: Interval,
    /// The interval by name and by thread name, each made when it is first shown.
    grouped: [OnceCell<Interval>; 2],
    /// Its totals, and what is absent or estimated.
    pub report: Report,
    /// How many CPUs its work could use.
    pub cpus: usize,
    /// The threads that have not exited. Only the rows on screen are looked up, so a linear search costs less than
    /// hashing them all. None for a recording, whose identities say which have ended.
    living: Option<Vec<Key>>,
    /// Up to and including this interval.
    history: VecDeque<Rc<Shares>>,
    /// Likewise: each interval's start, and the stalls that ended in it.
    stalls: VecDeque<(SystemTime, Rc<[Stall]>)>,
}

/// Each entry's and each CPU's time on a CPU and waiting, as shares of one interval.
struct Shares {
    entries: Vec<(Key, [f64; 2])>,
    /// The same work as the entries, by thread name.
    groups: Vec<(Key, [f64; 2])>,
    cpus: Vec<(u32, [f64; 2])>,
    remainder: [f64; 2],
}

impl Snapshot {
    pub fn new(
        reporter: &Reporter,
        interval: Interval,
        living: Option<&[TaskIdentity]>,
        previous: Option<&Self>,
    ) -> Self {
        let shares = |stats: &Stats| {
            [Sum::CpuNs, Sum::WaitNs].map(|index| stats.sums[index] as f64 / interval.duration_ns.max(1) as f64)
        };
        let awake = || interval.entries.iter().filter(|(_, entry)| shares(&entry.stats) != [0.0; 2]);
        let mut groups = HashMap::default();
        for (_, entry) in awake() {
            let total = groups.entry(entry.task.grouped(By::ThreadName).key()).or_default();
            *total = add(*total, shares(&entry.stats));
        }
        let latest = Shares {
            groups: groups.into_iter().collect(),
            entries: awake().map(|(key, entry)| (key.clone(), shares(&entry.stats))).collect(),
            cpus: interval.cpus.iter().map(|(cpu, stats)| (*cpu, shares(stats))).collect(),
            remainder: shares(&interval.remainder),
        };
        let mut history = previous.map(|previous| previous.history.clone()).unwrap_or_default();
        while history.len() >= HISTORY_LENGTH
            || history.iter().map(|latest| latest.entries.len()).sum::<usize>() > ENTRIES
        {
            history.pop_front();
        }
        history.push_back(Rc::new(latest));
        let mut stalls = previous.map(|previous| previous.stalls.clone()).unwrap_or_default();
        stalls.push_back((interval.start, interval.explanation.stalls[..].into()));
        stalls.drain(..stalls.len().saturating_sub(HISTORY_LENGTH));
        let mut report = reporter.report(&interval);
        // The views by name have what the report by process lacks.
        report.unavailable.retain(|name, _| !By::Name.metrics().contains(&name.as_str()));
        let Setup { isolated_cpus, scope, host, .. } = &reporter.setup;
        let cpus = match (interval.cpus.len(), scope.cpus.len()) {
            (0, 0) => host.cpus as usize,
            (0, chosen) => chosen,
            (counted, _) => counted + isolated_cpus.len(),
        };
        Self {
            grouped: Default::default(),
            living: living.map(|living| living.iter().map(TaskIdentity::key).collect()),
            report,
            cpus,
            interval,
            history,
            stalls,
        }
    }

    /// When the history begins, and the longest of its stalls that `is_chosen` accepts.
    pub fn recent_stalls(&self, is_chosen: impl Fn(&Stall) -> bool) -> (SystemTime, Vec<Stall>) {
        let all = self.stalls.iter().flat_map(|(_, stalls)| stalls.iter());
        let mut ranked = Explanation::default();
        ranked.extend(Explanation {
            stalls: all.filter(|it| is_chosen(it)).cloned().collect(),
            ..Explanation::default()
        });
        (self.stalls.front().map_or(self.interval.start, |(start, _)| *start), ranked.stalls)
    }

    /// The interval that such rows are made from.
    pub fn interval_by(&self, by: By) -> &Interval {
        let grouped = by.is_name().then(|| &self.grouped[usize::from(by == By::ThreadName)]);
        grouped.map_or(&self.interval, |grouped| grouped.get_or_init(|| names::grouped(&self.interval, by)))
    }

    /// Whether a thread or process has exited, or gone on to another program.
    pub fn has_ended(&self, ViewRow { subject, task, .. }: &ViewRow) -> bool {
        let Subject::Task(key) = subject else { return false };
        let is_recorded_so = || {
            task.process.as_ref().is_some_and(|process| process.life.end.is_some())
                || key.thread.is_some() && task.thread.as_ref().is_some_and(|thread| thread.has_exited)
        };
        let is_absent = |living: &Vec<Key>| !living.iter().any(|thread| subject.covers(thread));
        !task.is_group() && self.living.as_ref().map_or_else(is_recorded_so, is_absent)
    }

    /// The row's time on a CPU and waiting in each recent interval, oldest first. 1 is all of the interval.
    pub fn history(&self, ViewRow { subject, task, .. }: &ViewRow) -> Vec<[f64; 2]> {
        let of = |shares: &Rc<Shares>| match subject {
            Subject::Cpu(chosen) => shares.cpus.iter().find(|(cpu, _)| cpu == chosen).map_or([0.0; 2], |cpu| cpu.1),
            Subject::Remainder => shares.remainder,
            _ => {
                let entries = if task.is_group() { &shares.groups } else { &shares.entries };
                entries.iter().filter(|(key, _)| subject.covers(key)).map(|entry| entry.1).fold([0.0; 2], add)
            }
        };
        self.history.iter().map(of).collect()
    }
}

fn add(total: [f64; 2], shares: [f64; 2]) -> [f64; 2] {
    [total[0] + shares[0], total[1] + shares[1]]
}
