//! Tests that `--delays` attributes a task's run-queue wait to the tasks that caused it.

use std::collections::BTreeMap;

use slicestat_tests::{Cgroup, CpuLimit, Report, Watch, Workload};

/// The victim's lost time by `key` of each delay. Checks that it adds up to the victim's wait.
fn blame(report: &Report, victim: u32, key: &str) -> BTreeMap<String, f64> {
    let mut lost = BTreeMap::new();
    for delay in report["delays"].as_array().unwrap().iter().filter(|delay| delay["victim"]["pid"] == victim) {
        let culprit = delay.pointer(key).and_then(|name| name.as_str()).unwrap_or("").to_owned();
        *lost.entry(culprit).or_default() += delay["wait_ns"].as_f64().unwrap();
    }
    assert_eq!(lost.values().sum::<f64>(), report.row("pid", victim).get("wait_ns"), "{lost:?}");
    lost
}

#[test]
fn two_hogs_share_the_blame_by_their_weights_and_another_cpu_gets_none() {
    // Five steps of nice are a factor of 3.06.
    let _hogs = ["name heavy nice -15 pin 0", "name light nice -10 pin 0", "name elsewhere pin 1"]
        .map(|steps| Workload::start(&format!("{steps} say spin 60000")));
    let victim = Workload::start("nice -10 pin 0 say spin 60000");
    let report = Watch::start(&format!("--delays -d 2s -p {}", victim.pid())).finish().remove(0);
    let lost = blame(&report, victim.pid(), "/culprit/name");
    let hogs_ns = lost["heavy"] + lost["light"];
    println!("{lost:?}");
    assert!(
        (lost["heavy"] / hogs_ns - 0.75).abs() < 0.1 && lost.get("(unattributed)").is_none_or(|&ns| ns < 0.2 * hogs_ns),
        "{lost:?}"
    );
    assert!(!lost.contains_key("elsewhere"), "{lost:?}");
}

#[test]
fn a_task_that_is_only_throttled_blames_nobody() {
    // This has the CPU whenever the victim may not, and gives it up at once when the victim may.
    let _bystander = Workload::start("name bystander nice 19 pin 0 say spin 60000");
    let limit = CpuLimit::create(20).favoured();
    let victim = Workload::start(&format!("{} pin 0 say spin 60000", limit.join()));
    let report = Watch::start(&format!("--delays -d 2s -p {}", victim.pid())).finish().remove(0);
    let lost = blame(&report, victim.pid(), "/culprit/name");
    println!("{lost:?}");
    let waited_ns = lost.values().sum::<f64>();
    assert!(
        lost["(CPU limit)"] > 0.6 * waited_ns && lost.get("bystander").is_none_or(|&ns| ns < 0.1 * waited_ns),
        "{lost:?}"
    );
}

#[test]
fn a_culprit_keeps_its_cgroup_after_that_has_gone() {
    let victim = Workload::start("nice -10 pin 0 say spin 60000");
    let watch = Watch::start(&format!("--delays -d 4s -p {}", victim.pid()));
    let cgroup = Cgroup::create();
    let path = cgroup.path.clone();
    Workload::start(&format!("{} nice -10 pin 0 say spin 100", cgroup.join())).finish();
    drop(cgroup);
    let lost = blame(&watch.finish().remove(0), victim.pid(), "/culprit/cgroup");
    assert!(lost.get(&path).is_some_and(|&ns| ns > 50e6), "{lost:?}");
}

#[test]
fn a_tasks_own_cgroup_is_told_from_its_neighbours() {
    let [own, other] = [Cgroup::create(), Cgroup::create()];
    let start = |cgroup: &Cgroup, steps| Workload::start(&format!("{} nice -15 pin 0 say {steps}", cgroup.join()));
    let _hogs = [start(&own, "spin 60000"), start(&other, "spin 60000")];
    let victim = start(&own, "thread [ spin 60000 ] spin 60000");
    let report = Watch::start(&format!("--delays -d 1s --cgroup {}", own.path)).finish().remove(0);
    let lost = blame(&report, victim.pid(), "/relation");
    for relation in ["same_process", "same_cgroup", "neighbour"] {
        assert!(lost[relation] > 0.2 * lost.values().sum::<f64>(), "{lost:?}");
    }
    let by_cgroup = Watch::start(&format!("--delays --by cgroup -d 2s --cgroup {}", own.path)).finish().remove(0);
    let culprits: Vec<_> =
        by_cgroup["delays"].as_array().unwrap().iter().map(|delay| &delay["culprit"]["cgroup"]).collect();
    assert_eq!(culprits[..2], [&*own.path, &*other.path]);
}
