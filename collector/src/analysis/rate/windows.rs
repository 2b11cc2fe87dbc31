//! Sums how time was spent, separately for the windows that missed the target and those that held it.
//!
//! Each window is represented by one thread: the busiest of those that do the counted work.

use std::collections::BTreeMap;

use slicestat_common::record::Sum;

use super::breakdown::{delays_of, process_of};
use super::roots::Roots;
use super::workers::Workers;
use crate::formula::Metric;
use crate::model::{
    Culprit, Entry, Granularity, Interval, Need, OffCpu, Reason, Stats, TaskIdentity, ThreadGroup, Value,
};
use crate::report::rate::{Activity, TimeBreakdown};
use crate::report::{Evaluator, Label, Reporter};

const MOST_NAMES: usize = 512;

#[derive(Default)]
pub struct CauseAnalysis {
    pub missed: WindowSums,
    pub held: WindowSums,
    /// For the missed windows: the threads that represented them, and the tasks that their processes waited for.
    pub threads: Ranking,
    pub culprits: Ranking,
    /// Why some time was unaccounted for.
    pub blind_spot: Option<&'static str>,
    pub workers: Workers,
    pub roots: Roots,
    /// Whether the latest window has an explanation. None if one was asked for, but is unavailable.
    pub is_explained: Option<bool>,
    /// When the youngest thread of earlier windows started.
    youngest_ns: Option<u64>,
    /// Time asleep in the missed windows since the last that held.
    stalled_ns: f64,
}

#[derive(Default)]
pub struct WindowSums {
    pub windows: u64,
    pub duration_ns: f64,
    pub count: f64,
    pub spent_ns: TimeBreakdown,
    /// The part of the blocked time that the kernel marked as waiting for I/O.
    pub io_wait_ns: f64,
    /// The judged threads' sleep, by [`Reason`].
    pub sleep_ns: [f64; Reason::COUNT],
    /// Summed over the working processes. NaN unless it was counted in every window.
    pub instructions: f64,
    pub cycles: f64,
}

impl CauseAnalysis {
    pub fn add(&mut self, window: &Interval, reporter: &Reporter, metric: &Metric, count: f64, missed: bool) {
        let value = |metric, stats| Evaluator::new(&reporter.setup, window, stats, None).value(metric).0;
        let had_workers = !self.workers.is_empty();
        let counts = window.entries.values().filter_map(|it| Some((&it.task, value(metric, &it.stats)?.as_f64())));
        self.workers.update(counts);
        if !had_workers && !self.workers.is_empty() {
            self.forget_bystander();
        }
        // Until some thread has counted, any thread may be the one that should have.
        let workers = Some(&self.workers).filter(|workers| !workers.is_empty());
        let works = |process| workers.is_none_or(|workers| workers.has_process(process));
        let threads: Vec<_> =
            window.entries.values().filter(|entry| process_of(&entry.task).is_some_and(works)).collect();
        let has_threads = window.granularity == Granularity::Thread;
        let is_worker = |thread: &&Entry| workers.is_none_or(|workers| workers.has_thread(&thread.task));
        let candidates: Vec<_> = threads.iter().copied().filter(is_worker).collect();
        let active = candidates.iter().copied().filter(|thread| has_threads && busy_ns(thread) > 0);
        // A thread that did not run has an entry only if its sleep was timed.
        let task = self.workers.main().filter(|_| has_threads).cloned().unwrap_or_default();
        let asleep = candidates.iter().find(|thread| task.thread.is_some() && thread.task.key() == task.key());
        let idle = Entry { task, stats: asleep.map(|thread| thread.stats.clone()).unwrap_or_default() };
        let thread = active.max_by_key(|thread| busy_ns(thread)).unwrap_or(&idle);

        let never_slept = self.stalled_ns <= 0.0
            && thread.stats.sums[Sum::CpuNs] > 0
            && thread.stats.sums[Sum::VoluntarySwitches] == 0;
        let blind_spot = self.find_blind_spot(window, reporter, &candidates);
        let blind_spot =
            blind_spot.or(never_slept.then_some("the thread never slept, so a hypervisor may have had the CPU"));
        let rest = if blind_spot.is_some() { Activity::Unaccounted } else { Activity::Asleep };
        let mut spent_ns = TimeBreakdown::of(thread, window, &reporter.setup, rest);
        if missed {
            self.stalled_ns += spent_ns[Activity::Asleep];
            self.blind_spot = blind_spot.or(self.blind_spot);
            self.note_names(thread, window);
        } else {
            self.credit_stall(&mut spent_ns, thread);
        }
        self.is_explained =
            Some(reporter.setup.explains).filter(|_| !reporter.setup.unavailable.contains_key("explanation"));
        self.add_roots(window, Some(&thread.task), count, missed);

        let mut work = Stats::default();
        threads.iter().for_each(|thread| work.add(&thread.stats));
        let hardware = |name: &str| {
            let metric = reporter.metrics.iter().find(|it| it.name == name && reporter.absence(it, window).is_none());
            metric.and_then(|metric| value(metric, &work)).map_or(f64::NAN, Value::as_f64)
        };
        let sums = if missed { &mut self.missed } else { &mut self.held };
        sums.windows += 1;
        sums.duration_ns += window.duration_ns as f64;
        sums.count += count;
        sums.spent_ns = TimeBreakdown::from_fn(|activity| sums.spent_ns[activity] + spent_ns[activity]);
        sums.io_wait_ns += thread.stats.sums[Sum::IoWaitNs] as f64;
        for (sum_ns, reason) in sums.sleep_ns.iter_mut().zip(Reason::ALL) {
            *sum_ns += thread.stats.off_cpu_ns(OffCpu::Asleep(reason)) as f64;
        }
        sums.instructions += hardware("instructions");
        sums.cycles += hardware("cycles");
    }

