//! Made-up runs that use every part of the format. The fixtures hold them, so they must not change.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use slicestat_common::bins::Scheme;
use slicestat_common::record::Sum;

use crate::model::*;
use crate::model::{Event, EventCode, EventKind};
use crate::recording::v1::SUMS;
use crate::recording::{Header, Item, ReportOptions, Writer};

const BINS: Bins = Bins::Linear { width: 50_000 };
pub const RUNS: u64 = 3;

fn event(name: &str, kind: EventKind, config: u64) -> Event {
    Event { name: name.into(), code: EventCode::new(kind, config) }
}

pub fn header() -> Header {
    let pairs = |pairs: &[(&str, &str)]| pairs.iter().map(|&(a, b)| (a.into(), b.into())).collect::<Vec<_>>();
    let setup = Setup {
        explains: false,
        host: Host {
            name: "example".into(),
            kernel: "6.12.0".into(),
            cpu_model: "generic".into(),
            cpus: 4,
            rss_error_bytes: None,
        },
        scope: ScopeInfo {
            kind: ScopeKind::Command,
            pids: vec![70],
            children: false,
            cgroup: Some("/".into()),
            cpus: vec![0, 3],
        },
        user_only: true,
        instruction_bins: BINS,
        plan: Plan {
            fixed: vec![event("instructions", EventKind::Hardware, 1), event("cycles", EventKind::Hardware, 0)],
            groups: vec![
                vec![event("branches", EventKind::Hardware, 4), event("branch-misses", EventKind::Hardware, 5)],
                vec![event("stalls", EventKind::Raw, 0x23), event("LLC-loads", EventKind::Cache, 2)],
            ],
        },
        probes: vec!["requests".into(), "opens".into()],
        probe_costs: ProbeCosts { hit_ns: vec![Some(900), None], gc_pause_ns: 1800 },
        per_cpu: true,
        isolated_cpus: Vec::new(),
        delays: true,
        requested: None,
        arguments: false,
        unavailable: pairs(&[("user_ns", "this example leaves it out")]).into_iter().collect(),
        notes: vec!["These figures are made up.".into()],
    };
    Header {
        setup,
        granularity: Granularity::Thread,
        events: vec![event("uncounted", EventKind::Raw, 0x24), event("traps", EventKind::Software, 7)],
        pmu_formats: Vec::new(),
        command: Some(vec!["workload".into(), "spin".into(), "300".into()]),
        interval_ns: Some(1_000_000_000),
        runs: Some(3),
        unrecorded: Default::default(),
        options: ReportOptions {
            by: Some("thread".into()),
            metrics: vec!["branch_miss_ratio".into(), "gc".into()],
            definitions: vec!["per_request=instructions/requests".into()],
            metrics_files: pairs(&[(
                "own.toml",
                "metrics.stalled.formula = 'event(stalls)'\nmetrics.absent.formula = 'event(uncounted)'",
            )]),
            ..ReportOptions::default()
        },
    }
}

fn histogram(bins: Bins, values: &[u64]) -> Histogram {
    let mut all = Histogram::default();
    for &value in values {
        let max = bins.upper_edge(bins.bin(value)).unwrap_or(value);
        all.add(&Histogram { sum: value, max, max_exact: max == value, bins: vec![(bins.bin(value) as u8, 1)] });
    }
    all
}

/// No two fields are equal, so that swapping any two is detected.
fn stats(size: u64) -> Stats {
    let group = |measured_ns, counts: [u64; 4]| [&[measured_ns][..], &counts, &[0; 4]].concat();
    let groups = [
        vec![1_000_000],
        group(1_000_000, [4_000_000, 2_500_000, 0, 0]),
        group(600_000, [2_400_000, 1_500_000, 500_000, 10_000]),
        group(400_000, [1_600_000, 1_000_000, 70_000, 800]),
    ];
    let mut sums = [0; Sum::COUNT];
    for (sum, value) in SUMS.into_iter().zip([1_000_000, 200_000, 3, 2, 1, 50, 4, 750_000, 250_000, 90_000, 80_000]) {
        sums[sum] = value * size;
    }
    let times = |values: &[u64]| values.iter().map(|value| value * size).collect::<Vec<_>>();
    Stats {
        sums,
        throttled_ns: 0,
        peak_bytes: size << 20,
        final_bytes: size << 18,
        counters: times(&groups.concat()),
        probes: times(&[7, 6, 0, 0, 0, 0, 0, 0, 5, 30_000]),
        coverage: Coverage { gc_seen: true, ..Coverage::default() },
        histograms: [
            histogram(BINS, &times(&[10, 20_000, 4_000_000])),
            histogram(Bins::Exponential, &times(&[1000, 333_000, 666_000])),
            histogram(Bins::Exponential, &times(&[0, 50_000, 150_000])),
            histogram(Bins::Exponential, &times(&[30_000])),
            Histogram::default(),
        ],
        sleeps: Vec::new(),
        members: Default::default(),
        is_incomplete: false,
    }
}

