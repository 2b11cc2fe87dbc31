//! `--trace`, read by Perfetto's own classes, against `perf sched` and the accounts.

mod decoded;

use std::collections::BTreeSet;
use std::process::Command;
use std::time::SystemTime;

use slicestat_tests::{
    Report, Scratch, Watch, Workload, assert_near, measured, outcome, signal, slicestat, undisturbed, unshared,
};

use self::decoded::{Decoded, number};

const OTHER_TENANTS: u64 = 1 << 22;

/// Two threads that share a CPU, and run, wait and sleep for a good while each. The kernel's accounts take the time
/// from a wake-up to the switch for running, so the sleeps are few.
const RIVALS: &str = "workload pin 0 thread [ name first repeat 3 [ spin 70 sleep 40 ] ] \
    fork [ name second repeat 3 [ spin 60 doze poll 50 ] ]";

#[derive(Debug, PartialEq)]
struct Switch {
    cpu: u64,
    prev: u64,
    state: char,
    next: u64,
}

/// The switches of `perf script -F cpu,time,event,trace`, with their times in nanoseconds.
fn perf_switches(script: &str) -> Vec<(Switch, u64)> {
    let parse = |line: &str| {
        let field = |key| Some(line.split_once(key)?.1.split(' ').next().unwrap());
        let mut digits =
            line.split_whitespace().map(|word| word.replace(|c: char| !c.is_ascii_digit(), "").parse().ok());
        let (cpu, time_ns) = (digits.next()??, digits.next()??);
        let state = field(" prev_state=")?.chars().next().map(|state| if state == 'Z' { 'X' } else { state })?;
        let [prev, next] = [" prev_pid=", " next_pid="].map(|key| field(key).unwrap().parse().unwrap());
        Some((Switch { cpu, prev, state, next }, time_ns))
    };
    script.lines().filter_map(parse).collect()
}

/// How many of a thread's sleeps have no wake-up in that script. Some kernels keep an event from every tracer.
fn unreported_wakeups(script: &str, switches: &[Switch], tid: u64) -> usize {
    let sleeps = switches.iter().filter(|it| it.prev == tid && matches!(it.state, 'S' | 'D'));
    let wakeups =
        script.lines().filter(|line| line.contains("sched_waking:") && line.contains(&format!(" pid={tid} ")));
    sleeps.count().saturating_sub(wakeups.count())
}

fn our_switches(file: &Decoded) -> Vec<(Switch, u64)> {
    let switches = file.events.iter().filter(|event| event["sched_switch"].is_object()).map(|event| {
        let [prev, state, next] = ["prev_pid", "prev_state", "next_pid"].map(|key| number(&event["sched_switch"][key]));
        let state = "RSDTtX".chars().nth(state.checked_ilog2().map_or(0, |bit| bit as usize + 1)).unwrap();
        (Switch { cpu: number(&event["cpu"]), prev, state, next }, number(&event["timestamp"]))
    });
    switches.collect()
}

