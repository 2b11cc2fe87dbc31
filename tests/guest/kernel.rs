//! On every guest: each program passes this kernel's verifier and does its work.

use std::fs;

use serde_json::Value;
use slicestat_tests::{Agent, Cgroup, Dumps, Workload, assert_near, command, measured, outcome, run, unshared};

/// Each of these makes the verifier take other paths through the programs.
#[test]
fn every_option_loads_and_agrees_with_the_kernel() {
    let faults = "--define faults=event(page-faults)";
    let all = format!("--delays -m io_wait_ns -C 0,1 {faults}");
    let steps = "workload pin 0 fork [ spin 30 ] fork [ repeat 20 [ spin 1 sleep 1 ] hold 20 ] audit";
    let in_namespace =
        &mut unshared("--pid --fork --mount-proc", "true", &format!("run --explain --format json -- {steps}"));
    let reports = [run("", steps), run(&all, steps), run(&format!("{all} -m gc --counters sampled"), steps)];
    for (report, audit) in reports.into_iter().chain([measured(in_namespace)]) {
        let child: Value = serde_json::from_str(audit.lines().last().unwrap()).unwrap();
        let row = report.row("pid", child["pid"].clone());
        for metric in ["cpu_ns", "wait_ns", "voluntary_switches", "involuntary_switches", "max_rss_bytes"] {
            assert_near(metric, row.get(metric), child[metric].as_f64().unwrap(), 0.02);
        }
        assert_eq!(row.statistic("slice_ns", "count"), row.get("switches"));
    }
    // Bit 9 is set by a warning.
    let taints: u32 = fs::read_to_string("/proc/sys/kernel/tainted").unwrap().trim().parse().unwrap();
    assert_eq!(taints & 1 << 9, 0, "{}", outcome(&mut command("dmesg")).stdout);
}

#[test]
fn the_agent_has_a_cgroups_time_and_who_kept_it_waiting_and_dumps_that_wait() {
    let (top, options) = (Cgroup::create(), "--delays --budget off --define faults=event(page-faults)");
    let [victim, hog] = ["victim", "hog"].map(|name| top.child(name));
    let mut workloads = [&victim, &hog].map(|it| Workload::start(&format!("pin 0 {} say hear spin 200", it.join())));
    workloads.iter().for_each(Workload::wait_until_still);
    let dumps = Dumps::default();
    let recorder = format!("--trace-dir {} --trigger waiting=1ms,running=1m,futex=1m", dumps.path);
    let agent = Agent::start(&format!("{options} {recorder} --cgroup {}", top.path));
    let before_us = victim.cpu_stat("usage_usec").unwrap();
    workloads.iter_mut().for_each(Workload::tell);
    workloads.into_iter().for_each(Workload::finish);
    assert_eq!(dumps.wait_for(1).json["trigger"]["name"], "waiting");
    let scrape = agent.scrape();
    agent.stop();
    let used_s = (victim.cpu_stat("usage_usec").unwrap() - before_us) / 1e6;
    assert_near("CPU time", scrape.get("cpu_seconds_total", "victim"), used_s, 0.01);
    assert!(scrape.get("delay_caused_seconds_total", "hog") > 0.1, "{}", scrape.text);
}
