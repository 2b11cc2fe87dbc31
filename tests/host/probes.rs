//! `--probe`, against programs whose calls are known.

mod debug_files;
mod unseen;

use std::collections::HashSet;

use slicestat_tests::{Report, Sandbox, Watch, Workload, command, outcome};

const CALLER: &str = "cp $(which caller) .";
const SHAPES: &str = "g++ -o shapes $SOURCES/shapes.cpp";
const CALLS: &str = "--by thread --probe calls=uprobe:@/caller:caller::serve";

#[track_caller]
fn assert_split_by_thread(report: &Report, metric: &str, unit: f64) {
    assert_eq!(report.total().get(metric), 10.0 * unit);
    assert!(report.total()["estimated"].get(metric).is_none());
    for share in 1..=4 {
        assert_eq!(report.row("name", format!("caller-{share}")).get(metric), f64::from(share) * unit);
    }
}

#[test]
fn calls_are_counted_exactly_by_thread_and_their_cost_is_told() {
    let options = format!("{CALLS} --define ns_per_call=cpu_ns/calls");
    let (report, _) = Sandbox::prepare(CALLER).run(&options, "@/caller 10000");
    assert_split_by_thread(&report, "calls", 10_000.0);
    assert_eq!(report.total().get("ns_per_call"), report.total().get("cpu_ns") / 100_000.0);
    assert!(report["notes"].to_string().contains("The probes cost about"), "{}", report["notes"]);
}

#[test]
fn a_tracepoint_works_without_tracefs_and_mounts_nothing() {
    let sandbox = Sandbox::prepare(
        "echo 'while umount /sys/kernel/tracing; do :; done 2>/dev/null
               slicestat run --format json --by thread \\
                   --probe asked=tracepoint:syscalls:sys_enter_getpgid -- sh -c \"caller 100; cat /proc/mounts\"' > test",
    );
    let ended = outcome(&mut sandbox.command("unshare --mount sh @/test"));
    assert!(!ended.stdout.contains("/sys/kernel/tracing") && ended.stdout.contains("proc"), "{ended:?}");
    let report = Report::parse(&ended.stderr);
    assert_eq!(report.row("name", "caller-3").get("asked"), 300.0);
}

#[test]
fn with_a_pid_no_other_process_gets_a_breakpoint() {
    let sandbox = Sandbox::prepare(CALLER);
    let [chosen, other] = [(); 2].map(|()| Workload::spawn(&mut sandbox.command("@/caller 100")));
    let watch = Watch::start(&sandbox.expand(&format!("{CALLS} -p {}", chosen.pid())));
    // A breakpoint takes a private copy of a page of code.
    let has_breakpoint = |workload: &Workload| {
        let smaps = std::fs::read_to_string(format!("/proc/{}/smaps", workload.pid())).unwrap();
        let mut code = smaps.lines().skip_while(|line| !(line.contains("r-xp") && line.ends_with("/caller")));
        !code.find(|line| line.starts_with("Anonymous:")).expect("a mapping of the code").ends_with(" 0 kB")
    };
    assert_eq!([&chosen, &other].map(has_breakpoint), [true, false]);
    other.finish();
    chosen.finish();
    assert_split_by_thread(&watch.finish()[0], "calls", 100.0);
}

#[test]
fn a_later_child_of_a_chosen_process_is_counted_and_marked() {
    let sandbox = Sandbox::prepare(&format!("{CALLER}; echo 'echo; read go; $1/caller 100; true' > parent"));
    let mut parent = Workload::spawn(&mut sandbox.command("sh @/parent @"));
    let mut watch = Watch::start(&sandbox.expand(&format!("{CALLS} -i 100ms -p {}", parent.pid())));
    parent.tell();
    parent.listen();
    while watch.next_report().total()["estimated"]["calls"]["how"] != "partial" {}
    parent.finish();
    assert_eq!(watch.finish().iter().map(|report| report.total().get("calls")).sum::<f64>(), 1000.0);
}

