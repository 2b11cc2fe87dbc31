//! An agent that measures in windows, against one that measures all the time.

use slicestat_tests::{Agent, Cgroup, Report, Scrape, Scratch, Workload, assert_near, outcome, slicestat, wait_until};

use super::of;

#[test]
fn in_a_fifth_of_the_time_delays_and_io_waits_are_filled_in_and_marked() {
    let (top, scratch) = (Cgroup::create(), Scratch::default());
    let [victim, hog, writer] = ["victim", "hog", "writer"].map(|name| top.child(name));
    let start =
        |mode: &str| Agent::start(&format!("--cgroup {} --counters off --delays -m io_wait_ns {mode}", top.path));
    let agents = ["--budget off", &format!("--duty 160ms/800ms --record-dir {}", scratch.path("windows"))].map(start);
    let write = format!("exec dd if=/dev/zero of={} bs=512 oflag=dsync status=none", scratch.path("file"));
    let steps =
        [(&victim, "pin 0 say spin 1e9"), (&hog, "pin 0 say spin 1e9"), (&writer, &format!("pin 1 say {write}"))];
    let workloads = steps.map(|(cgroup, steps)| Workload::start(&format!("{} {steps}", cgroup.join())));

    let figures = |scrape: &Scrape| {
        let value = |family, cgroup| scrape.values(family, &of(cgroup)).pop().unwrap_or(0.0);
        [value("delay_caused_seconds_total", &hog), value("io_wait_seconds_total", &writer)]
    };
    // A disk that stalls is no steady writer, and then it takes more windows.
    let mut scrapes = agents.each_ref().map(Agent::scrape);
    wait_until("the estimates are within 15%, after eight windows or more", || {
        let earlier = std::mem::replace(&mut scrapes, agents.each_ref().map(Agent::scrape));
        scrapes[1].assert_follows(&earlier[1]);
        let [full, windowed] = scrapes.each_ref().map(figures);
        let agree = full.iter().zip(windowed).all(|(full, windowed)| (windowed / full - 1.0).abs() < 0.15);
        agree && scrapes[1].get("agent_unhooked_seconds_total", "") > 5.0
    });
    drop(workloads);
    let [full, windowed] = scrapes.each_ref().map(figures);
    println!("delay caused and I/O wait: {full:?} s in full, and {windowed:?} s in windows");
    let estimated_s = scrapes.each_ref().map(|scrape| scrape.get("agent_unmeasured_wait_seconds_total", ""));
    assert!(estimated_s[0] < 0.1 * full[0] && estimated_s[1] > full[0], "{estimated_s:?}");
    assert!(scrapes[1].get("agent_unmeasured_cpu_seconds_total", "io_wait_ns") > 0.0);
    agents.into_iter().for_each(|agent| drop(agent.stop()));

    let report =
        |options| outcome(&mut slicestat(&format!("report {} --by cgroup {options}", scratch.path("windows")))).stdout;
    let recorded = Report::parse(&report("--format json"));
    let is_it =
        |it: &&serde_json::Value| it["victim"]["cgroup"] == *victim.path && it["culprit"]["cgroup"] == *hog.path;
    let (delay, row) =
        (recorded["delays"].as_array().unwrap().iter().find(is_it).unwrap(), recorded.row("cgroup", &*writer.path));
    assert_near("the recorded delay", delay["wait_ns"].as_f64().unwrap(), 1e9 * full[0], 0.2);
    assert_near("the recorded I/O wait", row.get("io_wait_ns"), 1e9 * full[1], 0.2);
    for mark in [&delay["estimated"], &row["estimated"]["io_wait_ns"]] {
        assert!(mark["how"] == "scaled" && mark["coverage"].as_f64() < Some(0.5), "{mark}");
    }
    assert!(["", "--format html"].map(report).iter().all(|text| text.contains("~ delays: scaled up from")));

    assert!(report("--format csv").lines().any(|line| line.contains(",delay,") && line.contains(",delay_ns,")));

    // A gap is longer than two intervals between scrapes, so some recorded intervals lie wholly within one.
    let intervals: Vec<_> = report("--format json -i 1ms").lines().map(Report::parse).collect();
    let blind: Vec<_> = intervals.iter().map(Report::total).filter(|total| total.has_null("io_wait_ns")).collect();
    assert!(!blind.is_empty() && blind.iter().all(|total| total["unavailable"]["io_wait_ns"].is_string()));
}
