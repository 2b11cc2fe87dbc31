//! `--rate` and `--target` against a real server, and against troubles whose cause is known.

use std::time::Instant;

use serde_json::Value;
use slicestat_tests::{
    Onset, Report, Sandbox, Scratch, Trouble, Valkey, Watch, Workload, assert_near, outcome, signal, slicestat,
    stolen_ns, undisturbed, wait_for_windows,
};

fn number(rate: &Value, key: &str) -> f64 {
    rate[key].as_f64().unwrap_or_else(|| panic!("no {key} in {rate}"))
}

/// A server with a load of 2,000 requests a second, and a watch that asks for half of that.
fn watched_valkey() -> (Valkey, Workload, Watch) {
    let server = Valkey::start("nice 0");
    let load = server.load(2000, &["get", "key"]);
    let watch = Watch::start(&format!("-p {} {} --rate requests --rps 1000 -i 1s", server.pid(), server.probe()));
    (server, load, watch)
}

/// Presses Ctrl-C, and gives the exit status and the last report's rate.
fn stop(watch: Watch) -> (i32, Value) {
    signal(watch.pid(), libc::SIGINT);
    let ended = watch.outcome();
    (ended.status, Report::parse(ended.stdout.lines().last().unwrap())["rate"].clone())
}

#[test]
fn the_mean_is_the_servers_own_and_an_easy_target_is_met() {
    let (server, _load, mut watch) = watched_valkey();
    let (stolen_before_ns, before, began) = (stolen_ns(), server.commands(), Instant::now());
    wait_for_windows(&mut watch, 5);
    let own_rate = (server.commands() - before) / began.elapsed().as_secs_f64();
    let (status, rate) = stop(watch);
    // The two spans differ at their ends, by more if time is stolen there.
    let stolen = (stolen_ns() - stolen_before_ns) / began.elapsed().as_nanos() as f64;
    assert_near("the mean", number(&rate, "mean"), own_rate, 0.02 + stolen);
    assert_eq!((status, &rate["verdict"], rate.get("cause")), (0, &"met".into(), Some(&Value::Null)), "{rate}");
}

#[test]
fn a_stop_of_two_seconds_in_ten_is_severe_although_p90_is_fine() {
    let (server, _load, mut watch) = watched_valkey();
    wait_for_windows(&mut watch, 4);
    signal(server.pid(), libc::SIGSTOP);
    wait_for_windows(&mut watch, 6);
    signal(server.pid(), libc::SIGCONT);
    wait_for_windows(&mut watch, 10);
    let (status, rate) = stop(watch);
    assert_eq!((status, &rate["verdict"], &rate["cause"]), (123, &"severe".into(), &"asleep".into()), "{rate}");
    assert!(number(&rate, "min") == 0.0 && number(&rate, "p90") > 1900.0 && number(&rate, "mean") > 1000.0, "{rate}");
}

/// Gives the evidence.
#[track_caller]
fn assert_cause(trouble: Trouble, onset: Onset, cause: &str) -> Value {
    let rate = undisturbed(|| trouble.stage(onset, 0.6));
    assert_eq!(rate["cause"], cause, "{rate}");
    rate["evidence"].clone()
}

#[test]
fn an_unreachable_target_is_cpu_bound() {
    assert_eq!(assert_cause(Trouble::HeavyRequests, Onset::Before, "cpu_bound")["thread"]["name"], "valkey-server");
}

#[test]
fn a_hog_is_named() {
    assert_eq!(assert_cause(Trouble::Hog, Onset::Midway, "cpu_contention")["culprit"]["name"], "hog");
}

#[test]
fn a_quota_is_throttling_and_blames_nobody() {
    assert_eq!(assert_cause(Trouble::Quota, Onset::Midway, "throttled").get("culprit"), Some(&Value::Null));
}

#[test]
fn a_gc_storm_is_gc() {
    assert_cause(Trouble::GcStorm, Onset::Midway, "gc");
}

#[test]
fn synchronous_writes_are_io_wait() {
    assert_eq!(assert_cause(Trouble::SyncWrites, Onset::Before, "io_wait")["reason"], "disk");
}

#[test]
fn a_slow_client_leaves_the_server_asleep() {
    assert_eq!(assert_cause(Trouble::SlowClient, Onset::Before, "asleep")["reason"], "poll");
}

