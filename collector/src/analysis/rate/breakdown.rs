//! Breaks a thread's time in one window down into activities, such as running, waiting and sleeping.

use std::path::Path;

use slicestat_common::record::{GC_NS, Sum};

use crate::model::{Culprit, Delay, Entry, Interval, Process, Setup, Stats, TaskIdentity};
use crate::report::rate::{Activity, TimeBreakdown};
use crate::report::{Observed, probe_cost_ns};

impl TimeBreakdown {
    /// The times are in nanoseconds, and add up to the window's length. Unexplained time goes to `rest`. That can be
    /// negative, when time from an earlier window is credited late, which keeps sums over several windows correct.
    pub fn of(Entry { task, stats }: &Entry, window: &Interval, setup: &Setup, rest: Activity) -> Self {
        let [cpu_ns, wait_ns, blocked_ns] =
            [Sum::CpuNs, Sum::WaitNs, Sum::UninterruptibleNs].map(|index| stats.sums[index] as f64);
        let mut spent = Self::default();
        spent[Activity::Probes] = cpu_ns.min(probe_cost_ns(setup, stats) as f64);
        spent[Activity::Running] = cpu_ns - spent[Activity::Probes];
        spent[Activity::Throttled] = throttled_ns(task, wait_ns, window);
        spent[Activity::Waiting] = wait_ns - spent[Activity::Throttled];
        spent[Activity::Blocked] = blocked_ns;
        spent[Activity::Stolen] = stats.taken_ns() as f64;

        // During a GC pause a thread runs if it is the collector, and otherwise sleeps.
        let window_ns = window.duration_ns as f64;
        let gc_ns = siblings(task, window).map(|stats| stats.probe_count(GC_NS) as f64).sum::<f64>();
        let unpaused = (1.0 - gc_ns / window_ns).max(0.0);
        spent = Self::from_fn(|activity| unpaused * spent[activity]);
        spent[Activity::Gc] = gc_ns;
        spent[rest] = window_ns - spent.sum();
        spent
    }
}

/// The part of a thread's wait that is explained by a CPU quota and is not attributed to any task.
fn throttled_ns(task: &TaskIdentity, wait_ns: f64, window: &Interval) -> f64 {
    let blamed_ns = |on_quota: bool| -> f64 {
        let delays = delays_of(task, window).filter(|delay| (delay.culprit == Culprit::Throttled) == on_quota);
        delays.map(|delay| delay.wait_ns as f64).sum()
    };
    let is_above = |limited: &TaskIdentity| match (&limited.cgroup, &task.cgroup) {
        (Some(limited), Some(own)) => Path::new(&own.path).starts_with(&limited.path),
        (limited, own) => limited == own,
    };
    let quotas = window.entries.values().filter(|entry| entry.stats.throttled_ns > 0 && is_above(&entry.task));
    let quota_ns = quotas.map(|entry| entry.stats.throttled_ns as f64).sum::<f64>().max(blamed_ns(true));
    // Waits are attributed per process, not per thread.
    let mut process = Stats::default();
    siblings(task, window).for_each(|stats| process.add(stats));
    let observed = Observed::wait_time(window, &process, (blamed_ns(true) + blamed_ns(false)) as u64);
    let behind_tasks =
        blamed_ns(false) / (observed.coverage().unwrap_or(1.0) * process.sums[Sum::WaitNs] as f64).max(1.0);
    quota_ns.min(wait_ns * (1.0 - behind_tasks).max(0.0))
}

/// The waits of a thread's process.
pub fn delays_of<'a>(task: &TaskIdentity, window: &'a Interval) -> impl Iterator<Item = &'a Delay> {
    window.delays.values().filter(|delay| process_of(&delay.victim) == process_of(task))
}

/// The stats of every thread of a task's process.
fn siblings<'a>(task: &TaskIdentity, window: &'a Interval) -> impl Iterator<Item = &'a Stats> {
    window.entries.values().filter(|entry| process_of(&entry.task) == process_of(task)).map(|entry| &entry.stats)
}

/// A pid and a start time, which stay the same through an exec.
pub type ProcessId = (u32, u64);

pub fn process_of(task: &TaskIdentity) -> Option<ProcessId> {
    task.process.as_ref().map(Process::id)
}
