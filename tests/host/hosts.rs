//! Tests that on a restricted or unusual host slicestat either works, or names the obstacle and its fix.

use std::process::Command;

use serde_json::Value;
use slicestat_tests::{
    CAP_BPF, CAP_PERFMON, Cgroup, Confine, Row, Scratch, assert_diagnosed, assert_near, assert_stopped, measured,
    mount_point, outcome, slicestat, unshared, without_kernel_field,
};

const AUDITED: &str = "workload fork [ spin 20 touch 500 ] audit";
const FAULTS: &str = "--define faults=event(page-faults)";

fn confined(confine: impl Fn(&mut Command) -> &mut Command) -> impl Fn(&str) -> Command {
    move |arguments| {
        let mut command = slicestat(arguments);
        confine(&mut command);
        command
    }
}

/// Checks the child's CPU time against `wait4`, by the pid that its parent knew. Gives the report and its row.
#[track_caller]
fn assert_works(command: impl Fn(&str) -> Command, options: &str) -> (Value, Value) {
    let (report, audit) = measured(&mut command(&format!("run --format json {options} -- {AUDITED}")));
    let child: Value = serde_json::from_str(&audit).unwrap();
    let row = report.row("pid", child["pid"].clone());
    assert_near("cpu_ns", row.get("cpu_ns"), child["cpu_ns"].as_f64().unwrap(), 0.1);
    (report.0.clone(), row.0.clone())
}

#[test]
fn missing_capabilities_are_named() {
    assert_stopped(confined(|it| it.as_nobody(&[])), &["lacks CAP_BPF and CAP_PERFMON;", "sudo"]);
    assert_stopped(confined(|it| it.as_nobody(&[CAP_BPF])), &["lacks CAP_PERFMON;"]);
    assert_stopped(confined(|it| it.as_nobody(&[CAP_PERFMON])), &["lacks CAP_BPF;"]);
}

#[test]
fn two_capabilities_are_enough() {
    let command = confined(|it| it.as_nobody(&[CAP_BPF, CAP_PERFMON]));
    assert_works(&command, "--delays -m io_wait_ns");
    assert_diagnosed(command, "ok", &["they saw this process switch"]);
}

#[test]
fn a_user_namespace_is_named() {
    assert_stopped(|arguments| unshared("--map-root-user", "true", arguments), &["user namespace"]);
}

#[test]
fn a_seccomp_filter_is_named_and_costs_only_what_it_refuses() {
    for errno in [libc::EPERM, libc::ENOSYS] {
        assert_stopped(confined(|it| it.refusing(libc::SYS_bpf, errno)), &["seccomp filter refuses bpf()"]);
    }
    let command = confined(|it| it.refusing(libc::SYS_perf_event_open, libc::EPERM));
    let (report, _) = assert_works(&command, FAULTS);
    assert!(report["unavailable"]["faults"].as_str().unwrap().contains("seccomp"), "{}", report["unavailable"]);
    assert_diagnosed(command, "limited", &["seccomp filter refuses perf_event_open()"]);
}

#[test]
fn missing_btf_and_missing_sysfs_are_named() {
    let hiding = |folder| move |arguments: &str| unshared("", &format!("mount -t tmpfs none {folder}"), arguments);
    assert_stopped(hiding("/sys/kernel/btf"), &["/sys/kernel/btf/vmlinux", "CONFIG_DEBUG_INFO_BTF"]);
    let doctor = outcome(&mut hiding("/sys/kernel/btf")("doctor")).stdout;
    assert!(doctor.starts_with("failed  kernel"), "{doctor}");
    assert_stopped(hiding("/sys"), &["sysfs"]);
}

/// Without CONFIG_FAIR_GROUP_SCHED, nothing leads from a task to its run queue.
#[test]
fn without_group_scheduling_sleeps_and_cpus_are_measured_and_delays_are_unavailable() {
    let scratch = Scratch::default();
    let measure = |options: &str, command: &str| {
        measured(&mut without_kernel_field("cfs_rq", &scratch, &format!("run --format json {options} -- {command}"))).0
    };
    let report = measure(
        "--delays -m io_wait_ns",
        &format!("dd if=/dev/zero of={} count=200 oflag=dsync", scratch.path("file")),
    );
    assert!(
        report["delays"].is_null() && report["unavailable"]["delays"].as_str().unwrap().contains("FAIR_GROUP_SCHED")
    );
    let [io_wait_ns, blocked_ns] = ["io_wait_ns", "blocked_ns"].map(|name| report.total().get(name));
    assert!((0.2 * blocked_ns..=blocked_ns).contains(&io_wait_ns), "{io_wait_ns} ns of I/O in {blocked_ns} ns blocked");
    let report = measure("-C 1", "workload pin 0 spin 100 pin 1 spin 50 exec true");
    assert_near("cpu_ns", report.total().get("cpu_ns"), 55e6, 0.3);
    report.rows().for_each(Row::assert_histograms_agree);
}