#[test]
fn an_undisturbed_server_raises_no_alarm() {
    let rate = undisturbed(|| Trouble::None.stage(Onset::Before, 0.4));
    assert_eq!(rate["verdict"], "met", "{rate}");
}

#[test]
fn a_probe_on_a_hot_path_is_its_own_bottleneck() {
    let sandbox = Sandbox::prepare("cp $(grep -om1 '/.*/libc.so.*' /proc/self/maps) .");
    let hot = Workload::spawn(&mut sandbox.command("env LD_LIBRARY_PATH=@ workload say repeat 1e12 [ nice -10 ]"));
    let goal = "--rate calls --rate-window 200ms --target";
    let rate = undisturbed(|| {
        let scratch = Scratch::default();
        let file = scratch.path("recording");
        let probe = sandbox.expand("--probe calls=uprobe:@/libc.so.6:setpriority");
        let mut watch = Watch::start(&format!("-p {} {probe} --record {file} -i 200ms {goal} 1", hot.pid()));
        wait_for_windows(&mut watch, 7);
        // Without the probe, half as many calls again would be in reach. The same windows are judged
        // again, because a shared CPU's speed can change by more than that between two runs.
        let target = 1.5 * number(&stop(watch).1, "max");
        let replayed = outcome(&mut slicestat(&format!("report {file} --format json {goal} {target}")));
        Report::parse(&replayed.stdout)["rate"].clone()
    });
    assert_eq!(rate["cause"], "probe_overhead", "{rate}");
}

#[test]
fn the_thread_that_hits_the_probe_is_judged_and_named_though_another_is_busier() {
    let sandbox = Sandbox::prepare("cp $(grep -om1 '/.*/libc.so.*' /proc/self/maps) .");
    let steps = "name server thread [ name compiler spin 600000 ] say hear repeat 200 [ nice -10 ] say hear";
    let mut server = Workload::spawn(&mut sandbox.command(&format!("env LD_LIBRARY_PATH=@ workload {steps}")));
    let goal = "--probe calls=uprobe:@/libc.so.6:setpriority --rate calls --target 100 --rate-window 100ms -i 100ms";
    let mut watch = Watch::start(&sandbox.expand(&format!("-p {} {goal}", server.pid())));
    server.tell();
    server.listen();
    let mut reports = std::iter::repeat_with(|| watch.next_report());
    let served = reports.find(|report| report.total().get("calls") > 0.0).unwrap()["rate"]["samples"].clone();
    let rate = wait_for_windows(&mut watch, 3 * served.as_u64().unwrap() as usize + 3)["rate"].clone();
    let evidence = &rate["evidence"];
    assert_eq!((&rate["cause"], &evidence["thread"]["name"]), (&"asleep".into(), &"server".into()), "{rate}");
    assert!(evidence["summary"].to_string().contains(&format!("Thread server ({})", server.pid())), "{rate}");
}

#[test]
fn a_watcher_that_is_held_up_fakes_no_miss() {
    let server = Valkey::start("nice 0");
    let _load = server.load(2000, &["get", "key"]);
    let goal = "--rate requests --rps 800 -i 200ms --rate-window 200ms";
    let (status, rate) = undisturbed(|| {
        let mut watch = Watch::start(&format!("-p {} {} {goal}", server.pid(), server.probe()));
        for (samples, stop_ms) in [(1, 390), (3, 590), (5, 270)] {
            wait_for_windows(&mut watch, samples);
            signal(watch.pid(), libc::SIGSTOP);
            std::thread::sleep(std::time::Duration::from_millis(stop_ms));
            signal(watch.pid(), libc::SIGCONT);
        }
        wait_for_windows(&mut watch, 7);
        stop(watch)
    });
    assert_eq!(status, 0, "{rate}");
}

#[test]
fn the_exit_status_gates_a_command() {
    let gate = |target: &str, command: &str| {
        let goal = "--rate page_faults --rate-window 200ms";
        let ended = outcome(&mut slicestat(&format!("run {goal} {target} -- workload {command}")));
        (ended.status, ended.stderr)
    };
    let steady = "repeat 90 [ touch 10 sleep 10 ]";
    let cases = [
        ("--target 100", steady, 0, "met: "),
        ("--target 100000", steady, 123, "severe: "),
        ("--target 100 --warmup 1h", steady, 125, "too_short: "),
        ("", "sleep 1", 0, "0 windows"),
        ("--target 100", "exec false", 1, "too_short: "),
    ];
    for (target, command, status, words) in cases {
        let ended = gate(target, command);
        assert!(ended.0 == status && ended.1.contains(words), "{target} {command}: {ended:?}");
    }
}

