//! `-m gc`, against each runtime's own count.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::Stdio;

use slicestat_tests::{
    Cgroup, Report, Row, Sandbox, Watch, Workload, command, is_in_state, outcome, signal, wait_until,
};

/// A program of `tests/runtimes`, on a private copy of its runtime.
pub struct Runtime {
    pub prepare: &'static str,
    /// It is followed by the number of collections to force.
    command: &'static str,
    pauses_per_collection: f64,
}

const PYTHON: Runtime = Runtime {
    prepare: "cp /usr/bin/python3 program; cp $SOURCES/collect.py .",
    command: "@/program @/collect.py",
    pauses_per_collection: 1.0,
};
const JAVA: Runtime = Runtime {
    prepare: "javac -d . $SOURCES/Collect.java
              home=$(dirname $(dirname $(realpath $(which javac)))); cp -rs $home jdk
              for file in bin/java lib/libjli.so lib/server/libjvm.so; do
                  cp --remove-destination $home/$file jdk/$file
              done",
    command: "@/jdk/bin/java -XX:+UseG1GC -cp @ Collect",
    pauses_per_collection: 1.0,
};
pub const GO: Runtime = Runtime {
    prepare: "GOCACHE=$PWD/cache go build -ldflags=-s -o program $SOURCES/collect.go",
    command: "@/program",
    pauses_per_collection: 2.0,
};
const NODE: Runtime = Runtime {
    prepare: "cp $(which node) program; cp $SOURCES/collect.js .
              for library in $(ldd program | grep -o '/.*/libnode[^ ]*'); do cp $library .; done",
    command: "env LD_LIBRARY_PATH=@ @/program --expose-gc --trace-gc --min-semi-space-size=16 @/collect.js",
    pauses_per_collection: 1.0,
};

/// The runtime's own count when the program was ready, and at its end.
fn own_counts(lines: impl Iterator<Item = impl AsRef<str>>) -> [f64; 2] {
    let mut traced = 0.0;
    for line in lines {
        if let Some(totals) = line.as_ref().strip_prefix("done") {
            let totals: Vec<f64> = totals.split_whitespace().map(|it| it.parse().unwrap()).collect();
            return totals.try_into().unwrap_or([0.0, traced]);
        }
        traced += f64::from(line.as_ref().contains(" ms: "));
    }
    panic!("the program did not finish");
}

/// Lets a program that is ready go on to its end, and gives its own count of collections since.
fn collect(mut program: Workload) -> f64 {
    program.tell();
    let [before, after] = own_counts(std::iter::repeat_with(|| program.listen()));
    program.finish();
    after - before
}

#[track_caller]
fn assert_exact(row: Row, collections: f64) {
    assert_eq!(row.get("gc_count"), collections);
    assert_eq!(row.statistic("gc_pause_ns", "sum"), row.get("gc_ns"));
    assert!(row["estimated"].get("gc_count").is_none(), "{}", row["estimated"]);
}

impl Runtime {
    fn start(&self, sandbox: &Sandbox, collections: u32) -> Workload {
        Workload::spawn(&mut sandbox.command(&format!("{} {collections}", self.command)))
    }

    fn check(&self) {
        let sandbox = Sandbox::prepare(self.prepare);
        self.check_two_at_once_behind_a_script(&sandbox);
        self.check_watch_leaves_the_program_as_it_was(&sandbox);
    }

    fn check_two_at_once_behind_a_script(&self, sandbox: &Sandbox) {
        let script = format!("for n in 12 31; do {} $n > @/$n.out & echo $n $!; done; wait", self.command);
        std::fs::write(sandbox.expand("@/both"), sandbox.expand(&script)).unwrap();
        let (report, started) = sandbox.run("-m gc", "sh @/both");
        assert_eq!(started.lines().count(), 2, "{started}");
        let mut total = 0.0;
        for (forced, pid) in started.lines().map(|line| line.split_once(' ').unwrap()) {
            let output = std::fs::read_to_string(sandbox.expand(&format!("@/{forced}.out"))).unwrap();
            let [_, own] = own_counts(output.lines());
            assert!(own >= forced.parse().unwrap(), "{output}");
            let is_it = |row: &Row| row["pid"] == pid.parse::<u64>().unwrap() && !row["metrics"]["gc_count"].is_null();
            let row = report.rows().find(is_it).unwrap_or_else(|| panic!("{}", report.0));
            assert_exact(row, own);
            // Go may give up a last pause and try again.
            let pauses = row.statistic("gc_pause_ns", "count") / self.pauses_per_collection;
            assert!((own..own + self.pauses_per_collection).contains(&pauses), "{pauses} for {own}");
            assert!((1.0..report.duration_ns()).contains(&row.get("gc_ns")));
            total += own;
        }
        assert_exact(report.total(), total);
    }

