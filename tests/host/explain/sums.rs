//! Chains against the accounts, which time the same sleeps in the kernel.

use slicestat_tests::scenes::{Holder, Lock, Service};
use slicestat_tests::{Chain, Explanation, Report, SLEEPS, run, undisturbed};

const OPTIONS: &str = "--explain --counters off --by thread-name";
const REASONS: [&str; 9] = ["futex", "poll", "stream", "disk", "timer", "child", "stopped", "kernel", "other"];

/// Compares each row's sleep with its chains, reason by reason, and gives the sleep that it compared.
#[track_caller]
fn assert_chains_add_up(report: &Report) -> f64 {
    let explanation = Explanation::of(report);
    assert!(explanation.coverage > 0.999, "{explanation}");
    for (row, reason) in report.rows().flat_map(|row| REASONS.map(|reason| (row, reason))) {
        let is_it = |chain: &Chain| row["name"] == *chain.victim.name && chain.reason == reason;
        let (found_ns, slept_ns) = (explanation.time_ns(is_it), row.get(&format!("sleep_{reason}_ns")));
        // A trace ends a sleep when the wake-up begins, and an account when the thread is on a run queue.
        let is_near = (found_ns - slept_ns).abs() <= 0.01 * slept_ns + 2e6;
        assert!(
            is_near,
            "{} has {found_ns} ns of {reason} in chains, and slept {slept_ns}: {explanation}",
            row["name"]
        );
    }
    report.total().get("sleep_ns")
}

#[test]
fn chains_add_up_to_the_sleep_for_every_reason() {
    let sleepers = SLEEPS.map(|(way, _)| format!("fork [ name {way} doze {way} 300 ]")).join(" ");
    let (report, _) = undisturbed(|| run(OPTIONS, &format!("workload pin 0 nice -20 {sleepers}")));
    assert!(assert_chains_add_up(&report) > 300e6 * SLEEPS.len() as f64);
}

#[test]
fn chains_add_up_to_the_sleep_of_threads_that_wake_each_other() {
    let steps = Lock { holder: Holder::Asleep, gap_ms: 200, holds: 1 }.steps(&Service::rust());
    let (report, _) = undisturbed(|| run(OPTIONS, &format!("workload pin 0 {steps}")));
    assert!(assert_chains_add_up(&report) > 8.0 * 500e6);
}
