//! Made-up intervals whose rates and causes are known.

mod misses;

use std::time::SystemTime;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use slicestat_common::record::{GC_NS, Sum};

use super::*;
use crate::formula::Catalogue;
use crate::host::Cpu;
use crate::model::{
    By, Culprit, Delay, Field, Granularity, OffCpu, Process, Reason, Setup, Stats, TaskIdentity, Thread,
};
use crate::report::View;
use crate::report::rate::{Cause, WindowSummary};

const MS: u64 = 1_000_000;
const CPU: Sum = Sum::CpuNs;
const WAIT: Sum = Sum::WaitNs;
const BLOCKED: Sum = Sum::UninterruptibleNs;
const IO: Sum = Sum::IoWaitNs;

fn task(pid: u32, tid: u32) -> TaskIdentity {
    TaskIdentity {
        thread: Some(Thread { tid, start_ns: tid.into(), name: format!("t{tid}").into(), ..Thread::default() }),
        process: Some(Process { pid, start_ns: 0, exec_id: 0, name: format!("p{pid}").into(), ..Process::default() }),
        cgroup: None,
    }
}

fn stats(count: u64, times_ms: &[(Sum, u64)]) -> Stats {
    let mut stats = Stats::default();
    (stats.sums[Sum::MinorFaults], stats.sums[Sum::VoluntarySwitches]) = (count, count);
    times_ms.iter().for_each(|&(index, ms)| stats.sums[index] = ms * MS);
    stats
}

/// An interval in which thread 1 of process 1 counts `count`.
fn lasting(ms: u64, count: u64, times_ms: &[(Sum, u64)]) -> Interval {
    let mut interval = Interval { duration_ns: ms * MS, ..Interval::new(SystemTime::UNIX_EPOCH, Granularity::Thread) };
    interval.add_stats(task(1, 1), stats(count, times_ms));
    interval
}

fn second(count: u64, times_ms: &[(Sum, u64)]) -> Interval {
    lasting(1000, count, times_ms)
}

fn with(mut interval: Interval, task: TaskIdentity, stats: Stats) -> Interval {
    interval.add_stats(task, stats);
    interval
}

fn blaming(mut interval: Interval, culprit: Culprit<TaskIdentity>, ms: u64) -> Interval {
    interval.add_delay(Delay::new(task(1, 1), culprit, ms * MS));
    interval
}

fn metrics(names: &[&str]) -> Vec<Metric> {
    Catalogue::with_inputs(&Cpu::named("generic").unwrap(), []).unwrap().select(names).unwrap()
}

/// Analyses page faults against a target of 1,000 a second.
fn analysis_after(setup: Setup, warmup_ms: u64, intervals: &[Interval]) -> RateAnalysis {
    let metrics = metrics(&["page_faults"]);
    let (metric, warmup_ns) = (metrics[0].clone(), warmup_ms * MS);
    let reporter = Reporter::new(setup, View { by: By::Process, metrics, sort: metric.name.clone(), top: None });
    let (reporter, (last, others)) = (reporter.unwrap(), intervals.split_last().unwrap());
    let mut analysis = RateAnalysis::new(Goal {
        metric,
        target: Some(1000.0),
        guarantee_percent: 99.0,
        window_ns: 1000 * MS,
        warmup_ns,
    });
    others.iter().for_each(|interval| analysis.push(interval, &reporter));
    analysis.push_last(last, &reporter);
    analysis.finish(&reporter);
    analysis
}

fn analyse_with(setup: Setup, warmup_ms: u64, intervals: &[Interval]) -> Rate {
    analysis_after(setup, warmup_ms, intervals).rate()
}

fn analyse(intervals: &[Interval]) -> Rate {
    analyse_with(Setup::default(), 0, intervals)
}

fn of_counts(counts: &[u64]) -> Rate {
    analyse(&counts.iter().map(|&count| second(count, &[])).collect::<Vec<_>>())
}

fn lacking(input: &str) -> Setup {
    Setup { unavailable: [(input.into(), "a reason".into())].into(), ..Setup::default() }
}

fn good() -> Interval {
    second(1000, &[(CPU, 200)])
}

/// Returns the cause when every window is `bad`, and checks that it is the same when `bad` is among good windows.
#[track_caller]
fn cause_of(bad: Interval) -> Cause {
    let alone = analyse(&[bad.clone(), bad.clone(), bad.clone()]);
    let among_good = analyse(&[good(), bad, good(), good()]);
    assert_eq!(alone.cause, among_good.cause, "{:?}\n{:?}", alone.evidence, among_good.evidence);
    alone.cause.unwrap()
}