    fn check_watch_leaves_the_program_as_it_was(&self, sandbox: &Sandbox) {
        let program = self.start(sandbox, 9);
        let options = format!("-m gc -p {}", program.pid());
        assert_exact(Watch::start(&options).stop().total(), 0.0);
        drop(Watch::start(&options));
        let watch = Watch::start(&options);
        let own = collect(program);
        assert_exact(watch.finish()[0].total(), own);
    }
}

#[test]
fn cpython_counts_as_gc_get_stats() {
    PYTHON.check();
}

#[test]
fn hotspot_counts_as_its_beans() {
    JAVA.check();
}

#[test]
fn go_counts_as_num_gc() {
    GO.check();
}

#[test]
fn go_counts_when_stripped_and_position_independent_by_lld() {
    let flags = "-buildmode=pie -ldflags='-s -linkmode=external -extldflags=-fuse-ld=lld'";
    let (report, output) = Sandbox::prepare(&GO.prepare.replace("-ldflags=-s", flags)).run("-m gc", "@/program 5");
    assert_eq!(own_counts(output.lines()), [0.0, 5.0]);
    assert_exact(report.total(), 5.0);
}

#[test]
fn node_counts_as_trace_gc() {
    NODE.check();
}

#[test]
fn other_hotspot_collectors_count_as_their_pauses() {
    let sandbox = Sandbox::prepare(JAVA.prepare);
    for collector in ["Serial", "Z", "Shenandoah"] {
        let (report, output) = sandbox.run("-m gc", &format!("{} 5", JAVA.command.replace("G1", collector)));
        assert_exact(report.total(), own_counts(output.lines())[1]);
    }
}

#[test]
fn what_cannot_be_seen_is_null_with_the_reason_also_in_a_recording() {
    let sandbox = Sandbox::prepare(&format!(
        "{}; objcopy --remove-section .note.stapsdt program bare
         echo '$1/bare $1/collect.py 3; $1/program $1/collect.py 3' > both",
        PYTHON.prepare
    ));
    for (command, reason) in [("true", "no CPython, HotSpot, Go or Node"), ("@/bare @/collect.py 3", "no USDT probes")]
    {
        let (report, _) = sandbox.run("-m gc", command);
        assert!(report.total().has_null("gc_count"));
        for name in ["gc_count", "gc_ns", "gc_pause_ns"] {
            assert!(report["unavailable"][name].to_string().contains(reason), "{}", report.0);
        }
    }
    sandbox.run("-m gc --record @/recording", "sh @/both @");
    let report =
        Report::parse(&outcome(&mut sandbox.command("slicestat report @/recording -m gc --format json")).stdout);
    let bare = report.row("name", "bare");
    assert!(bare.has_null("gc_count") && bare["histograms"].get("gc_pause_ns").is_none());
    assert!(bare["unavailable"]["gc_count"].to_string().contains("no USDT probes"));
    assert_eq!(report.total().get("gc_count"), report.row("name", "program").get("gc_count"));
    assert_eq!(report.total()["estimated"]["gc_count"]["how"], "partial");
}

#[test]
fn without_cap_sys_admin_only_the_gc_metrics_are_missing() {
    let line = "setpriv --bounding-set -sys_admin,-checkpoint_restore slicestat run -m gc --format json -- true";
    let report = Report::parse(&outcome(&mut command(line)).stderr);
    assert!(report["unavailable"]["gc_count"].to_string().contains("CAP_SYS_ADMIN"), "{}", report.0);
    assert!(report.total().get("cpu_ns") > 0.0);
}

