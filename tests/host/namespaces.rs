//! Tests that slicestat gives the same figures and marks inside any kind of namespace.

use std::process::Command;

use slicestat_tests::{Cgroup, Report, Sandbox, Watch, Workload, command, measured, mount_point, unshared};

#[test]
fn a_command_has_the_same_figures_and_marks_in_every_namespace() {
    let sandbox = Sandbox::prepare(
        "cp $(which caller) $(which collects) .; echo '$1/caller 10; $1/collects 7 $1/libpython3.so; rm $1/libpython3.so' > both",
    );
    let arguments =
        sandbox.expand("run --format json -m gc --probe calls=uprobe:@/caller:caller::serve -- sh @/both @");
    let measure = |options| {
        let (report, _) = measured(&mut unshared(options, "true", &arguments));
        let partial = report["total"]["estimated"].as_object().unwrap().iter().filter(|(_, it)| it["how"] == "partial");
        let partial: Vec<_> = partial.map(|(name, _)| name.clone()).filter(|name| !name.starts_with("wait")).collect();
        let unavailable: Vec<_> = report["unavailable"].as_object().unwrap().keys().cloned().collect();
        (["calls", "gc_count"].map(|name| report.total().get(name)), report.rows().count(), partial, unavailable)
    };
    let outside = measure("");
    assert_eq!((outside.0, outside.2.len()), ([100.0, 14.0], 0));
    let kinds = [
        "--time --fork --monotonic 1000000 --boottime 2000000",
        "--time --fork --monotonic -1",
        "--time --monotonic 1000000",
        "--pid --fork --mount-proc",
        "--pid --fork",
        "--cgroup --uts --ipc --net",
    ];
    for options in kinds {
        assert_eq!(measure(options), outside, "unshare {options}");
    }
}

/// The kernel programs note the exit by the host's clock. With that far behind its own, a report would end when
/// slicestat noticed the exit.
#[test]
fn in_a_time_namespace_a_commands_report_ends_at_its_exit() {
    for offset in ["1000000", "-1"] {
        // The outer shell keeps `unshare` from stopping with slicestat.
        let mut command = command(&format!("unshare --time --fork --monotonic {offset} sh -c"));
        let script = "(sleep 1; kill -CONT $PPID) & kill -STOP $PPID";
        let (report, _) = measured(command.arg(format!("slicestat run --format json -- sh -c '{script}'; exit")));
        assert!(report.duration_ns() < 0.9e9, "{} ns with an offset of {offset} s", report.duration_ns());
    }
}

/// As in a container that shares the host's pids, and sees only its own cgroup.
#[test]
fn in_a_cgroup_namespace_a_neighbour_outside_it_is_still_a_neighbour() {
    let [own, other, container] = [(); 3].map(|()| Cgroup::create());
    let start = |cgroup: &Cgroup| Workload::start(&format!("{} nice -15 pin 0 say spin 60000", cgroup.join()));
    let [victim, sibling, neighbour] = [&own, &own, &other].map(start);
    let (tree, file) = (mount_point(None).unwrap(), tempfile::NamedTempFile::new().unwrap());
    let (tree, file) = (tree.display(), file.path().display());
    let arguments = format!("watch -v --format json --delays -d 500ms -p {} --record {file} --force", victim.pid());
    let inner = unshared("--cgroup", &format!("umount {tree}; mount -t cgroup2 none {tree}"), &arguments);
    let mut command = Command::new("workload");
    command.args(container.join().split(' ')).args(["exec", "unshare"]).args(inner.get_args());
    let live = Watch::spawn(&mut command).finish().remove(0);
    let recorded = slicestat_tests::outcome(&mut slicestat_tests::slicestat(&format!("report {file} --format json")));
    for report in [live, Report::parse(&recorded.stdout)] {
        let delays = report["delays"].as_array().unwrap();
        let relation =
            |of: &Workload| &delays.iter().find(|delay| delay["culprit"]["pid"] == of.pid()).unwrap()["relation"];
        assert!(report.row("pid", victim.pid())["cgroup"].is_null());
        assert_eq!([&sibling, &neighbour].map(relation), ["same_cgroup", "neighbour"]);
    }
}
