//! slicestat's figures against the kernel's own, from `wait4` and procfs.

use serde_json::Value;
use slicestat_tests::{Counted, Report, Watch, Workload, assert_near, command, measured, run, stolen_ns, undisturbed};

/// Measures children of a workload, and holds their sums against its audit of them.
fn audited(options: &str, steps: &str) -> (Report, Vec<Value>) {
    let (report, audit) = run(options, &format!("workload {steps}"));
    let children: Vec<Value> = audit.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(!children.is_empty(), "nothing was audited");
    let pids: std::collections::HashSet<_> = children.iter().map(|child| &child["pid"]).collect();
    let ours = |metric| report.rows().filter(|row| pids.contains(&row["pid"])).map(|row| row.get(metric)).sum();
    let theirs = |figure| children.iter().map(|child| child[figure].as_f64().unwrap()).sum();
    for metric in ["cpu_ns", "wait_ns", "voluntary_switches", "involuntary_switches", "minor_faults", "major_faults"] {
        assert_near(metric, ours(metric), theirs(metric), 0.01);
    }
    assert_near("cpu_ns against schedstat", ours("cpu_ns"), theirs("runtime_ns"), 0.01);
    report.rows().chain([report.total()]).for_each(|row| row.assert_histograms_agree());
    (report, children)
}

#[test]
fn a_spinner() {
    let (report, children) = audited("", "fork [ spin 300 ] audit");
    assert!(report.row("pid", children[0]["pid"].clone()).get("cpu_ns") >= 300e6);
}

#[test]
fn a_sleeper() {
    let (report, children) = audited("", "fork [ repeat 200 [ sleep 1 ] ] audit");
    // A sleep needs no switch if its time is stolen before the task has left the CPU.
    assert!(report.row("pid", children[0]["pid"].clone()).get("voluntary_switches") >= 180.0);
}

#[test]
fn two_tasks_competing_for_a_cpu() {
    let (report, children) = audited("", "pin 0 fork [ spin 300 ] fork [ spin 300 ] audit");
    for child in children {
        let row = report.row("pid", child["pid"].clone());
        assert_near("wait_ns", row.get("wait_ns"), child["wait_ns"].as_f64().unwrap(), 0.01);
        assert!(row.get("wait_ns") > 200e6 && row.get("involuntary_switches") > 10.0, "{row:?}");
    }
}

#[test]
fn two_thousand_processes_of_a_millisecond() {
    let (report, _) = audited("", "repeat 500 [ repeat 4 [ fork [ spin 1 ] ] audit ]");
    assert_eq!((report.rows().count(), &report["lost"]["accounts"]), (2001, &0.into()));
}

#[test]
fn processes_that_exec() {
    let (report, _) = audited("", "repeat 100 [ fork [ spin 1 exec true ] audit ]");
    assert_eq!(report.rows().filter(|row| row["name"] == "true").count(), 100);
}

/// A task that polls with a tiny timeout is often preempted between setting its state and sleeping.
#[test]
fn a_task_preempted_as_it_prepares_to_sleep_is_classed_as_the_kernel_does() {
    let sleeper = "fork [ repeat 20000 [ sleep 0.001 ] ]";
    let (report, children) = audited("", &format!("pin 0 {sleeper} {sleeper} {sleeper} fork [ spin 200 ] audit"));
    for child in children {
        let row = report.row("pid", child["pid"].clone());
        for metric in ["voluntary_switches", "involuntary_switches"] {
            assert_eq!(row["metrics"][metric], child[metric], "{metric}");
        }
    }
}

#[test]
fn work_settled_per_cpu_is_the_same_work() {
    audited("-C 0,1", "fork [ pin 0 spin 50 pin 1 spin 50 ] fork [ pin 0 repeat 50 [ spin 1 sleep 1 ] ] audit");
}