#[test]
fn a_runtime_in_a_container_is_counted_for_its_cgroup() {
    let sandbox = Sandbox::prepare(&format!(
        "{}; mkdir own
         echo 'mount -t tmpfs none $1/own; cp $1/program $1/own; exec $1/own/program $1/collect.py 8' > inside",
        PYTHON.prepare
    ));
    let cgroup = Cgroup::create();
    let program = Workload::spawn(&mut sandbox.command("unshare --mount sh -e @/inside @"));
    cgroup.admit(program.pid());
    let options = format!("-m gc --by cgroup --cgroup {}", cgroup.path);
    assert_exact(Watch::start(&options).stop().total(), 0.0);
    let watch = Watch::start(&options);
    let own = collect(program);
    assert_exact(watch.stop().row("cgroup", &*cgroup.path), own);
}

#[test]
fn watch_marks_a_new_process_as_late_and_counts_it_from_then_on() {
    let (sandbox, cgroup) = (Sandbox::prepare(PYTHON.prepare), Cgroup::create());
    let script = format!("echo $$ > {}/cgroup.procs; exec {} 6", cgroup.folder.display(), PYTHON.command);
    let mut watch = Watch::start(&format!("-m gc -i 100ms --cgroup {}", cgroup.path));
    let program = Workload::spawn(std::process::Command::new("sh").args(["-c", &sandbox.expand(&script)]));
    while watch.next_report().total()["estimated"]["gc_count"]["how"] != "partial" {}
    program.wait_until_still();
    let pid = program.pid();
    while watch.next_report().total().get("switches") > 0.0 {}

    let own = collect(program);
    signal(watch.pid(), libc::SIGINT);
    let reports: Vec<Report> = watch.finish();
    let rows = || reports.iter().flat_map(Report::rows).filter(|row| row["pid"] == pid);
    assert_eq!(rows().map(|row| row.get("gc_count")).sum::<f64>(), own);
    assert!(rows().all(|row| row["estimated"].get("gc_count").is_none()));
}

#[test]
fn a_library_is_found_although_its_event_was_lost() {
    let sandbox = Sandbox::prepare(
        "gcc -o app $SOURCES/forks_then_loads.c; gcc -shared -fPIC -DLIBRARY -o libpython3.so $SOURCES/forks_then_loads.c",
    );
    let mut app = Workload::spawn(&mut sandbox.command("@/app @/libpython3.so"));
    let watch = Watch::start(&format!("-m gc -p {}", app.pid()));
    signal(watch.pid(), libc::SIGSTOP);
    app.tell();
    app.listen();
    signal(watch.pid(), libc::SIGCONT);
    assert_eq!(watch.stop().row("pid", app.pid())["estimated"]["gc_count"]["how"], "partial");
}

#[test]
fn node_lives_when_it_moves_its_code_to_large_pages() {
    let sandbox = Sandbox::prepare(&format!("{}; echo '$@; $@' > twice", NODE.prepare));
    let node = format!("sh -e @/twice {} 3", NODE.command.replace("--expose-gc", "--expose-gc --use-largepages=on"));
    let (report, output) = sandbox.run("-m gc", &node);
    assert_eq!(output.matches("done").count(), 2);
    // Only some builds move their code, and only where the kernel offers large pages.
    match report["unavailable"]["gc_count"].as_str() {
        Some(reason) => assert!(reason.contains("--use-largepages"), "{reason}"),
        None => assert_exact(report.total(), output.matches(" ms: ").count() as f64),
    }
}

#[test]
fn many_short_processes_are_counted_in_full() {
    let script = format!("echo 'for n in $(seq 80); do {} 2; done' > many", PYTHON.command.replace('@', "$1"));
    let sandbox = Sandbox::prepare(&format!("{}; {script}", PYTHON.prepare));
    let (report, output) = sandbox.run("-m gc", "sh @/many @");
    let own = output.lines().filter(|line| line.starts_with("done")).map(|line| own_counts([line].iter())[1]);
    assert_exact(report.total(), own.sum());
}

