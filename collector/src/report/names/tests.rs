use std::time::UNIX_EPOCH;

use slicestat_common::record::Sum;

use super::*;
use crate::formula::Catalogue;
use crate::host::Cpu;
use crate::model::{End, Life, Setup, Stats, Thread, Value};
use crate::report::{Pending, Relation, Report, Reporter, View};

const EXIT: Option<End> = Some(End::Exit { at_ns: 0, status: 0 });

fn task((pid, process): (u32, &str), (tid, thread): (u32, &str), exec_id: u32, end: Option<End>) -> TaskIdentity {
    let life = Life { end, ..Life::default() };
    TaskIdentity {
        thread: Some(Thread { tid, name: thread.into(), has_exited: end == EXIT, ..Thread::default() }),
        process: Some(Process { pid, exec_id, name: process.into(), life, ..Process::default() }),
        cgroup: None,
    }
}

fn single(pid: u32, name: &str, exec_id: u32, end: Option<End>) -> TaskIdentity {
    task((pid, name), (pid, name), exec_id, end)
}

/// Each task runs for 1 ns, and waits for 10.
fn interval(tasks: impl IntoIterator<Item = TaskIdentity>) -> Interval {
    let mut interval = Interval { duration_ns: 1, ..Interval::new(UNIX_EPOCH, Granularity::Thread) };
    let mut stats = Stats::default();
    (stats.sums[Sum::CpuNs], stats.sums[Sum::WaitNs]) = (1, 10);
    tasks.into_iter().for_each(|task| interval.add_stats(task, stats.clone()));
    interval
}

fn reporter(by: By, top: Option<usize>) -> Reporter {
    let catalogue = Catalogue::with_inputs(&Cpu::named("generic").unwrap(), []).unwrap();
    let metrics = catalogue.select(&["cpu_ns", "processes", "threads"]).unwrap();
    Reporter::new(Setup { delays: true, ..Setup::default() }, View { by, metrics, sort: "cpu_ns".into(), top }).unwrap()
}

/// The report of the sum, and the most entries and delays that a fold left.
fn summed(reporter: &Reporter, intervals: impl Iterator<Item = Interval>, alive: &[TaskIdentity]) -> (Report, usize) {
    let (mut pending, mut most) = (Pending::default(), 0);
    for interval in intervals {
        pending.add(reporter, interval);
        pending.fold(reporter, |_| alive.into());
        most = most.max(pending.size());
    }
    (reporter.report(&pending.take(reporter).unwrap()), most)
}

/// Each row and then the total, with its CPU time, processes and threads.
fn lines(report: &Report) -> Vec<String> {
    let rows = report.rows.iter().map(|row| (row.name(), &row.figures)).chain([("total", &report.total)]);
    let cell = |value: &Option<Value>| value.map_or(" -".into(), |value| format!(" {}", value.as_f64()));
    rows.map(|(name, figures)| name.to_owned() + &figures.metrics.values().map(cell).collect::<String>()).collect()
}

#[test]
fn a_fork_is_no_member_and_a_process_counts_once_in_each_name_and_in_the_total() {
    let build = interval([
        single(1, "make", 0, None),
        single(2, "make", 0, Some(End::ExecAfterFork)),
        single(2, "sh", 1, Some(End::Exec)),
        single(2, "cc", 2, Some(End::Exec)),
        single(2, "cc", 3, Some(End::Exec)),
        single(2, "cc", 4, EXIT),
    ]);
    let report = |top| lines(&reporter(By::Name, top).report(&build));
    assert_eq!(report(None), ["cc 3 1 1", "make 2 1 1", "sh 1 1 1", "total 6 2 2"]);
    assert_eq!(report(Some(1)), ["cc 3 1 1", "(other) 3 - -", "total 6 2 2"]);
}

#[test]
fn a_recording_by_process_has_no_count_of_threads() {
    let mut coarse = Interval::new(UNIX_EPOCH, Granularity::Process);
    coarse.extend(interval([task((1, "a"), (1, "a"), 0, None), task((1, "a"), (2, "b"), 0, None)]));
    let report = reporter(By::Name, None).report(&coarse);
    assert_eq!(lines(&report), ["a 2 1 -", "total 2 1 -"]);
    assert_eq!(report.unavailable("threads"), Some("the recording was made by process"));
}

