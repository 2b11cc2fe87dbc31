//! Replays recordings, such as an agent's directory, whose intervals are uneven and have gaps between them.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use slicestat_common::record::Sum;

use super::replay::Replay;
use super::*;
use crate::formula::Catalogue;
use crate::host::Cpu;
use crate::model::{By, Chain, Process, Root, Stats, Step, ThreadGroup, ThreadState};
use crate::output::Sink;
use crate::recording::{Header, Narrowing, Recording, Store, Window, Writer};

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

/// A recording of runs that take two seconds each, of which those are explained that `explains` says. Each has the
/// processes 1 and 2, and each second a sleep of 7 ns.
fn explained_runs(explains: &[bool]) -> tempfile::NamedTempFile {
    let (file, group) = (tempfile::NamedTempFile::new().unwrap(), ThreadGroup::of("job", &"job".into()));
    let root = Root { group: group.clone(), state: ThreadState::Running };
    let chain = Chain { victim: group.clone(), reason: ThreadState::Unknown, waker: None, root };
    let step = Step { group, pid: Some(1), state: ThreadState::Running, time_ns: 2_000_000_000, is_folded: false };
    for (start_s, &explains) in (0..).step_by(2).zip(explains) {
        let mut header = Header { granularity: Granularity::Process, command: Some(Vec::new()), ..Header::default() };
        header.setup.explains = explains;
        let mut writer = Writer::new(file.as_file(), &header).unwrap();
        for (second, critical_path) in [(start_s, Vec::new()), (start_s + 1, vec![step.clone()])] {
            let mut interval = interval(second, 1, 1..3);
            interval.explanation.add_chain(chain.clone(), 7);
            (interval.explanation.covered_ns, interval.explanation.critical_path) =
                (interval.duration_ns, critical_path);
            writer.append(&interval).unwrap();
        }
        writer.end(Some(0)).unwrap();
    }
    file
}

fn replay_runs(explains: &[bool], within_s: [u64; 2], every_s: Option<u64>, narrowing: Narrowing) -> Vec<Report> {
    let (file, kept) = (explained_runs(explains), Kept::default());
    let [from, to] = within_s.map(|second| Some(SystemTime::UNIX_EPOCH + Duration::from_secs(second)));
    let mut replay = Replay::open(Recording::open(file.path()).unwrap(), Window { from, to }).unwrap();
    replay.narrow(narrowing).unwrap();
    let mut pipeline = pipeline(&kept, every_s, None);
    pipeline.reporter.setup = replay.header.setup.clone();
    replay.report(pipeline).unwrap();
    kept.reports.take()
}

#[test]
fn a_recording_that_is_explained_in_part_has_the_coverage_of_that_part() {
    for explains in [[true, false, false, false], [false, false, true, false]] {
        let report = replay_runs(&explains, [0, 8], None, Narrowing::Nothing).remove(0);
        let found = report.explanation.as_ref().unwrap();
        assert_eq!((found.coverage, found.chains[0].time_ns, found.critical_path.is_some()), (0.25, 14, false));
        assert!(report.notes.concat().contains("2.0 s were recorded with --explain, and 6.0 s without"));
    }
    let reports = replay_runs(&[false, true, false], [0, 6], Some(2), Narrowing::Nothing);
    let coverages = Vec::from_iter(reports.iter().map(|report| Some(report.explanation.as_ref()?.coverage)));
    assert_eq!(coverages, [None, Some(1.0), Some(0.0)]);
}

#[test]
fn only_one_report_of_whole_runs_has_a_critical_path() {
    let steps = |within_s, every_s| {
        let report = replay_runs(&[true; 3], within_s, every_s, Narrowing::Nothing).pop().unwrap();
        let steps = report.explanation.unwrap().critical_path.map(|path| path.len());
        assert_eq!(report.notes.concat().contains("no critical path"), steps.is_none());
        steps
    };
    // From 1 s to 5 s, two runs end, and their paths are as long as the report.
    let cases = [([0, 6], None), ([2, 4], None), ([1, 5], None), ([0, 6], Some(2))];
    assert_eq!(cases.map(|(within_s, every_s)| steps(within_s, every_s)), [Some(3), Some(1), None, None]);
}

#[test]
fn a_part_of_the_scope_has_an_explanation_only_if_it_is_all_of_it() {
    let of = |pids: &[u32]| replay_runs(&[true], [0, 2], None, Narrowing::Pids(pids.into())).remove(0);
    let (all, part) = (of(&[1, 2]), of(&[1]));
    assert!(all.explanation.is_some() && !all.unavailable.contains_key("explanation"));
    assert!(part.explanation.is_none() && part.unavailable["explanation"].contains("only by name"));
}
