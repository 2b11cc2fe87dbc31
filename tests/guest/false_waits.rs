//! Tests that slicestat corrects the sleeps that Linux 6.12 wrongly counts as run-queue waits.

use slicestat_tests::{Watch, Workload, wait_until};

/// A task that has had more than its share stays queued for a while as it sleeps. If it is moved
/// then, Linux 6.12 counts the rest of the sleep as a wait, so the reference is wall time.
#[test]
fn the_sleep_of_a_task_that_migrates_is_no_wait() {
    const SLEEP_NS: f64 = 2e9;
    let is_staged = |_| {
        let hog = Workload::start("nice -5 pin 0 say spin 60000");
        let mut sleeper = Workload::start("say hear pin 0 nice 19 spin 8 sleep 2000 say hear");
        let watch = Watch::start(&format!("--counters off -p {}", sleeper.pid()));
        let ([ran_ns, waited_ns], pid) = (sleeper.schedstat_ns(), sleeper.pid());
        sleeper.tell();
        let is_asleep = || std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap().contains(") S ");
        wait_until("it has spun and sleeps", || sleeper.schedstat_ns()[0] > ran_ns + 8e6 && is_asleep());
        // SAFETY: the mask has the length that is given.
        assert_eq!(unsafe { libc::syscall(libc::SYS_sched_setaffinity, pid, size_of::<u64>(), &0b10u64) }, 0);
        drop(hog);
        sleeper.listen();
        let (report, by_kernel_ns) = (watch.stop(), sleeper.schedstat_ns()[1] - waited_ns);
        let (wait_ns, awake_ns) = (report.total().get("wait_ns"), report.duration_ns() - SLEEP_NS);
        println!("awake for {awake_ns} ns; waited {wait_ns} ns, and by the kernel {by_kernel_ns} ns");
        assert!(wait_ns <= awake_ns && report.total().statistic("wait_ns", "sum") <= awake_ns);
        let has_fault = report["host"]["kernel"].as_str().unwrap().starts_with("6.12");
        !has_fault || by_kernel_ns - wait_ns > 0.5 * SLEEP_NS
    };
    assert!((0..20).any(is_staged), "the kernel's fault was not staged");
}