#[test]
fn the_evidence_names_the_reason_that_grew_and_stolen_time_is_not_sleep() {
    let window = |count, cpu_ms, parts_ms: &[(OffCpu, u64)]| {
        let mut off_cpu = Stats::default();
        parts_ms.iter().for_each(|&(part, ms)| off_cpu.set(Field::OffCpu(part), ms * MS));
        with(second(count, &[(CPU, cpu_ms)]), task(1, 1), off_cpu)
    };
    let [poll, futex] = [Reason::Poll, Reason::Futex].map(OffCpu::Asleep);
    let among_good = |bad| analyse(&[window(1000, 200, &[(poll, 800)]), bad, window(1000, 200, &[(poll, 800)])]);
    let locked = among_good(window(600, 120, &[(poll, 480), (futex, 400)]));
    assert_eq!((locked.cause, locked.evidence.unwrap().reason), (Some(Cause::Asleep), Some("futex")));
    let robbed = among_good(window(600, 120, &[(poll, 480), (OffCpu::Steal, 400)]));
    assert_eq!(robbed.cause, Some(Cause::Unknown));
    assert!(robbed.evidence.unwrap().summary.contains("to the hypervisor or to interrupts for 40%"));
}

#[test]
fn stolen_time_hides_only_a_smaller_cause() {
    let losing = |[blocked_ms, stolen_ms, cpu_ms]: [u64; 3]| {
        let mut taken = Stats::default();
        taken.set(Field::OffCpu(OffCpu::Steal), stolen_ms * MS);
        let bad = second(500, &[(CPU, 100 + cpu_ms), (BLOCKED, blocked_ms), (IO, blocked_ms)]);
        analyse(&[good(), with(bad, task(1, 1), taken), good()])
    };
    let clear = losing([275, 100, 125]);
    assert_eq!(clear.cause, Some(Cause::IoWait));
    assert!(clear.evidence.unwrap().summary.ends_with("interrupts took 20% of the lost time."));
    for unclear in [[225, 100, 175], [220, 280, 0], [275, 0, 225]] {
        assert_eq!(losing(unclear).cause, Some(Cause::Unknown), "{unclear:?}");
    }
}

#[test]
fn verdicts_change_at_95_and_75_percent() {
    let verdicts = [950, 949, 750, 749].map(|slowest| of_counts(&[2000, slowest, 2000]).verdict.unwrap());
    assert_eq!(verdicts, [Verdict::Met, Verdict::Bottleneck, Verdict::Bottleneck, Verdict::Severe]);
    assert_eq!(of_counts(&[0, 0]).verdict, Some(Verdict::TooShort));
}

#[test]
fn one_window_in_a_hundred_is_spared() {
    let with_a_stall = |good: usize| of_counts(&[vec![0], vec![1000; good]].concat());
    assert_eq!((with_a_stall(98).verdict, with_a_stall(98).p1), (Some(Verdict::Severe), Some(0.0)));
    assert_eq!((with_a_stall(99).verdict, with_a_stall(99).cause), (Some(Verdict::Met), None));
    assert_eq!(Guarantee::spared_windows(99.9, 1000), 1);
}

#[test]
fn the_warm_up_and_a_partial_last_window_are_left_out() {
    let rate = analyse_with(Setup::default(), 1500, &[second(0, &[]), second(0, &[]), good(), lasting(950, 0, &[])]);
    assert_eq!((rate.samples, rate.min, rate.series[0].start_ns), (1, Some(1000.0), 2000 * MS));
}

#[test]
fn a_late_snapshot_fakes_no_miss() {
    let rate = analyse(&[
        lasting(1990, 2000, &[]),
        lasting(10, 0, &[]),
        good(),
        lasting(1040, 1040, &[]),
        lasting(960, 960, &[]),
    ]);
    assert_eq!((rate.samples, rate.verdict, rate.mean), (4, Some(Verdict::Met), Some(1000.0)));
}

#[test]
fn windows_are_made_of_intervals_and_say_their_true_length() {
    let fine = analyse(&vec![lasting(100, 100, &[]); 35]);
    assert_eq!((fine.samples, fine.window_ns, fine.notes.len()), (3, 1000 * MS, 0));
    let coarse = analyse(&vec![lasting(10_000, 100, &[]); 3]);
    assert_eq!((coarse.samples, coarse.window_ns, coarse.notes.len()), (3, 10_000 * MS, 1));
}

#[test]
fn what_was_not_measured_gets_no_verdict() {
    let rate = analyse_with(lacking("page_faults"), 0, &[good(), good(), good()]);
    assert_eq!((rate.samples, rate.unmeasured, rate.verdict, rate.mean), (0, 3, None, None));
}

