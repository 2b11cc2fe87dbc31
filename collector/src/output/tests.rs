//! Tests what all text formats must agree on.

use std::time::SystemTime;

use slicestat_common::record::Sum;

use super::LazyReport;
use super::table::{Extras, Said, render};
use crate::formula::Catalogue;
use crate::host::Cpu;
use crate::model::{
    By, DEFAULT_METRICS, Granularity, Histogram, HistogramKind, Interval, Process, Setup, Stats, TaskIdentity,
};
use crate::report::{Reporter, View};

/// A process with four switches, and one wait of 1,000 ns in its histogram.
fn interval(unhooked_ns: u64) -> Interval {
    let mut stats = Stats::default();
    stats.sums[Sum::VoluntarySwitches] = 4;
    stats.histograms[HistogramKind::WaitNs as usize] =
        Histogram { sum: 1000, max: 1000, max_exact: true, bins: vec![(41, 1)] };
    let mut interval =
        Interval { duration_ns: 1_000_000, unhooked_ns, ..Interval::new(SystemTime::UNIX_EPOCH, Granularity::Process) };
    let process = Process { pid: 1, start_ns: 0, exec_id: 0, name: "job".into(), ..Process::default() };
    interval.add_stats(TaskIdentity { process: Some(process), ..TaskIdentity::default() }, stats);
    interval
}

fn reporter() -> Reporter {
    let catalogue = Catalogue::with_inputs(&Cpu::named("neoverse-v2").unwrap(), []);
    let metrics = catalogue.unwrap().select(&DEFAULT_METRICS).unwrap();
    let view = View { by: By::Process, metrics, sort: "cpu_ns".into(), top: None };
    Reporter::new(Setup::default(), view).unwrap()
}

#[test]
fn percentiles_of_a_part_of_the_switches_are_marked() {
    let extras = Extras { histograms: vec![HistogramKind::WaitNs], ..Extras::default() };
    let (reporter, [whole, part]) = (reporter(), [0, 750_000].map(interval));
    let [whole, table] = [&whole, &part]
        .map(|it| render(&LazyReport::new(&reporter, it), &extras, super::Markup::Terminal, &mut Said::default()));
    assert!(!whole.contains('~'));
    let part = reporter.report(&part);
    assert!(table.lines().any(|line| line.contains("job") && line.contains("~939 ns")), "{table}");
    assert!(table.contains("p99 ~939 ns") && table.contains("from 25.0% of the switches"), "{table}");
    let mut csv = Vec::new();
    super::csv::write(&part, part.rows.iter().cloned(), None::<std::iter::Empty<_>>, false, &mut csv).unwrap();
    assert!(String::from_utf8(csv).unwrap().lines().all(|line| line.contains("wait_ns.*,")));
}