#[test]
fn the_file_has_the_switches_that_perf_sched_records() {
    let folder = Scratch::default();
    let script = format!(
        "mountpoint -q /sys/kernel/tracing || mount -t tracefs none /sys/kernel/tracing
        perf sched record -k CLOCK_MONOTONIC -N -B -o perf.data -- slicestat run --trace trace -- {RIVALS} >&2
        perf script -i perf.data --ns -F cpu,time,event,trace"
    );
    let before = SystemTime::now();
    let ended = outcome(Command::new("unshare").args(["-m", "sh", "-ec", &script]).current_dir(folder.path(".")));
    assert_eq!(ended.status, 0, "{}", ended.stderr);
    let file = Decoded::open(&folder.path("trace"));
    for tid in ["first", "second"].map(|name| file.tid(name)) {
        let [(ours, our_times), (perfs, perf_times)] = [our_switches(&file), perf_switches(&ended.stdout)].map(|all| {
            all.into_iter().filter(|(it, _)| it.prev == tid || it.next == tid).unzip::<_, _, Vec<_>, Vec<_>>()
        });
        let timers = 3_usize.saturating_sub(unreported_wakeups(&ended.stdout, &perfs, tid));
        // Where another thread of the machine sleeps, its reason decides its letter.
        let own = |it: Switch| if it.prev == tid { it } else { Switch { state: '-', ..it } };
        assert!(ours.len() > 6 && ours.last().unwrap().state == 'X', "{ours:?}");
        assert_eq!(Vec::from_iter(ours.into_iter().map(own)), Vec::from_iter(perfs.into_iter().map(own)));
        let mut apart_ns = Vec::from_iter(our_times.iter().zip(perf_times).map(|(ours, perfs)| ours.abs_diff(perfs)));
        apart_ns.sort();
        assert!(apart_ns[apart_ns.len() / 2] < 50_000, "{apart_ns:?}");
        // The other one is often running when a timer ends a sleep.
        let wakers = file.wakers(tid);
        assert!(wakers[&None] >= timers && !wakers.contains_key(&Some(file.tid("first"))), "{wakers:?}");
    }

    let main = &file.threads().find(|thread| thread["name"] == "first").unwrap()["tgid"];
    for (name, clone_flags) in [("first", libc::CLONE_THREAD as u64), ("second", 0)] {
        let birth = file.events.iter().find(|event| event["task_newtask"]["pid"] == file.tid(name)).unwrap();
        assert_eq!((&birth["pid"], number(&birth["task_newtask"]["clone_flags"])), (main, clone_flags));
    }
    let clocks = &file.packets[0]["clock_snapshot"]["clocks"];
    assert_eq!([&clocks[0]["clock_id"], &clocks[1]["clock_id"]], [6, 1]);
    let start = SystemTime::UNIX_EPOCH + std::time::Duration::from_nanos(number(&clocks[1]["timestamp"]));
    assert!((before..SystemTime::now()).contains(&start));
}

#[test]
fn each_threads_times_agree_with_its_account() {
    let stage = || {
        let folder = Scratch::default();
        let options = format!("--format json --by thread --trace {}", folder.path("trace"));
        let ended = outcome(&mut slicestat(&format!("run {options} -- {RIVALS}")));
        // A warning beside the report would not parse.
        (Report::parse(&ended.stderr), Decoded::open(&folder.path("trace")))
    };
    // The kernel may leave an event out. The comparison with perf shows that slicestat does not.
    let is_whole = |(_, file): &(Report, Decoded)| ["first", "second"].iter().all(|name| file.is_whole(file.tid(name)));
    let (report, file) = (0..3).map(|_| undisturbed(stage)).find(is_whole).expect("each trace lacks an event");
    assert!(
        report["explanation"].is_null() && file.with("track_descriptor").all(|it| !it.to_string().contains("Gaps"))
    );
    for name in ["first", "second"] {
        let (row, times_ns) = (report.row("name", name), file.times_ns(file.tid(name)));
        let taken_ns: f64 = ["steal_ns", "irq_ns"].iter().filter_map(|name| row["metrics"][name].as_f64()).sum();
        let accounts_ns = [row.get("cpu_ns") + taken_ns, row.get("wait_ns"), row.get("sleep_ns")];
        println!("{name}: {times_ns:?} against {accounts_ns:?}");
        for ((what, time_ns), account_ns) in ["running", "waiting", "asleep"].iter().zip(times_ns).zip(accounts_ns) {
            assert_near(&format!("{name} {what}"), time_ns, account_ns, 0.01);
        }
    }
}