#[test]
fn a_miss_stands_only_if_unmeasured_windows_could_not_have_spared_it() {
    let mut analysis = analysis_after(Setup::default(), 0, &[good(), second(0, &[]), good()]);
    let verdicts = [96, 97, 10_000].map(|unmeasured| {
        analysis.unmeasured.0 = unmeasured;
        analysis.rate().verdict
    });
    assert_eq!(verdicts, [Some(Verdict::Severe), None, None]);
}

#[test]
fn levels_ratios_and_percentiles_are_not_counters() {
    let metrics = metrics(&["switches", "instructions", "ipc", "max_rss_bytes", "wait_ns.p99", "blocked_ns"]);
    assert_eq!(metrics.iter().map(Metric::is_counter).collect::<Vec<_>>(), [true, true, false, false, false, false]);
}

#[test]
fn a_long_run_keeps_few_points_and_its_stall() {
    let rate = of_counts(&(0..5000).map(|at| if at == 3210 { 0 } else { 1000 }).collect::<Vec<_>>());
    let stalled: Vec<_> = rate.series.iter().filter(|point| point.min == 0.0).map(|point| point.start_ns).collect();
    assert_eq!((rate.series.len(), stalled, rate.mean), (625, vec![3_208_000 * MS], Some(999.8)));
}

#[test]
fn each_activity_is_told_from_the_others() {
    assert_eq!(cause_of(second(500, &[(CPU, 996)])), Cause::CpuBound);
    assert_eq!(cause_of(second(500, &[(CPU, 100), (WAIT, 800)])), Cause::CpuContention);
    assert_eq!(cause_of(blaming(second(500, &[(CPU, 100), (WAIT, 800)]), Culprit::Throttled, 800)), Cause::Throttled);
    assert_eq!(cause_of(second(500, &[(CPU, 100), (BLOCKED, 850), (IO, 400)])), Cause::IoWait);
    assert_eq!(cause_of(second(500, &[(CPU, 100)])), Cause::Asleep);
    assert_eq!(cause_of(Interval { entries: Default::default(), ..good() }), Cause::Asleep);
    let pauses = Stats { probes: [vec![0; GC_NS], vec![800 * MS]].concat(), ..Stats::default() };
    assert_eq!(cause_of(with(second(500, &[(CPU, 1000)]), task(1, 2), pauses)), Cause::Gc);
}

#[test]
fn a_miss_that_the_probes_decided_is_theirs_even_beside_held_windows() {
    let causes = |hit_us: u64, count: u64, cpu_ms: u64| {
        let window = |count, cpu_ms| {
            with(second(count, &[(CPU, cpu_ms)]), task(1, 1), Stats { probes: vec![count], ..Stats::default() })
        };
        let mut setup = Setup::default();
        setup.probe_costs.hit_ns = vec![Some(1000 * hit_us)];
        let (missed, held) = (window(count, cpu_ms), window(1000, 990));
        [&missed, &held]
            .map(|other| analyse_with(setup.clone(), 0, &[missed.clone(), other.clone(), missed.clone()]).cause)
    };
    // Without the probes, these would have counted 1,052 and 833 a second.
    assert_eq!(causes(300, 800, 1000), [Some(Cause::ProbeOverhead); 2]);
    assert_eq!(causes(50, 800, 1000), [Some(Cause::CpuBound); 2]);
    assert_eq!(causes(300, 800, 790), [Some(Cause::Asleep); 2], "it had time to spare");
}

#[test]
fn a_saturated_thread_counts_only_if_it_does_the_work() {
    let beside = |task, count| with(second(500, &[(CPU, 100)]), task, stats(count, &[(CPU, 1000)]));
    let causes =
        [(task(1, 2), 100), (task(1, 2), 0), (task(2, 2), 1)].map(|(task, count)| cause_of(beside(task, count)));
    assert_eq!(causes, [Cause::CpuBound, Cause::Asleep, Cause::Asleep]);
}

#[test]
fn the_thread_that_does_the_work_is_named_even_if_it_did_not_run() {
    let compiling = |window| with(window, task(1, 2), stats(0, &[(CPU, 1000)]));
    let stalled = compiling(Interval { entries: Default::default(), ..good() });
    let unclear = compiling(second(50, &[(CPU, 10), (WAIT, 480), (BLOCKED, 480)]));
    for (windows, cause) in [
        ([compiling(good()), stalled.clone(), stalled.clone()], Cause::Asleep),
        ([stalled.clone(), stalled.clone(), compiling(good())], Cause::Unknown),
        ([unclear.clone(), unclear.clone(), unclear], Cause::Unknown),
    ] {
        let rate = analyse(&windows);
        let evidence = rate.evidence.unwrap();
        assert_eq!((rate.cause, evidence.thread.unwrap().id()), (Some(cause), Some(1)));
        assert!(evidence.summary.contains("Thread t1 (1)"), "{}", evidence.summary);
    }
    let summary = analyse(&vec![stalled; 3]).evidence.unwrap().summary;
    assert!(summary.ends_with("No thread had any page_faults, so this is the busiest of all."), "{summary}");
}

