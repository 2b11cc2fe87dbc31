//! Made-up explanations whose roots are known, and the times of missed windows.

use super::*;
use crate::analysis::rate::missed::MOST_STRETCHES;
use crate::model::{Chain, Root, Stall, ThreadGroup, ThreadState, Victim};
use crate::report::rate::{Evidence, MissedWindows};

const FUTEX: ThreadState = ThreadState::Asleep(Reason::Futex);

fn group(name: &str) -> ThreadGroup {
    ThreadGroup::of(name, &"p1".into())
}

fn root(name: &str) -> Root {
    Root { group: group(name), state: ThreadState::Asleep(Reason::Timer) }
}

/// A second in which thread 1 runs for a fifth of a millisecond for each count, and sleeps on a futex for the rest. The
/// sleeps that ended in it lead to these roots.
fn window(count: u64, roots_ms: &[(&str, u64)]) -> Interval {
    let mut asleep = Stats::default();
    asleep.set(Field::OffCpu(OffCpu::Asleep(Reason::Futex)), (1000 - count / 5) * MS);
    let mut window = with(second(count, &[(CPU, count / 5)]), task(1, 1), asleep);
    window.explanation.covered_ns = window.duration_ns;
    for &(name, ms) in roots_ms {
        window
            .explanation
            .add_chain(Chain { victim: group("t1"), reason: FUTEX, waker: None, root: root(name) }, ms * MS);
    }
    // Another thread's sleep is always longer.
    window
        .explanation
        .add_chain(Chain { victim: group("idle"), reason: FUTEX, waker: None, root: root("x") }, count % 7 * 9000 * MS);
    window
}

fn usual() -> Interval {
    window(1000, &[("client", 800)])
}

fn evidence(windows: &[Interval]) -> Evidence {
    let rate = analyse_with(Setup { explains: true, ..Setup::default() }, 0, windows);
    assert_eq!(rate.cause, Some(Cause::Asleep));
    rate.evidence.unwrap()
}

#[test]
fn the_root_is_that_of_the_sleep_that_grew_and_not_of_the_longest() {
    let found = evidence(&[usual(), window(700, &[("client", 560), ("holder", 300)]), usual()]);
    assert_eq!((found.reason, found.root), (Some("futex"), Some(root("holder"))));
    assert!(found.summary.ends_with("The main root of that sleep is holder (p1), which was asleep on a timer."));
    let slow_client = window(700, &[("client", 850), ("holder", 10)]);
    assert_eq!(evidence(&[usual(), slow_client, usual()]).root, Some(root("client")));
}

#[test]
fn a_sleep_that_ends_after_the_missed_windows_is_theirs() {
    let (stalling, stalled) = (|| window(700, &[("client", 560)]), || window(0, &[]));
    let recovery = |holder_ms| window(1000, &[("client", 780), ("holder", holder_ms)]);
    let rest = Interval { duration_ns: 30 * MS, ..window(0, &[("holder", 320)]) };
    for windows in [
        &[usual(), stalling(), recovery(320)][..],
        &[stalling(), recovery(320), usual()],
        &[stalling(), recovery(320), stalling(), recovery(320)],
        &[usual(), stalled(), stalled(), recovery(2020), usual()],
        &[usual(), usual(), stalling(), rest],
    ] {
        assert_eq!(evidence(windows).root, Some(root("holder")), "{} windows", windows.len());
    }
}

#[test]
fn idleness_is_not_taken_for_a_sleep_that_has_not_ended_or_was_not_covered() {
    let uncovered = Interval { explanation: Default::default(), ..window(700, &[]) };
    for windows in [[usual(), usual(), window(700, &[("client", 580)])], [usual(), uncovered, usual()]] {
        let found = evidence(&windows);
        assert!(found.root.is_none() && found.summary.contains("does not show its root"), "{found:?}");
    }
}

#[test]
fn if_every_window_missed_a_stall_goes_before_longer_idleness() {
    let mut bad = window(700, &[("client", 560), ("holder", 300)]);
    assert_eq!(evidence(&[bad.clone(), bad.clone(), bad.clone()]).root, Some(root("client")));
    let victim = Victim { name: "t1".into(), process: "p1".into(), pid: 1, tid: 1 };
    let stall = Stall { at: bad.start, victim, state: FUTEX, time_ns: 300 * MS, root: root("holder"), threads: 1 };
    bad.explanation.stalls.push(stall);
    assert_eq!(evidence(&[bad.clone(), bad.clone(), bad]).root, Some(root("holder")));
}

#[test]
fn a_sleep_without_an_explanation_points_to_the_option_unless_that_cannot_help() {
    let points = |setup| {
        analyse_with(setup, 0, &vec![second(500, &[(CPU, 100)]); 3]).evidence.unwrap().summary.contains("--explain")
    };
    assert_eq!([Setup::default(), lacking("explanation")].map(points), [true, false]);
}

/// The misses of intervals that are given by their start in seconds, and their count.
fn misses(length_ms: u64, intervals: impl IntoIterator<Item = (f64, u64)>) -> MissedWindows {
    let interval = |(start_s, count)| Interval {
        start: SystemTime::UNIX_EPOCH + Duration::from_secs_f64(start_s),
        ..lasting(length_ms, count, &[])
    };
    analyse(&Vec::from_iter(intervals.into_iter().map(interval))).missed.unwrap()
}

fn times_s(missed: &MissedWindows) -> Vec<(f64, f64, u64)> {
    let seconds = |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs_f64();
    missed.stretches.iter().map(|stretch| (seconds(stretch.start), seconds(stretch.end), stretch.windows)).collect()
}

#[test]
fn missed_windows_in_a_row_are_one_stretch_but_not_across_a_gap() {
    let missed = misses(1000, [(0.0, 1000), (1.0, 100), (2.0, 300), (3.0, 1000), (4.0, 0), (60.0, 0), (30.0, 0)]);
    assert_eq!(times_s(&missed), [(1.0, 3.0, 2), (4.0, 5.0, 1), (60.0, 61.0, 1), (30.0, 31.0, 1)]);
    assert_eq!(missed.stretches[0].rate(), 200.0);
    let across = misses(500, [(0.0, 500), (0.5, 500), (1.0, 0), (60.0, 0)]);
    assert_eq!((times_s(&across), across.stretches[0].duration_ns), (vec![(1.0, 60.5, 1)], 1000 * MS));
    assert_eq!(times_s(&misses(1000, [(0.0, 1000)])), []);
}

#[test]
fn a_long_run_lists_its_worst_misses_and_counts_the_others() {
    let count = |at: u32| if at == 1 { 0 } else { [1000, 900][at as usize % 2] };
    let missed = misses(1000, (0..1000).map(|at| (at.into(), count(at))));
    assert_eq!((missed.stretches.len(), missed.unlisted), (MOST_STRETCHES, 400));
    let (worst, others) = missed.worst(1, 1000.0);
    assert_eq!((times_s(&missed)[0], worst[0].count, others), ((1.0, 2.0, 1), 0.0, 499));
}
