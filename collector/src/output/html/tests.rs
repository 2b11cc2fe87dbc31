//! Tests what a browser test on a host without counters cannot: long time lines, and top-down shares.

use std::time::SystemTime;

use slicestat_common::record::Sum;

use super::*;
use crate::formula::Catalogue;
use crate::host::Cpu;
use crate::model::{By, DEFAULT_METRICS, Granularity, Interval, Process, Setup, Stats, TaskIdentity, Value};
use crate::report::{Estimate, EstimateKind, View};

const SECOND: u64 = 1_000_000_000;

fn reporter() -> Reporter {
    let metrics =
        Catalogue::with_inputs(&Cpu::named("neoverse-v2").unwrap(), []).unwrap().select(&DEFAULT_METRICS).unwrap();
    Reporter::new(Setup::default(), View { by: By::Process, metrics, sort: "cpu_ns".into(), top: None }).unwrap()
}

/// A process with a name of its own runs for a quarter of the time.
fn interval(pid: u32, duration_ns: u64) -> Interval {
    let mut interval = Interval { duration_ns, ..Interval::new(SystemTime::UNIX_EPOCH, Granularity::Process) };
    let process = Process { pid, start_ns: 0, exec_id: 0, name: format!("job{pid}").into(), ..Process::default() };
    let mut stats = Stats::default();
    stats.sums[Sum::CpuNs] = duration_ns / 4;
    interval.add_stats(TaskIdentity { process: Some(process), ..TaskIdentity::default() }, stats);
    interval
}

#[test]
fn ten_hours_make_a_bounded_even_time_line_that_loses_nothing() {
    let (reporter, mut timeline) = (reporter(), Timeline::default());
    // Snapshots are a little early or late, and the last is a sliver.
    let durations: Vec<_> = (0..36_000).map(|index| SECOND + 4000 * (index % 7) - 12_000).chain([4000]).collect();
    (0..).zip(&durations).for_each(|(pid, &duration_ns)| timeline.push(&interval(pid, duration_ns), By::Process));
    let history = timeline.history(&reporter, &reporter.report(&interval(0, SECOND)));
    assert!((128..=256).contains(&history.len()), "{}", history.len());
    let total_ns: u64 = durations.iter().sum();
    assert_eq!(history.last().unwrap().span_ns[1], total_ns);
    let cpu_ns: f64 = history.iter().map(|step| step.figures.get("cpu_ns").unwrap().as_f64()).sum();
    assert_eq!(cpu_ns, total_ns as f64 / 4.0);
    for step in &history[..history.len() - 1] {
        assert!((step.duration_ns() / history[0].duration_ns() - 1.0).abs() < 0.01 && step.loads.len() <= 24);
    }
}

#[test]
fn intervals_of_any_length_make_a_page_of_numbers() {
    for duration_ns in [0, 1, SECOND, u64::MAX] {
        let (reporter, mut timeline) = (reporter(), Timeline::default());
        (0..600).for_each(|pid| timeline.push(&interval(pid, duration_ns), By::Process));
        let page = render(
            &LazyReport::new(&reporter, &interval(0, duration_ns)),
            &Extras::default(),
            &timeline,
            &KeptTrace::default(),
        );
        assert!(page.contains("Findings") && !page.contains("NaN") && !page.contains("inf%"), "{duration_ns}");
    }
}

#[test]
fn top_down_is_drawn_only_when_its_shares_make_a_whole() {
    let (reporter, interval) = (reporter(), interval(1, SECOND));
    let mut report = LazyReport::new(&reporter, &interval);
    report
        .outline
        .total
        .estimated
        .insert("backend_bound".into(), Estimate { how: EstimateKind::Scaled, coverage: Some(0.5) });
    let mut page = String::new();
    for (metric, share) in
        [("retiring", 0.25), ("bad_speculation", 0.05), ("frontend_bound", 0.2), ("backend_bound", 0.5)]
    {
        assert!(!page.contains("Top-down") && !page.contains("slots"));
        report.outline.total.metrics.insert(metric.into(), Some(Value::Real(share)));
        page = render(&report, &Extras::default(), &Timeline::default(), &KeptTrace::default());
    }
    assert!(
        page.contains("25% of the pipeline's slots did useful work.</b> The largest loss is back-end bound, at ~50%.")
    );
    assert!(page.contains(r#"x="50.00%" width="50.00%""#) && !page.contains("SMT"));
}
