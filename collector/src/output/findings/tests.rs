//! Made-up intervals, and what the findings and the tables of delays say of them.

use std::time::SystemTime;

use slicestat_common::record::Sum;

use super::*;
use crate::formula::Catalogue;
use crate::host::Cpu;
use crate::model::{
    By, Culprit, DEFAULT_METRICS, Delay, Field, Granularity, Histogram, HistogramKind, OffCpu, Process, Reason,
    ScopeKind, Setup, Stats, TaskIdentity,
};
use crate::output::LazyReport;
use crate::output::table::{Extras, Said, render};
use crate::report::{Pending, Reporter, View};

const MS: u64 = 1_000_000;

/// A process that started at a time equal to its pid.
fn task(name: &str, pid: u32) -> TaskIdentity {
    let process = Process { pid, start_ns: pid.into(), exec_id: 0, name: name.into(), ..Process::default() };
    TaskIdentity { process: Some(process), ..TaskIdentity::default() }
}

fn second() -> Interval {
    Interval { duration_ns: 1000 * MS, ..Interval::new(SystemTime::UNIX_EPOCH, Granularity::Process) }
}

/// Adds a task's time on a CPU, and its waits for each culprit.
fn add(interval: &mut Interval, victim: &TaskIdentity, cpu_ms: u64, waits_ms: &[(&TaskIdentity, u64)]) {
    let mut stats = Stats::default();
    stats.sums[Sum::CpuNs] = cpu_ms * MS;
    for &(culprit, wait_ms) in waits_ms {
        stats.sums[Sum::WaitNs] += wait_ms * MS;
        interval.add_delay(Delay::new(victim.clone(), Culprit::Task(culprit.clone()), wait_ms * MS));
    }
    interval.add_stats(victim.clone(), stats);
}

fn reporter(kind: ScopeKind, sort: &str, top: Option<usize>) -> Reporter {
    let catalogue = Catalogue::with_inputs(&Cpu::named("generic").unwrap(), []).unwrap();
    let metrics = catalogue.select(&[&DEFAULT_METRICS[..], &["gc", "sleep"]].concat()).unwrap();
    let mut setup = Setup { delays: true, ..Setup::default() };
    (setup.scope.kind, setup.host.cpus) = (kind, 2);
    Reporter::new(setup, View { by: By::Process, metrics, sort: sort.into(), top }).unwrap()
}

fn finished<'a>(reporter: &'a Reporter, interval: &'a Interval) -> LazyReport<'a> {
    let mut report = LazyReport::new(reporter, interval);
    report.outline.exit_status = Some(0);
    report
}

