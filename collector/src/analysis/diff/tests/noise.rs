//! Runs with outliers, and runs on a machine whose speed changes. The noise is seeded.

use fastrand::Rng;

use super::*;

/// Scales that scatter by about `spread` round 1, with a longer tail above.
fn scatter(rng: &mut Rng, runs: usize, spread: f64) -> Vec<f64> {
    (0..runs).map(|_| (spread * ((0..12).map(|_| rng.f64()).sum::<f64>() - 6.0)).exp()).collect()
}

fn gated([before, after]: [Vec<f64>; 2], are_interleaved: bool) -> Diff {
    let limits = &["duration_ns=5%".parse().unwrap()];
    compare([before, after].map(|scales| scaled(PLAIN, &[], scales)), &Rules { are_interleaved, limits, ..RULES })
}

#[test]
fn one_cold_run_never_hides_a_doubling() {
    let mut rng = Rng::with_seed(1);
    for (runs, cold, are_interleaved) in (0..120).map(|it| (3 + it % 10, [1.5, 3.0, 21.0][it % 3], it >= 60)) {
        let [mut before, after] =
            [1.0, 2.0].map(|by| Vec::from_iter(scatter(&mut rng, runs, 0.03).iter().map(|it| by * it)));
        before[0] *= cold;
        let diff = gated([before, after], are_interleaved);
        let least = if runs >= 8 { GateOutcome::Failed } else { GateOutcome::Unjudged };
        assert!(diff.gates[0].outcome >= least, "{}", table(&diff));
        let is_named = diff.warnings.iter().any(|warning| warning.starts_with("Before, the first run took"));
        assert!(is_named || cold < 2.0 && runs < 8, "{}", table(&diff));
    }
}

#[test]
fn a_few_outliers_are_left_out_and_many_count() {
    let mut rng = Rng::with_seed(2);
    for are_interleaved in [false, true] {
        for (every, outcome) in [(30, GateOutcome::Passed), (4, GateOutcome::Failed)] {
            let mut after = scatter(&mut rng, 80, 0.01);
            after.iter_mut().skip(1).step_by(every).for_each(|scale| *scale *= 10.0);
            let diff = gated([scatter(&mut rng, 80, 0.01), after], are_interleaved);
            assert_eq!((diff.gates[0].outcome, diff.gates[0].inconclusive), (outcome, false), "{}", table(&diff));
            assert!(!diff.warnings.is_empty() && diff.after.samples == 80, "{}", table(&diff));
            assert_eq!(diff.after.left_out.contains(&32), outcome == GateOutcome::Passed);
        }
    }
}

#[test]
fn leaving_out_outliers_raises_no_false_alarms() {
    let mut rng = Rng::with_seed(3);
    let mut is_alarm = |runs| {
        gated([(); 2].map(|()| scatter(&mut rng, runs, 0.2)), false).metrics["duration_ns"].significant == Some(true)
    };
    let alarms = (0..200).filter(|trial| is_alarm(4 + trial % 7)).count();
    assert!(alarms <= 4, "{alarms} of 200");
}

#[test]
fn pairs_find_a_tenth_more_work_beside_a_hog_that_comes_and_goes() {
    let mut rng = Rng::with_seed(4);
    let mut trial = |work: f64| {
        let mut is_hogged = false;
        let mut round = |_| {
            let mut scales = [1.0, work];
            for side in if rng.bool() { [0, 1] } else { [1, 0] } {
                is_hogged ^= rng.f64() < 0.15;
                scales[side] *= scatter(&mut rng, 1, 0.02)[0] * if is_hogged { 2.0 } else { 1.0 };
            }
            (scales[0], scales[1])
        };
        let sides = <(Vec<_>, Vec<_>)>::from_iter((0..40).map(&mut round)).into();
        let diff = gated(sides, true);
        diff.time.and_then(|time| time.cause)
    };
    assert_eq!((0..20).filter_map(|_| trial(1.0)).count(), 0);
    assert!((0..20).filter(|_| trial(1.1) == Some(TimePart::Instructions)).count() >= 18);
}
