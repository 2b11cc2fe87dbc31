//! With 4 of 128 possible CPUs: changes to the whole machine that need no PMU.

use std::fs;
use std::process::Command;

use slicestat_tests::{
    Cgroup, Sandbox, Watch, Workload, assert_diagnosed, assert_near, outcome, run, set_cpu_online, unshared,
};

#[test]
fn few_cpus_with_gaps_in_their_ids_are_all_counted() {
    assert_eq!(fs::read_to_string("/sys/devices/system/cpu/possible").unwrap(), "0-127\n");
    let set_middle = |online| [1, 2].map(|cpu| set_cpu_online(cpu, online));
    set_middle(false);
    let work = "workload pin 0 touch 5000 pin 3 touch 10000";
    let (report, _) = run("--by cpu --define faults=event(page-faults)", work);
    set_middle(true);
    assert_eq!(report.rows().count(), 2);
    for (cpu, pages) in [(0, 5000.0), (3, 10_000.0)] {
        for metric in ["page_faults", "faults"] {
            assert_near(metric, report.row("cpu", cpu).get(metric), pages, 0.05);
        }
    }
}

#[test]
fn a_step_of_the_wall_clock_changes_no_duration() {
    let uptime_ns =
        || 1e9 * fs::read_to_string("/proc/uptime").unwrap().split(' ').next().unwrap().parse::<f64>().unwrap();
    let mut watch = Watch::start("-i 500ms");
    watch.next_report();
    let (began_ns, mut covered_ns) = (uptime_ns(), 0.0);
    for year in ["2040", "2001"] {
        assert_eq!(outcome(Command::new("date").args(["-us", &format!("{year}-06-01 12:00")])).status, 0);
        // The interval that is under way began before the step.
        let is_after = |report: slicestat_tests::Report| {
            covered_ns += report.duration_ns();
            report["start"].as_str().unwrap().starts_with(year)
        };
        assert!(std::iter::repeat_with(|| watch.next_report()).take(20).any(is_after));
    }
    assert_near("the time covered", covered_ns, uptime_ns() - began_ns, 0.5);
}

#[test]
fn a_v1_tree_is_not_taken_for_the_v2_tree() {
    let v1 = tempfile::tempdir().unwrap();
    let mount = |arguments: &[&str]| {
        assert_eq!(outcome(Command::new(arguments[0]).args(&arguments[1..]).arg(v1.path())).status, 0)
    };
    mount(&["mount", "-t", "cgroup", "-o", "none,name=test", "none"]);
    let cgroup = Cgroup::create();
    let watch = Watch::start("--by cgroup");
    // Each tree numbers its own cgroups, so some of these have the ids of v2's.
    (0..300).for_each(|number| fs::create_dir(v1.path().join(format!("v1-{number}"))).unwrap());
    let later = cgroup.child("later");
    Workload::start(&format!("join {}/v1-0 {} spin 200 say", v1.path().display(), later.join())).finish();
    let report = watch.stop();
    assert_near(
        "cpu_ns",
        report.row("cgroup", &*later.path).get("cpu_ns"),
        1e3 * later.cpu_stat("usage_usec").unwrap(),
        0.1,
    );
    assert!(!report.to_string().contains("v1-"), "{}", report.0);
    assert_diagnosed(|arguments| unshared("", "umount /sys/fs/cgroup", arguments), "limited", &["no cgroup v2 tree"]);
    mount(&["umount"]);
}

/// Only where every process is in scope is a file hooked for all of them.
#[test]
fn a_runtime_in_four_overlay_mounts_is_hooked_once() {
    let sandbox = Sandbox::prepare(
        "insmod /modules/overlay.ko*; mkdir image empty; cp $(which collects) image
         for n in 1 2 3 4; do mkdir $n; mount -t overlay -o lowerdir=image:empty overlay $n; done",
    );
    let start = |n| Workload::spawn(&mut sandbox.command(&format!("@/{n}/collects {n}")));
    let programs = [1, 2, 3, 4].map(start);
    let watch = Watch::start("-m gc");
    let infos = fs::read_dir(format!("/proc/{}/fdinfo", watch.pid())).unwrap();
    let infos = infos.filter_map(|entry| fs::read_to_string(entry.ok()?.path()).ok());
    assert_eq!(infos.filter(|info| info.contains("link_type:\tperf")).count(), 2);
    let pids = programs.each_ref().map(Workload::pid);
    programs.into_iter().for_each(Workload::finish);
    let report = watch.stop();
    assert_eq!(pids.map(|pid| report.row("pid", pid).get("gc_count")), [1.0, 2.0, 3.0, 4.0]);
    assert_eq!(outcome(&mut sandbox.command("umount @/1 @/2 @/3 @/4")).status, 0);
}