/// The lines of a table, without styles or padding.
fn table(report: &LazyReport, said: &mut Said) -> Vec<String> {
    let text = anstream::adapter::strip_str(&render(report, &Extras::default(), crate::output::Markup::Terminal, said))
        .to_string();
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

fn in_terminal(report: &LazyReport) -> Vec<String> {
    report.summary().for_terminal(&report.outline, &report.outline.notes)
}

/// `xz` holds up three small victims, and `hog` one large one by less than that in all.
fn contended() -> Interval {
    let (mut interval, [hog, xz, db]) = (second(), [task("hog", 1), task("xz", 2), task("db", 10)]);
    add(&mut interval, &db, 100, &[(&hog, 399), (&xz, 1)]);
    (11..14).for_each(|pid| add(&mut interval, &task("web", pid), 300, &[(&xz, 200)]));
    interval
}

#[test]
fn findings_are_the_same_whichever_rows_are_shown() {
    let interval = contended();
    for (sort, top) in [("cpu_ns", None), ("cpu_ns", Some(0)), ("wait_ns", Some(1))] {
        assert_eq!(
            in_terminal(&finished(&reporter(ScopeKind::Host, sort, top), &interval)),
            [
                "Tasks spent 50% of their runnable time waiting for a CPU: 1.00 s in all, 60% of it for xz (2).",
                "db (10) waited 399 ms for hog (1): >99% of its waiting, for work in the same cgroup."
            ]
        );
    }
}

#[test]
fn a_quiet_workload_has_nothing_flagged() {
    let reporter = reporter(ScopeKind::Host, "cpu_ns", None);
    // A large share of very little, a small share of much, and a command that ends at once.
    for (duration_ms, cpu_ms, wait_ms) in [(1000, 10, 30), (1000, 8000, 200), (10, 1, 9)] {
        let mut interval = Interval { duration_ns: duration_ms * MS, ..second() };
        add(&mut interval, &task("db", 10), cpu_ms, &[(&task("hog", 1), wait_ms)]);
        let findings = finished(&reporter, &interval).summary().findings;
        assert!(findings.len() == 3 && !findings.iter().any(Finding::is_flagged), "{findings:?}");
    }
}

#[test]
fn the_terminal_does_not_repeat_the_title_or_a_note() {
    let (reporter, mut interval) = (reporter(ScopeKind::Command, "cpu_ns", None), second());
    interval.add_stats(task("db", 10), Stats { throttled_ns: 5 * MS, ..Stats::default() });
    let mut report = LazyReport::new(&reporter, &interval);
    report.outline.exit_status = Some(3);
    let summary = report.summary();
    let flagged: Vec<_> = summary.findings.iter().filter(|it| it.is_flagged()).map(|it| it.kind).collect();
    assert_eq!((flagged, in_terminal(&report)), (vec![Kind::ExitStatus, Kind::Throttling], vec![]));
    assert!(summary.for_terminal(&report.outline, &[])[0].starts_with("CPU limits held cgroups back for 5.00 ms"));
}

#[test]
fn only_a_sleep_that_cannot_be_idleness_is_flagged_and_so_is_stolen_time() {
    let (reporter, mut interval) = (reporter(ScopeKind::Command, "cpu_ns", None), second());
    let off_cpu = |part, ms| {
        let mut stats = Stats::default();
        stats.set(Field::OffCpu(part), ms * MS);
        stats
    };
    add(&mut interval, &task("db", 10), 600, &[]);
    interval.add_stats(task("pool", 11), off_cpu(OffCpu::Asleep(Reason::Futex), 9000));
    assert_eq!(in_terminal(&finished(&reporter, &interval)), [""; 0]);
    interval.add_stats(task("db", 10), off_cpu(OffCpu::Asleep(Reason::Disk), 200));
    interval.add_stats(task("db", 10), off_cpu(OffCpu::Steal, 200));
    assert_eq!(
        in_terminal(&finished(&reporter, &interval)),
        [
            "Threads slept on the disk for 200 ms in all, 100% of it in db (10).",
            "The hypervisor stole 200 ms from running tasks: 25% of their time on a CPU."
        ]
    );
}

#[test]
fn pauses_are_counted_rather_than_collections() {
    let (mut stats, mut interval) = (Stats::default(), second());
    stats.set(Field::GcCount, 3);
    stats.set(Field::GcNs, 300 * MS);
    stats.coverage.gc_seen = true;
    stats.histograms[HistogramKind::GcPauseNs as usize] =
        Histogram { sum: 300 * MS, max: 50 * MS, max_exact: true, bins: vec![(100, 6)] };
    interval.add_stats(task("go", 10), stats);
    let reporter = reporter(ScopeKind::Host, "cpu_ns", None);
    assert_eq!(in_terminal(&finished(&reporter, &interval)), ["Garbage collection took 300 ms, in 6 pauses."]);
}

#[test]
fn culprits_are_ranked_over_the_victims_that_are_not_shown_too() {
    let lines = table(&finished(&reporter(ScopeKind::Host, "cpu_ns", Some(1)), &contended()), &mut Said::default());
    let delays: Vec<_> = lines.iter().skip_while(|line| !line.starts_with("CULPRIT")).skip(1).take(6).collect();
    let expected = [
        "xz (2) same cgroup 601 ms 60%",
        "hog (1) same cgroup 399 ms 40%",
        "",
        "VICTIM WAITED FOR LOST SHARE",
        "db (10) hog (1) same cgroup 399 ms >99%",
        "Lines under 1% are left out.",
    ];
    assert_eq!(delays, expected);
}

/// 3,000 compilers each wait 2 ms for the one before, and 1 ms for an outsider.
fn build() -> Interval {
    let mut interval = second();
    add(&mut interval, &task("make", 99), 9, &[]);
    for pid in 100..3100 {
        let previous = task(if pid == 100 { "make" } else { "cc1" }, pid - 1);
        add(&mut interval, &task("cc1", pid), 1, &[(&previous, 2), (&task("xz", 2), 1)]);
    }
    interval
}

#[test]
fn a_commands_own_tasks_are_told_from_outsiders() {
    let (reporter, interval) = (reporter(ScopeKind::Command, "cpu_ns", Some(1)), build());
    let report = finished(&reporter, &interval);
    assert!(in_terminal(&report)[0].ends_with("67% of it for the command's own tasks and 33% for outsiders."));
    let lines = table(&report, &mut Said::default());
    for line in ["cc1 (2999 processes) the command 6.00 s 67%", "xz (2) outsider 3.00 s 33%"] {
        assert!(lines.iter().any(|it| it == line), "{lines:#?}");
    }
}

#[test]
fn by_name_a_commands_tasks_are_not_mixed_up_with_outsiders_of_the_same_name() {
    let mut reporter = reporter(ScopeKind::Command, "cpu_ns", None);
    reporter.by = By::Name;
    let mut interval = build();
    let lines = table(&finished(&reporter, &interval), &mut Said::default());
    for line in ["cc1 the command 6.00 s 67%", "xz outsider 3.00 s 33%"] {
        assert!(lines.iter().any(|it| it == line), "{lines:#?}");
    }
    add(&mut interval, &task("cc1", 100), 0, &[(&task("cc1", 7), 9000)]);
    let culprits = finished(&reporter, &interval).summary().culprits.unwrap();
    assert_eq!([false, true].map(|outsiders| culprits.caused_by(outsiders) / MS), [2, 3000]);
}

#[test]
fn folded_victims_still_count_and_folded_tasks_are_not_taken_for_outsiders() {
    let (reporter, mut pending) = (reporter(ScopeKind::Command, "cpu_ns", Some(1)), Pending::default());
    pending.add(&reporter, build());
    pending.fold(&reporter, |_| vec![task("make", 99)]);
    let interval = pending.take(&reporter).unwrap();
    assert!(interval.entries.len() < 2500);
    let lines = table(&finished(&reporter, &interval), &mut Said::default());
    assert!(lines.iter().any(|line| line == "xz (2) outsider ~3.00 s 33%"), "{lines:#?}");
    let culprits = finished(&reporter, &interval).summary().culprits.unwrap();
    assert_eq!(culprits.ranked.iter().map(|blame| blame.wait_ns).sum::<u64>(), 9000 * MS);
    let outsiders = culprits.ranked.iter().filter(|blame| culprits.is_outsider(&blame.culprit) == Some(true));
    assert_eq!(outsiders.map(|blame| (blame.culprit.pid, blame.wait_ns)).collect::<Vec<_>>(), [(Some(2), 3000 * MS)]);
}

#[test]
fn a_footnote_is_printed_again_only_if_it_has_changed() {
    let (reporter, interval, mut said) = (reporter(ScopeKind::Host, "cpu_ns", None), second(), Said::default());
    let mut footnotes = |notes: &[&str]| {
        let mut report = LazyReport::new(&reporter, &interval);
        report.outline.notes = notes.iter().map(|note| note.to_string()).collect();
        table(&report, &mut said).into_iter().filter(|line| line.ends_with('.')).collect::<Vec<_>>()
    };
    let first = footnotes(&["Mind this.", "It took 1 ms."]);
    assert!(
        first.len() == 4 && first[0].starts_with("WAIT is") && first[1].starts_with("No instructions"),
        "{first:?}"
    );
    assert_eq!(footnotes(&["It took 1 ms."]), [""; 0]);
    assert_eq!(footnotes(&["Mind this.", "It took 2 ms."]), ["It took 2 ms."]);
}