#[test]
fn many_short_processes_are_counted_exactly_in_bounded_memory() {
    let make = single(1, "make", 0, None);
    let intervals = (0..60).map(|step| {
        let pids = || (2 + 1000 * step..).take(1000);
        let compiler = |pid| single(pid, "cc", 1, EXIT);
        let tasks = pids().flat_map(|pid| [single(pid, "make", 0, Some(End::ExecAfterFork)), compiler(pid)]);
        let mut interval = interval(tasks.chain([make.clone()]));
        pids().for_each(|pid| interval.add_delay(Delay::new(compiler(pid), Culprit::Task(compiler(pid ^ 1)), 3)));
        interval
    });
    let (report, most) = summed(&reporter(By::Name, None), intervals, std::slice::from_ref(&make));
    assert_eq!(lines(&report), ["make 60060 1 1", "cc 60000 60000 60000", "total 120060 60001 60001"]);
    assert!(most < 10, "{most}");
    let delays = report.delays.iter().flatten().filter(|row| row.culprit.name == "cc");
    assert_eq!(Vec::from_iter(delays.map(|row| (row.relation, row.wait_ns))), [(Relation::SameCgroup, 180_000)]);
}

#[test]
fn a_process_that_is_renamed_takes_its_ended_threads_along() {
    let worker = |tid: u32| {
        let mut task = task((1, "old"), (tid, &format!("worker-{tid}")), 0, None);
        task.thread.iter_mut().for_each(|thread| thread.has_exited = true);
        task
    };
    let (before, after) = (single(1, "old", 0, None), single(1, "new", 0, None));
    let report = |by| {
        let intervals = [interval([before.clone()]), interval((2..3002).map(worker)), interval([after.clone()])];
        let (report, most) = summed(&reporter(by, Some(20)), intervals.into_iter(), std::slice::from_ref(&before));
        assert!(most < 10, "{most}");
        let processes: HashSet<_> = report.rows.iter().filter_map(|row| row.label.process.clone()).collect();
        (lines(&report).join(", "), Vec::from_iter(processes).join(", "))
    };
    assert_eq!(report(By::Name).0, "new 3002 1 3001, total 3002 1 3001");
    assert_eq!(report(By::ThreadName), ("worker-* 3000 1 3000, new 2 1 1, total 3002 1 3001".into(), "new".into()));
}

#[test]
fn an_idle_task_that_was_merged_is_not_counted_again() {
    let all = || interval((0..25_000).map(|pid| single(pid, "daemon", 0, None)));
    let (report, most) = summed(&reporter(By::Name, None), [all(), all()].into_iter(), &[]);
    assert_eq!((lines(&report)[0].as_str(), most), ("daemon 50000 25000 25000", 1));
}

#[test]
fn among_very_many_names_the_smallest_are_folded_and_marked_if_they_come_back() {
    let unique = |step: u32| interval((2000 * step..).take(2000).map(|pid| single(pid, &format!("t{pid}"), 0, EXIT)));
    let steady = || interval((0..9).map(|exec_id| single(1 << 30, "steady", exec_id, None)));
    let late = interval((0..1500).map(|pid| single((1 << 29) + pid, "t4321", 0, EXIT)));
    let intervals = [steady()].into_iter().chain((0..10).map(unique)).chain([late]);
    let (report, most) = summed(&reporter(By::Name, Some(2)), intervals, &[]);
    assert_eq!(
        lines(&report),
        ["t4321 1500 1500 1500", "steady 9 1 1", "(other) 20000 20000 20000", "total 21509 21501 21501"]
    );
    assert!(report.rows[0].estimate("cpu_ns").is_some() && report.rows[1].estimate("cpu_ns").is_none());
    assert!(most < 4000, "{most}");
}

#[test]
fn delays_tell_a_processs_own_threads_from_its_namesakes() {
    let [first, second] = [1, 2].map(|pid| single(pid, "db", 0, None));
    let mut interval = interval([first.clone(), second.clone()]);
    interval.add_delay(Delay::new(first.clone(), Culprit::Task(second.clone()), 7));
    interval.add_delay(Delay::new(second, Culprit::Task(first.clone()), 5));
    interval.add_delay(Delay::new(first.clone(), Culprit::Task(first), 3));
    for by in [By::Name, By::ThreadName] {
        let delays = reporter(by, None).report(&interval).delays.unwrap();
        assert!(delays.iter().all(|row| row.victim.name == "db" && row.victim.pid.is_none()));
        assert_eq!(
            Vec::from_iter(delays.iter().map(|row| (row.relation, row.wait_ns))),
            [(Relation::SameCgroup, 12), (Relation::SameProcess, 3), (Relation::Unattributed, 5)]
        );
    }
}