#[test]
fn peak_and_final_memory() {
    let (report, children) = audited("", "fork [ hold 200 ] fork [ hold 200 free hold 50 ] audit");
    for (child, final_bytes) in children.iter().zip([200e6, 50e6]) {
        let row = report.row("pid", child["pid"].clone());
        assert_near("max_rss_bytes", row.get("max_rss_bytes"), child["max_rss_bytes"].as_f64().unwrap(), 0.02);
        assert_near("final_rss_bytes", row.get("final_rss_bytes"), final_bytes, 0.1);
    }
    assert_near("the largest peak", report.total().get("max_rss_bytes"), 200e6, 0.05);
}

/// The reference is a walk of the page tables.
#[test]
fn resident_memory_is_within_its_stated_error_and_is_marked_below_that() {
    let holder = Workload::start("pin 0 hold 10 pin 1 hold 10 say hear");
    holder.wait_until_still();
    let watch = Watch::start(&format!("-p {}", holder.pid()));
    let rollup = std::fs::read_to_string(format!("/proc/{}/smaps_rollup", holder.pid())).unwrap();
    let kib: f64 = rollup.split("Rss:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap();
    let report = watch.stop();
    let Some(error) = report["host"]["rss_error_bytes"].as_f64() else { panic!("this test needs Linux 6.2") };
    let found = report.row("pid", holder.pid()).get("max_rss_bytes");
    assert!((found - 1024.0 * kib).abs() <= error, "{found} bytes, and by the page tables {kib} KiB");

    assert_eq!(report.total()["estimated"]["max_rss_bytes"].is_object(), found <= error);

    // A few pages may all be held back, so that the kernel's count is zero.
    let tiny = Counted::create("tiny", 1, 100);
    let (report, _) = run("", &tiny.path);
    for metric in ["max_rss_bytes", "final_rss_bytes"] {
        assert!(report.total().has_null(metric) || report.total()["estimated"][metric]["how"] == "approximate");
    }
    // A forked child has few pages of its own.
    let (report, _) = run("", "workload fork [ name child touch 40 ]");
    let child = report.row("name", "child");
    assert_eq!(child["estimated"]["max_rss_bytes"]["how"] == "approximate", child.get("max_rss_bytes") <= error);
}

#[test]
fn user_and_system_time() {
    let (report, children) = audited("", "fork [ repeat 200 [ spin 1 touch 500 ] ] audit");
    let row = report.row("pid", children[0]["pid"].clone());
    for metric in ["user_ns", "system_ns"] {
        assert_near(metric, row.get(metric), children[0][metric].as_f64().unwrap(), 0.01);
        assert_eq!(row["estimated"][metric]["how"], "sampled");
    }
}

/// The reference is the sleep that the workload asks for. It also runs and waits for far longer than the margin.
#[test]
fn blocked_time_is_the_sleep_and_neither_running_nor_waiting() {
    let _hog = Workload::start("nice -20 pin 0 say spin 60000");
    // The start and the exit count as blocked too. The priority keeps a busy machine from drawing them out.
    let line = "nice -n -20 slicestat run --format json -- workload pin 1 sleep 300 pin 0 spin 300";
    let (report, stolen_ns) = undisturbed(|| {
        let before_ns = stolen_ns();
        (measured(&mut command(line)).0, stolen_ns() - before_ns)
    });
    let [cpu_ns, wait_ns, blocked_ns] = ["cpu_ns", "wait_ns", "blocked_ns"].map(|metric| report.total().get(metric));
    assert!(cpu_ns >= 300e6 && wait_ns >= 150e6, "it ran for {cpu_ns} ns and waited for {wait_ns} ns");
    assert!(
        (290e6..360e6 + stolen_ns).contains(&blocked_ns),
        "blocked for {blocked_ns} ns, with {stolen_ns} ns stolen"
    );
}

#[test]
fn blocked_time_is_unavailable_for_several_threads() {
    let (threaded, _) = run("", "workload thread [ spin 1 ]");
    assert!(threaded.total().has_null("blocked_ns") && threaded["unavailable"]["blocked_ns"].is_string());
}