#[test]
fn a_low_soft_limit_on_files_is_raised_but_not_for_the_command() {
    let command = confined(|it| it.with_file_limits(20, 4096));
    let (_, row) = assert_works(&command, &format!("{FAULTS} --counters sampled"));
    assert!(row["metrics"]["faults"].is_number(), "{row}");
    assert_eq!(outcome(command("run -- sh -c").arg("ulimit -Sn")).stdout, "20\n");
}

#[test]
fn a_low_hard_limit_on_files_is_named_with_one_that_is_enough() {
    let limited = |limit| confined(move |it| it.with_file_limits(limit, limit));
    assert_stopped(limited(30), &["hard limit on open files, 30,", "ulimit -Hn"]);
    let advice =
        |message: &str| message.split("raise it to ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap();
    let events = ["page-faults", "minor-faults", "major-faults", "cs", "migrations", "task-clock", "cpu-clock"];
    let defines: String = events.iter().zip(0..).map(|(event, n)| format!(" --define e{n}=event({event})")).collect();
    let options = format!("--counters sampled --delays {defines}");

    let for_programs = advice(&outcome(&mut limited(30)(&format!("run {options} -- true"))).stderr);
    let (report, _) = assert_works(limited(for_programs), &options);
    let reason = report["unavailable"]["e0"].as_str().unwrap();
    assert!(reason.contains("is too low for 7 events on"), "{reason}");
    let (_, row) = assert_works(limited(advice(reason)), &options);
    assert!(row["metrics"]["e0"].is_number(), "{row}");
}

#[test]
fn an_event_is_counted_on_each_cpu() {
    let (report, _) = slicestat_tests::run(&format!("--by cpu {FAULTS}"), "workload pin 0 touch 5000 pin 1 touch 9000");
    for (cpu, pages) in [(0, 5000.0), (1, 9000.0)] {
        assert_near("faults", report.row("cpu", cpu).get("faults"), pages, 0.05);
    }
}

#[test]
fn in_a_pid_namespace_ids_and_tasks_are_those_seen_from_there() {
    for options in ["--pid --fork --mount-proc", "--pid --fork"] {
        let (_, row) = assert_works(|arguments| unshared(options, "true", arguments), "");
        assert!(row["pid"].as_u64().unwrap() < 20, "{row}");
    }
    let inside = |arguments: &str| unshared("--pid --fork --mount-proc", "true", arguments);
    let report = slicestat_tests::Report::parse(&outcome(&mut inside("watch -d 100ms --format json")).stdout);
    assert_eq!(report["scope"]["kind"], "pid_namespace");
    assert_eq!(report.rows().map(|row| row["pid"].as_u64()).collect::<Vec<_>>(), [Some(1)]);
    assert_diagnosed(inside, "limited", &["pid namespace", "hostPID"]);
}

#[test]
fn in_a_cgroup_namespace_paths_are_those_of_the_widest_mount() {
    let (cgroup, tree) = (Cgroup::create(), mount_point(None).unwrap());
    let (container, own) = (cgroup.child("container"), tempfile::tempdir().unwrap());
    let (tree, own) = (tree.display(), own.path().display());
    let path_after = |mounting: &str| {
        let command = |arguments: &str| {
            let inner = unshared("--cgroup", mounting, arguments);
            let mut command = Command::new("workload");
            command.args(container.join().split(' ')).args(["exec", "unshare"]).args(inner.get_args());
            command
        };
        assert_works(command, "").1["cgroup"].clone()
    };
    assert_eq!(path_after(&format!("umount {tree}; mount -t cgroup2 none {own}")), "/");
    assert_eq!(path_after(&format!("mount -t cgroup2 none {own}")), *container.path);
    assert_eq!(path_after(&format!("mount -t tmpfs none {tree}; mount -t cgroup2 none {own}")), "/");
}

#[test]
fn without_a_v2_tree_only_cgroups_are_missing() {
    let tree = mount_point(None).unwrap();
    for hide in ["umount", "mount -t tmpfs none"] {
        let command = |arguments: &str| unshared("", &format!("{hide} {}", tree.display()), arguments);
        let (report, row) = assert_works(command, "");
        assert!(row["cgroup"].is_null() && report["unavailable"]["cgroup"].is_string(), "{report}");
        for options in ["--by cgroup", "--cgroup /"] {
            let ended = outcome(&mut command(&format!("watch -d 1ms {options}")));
            assert!(ended.status == 2 && ended.stderr.contains("mount -t cgroup2"), "{ended:?}");
        }
        assert_diagnosed(command, "limited", &["no cgroup v2 tree"]);
    }
}
