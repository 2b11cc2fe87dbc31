//! Replays an agent's directory, whose intervals are uneven and have gaps between them.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use slicestat_common::record::Sum;

use super::replay::Replay;
use super::*;
use crate::formula::Catalogue;
use crate::host::Cpu;
use crate::model::{By, Process, Stats};
use crate::output::Sink;
use crate::recording::{Header, Recording, Store, Window};

/// Keeps the reports. Its reader takes none but the last if it is stalled.
#[derive(Clone, Default)]
struct Kept {
    reports: Rc<RefCell<Vec<Report>>>,
    is_stalled: bool,
}

impl Sink for Kept {
    fn is_backed_up(&self) -> bool {
        self.is_stalled
    }

    fn write_report(&mut self, report: &LazyReport) -> Result<()> {
        self.reports.borrow_mut().push(report.complete());
        Ok(())
    }
}

/// A pipeline that reports switches at `every_s`, and their rate in windows of `window_s`.
fn pipeline(kept: &Kept, every_s: Option<u64>, window_s: Option<u64>) -> Pipeline {
    let catalogue = Catalogue::with_inputs(&Cpu::named("generic").unwrap(), []).unwrap();
    let metrics = catalogue.select(&["switches", "cpu_ns"]).unwrap();
    let goal = window_s.map(|window_s| Goal {
        metric: metrics[0].clone(),
        target: None,
        guarantee_percent: 99.0,
        window_ns: window_s * 1_000_000_000,
        warmup_ns: 0,
    });
    let view = View { by: By::Process, metrics, sort: "cpu_ns".into(), top: None };
    let reporter = Reporter::new(Default::default(), view).unwrap();
    Pipeline::new(reporter, vec![Box::new(kept.clone())], every_s.map(Duration::from_secs), goal)
}

/// An interval in which each of `pids` switches 100 times a second.
fn interval(start_s: u64, length_s: u64, pids: std::ops::Range<u32>) -> Interval {
    let mut interval = Interval::new(SystemTime::UNIX_EPOCH + Duration::from_secs(start_s), Granularity::Process);
    interval.duration_ns = length_s * 1_000_000_000;
    for pid in pids {
        let process = Process { pid, start_ns: 0, exec_id: 0, name: "job".into(), ..Process::default() };
        let mut stats = Stats::default();
        stats.sums[Sum::VoluntarySwitches] = 100 * length_s;
        interval.add_stats(TaskIdentity { process: Some(process), ..TaskIdentity::default() }, stats);
    }
    interval
}

/// The reports of intervals that are given by their start and length, in seconds.
fn replay(intervals: &[(u64, u64)], every_s: Option<u64>, window_s: Option<u64>) -> Vec<Report> {
    let (directory, kept) = (tempfile::tempdir().unwrap(), Kept::default());
    let header = Header { granularity: Granularity::Process, ..Header::default() };
    let mut store = Store::open(directory.path(), header, Duration::MAX, u64::MAX).unwrap();
    intervals.iter().for_each(|&(start_s, length_s)| store.append(&interval(start_s, length_s, 1..2)).unwrap());
    let replay = Replay::open(Recording::open(directory.path()).unwrap(), Window::default()).unwrap();
    replay.report(pipeline(&kept, every_s, window_s)).unwrap();
    kept.reports.take()
}

#[test]
fn reports_are_cut_by_time_and_do_not_reach_across_a_long_gap() {
    let intervals = [(0, 1), (1, 10), (11, 2), (20, 10), (30, 29), (59, 10), (600, 1), (601, 10)];
    let times = |every_s| -> Vec<_> {
        let reports = replay(&intervals, Some(every_s), None).into_iter();
        reports
            .map(|it| (it.start.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs(), it.duration().as_secs()))
            .collect()
    };
    assert_eq!(times(3600), [(0, 73)]);
    assert_eq!(times(60), [(0, 52), (59, 10), (600, 11)]);
    assert_eq!(times(1), intervals);
}

#[test]
fn rate_windows_over_uneven_intervals_are_never_short_and_the_last_one_counts() {
    let reports = replay(&[(0, 1), (1, 10), (11, 3), (14, 3), (17, 4), (21, 15)], None, Some(10));
    let rate = reports[0].rate.as_ref().unwrap();
    assert_eq!(Vec::from_iter(rate.series.iter().map(|window| window.duration_ns / 1_000_000_000)), [11, 10, 15]);
    assert_eq!((rate.min, rate.max), (Some(100.0), Some(100.0)));
}

#[test]
fn a_stalled_reader_costs_a_bounded_number_of_rows_and_no_work() {
    let kept = Kept { is_stalled: true, ..Kept::default() };
    let mut pipeline = pipeline(&kept, Some(1), None);
    for second in 0..40 {
        pipeline.push(interval(second.into(), 1, 1000 * second..1000 * (second + 1))).unwrap();
        pipeline.fold(|_| Vec::new());
    }
    pipeline.finish(|_| {}).unwrap();
    let [report] = &kept.reports.take()[..] else { panic!("one report covers the stall") };
    assert!((MOST_WAITING_ROWS..2 * MOST_WAITING_ROWS).contains(&report.rows.len()), "{}", report.rows.len());
    assert_eq!(report.get("switches").unwrap().as_f64(), 40_000.0 * 100.0);
}