/// A breakpoint makes the kernel copy a page of a process's code.
fn has_breakpoints(process: &Workload) -> bool {
    let maps = std::fs::read_to_string(format!("/proc/{}/smaps", process.pid())).unwrap();
    let mut is_code_from_file = false;
    maps.lines().any(|line| {
        if line.split(' ').next().is_some_and(|first| first.contains('-')) {
            is_code_from_file = line.contains(" r-xp ") && line.contains('/');
        }
        is_code_from_file && line.starts_with("Anonymous:") && !line.ends_with(" 0 kB")
    })
}

#[test]
fn a_process_outside_the_scope_gets_no_breakpoint() {
    for runtime in [PYTHON, NODE] {
        let (sandbox, cgroup) = (Sandbox::prepare(runtime.prepare), Cgroup::create());
        let (before, inside) = (runtime.start(&sandbox, 1), runtime.start(&sandbox, 1));
        cgroup.admit(inside.pid());
        let _watch = Watch::start(&format!("-m gc --cgroup {}", cgroup.path));
        let _run = Workload::spawn(&mut sandbox.command(&format!("slicestat run -m gc -- {} 1", runtime.command)));
        let after = runtime.start(&sandbox, 1);
        assert_eq!([&before, &inside, &after].map(has_breakpoints), [false, true, false]);
    }
}

#[test]
fn a_file_system_is_let_go_when_its_last_runtime_ends() {
    let sandbox = Sandbox::prepare(&format!(
        "{}; mkdir disk
         echo 'cd $1; mount -t tmpfs none disk; cp program disk; disk/program collect.py 3
               for try in $(seq 200); do umount disk 2>/dev/null && exit; sleep 0.1; done; exit 1' > script",
        PYTHON.prepare
    ));
    let (report, output) = sandbox.run("-m gc", "unshare --mount sh -e @/script @");
    assert_exact(report.total(), own_counts(output.lines())[1]);
}

#[test]
fn a_hooked_file_is_unhooked_before_it_is_overwritten() {
    // Without inlining, the functions are at other offsets.
    let sandbox = Sandbox::prepare(&format!(
        "{}; GOCACHE=$PWD/cache go build -gcflags=all=-l -o next $SOURCES/collect.go
         echo 'cd $1; ./program 3; cp next program; ./program 4' > script",
        GO.prepare
    ));
    let (report, output) = sandbox.run("-m gc", "sh -e @/script @");
    assert_eq!(output, "ready\ndone 0 3\nready\ndone 0 4\n");
    assert_exact(report.total(), 7.0);
}

#[test]
fn a_parent_that_minds_stops_sees_none() {
    let sandbox = Sandbox::prepare(&format!("{}; echo 'set -m; \"$@\"; echo $?' > job", PYTHON.prepare));
    for parent in ["runuser -u root --", "bash @/job"] {
        let (_, output) = sandbox.run("-m gc", &format!("{parent} {} 3", PYTHON.command));
        assert!(output.contains("done") && !output.contains("147"), "{parent}: {output}");
    }
}

#[test]
fn a_held_process_goes_on_when_slicestat_is_killed() {
    let sandbox = Sandbox::prepare("cp /bin/echo .; echo 'echo $$; read go; exec $1/echo released' > script");
    let mut command = sandbox.command("slicestat run -m gc -- sh @/script @");
    let mut slicestat = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut output, mut pid) = (BufReader::new(slicestat.stdout.take().unwrap()), String::new());
    output.read_line(&mut pid).unwrap();
    let is_stopped = |task: &str| is_in_state(task.parse().unwrap(), 'T');

    signal(slicestat.id(), libc::SIGSTOP);
    let threads = || std::fs::read_dir(format!("/proc/{}/task", slicestat.id())).unwrap().flatten();
    wait_until("slicestat has stopped", || threads().all(|task| is_stopped(task.file_name().to_str().unwrap())));
    slicestat.stdin.as_ref().unwrap().write_all(b"\n").unwrap();
    wait_until("the command is held", || is_stopped(pid.trim()));
    slicestat.kill().unwrap();
    slicestat.wait().unwrap();

    let mut rest = String::new();
    output.read_to_string(&mut rest).unwrap();
    assert_eq!(rest, "released\n");
}