#[test]
fn a_quota_explains_only_the_wait_that_no_task_does() {
    let limit = Stats { throttled_ns: 900 * MS, ..Stats::default() };
    let limited = with(second(500, &[(CPU, 100), (WAIT, 800)]), TaskIdentity::default(), limit);
    assert_eq!(cause_of(limited.clone()), Cause::Throttled);
    assert_eq!(cause_of(blaming(limited, Culprit::Task(task(2, 2)), 700)), Cause::CpuContention);
}

#[test]
fn the_culprit_is_that_of_the_missed_windows() {
    let usual = blaming(second(1000, &[(CPU, 200), (WAIT, 300)]), Culprit::Task(task(2, 2)), 300);
    let bad = blaming(second(500, &[(CPU, 100), (WAIT, 800)]), Culprit::Task(task(3, 3)), 800);
    let evidence = analyse(&[usual.clone(), usual.clone(), bad, usual]).evidence.unwrap();
    assert_eq!(
        evidence.summary,
        "Thread t1 (1) waited for a CPU for 80% of the time in the missed windows, against 30% in the others. \
         The top culprit is p3 (3)."
    );
}

#[test]
fn a_long_block_is_credited_to_the_windows_that_it_stalled() {
    let after = second(1000, &[(CPU, 200), (BLOCKED, 2100), (IO, 2100)]);
    assert_eq!(analyse(&[good(), second(0, &[]), second(0, &[]), after]).cause, Some(Cause::IoWait));
}

#[test]
fn an_unclear_cause_is_unknown() {
    assert_eq!(cause_of(second(50, &[(CPU, 10), (WAIT, 480), (BLOCKED, 480), (IO, 480)])), Cause::Unknown);
    assert_eq!(cause_of(second(500, &[(CPU, 100), (BLOCKED, 850)])), Cause::Unknown);
    assert_eq!(cause_of(Interval { granularity: Granularity::Process, ..second(500, &[(CPU, 2000)]) }), Cause::Unknown);
    let untimed = analyse_with(lacking("uninterruptible_ns"), 0, &vec![second(500, &[(CPU, 100)]); 3]);
    assert!(untimed.evidence.unwrap().summary.contains("sleeps were not timed."));
    let mut stolen = second(500, &[(CPU, 100)]);
    stolen.entries[0].stats.sums[Sum::VoluntarySwitches] = 0;
    assert_eq!(cause_of(stolen), Cause::Unknown);
    let relay = |at: u32| {
        let threads = (10 * at..10 * at + 10).map(|tid| task(1, 10 + tid));
        threads.fold(second(0, &[]), |interval, task| with(interval, task, stats(50, &[(CPU, 100)])))
    };
    assert_eq!(analyse(&[0, 1, 2, 3].map(relay)).cause, Some(Cause::Unknown));
}

#[test]
fn more_work_is_told_from_slower_work() {
    let side = |instructions, ipc| WindowSummary {
        windows: 1,
        rate: 1.0,
        time: Default::default(),
        instructions_per_count: instructions,
        ipc,
    };
    let usual = side(Some(1000.0), Some(2.0));
    let words = [side(Some(1500.0), Some(2.1)), side(Some(990.0), Some(1.2)), side(None, None)]
        .map(|missed| cause::efficiency(&missed, &usual, "requests"));
    assert_eq!(words[0], " Instructions per count of requests rose by 50%. IPC stayed level.");
    assert_eq!(words[1], " Instructions per count of requests stayed level. IPC fell by 40%.");
    assert_eq!(words[2], "");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

    #[test]
    fn percentiles_are_those_of_the_sorted_rates(mut counts in prop::collection::vec(0..1u64 << 40, 1..300)) {
        let rate = of_counts(&counts);
        counts.sort_unstable();
        for (found, percent) in [(rate.min, 0), (rate.p1, 1), (rate.p10, 10), (rate.p50, 50), (rate.p99, 99)] {
            let exact = counts[counts.len() * percent / 100] as f64;
            prop_assert!((0.999 * exact..=1.000_001 * exact).contains(&found.unwrap()), "p{percent}");
        }
        prop_assert_eq!(rate.bins.iter().map(|bin| bin.windows).sum::<u64>(), counts.len() as u64);
    }
}
