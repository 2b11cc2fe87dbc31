//! Tests that no work is lost when a snapshot skips threads that have long been asleep.

use std::time::Duration;

use slicestat::{By, Collector, Report, Scope};
use slicestat_tests::{Cgroup, Workload};

/// The next report, after which the threads that are asleep now count as dormant.
fn collect_and_rest(collector: &mut Collector) -> Report {
    std::thread::sleep(Duration::from_millis(50));
    let report = collector.collect_and_reset().unwrap();
    assert_eq!(collector.collect_and_reset().unwrap().get("cpu_ns").unwrap().as_f64(), 0.0);
    report
}

#[test]
fn a_sleepers_work_is_in_the_next_report_however_long_ago_it_ended() {
    let mut sleeper = Workload::start("say repeat 3 [ hear spin 2 say ] hear");
    sleeper.wait_until_still();
    let mut collector = Collector::start(Scope::Pids(vec![sleeper.pid()])).unwrap();
    collect_and_rest(&mut collector);
    for _ in 0..3 {
        let [before_ns, _] = sleeper.schedstat_ns();
        sleeper.tell();
        sleeper.listen();
        sleeper.wait_until_still();
        let cpu_ns = collect_and_rest(&mut collector).get("cpu_ns").unwrap().as_f64();
        assert_eq!(cpu_ns, sleeper.schedstat_ns()[0] - before_ns);
    }
}

#[test]
fn a_thread_that_is_moved_in_its_sleep_wakes_in_the_new_cgroup() {
    let cgroup = Cgroup::create();
    let mut sleeper = Workload::start("thread [ say hear spin 30 say hear ]");
    let mut collector = Collector::builder(Scope::Pids(vec![sleeper.pid()])).by(By::Cgroup).start().unwrap();
    collect_and_rest(&mut collector);
    cgroup.admit(sleeper.pid());
    collector.reset().unwrap();
    sleeper.tell();
    sleeper.listen();
    let report = collector.collect().unwrap();
    let rows: Vec<_> = report.rows().iter().filter(|row| row.get("cpu_ns").unwrap().as_f64() > 0.0).collect();
    assert_eq!(Vec::from_iter(rows.iter().map(|row| row.name())), [&cgroup.path]);
    assert!(rows[0].get("cpu_ns").unwrap().as_f64() >= 30e6);
}