/// The interval that begins this many seconds in.
pub fn interval(second: u64) -> Interval {
    let name = |name: &str| Some(name.to_owned());
    let container = Arc::new(Cgroup {
        path: "/pods/web/app".into(),
        unit: name("app.scope"),
        namespace: name("shop"),
        pod: name("web-0"),
        container: name("app"),
        container_id: name("c0ffee"),
        pod_uid: name("1234-abcd"),
        qos: name("burstable"),
    });
    let plain = Arc::new(Cgroup { path: "/plain".into(), ..Cgroup::default() });
    let task = |pid: u32, tid: u32, name: &str, cgroup: Option<&Arc<Cgroup>>| TaskIdentity {
        thread: Some(Thread { tid, start_ns: u64::from(tid) << 40, name: name.into(), ..Thread::default() }),
        process: Some(Process {
            pid,
            start_ns: u64::from(pid) << 40,
            exec_id: pid % 3,
            name: "workload".into(),
            ..Process::default()
        }),
        cgroup: cgroup.cloned(),
    };
    let (main, worker) = (task(70, 70, "workload", Some(&container)), task(70, 72, "wörker \\xff", Some(&container)));
    let (child, stray) = (task(71, 71, "child", Some(&plain)), task(9, 9, "stray", None));
    let mut interval = Interval {
        duration_ns: 1_000_000_000,
        unhooked_ns: if second == 3 { 1000 } else { 0 },
        counting: [Counting::Exact, Counting::Off][usize::from(second == 0)],
        missing_events: [(event("", EventKind::Raw, 0x24).code, "this example does not offer it".into())].into(),
        remainder: Stats { sums: stats(1).sums, ..Stats::default() },
        cpus: [(0, stats(90 + second)), (3, stats(47))].into(),
        own_counts: [("bytecodes".into(), 11)].into(),
        incompleteness: Incompleteness { marked_rows: false, every_row: second == 3, totals: second == 3 },
        lost: if second == 3 { LossCounts { accounts: 1, tasks: 2, counter_reads: 3 } } else { LossCounts::default() },
        ..Interval::new(SystemTime::UNIX_EPOCH + Duration::from_secs(1_767_607_200 + second), Granularity::Thread)
    };
    let late = Coverage { gc_seen: true, gc_late: true, late_probes: 2, ..Coverage::default() };
    let hidden = Coverage { gc_hidden: Some("its runtime is stripped".into()), ..Coverage::default() };
    interval.add_stats(main.clone(), stats(80 + second));
    interval.add_stats(worker, stats(40));
    interval.add_stats(child.clone(), Stats { coverage: late, ..stats(10) });
    interval.add_stats(stray, Stats { coverage: hidden, probes: Vec::new(), ..stats(6) });
    interval.add_stats(
        TaskIdentity { cgroup: Some(container), ..TaskIdentity::default() },
        Stats { throttled_ns: 7000, ..Stats::default() },
    );
    let process = |task: &TaskIdentity| task.clone().coarsened(Granularity::Process);
    for (culprit, wait_ns) in [(Culprit::Task(process(&child)), 9), (Culprit::OtherTenants, 5), (Culprit::Throttled, 2)]
    {
        interval.add_delay(Delay::new(process(&main), culprit, wait_ns * 1_000_000));
    }
    interval
}

pub fn items() -> Vec<Item> {
    let run = |run| {
        let [first, last] = [2 * run, 2 * run + 1].map(|second| Item::Interval(interval(second).into()));
        [first, last, Item::End { exit_status: Some(0), is_whole: true }]
    };
    (0..RUNS).flat_map(run).collect()
}

pub fn file() -> Vec<u8> {
    let mut writer = Writer::new(Vec::new(), &header()).unwrap();
    for item in items() {
        match item {
            Item::Interval(interval) => writer.append(&interval).unwrap(),
            Item::End { exit_status, .. } => writer.end(exit_status).unwrap(),
        }
    }
    writer.file().clone()
}
