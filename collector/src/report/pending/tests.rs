use std::time::UNIX_EPOCH;

use slicestat_common::record::Sum;

use super::*;
use crate::formula::Catalogue;
use crate::host::Cpu;
use crate::model::{DEFAULT_METRICS, Process, Setup, Stats, Thread};
use crate::report::{EstimateKind, Report, View};

/// Thread ids from 100 are the threads of process 1, and of processes of their own from 1,000,000.
fn task(tid: u32) -> TaskIdentity {
    let pid = if tid < 1_000_000 { 1 } else { tid };
    TaskIdentity {
        thread: Some(Thread { tid, start_ns: 0, name: "t".into(), ..Thread::default() }),
        process: Some(Process { pid, start_ns: 0, exec_id: 0, name: "p".into(), ..Process::default() }),
        cgroup: None,
    }
}

fn work(cpu_ns: u64, wait_ns: u64) -> Stats {
    let mut stats = Stats::default();
    (stats.sums[Sum::CpuNs], stats.sums[Sum::WaitNs]) = (cpu_ns, wait_ns);
    stats
}

/// Thread 1 does little at first and much at last. Between, 40,000 threads come and go, and keep it waiting.
fn intervals() -> impl Iterator<Item = Interval> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..42).map(move |step| {
        let mut interval = Interval { duration_ns: 1, ..Interval::new(UNIX_EPOCH, Granularity::Thread) };
        match step {
            0 => interval.add_stats(task(1), work(1, 1 << 40)),
            41 => interval.add_stats(task(1), work(1 << 40, 0)),
            _ => {
                for tid in (1000 * step..).take(1000).map(|tid| tid + tid % 2 * 1_000_000) {
                    interval.add_stats(task(tid), work(random.u64(10..1 << 30), random.u64(10..1 << 30)));
                    let [victim, culprit] = [1, tid].map(|tid| task(tid).coarsened(Granularity::Process));
                    interval.add_delay(Delay::new(victim, Culprit::Task(culprit), random.u64(1..1 << 20)));
                }
            }
        }
        interval
    })
}

/// The report, and the most entries and delays that were kept at a time.
fn report(by: By, alive: Option<&[u32]>) -> (Report, usize) {
    let metrics =
        Catalogue::with_inputs(&Cpu::detect("/nowhere".as_ref()), []).unwrap().select(&DEFAULT_METRICS).unwrap();
    let view = View { by, metrics, sort: "cpu_ns".into(), top: Some(5) };
    let reporter = Reporter::new(Setup { delays: true, ..Setup::default() }, view).unwrap();
    let (mut pending, mut most) = (Pending::default(), 0);
    for interval in intervals() {
        pending.add(&reporter, interval);
        most = most.max(pending.size());
        if let Some(alive) = alive {
            pending.fold(&reporter, |_| alive.iter().map(|&tid| task(tid)).collect());
        }
    }
    (reporter.report(&pending.take(&reporter).unwrap()), most)
}

#[test]
fn folding_changes_no_row_that_is_shown() {
    for by in [By::Thread, By::Process] {
        let ((whole, all), (folded, kept)) = (report(by, None), report(by, Some(&[1])));
        assert!(kept < 10_000 && all > 40_000, "{kept} of {all}");
        let json = |report: &Report| serde_json::to_value((&report.total, &report.rows)).unwrap();
        assert_eq!(json(&folded), json(&whole));

        let named = |report: &Report| -> Vec<_> {
            let delays = report.delays.iter().flatten().filter(|delay| delay.culprit.pid.is_some());
            delays.take(100).map(|delay| (delay.victim.pid, delay.culprit.pid, delay.wait_ns)).collect()
        };
        let blamed_ns = |report: &Report| -> u64 {
            let delays = report.delays.iter().flatten();
            delays.filter(|delay| delay.culprit.name != "(unattributed)").map(|delay| delay.wait_ns).sum()
        };
        assert_eq!((named(&folded), blamed_ns(&folded)), (named(&whole), blamed_ns(&whole)));
    }
}

#[test]
fn a_folded_row_that_comes_back_is_marked_and_the_total_holds() {
    let ((whole, _), (folded, _)) = (report(By::Thread, None), report(By::Thread, Some(&[])));
    let marks: Vec<_> = folded.rows.iter().map(|row| row.figures.estimated.get("cpu_ns").map(|it| it.how)).collect();
    assert_eq!(
        (folded.rows[0].id(), &marks[..5]),
        (Some(1), &[Some(EstimateKind::Partial), None, None, None, None][..])
    );
    assert_eq!((folded.get("cpu_ns"), folded.is_estimated("cpu_ns")), (whole.get("cpu_ns"), false));
}