    /// Takes the chains of the workers, and of the thread that stands for the window.
    pub fn add_roots(&mut self, window: &Interval, judged: Option<&TaskIdentity>, count: f64, missed: bool) {
        let group =
            |task: &TaskIdentity| Some(ThreadGroup::of(&task.thread.as_ref()?.name, &task.process.as_ref()?.name));
        let tasks = self.workers.tasks().chain(judged).filter(|_| !window.explanation.chains.is_empty());
        self.roots.add(window, &tasks.filter_map(group).collect(), count, missed);
    }

    /// Called when the first workers are found. If another thread stood for the earlier windows, its time says nothing
    /// about theirs.
    fn forget_bystander(&mut self) {
        let Some((named, _)) = self.threads.first() else { return };
        if !self.workers.tasks().any(|task| Label::of(task, Granularity::Thread).id() == named.id()) {
            (self.threads, self.culprits, self.missed.spent_ns, self.missed.sleep_ns) = Default::default();
            (self.stalled_ns, self.missed.io_wait_ns) = (0.0, 0.0);
            self.missed.spent_ns[Activity::Unaccounted] = self.missed.duration_ns;
            self.blind_spot = Some("the work had not begun");
        }
    }

    /// Returns the reason, if any, why the busiest thread's remaining time cannot be assumed to be sleep.
    fn find_blind_spot(&mut self, window: &Interval, reporter: &Reporter, threads: &[&Entry]) -> Option<&'static str> {
        let start_ns = |entry: &Entry| entry.task.thread.as_ref().map(|thread| thread.start_ns);
        let youngest_ns = self.youngest_ns;
        self.youngest_ns = window.entries.values().filter_map(start_ns).max().max(youngest_ns);
        let newborn = threads.iter().filter(|thread| youngest_ns.is_some() && start_ns(thread) > youngest_ns);
        let newborn_ns: f64 = newborn.map(|thread| busy_ns(thread) as f64).sum();
        let setup = &reporter.setup;
        if window.granularity != Granularity::Thread {
            Some("threads were not told apart")
        } else if setup.unmet(Need::Sleeps).is_some() || window.unhooked_ns > 0 {
            Some("sleeps were not timed")
        } else if !setup.scope.cpus.is_empty() {
            Some("time on other CPUs was not counted")
        } else {
            (newborn_ns > window.duration_ns as f64 / 2.0).then_some("the work was done by short-lived threads")
        }
    }

    fn note_names(&mut self, thread: &Entry, window: &Interval) {
        if thread.task.thread.is_some() {
            self.threads.add(Label::of(&thread.task, Granularity::Thread), busy_ns(thread));
        }
        for delay in delays_of(&thread.task, window) {
            match &delay.culprit {
                Culprit::Task(task) => self.culprits.add(Label::of(task, Granularity::Process), delay.wait_ns),
                Culprit::OtherTenants => self.culprits.add(Label::other("(other tenants)"), delay.wait_ns),
                Culprit::Throttled | Culprit::Folded { .. } | Culprit::OwnThreads => {}
            }
        }
    }

    /// Blocked time and GC pauses are recorded only when they end, and look like sleep until then. So if the first good
    /// window after a stall has more of them than usual, the excess is moved to the missed windows.
    fn credit_stall(&mut self, spent_ns: &mut TimeBreakdown, thread: &Entry) {
        let (mut stalled_ns, window_ns) = (std::mem::take(&mut self.stalled_ns), spent_ns.sum());
        let usual = self.held.spent_ns.shares();
        for activity in [Activity::Blocked, Activity::Gc] {
            let late_ns = (spent_ns[activity] - usual[activity] * window_ns).min(stalled_ns).max(0.0);
            stalled_ns -= late_ns;
            spent_ns[activity] -= late_ns;
            spent_ns[Activity::Asleep] += late_ns;
            self.missed.spent_ns[activity] += late_ns;
            self.missed.spent_ns[Activity::Asleep] -= late_ns;
            if activity == Activity::Blocked {
                self.missed.io_wait_ns += late_ns.min(thread.stats.sums[Sum::IoWaitNs] as f64);
            }
        }
    }
}

fn busy_ns(thread: &Entry) -> u64 {
    let parts = [Sum::CpuNs, Sum::WaitNs, Sum::UninterruptibleNs];
    parts.into_iter().fold(0, |total, index| total.saturating_add(thread.stats.sums[index]))
}

/// Total time per name. When it is full, the half with the least time is dropped.
#[derive(Default)]
pub struct Ranking(BTreeMap<Label, u64>);

impl Ranking {
    fn add(&mut self, name: Label, time_ns: u64) {
        if self.0.len() == MOST_NAMES {
            let mut ranked: Vec<_> = std::mem::take(&mut self.0).into_iter().collect();
            ranked.sort_by_key(|(_, time_ns)| *time_ns);
            self.0.extend(ranked.drain(MOST_NAMES / 2..));
        }
        let total_ns = self.0.entry(name).or_default();
        *total_ns = total_ns.saturating_add(time_ns);
    }

    pub fn first(&self) -> Option<(Label, u64)> {
        self.0.iter().max_by_key(|(_, time_ns)| **time_ns).map(|(name, time_ns)| (name.clone(), *time_ns))
    }
}
