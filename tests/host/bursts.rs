//! Tests that totals stay exact when many tasks exit at once, or keep exiting for a long time.

use serde_json::Value;
use slicestat_tests::{Agent, Cgroup, Report, Scratch, Watch, Workload, assert_near, outcome, run, signal, slicestat};

use crate::table::{assert_exact_or_marked, is_marked};

#[test]
fn nothing_is_lost_of_20_000_threads_that_end_while_slicestat_is_stopped() {
    let cgroup = Cgroup::create();
    // In two processes, since each thread takes four of a process's 65,530 mappings.
    let steps = format!("{} say hear repeat 2 [ fork [ repeat 10000 [ thread [ hear ] ] say ] ]", cgroup.join());
    let mut parent = Workload::start(&steps);
    parent.wait_until_still();
    let watch = Watch::start(&format!("--by thread --cgroup {}", cgroup.path));
    let before_us = cgroup.cpu_stat("usage_usec").unwrap();
    parent.tell();
    (0..2).for_each(|_| drop(parent.listen()));
    signal(watch.pid(), libc::SIGSTOP);
    parent.finish();
    signal(watch.pid(), libc::SIGCONT);
    let report = watch.stop();
    assert_eq!((report.rows().count(), &report["notes"]), (20_003, &Value::Array(Vec::new())));
    let kernels_ns = 1e3 * (cgroup.cpu_stat("usage_usec").unwrap() - before_us);
    assert_near("cpu_ns", report.total().get("cpu_ns"), kernels_ns, 0.001);
    report.rows().for_each(|row| row.assert_histograms_agree());
}

#[test]
fn programs_keep_their_rows_through_the_backlog() {
    let mut parent = Workload::start("say hear repeat 1500 [ fork [ name before exec true ] wait ] say hear");
    let watch = Watch::start(&format!("-p {}", parent.pid()));
    signal(watch.pid(), libc::SIGSTOP);
    parent.tell();
    parent.listen();
    parent.finish();
    signal(watch.pid(), libc::SIGCONT);
    let report = watch.finish().remove(0);
    assert_eq!(["before", "true"].map(|name| report.rows().filter(|row| row["name"] == name).count()), [1500; 2]);
    report.rows().for_each(|row| row.assert_histograms_agree());
}

#[test]
fn with_a_full_backlog_totals_hold_and_low_rows_are_marked() {
    let mut parent = Workload::start("say hear repeat 1500 [ fork [ spin 0.05 ] audit sleep 1 ] hear");
    let watch = Watch::start(&format!("--max-threads 400 -p {}", parent.pid()));
    signal(watch.pid(), libc::SIGSTOP);
    parent.tell();
    let children: Vec<Value> = (0..1500).map(|_| serde_json::from_str(&parent.listen()).unwrap()).collect();
    signal(watch.pid(), libc::SIGCONT);
    let report = watch.stop();
    let lost = ["accounts", "tasks"].map(|what| report["lost"][what].as_u64().unwrap() as usize);
    assert!(lost[0] > 0 && report["notes"][0].as_str().unwrap().contains("no room"), "{}", report["notes"]);
    assert_eq!(assert_exact_or_marked(&report, &children), lost[0] + lost[1]);
    assert!(!is_marked(report.total()) && !is_marked(report.row("pid", parent.pid())));
}

/// The parent does little until 12,000 children have come and gone.
const CHURN: &str = "repeat 3 [ fork [ name large spin 30 ] audit repeat 4000 [ fork [ ] wait ] ] spin 100";

#[test]
fn the_first_rows_stay_exact_as_the_others_are_folded() {
    let scratch = Scratch::default();
    let file = scratch.path("recording");
    for options in ["--delays", "--by thread", &format!("--record {file}")] {
        let (report, audits) = run(&format!("--top 4 {options}"), &format!("workload {CHURN}"));
        assert_eq!(audits.lines().count(), 3);
        for child in audits.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
            assert_eq!(report.row("pid", child["pid"].clone()).get("cpu_ns"), child["runtime_ns"].as_f64().unwrap());
        }
        assert!(report.rows().count() == 5 && !report.rows().take(4).any(is_marked), "{}", report.0);
        report.rows().for_each(|row| row.assert_histograms_agree());
    }
    let recorded =
        |options| Report::parse(&outcome(&mut slicestat(&format!("report {file} --format json {options}"))).stdout);
    let (few, all) = (recorded("--top 4"), recorded("--top 20000"));
    assert_eq!((all.rows().count(), few.total().0), (12_004, all.total().0));
    assert!(few.rows().zip(all.rows()).take(4).all(|(few, all)| few.0 == all.0));
}

#[test]
fn the_agent_keeps_its_totals_through_early_snapshots() {
    let cgroup = Cgroup::create();
    let agent = Agent::start(&format!("--by process --delays --max-rows 10 --budget off --cgroup {}", cgroup.path));
    Workload::start(&format!("{} say {}", cgroup.join(), CHURN.replace("audit", "wait"))).finish();
    let scrape = agent.scrape();
    agent.stop();
    assert_near(
        "CPU time",
        scrape.get("scope_cpu_seconds_total", ""),
        cgroup.cpu_stat("usage_usec").unwrap() / 1e6,
        0.01,
    );
    assert_eq!((scrape.get("agent_rows", ""), scrape.get("agent_lost_total", "accounts")), (10.0, 0.0));
}