#[test]
fn children_raise_the_soft_limit_on_files_and_a_warning_names_the_hard_one() {
    const CHILDREN: usize = 24;
    /// Enough for what a report opens, and not for every child's probe.
    const FREE_FILES: usize = 12;
    let parent =
        format!("echo; read go; for _ in $(seq {CHILDREN}); do sleep 60 & all=$all\\ $!; done; read go; kill $all");
    let sandbox = Sandbox::prepare(&format!("{CALLER}; echo '{parent}' > parent"));
    let said_with_room_for = |more_files: usize| {
        let mut parent = Workload::spawn(&mut sandbox.command("sh @/parent"));
        let mut watch = Watch::start(&sandbox.expand(&format!("{CALLS} -i 100ms -p {}", parent.pid())));
        // By its first report it has opened all that it keeps open.
        watch.next_report();
        let soft = std::fs::read_dir(format!("/proc/{}/fd", watch.pid())).unwrap().count() + FREE_FILES;
        let limit = format!("prlimit --pid {} --nofile={soft}:{}", watch.pid(), soft + more_files);
        assert_eq!(outcome(&mut command(&limit)).status, 0);
        parent.tell();
        let mut children = HashSet::new();
        while children.len() < CHILDREN {
            let report = watch.next_report();
            children.extend(report.rows().filter(|row| row["name"] == "sleep").map(|row| row["pid"].as_u64()));
        }
        parent.finish();
        let ended = watch.outcome();
        assert_eq!(ended.status, 0, "{ended:?}");
        ended.stderr
    };
    let [roomy, tight] = [100, 0].map(said_with_room_for);
    assert!(!roomy.contains("could not be probed"), "{roomy}");
    assert_eq!(tight.matches("a new process could not be probed").count(), 1, "{tight}");
    assert!(tight.contains("ulimit -Hn"), "{tight}");
}

#[test]
fn overloads_add_up_and_a_usdt_probe_sets_its_semaphore() {
    let (report, _) = Sandbox::prepare(SHAPES).run(
        "--probe both=uprobe:@/shapes:geo::area --probe square=uprobe:@/shapes:geo::area(int) \
         --probe circle=uprobe:@/shapes:_ZN3geo4areaEd --probe drawn=usdt:@/shapes:shapes:drawn",
        "@/shapes",
    );
    let counts = ["both", "square", "circle", "drawn"].map(|name| report.total().get(name));
    assert_eq!(counts, [43.0, 3.0, 40.0, 500.0]);
}

#[test]
fn a_stripped_go_function_counts_once_though_its_stack_grows() {
    let sandbox = Sandbox::prepare(crate::gc::GO.prepare);
    let (report, _) = sandbox.run("--probe calls=uprobe:@/program:main.descend", "@/program 0");
    assert_eq!(report.total().get("calls"), 10_000.0);
}

#[test]
fn a_bad_probe_is_refused_with_its_cause_before_the_command_runs() {
    let sandbox = Sandbox::prepare(&format!(
        "{SHAPES}; strip -o stripped shapes; head -c 5000 shapes > cut; mkfifo pipe
         echo '#!/bin/sh' > script; cp shapes foreign
         printf '\\363' | dd of=foreign bs=1 seek=18 conv=notrunc"
    ));
    let nine: String = (1..9).map(|index| format!(" --probe p{index}=uprobe:@/shapes:main")).collect();
    for (probe, expected) in [
        ("uprobe:@/shapes:geo::aera", "no function `geo::aera`, or it was inlined everywhere; nearest: `geo::area`"),
        ("uprobe:@/stripped:geo::area", "is stripped"),
        ("uprobe:@/shapes:dispatched", "ifunc"),
        ("uprobe:@/shapes:shapes_seen", "as a variable"),
        ("uprobe:@/shapes:__libc_start_main", "only imports"),
        ("uprobe:@/absent:main", "No such file"),
        ("uprobe:@/cut:main", "damaged or truncated"),
        ("uprobe:@/pipe:main", "is not a file"),
        ("uprobe:@/script:main", "is a script"),
        ("uprobe:@/foreign:main", "another architecture"),
        ("usdt:@/shapes:shapes:draw", "nearest: `shapes:drawn`"),
        ("tracepoint:sched:sched_swich", "nearest: `sched:sched_switch`"),
        ("kprobe:do_exit", "not a kind of probe"),
        ("uprobe:@/shapes:main --probe hits=uprobe:@/shapes:main", "hits"),
        ("uprobe:@/shapes:main --probe cpu_ns=uprobe:@/shapes:main", "cpu_ns"),
        (&format!("uprobe:@/shapes:main {nine}"), "the limit is 8"),
    ] {
        let ended = outcome(&mut sandbox.command(&format!("slicestat run --probe hits={probe} -- echo ran")));
        assert!(ended.status == 2 && ended.stdout.is_empty() && ended.stderr.contains(expected), "{probe}: {ended:?}");
    }
}