#[test]
fn what_cannot_be_judged_is_refused_at_once() {
    let cases = [
        ("--rate ipc", 2, "does not add up"),
        ("--rate max_rss_bytes", 2, "does not add up"),
        ("--rate wait_ns.p99", 2, "does not add up"),
        ("--rate cache", 2, "is a set"),
        ("--rate swiches", 2, "switches"),
        ("--target 5", 2, "--rate"),
        ("--rate switches --target -5", 2, "per second"),
        ("--rate switches --target NaN", 2, "per second"),
        ("--rate switches --guarantee 101", 2, "percentage"),
        ("--rate cpu_ns --rate-window 50ms", 2, "100ms or more"),
        ("--rate switches -i 300ms", 2, "multiple"),
        ("--rate instructions --counters off --target 5", 125, "cannot measure the rate of instructions"),
    ];
    for (options, status, words) in cases {
        let ended = outcome(&mut slicestat(&format!("watch -p {} -d 5s {options}", std::process::id())));
        assert!(ended.status == status && ended.stderr.contains(words), "{options}: {ended:?}");
    }
}

#[test]
fn a_recording_gives_the_same_finding() {
    let scratch = Scratch::default();
    let file = scratch.path("recording");
    let goal = "--rate page_faults --target 100000 --rate-window 200ms --format json";
    let live =
        outcome(&mut slicestat(&format!("run --record {file} {goal} -- workload repeat 90 [ touch 10 sleep 10 ]")));
    let replayed = outcome(&mut slicestat(&format!("report {file} {goal}")));
    assert_eq!((live.status, replayed.status), (123, 123), "{live:?} {replayed:?}");
    let [replayed, live] = [&replayed.stdout, live.stderr.lines().last().unwrap()].map(Report::parse);
    assert_eq!((&replayed["rate"], &live["rate"]["verdict"]), (&live["rate"], &"severe".into()));
}

#[test]
fn a_miss_is_followed_to_its_root_and_has_the_clock_times_of_the_stall() {
    // The server usually waits for the ticker's timer, and does so for longer in all than for the holder.
    let ticks = "repeat 70 [ say sleep 10 ]";
    let script = format!(
        "workload name ticker {ticks} fork [ name holder sleep 500 ] wait {ticks} | \
         workload name server repeat 840 [ hear touch 20 ]"
    );
    let goal = "--rate page_faults --target 3000 --rate-window 200ms --warmup 200ms";
    let report = undisturbed(|| {
        let ended =
            outcome(slicestat(&format!("run --explain --counters off {goal} --format json -- sh -c")).arg(&script));
        assert_eq!(ended.status, 123, "{ended:?}");
        Report::parse(ended.stderr.lines().last().unwrap())
    });
    let (rate, evidence) = (&report["rate"], &report["rate"]["evidence"]);
    let root = serde_json::json!({"name": "holder", "process": "holder", "state": "timer"});
    assert_eq!([&rate["cause"], &evidence["reason"]], ["asleep", "stream"], "{rate}");
    assert!(evidence["root"] == root && evidence["summary"].to_string().contains("is holder, which was"), "{rate}");

    // The kernel's accounts say when the holder lived.
    let seconds = |time: &Value| time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_duration().as_secs_f64();
    let holder = report["rows"].as_array().unwrap().iter().find(|row| row["name"] == "holder").unwrap();
    let [from, to] = ["started_ns", "ended_ns"].map(|key| seconds(&report["start"]) + number(holder, key) / 1e9);
    let stretches = rate["missed_windows"].as_array().unwrap();
    let is_near = |time: &Value, expected: f64| (seconds(time) - expected).abs() < 0.2;
    assert!(
        stretches.iter().any(|it| is_near(&it["start"], from) && is_near(&it["end"], to)),
        "{from} to {to}: {rate}"
    );
    assert_eq!(stretches.iter().map(|it| number(it, "windows")).sum::<f64>(), number(&evidence["missed"], "windows"));
}