#[test]
fn in_a_pid_namespace_outsiders_are_only_a_share_of_the_cpu() {
    let folder = Scratch::default();
    let _outsider = Workload::start("name secret-name pin 0 say repeat 1e9 [ spin 5 sleep 1 ]");
    let [trace, page] = ["trace", "page"].map(|name| folder.path(name));
    let command = "workload pin 0 name insider spin 100";
    let arguments = format!("run --explain --format html -o {page} --trace {trace} -- {command}");
    let ended = outcome(&mut unshared("--pid --fork --mount-proc", "true", &arguments));
    assert_eq!(ended.status, 0, "{ended:?}");
    for path in [&trace, &page] {
        let text = String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned();
        assert!(text.contains("(other tenants)") && !text.contains("secret-name"), "{path}");
    }
    let file = Decoded::open(&trace);
    let (outside, inside): (Vec<_>, Vec<_>) = file.threads().partition(|it| number(&it["tid"]) >= OTHER_TENANTS);
    assert!(outside.iter().all(|thread| thread["name"] == "(other tenants)" && thread["tgid"] == OTHER_TENANTS));
    // slicestat, the helper that starts commands, and the command.
    let processes = [1, 2, file.tid("insider")];
    assert!(inside.iter().all(|thread| processes.contains(&number(&thread["tgid"]))), "{inside:?}");
    let known = BTreeSet::from_iter(file.threads().map(|thread| number(&thread["tid"])).chain([0]));
    for event in &file.events {
        let switch = &event["sched_switch"];
        let ids = [&event["pid"], &switch["prev_pid"], &switch["next_pid"]];
        assert!(ids.iter().filter_map(|id| id.as_u64()).all(|id| known.contains(&id)), "{event}");
        let of_one_task = ["sched_waking", "task_newtask", "sched_blocked_reason"].map(|kind| &event[kind]["pid"]);
        assert!(of_one_task.iter().filter_map(|id| id.as_u64()).all(|id| id < OTHER_TENANTS), "{event}");
    }
    let [[outsiders_ns, ..], [_, waited_ns, _]] = [OTHER_TENANTS, file.tid("insider")].map(|tid| file.times_ns(tid));
    assert!(outsiders_ns > 10e6 && outsiders_ns > 0.5 * waited_ns, "{outsiders_ns} and {waited_ns}");
}

#[test]
fn overwritten_events_leave_a_marked_gap_and_a_warning() {
    let (folder, mut relay) = (Scratch::default(), Workload::start("pin 0 relay 2 20000"));
    let options = format!("-p {} -i 50ms --trace-buffer 1MB --trace {}", relay.pid(), folder.path("trace"));
    let mut watch = Watch::start(&options);
    watch.next_report();
    signal(watch.pid(), libc::SIGSTOP);
    relay.tell();
    relay.listen();
    signal(watch.pid(), libc::SIGCONT);
    signal(watch.pid(), libc::SIGINT);
    let ended = watch.outcome();
    assert!(
        ended.status == 0 && ended.stderr.contains("trace lacks") && ended.stderr.contains("--trace-buffer"),
        "{ended:?}"
    );
    let file = Decoded::open(&folder.path("trace"));
    assert!(file.with("track_event").any(|packet| packet["track_event"]["name"] == "not traced"));
    assert!(file.packets.iter().any(|packet| packet["ftrace_events"]["lost_events"] == true));
}

#[test]
fn repeated_runs_go_through_a_pipe_into_one_file() {
    let folder = Scratch::default();
    let line = "slicestat run --repeat 3 --format json --trace - -- workload name again say | cat >trace";
    measured(Command::new("sh").args(["-c", line]).current_dir(folder.path(".")));
    let file = Decoded::open(&folder.path("trace"));
    let runs = file.threads().filter(|thread| thread["name"] == "again").map(|thread| number(&thread["tid"]));
    assert_eq!(BTreeSet::from_iter(runs).len(), 3);
}

#[test]
fn what_cannot_be_traced_or_written_is_said() {
    let folder = Scratch::default();
    let file = folder.path("file");
    for (arguments, complaint) in [
        (format!("watch --trace {file} -o {file}"), "--trace and -o both name"),
        (format!("watch --trace {file} --record {file}"), "--record and --trace both name"),
        (format!("watch --trace {file} -C 0"), "-C"),
        (format!("watch --trace {file}/below"), "choose another path for --trace"),
        ("watch --trace /dev/stderr".into(), "a trace is not text"),
        (format!("report {file} --trace {file}"), "a recording keeps the explanation, but not the trace"),
    ] {
        let ended = outcome(&mut slicestat(&arguments));
        assert!(ended.status != 0 && ended.stderr.contains(complaint), "{arguments}: {ended:?}");
        assert!(!std::fs::exists(&file).unwrap(), "{arguments}");
    }
    let script =
        "mount -t tmpfs -o size=4k tmpfs $0; cd $0; echo OLD >old; slicestat run --trace old -- true; echo $?; cat *";
    let ended = outcome(Command::new("unshare").args(["-m", "sh", "-c", script, &folder.path(".")]));
    assert_eq!(ended.stdout, "125\nOLD\n");
    assert!(ended.stderr.contains("No space left") && ended.stderr.contains("exit status 0"), "{ended:?}");
}
