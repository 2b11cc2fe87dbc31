//! Tests that accounts follow their tasks. That depends on the kernel's version and not on the architecture, so one
//! guest of each version runs them.

#[path = "../host/sleepers.rs"]
mod sleepers;
#[path = "../host/table.rs"]
mod table;

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;
use slicestat_tests::{CpuLimit, Watch, Workload, assert_near, command, outcome, run, signal, wait_until};

#[test]
fn a_thread_that_execs_keeps_its_account() {
    let steps =
        "workload fork [ name main spin 20 thread [ name side spin 50 exec workload name after spin 100 ] ] audit";
    let (report, audit) = run("--by thread", steps);
    let [main, side, after] = ["main", "side", "after"].map(|name| report.row("name", name));
    assert!(
        side.get("cpu_ns") >= 50e6 && after.get("cpu_ns") >= 100e6 && after["tid"] == main["tid"].as_u64().unwrap(),
        "{}",
        report.0
    );
    // The task that is left has the side thread's own time, and none of the main thread's.
    let kernels_ns = serde_json::from_str::<Value>(&audit).unwrap()["runtime_ns"].as_f64().unwrap();
    assert_eq!(side.get("cpu_ns") + after.get("cpu_ns"), kernels_ns);
    report.rows().for_each(|row| row.assert_histograms_agree());
}

/// A kprobe of the kernel's own tells where each new task lies.
#[test]
fn tasks_at_one_address_are_not_merged() {
    const TRACING: &str = "/sys/kernel/tracing";
    let write = |file, text: &str| fs::write(format!("{TRACING}/{file}"), text).unwrap();
    assert_eq!(outcome(&mut command(&format!("mount -t tracefs tracefs {TRACING}"))).status, 0);
    let mut parent = Workload::start("pin 0 say repeat 300 [ hear fork [ name child spin 0.2 ] audit sleep 10 ]");
    let watch = Watch::start(&format!("-p {}", parent.pid()));
    write("kprobe_events", "p:born wake_up_new_task task=$arg1:x64");
    write("events/kprobes/born/filter", &format!("common_pid == {}", parent.pid()));
    write("events/kprobes/born/enable", "1");
    // No account is read before its task's address has gone to another.
    signal(watch.pid(), libc::SIGSTOP);
    let mut children = Vec::new();
    wait_until("addresses have been used again", || {
        parent.tell();
        children.push(serde_json::from_str::<Value>(&parent.listen()).unwrap());
        let trace = fs::read_to_string(format!("{TRACING}/trace")).unwrap();
        let addresses: Vec<_> = trace.lines().filter_map(|line| Some(line.split_once("task=")?.1)).collect();
        addresses.len() >= BTreeSet::from_iter(&addresses).len() + 5
    });
    write("events/kprobes/born/enable", "0");
    write("kprobe_events", "");
    outcome(&mut command(&format!("umount {TRACING}")));
    signal(watch.pid(), libc::SIGCONT);
    let report = watch.stop();
    for child in children {
        let row = report.row("pid", child["pid"].clone());
        assert_eq!(row.get("cpu_ns"), child["runtime_ns"].as_f64().unwrap());
        row.assert_histograms_agree();
    }
}

#[test]
fn processes_are_not_merged_when_pids_wrap() {
    const PID_MAX: &str = "/proc/sys/kernel/pid_max";
    let before = fs::read(PID_MAX).unwrap();
    // Pids wrap to 300, so this leaves 50 of them. The kernel allows no fewer than 8 pids per possible CPU.
    fs::write("/proc/sys/kernel/ns_last_pid", "300").unwrap();
    fs::write(PID_MAX, "350").unwrap();
    let (report, audit) = run("", "workload repeat 60 [ fork [ name child sleep 1 ] audit ]");
    fs::write(PID_MAX, before).unwrap();
    let key = |pid: &Value, switches: &Value| [pid, switches].map(|number| number.as_u64().unwrap());
    let children = audit.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let rows = || report.rows().filter(|row| row["name"] == "child");
    let mut theirs: Vec<_> = children.map(|child| key(&child["pid"], &child["voluntary_switches"])).collect();
    let mut ours: Vec<_> = rows().map(|row| key(&row["pid"], &row["metrics"]["voluntary_switches"])).collect();
    theirs.sort_unstable();
    ours.sort_unstable();
    assert_eq!(ours, theirs);
    assert!(ours.windows(2).any(|pair| pair[0][0] == pair[1][0]), "no pid was used twice");
    // Samples that add up to a task's own times cannot exceed its age.
    rows().for_each(|row| row.assert_histograms_agree());
}

#[test]
fn throttled_time_is_the_cpu_controllers() {
    let limit = CpuLimit::create(20);
    let mut workload = Workload::start(&format!("say hear {} spin 70 sleep 200 say hear", limit.join()));
    let watch = Watch::start(&format!("--by cgroup -p {}", workload.pid()));
    workload.tell();
    workload.listen();
    // The two readings differ only if the cgroup is throttled once more as its last task ends.
    let before_exit_ns = limit.throttled_ns();
    workload.finish();
    let throttled_ns = watch.finish()[0].row("cgroup", &*limit.cgroup.path).get("throttled_ns");
    assert_near("throttled_ns", throttled_ns, throttled_ns.clamp(before_exit_ns, limit.throttled_ns()), 0.01);
    assert!(before_exit_ns > 100e6);
}
