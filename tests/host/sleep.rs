//! Tests the set `sleep` against the sleepers' own clocks, procfs and `offcputime`, in each mode.

use std::process::{Command, Stdio};
use std::time::Instant;

use slicestat::{By, Collector, Scope};
use slicestat_tests::{
    Agent, Cgroup, CpuLimit, Report, Scratch, Watch, Workload, assert_near, assert_sleeps_land, outcome, run, signal,
    slicestat, wait_until,
};

#[test]
fn each_staged_sleep_lands_in_its_reason() {
    assert_sleeps_land(400, &[]);
}

#[test]
fn the_parts_add_up_to_a_lifetime_that_the_test_times() {
    let limit = CpuLimit::create(25);
    let work = [
        "pin 0 say hear spin 250".to_owned(),
        "pin 0 say hear repeat 50 [ spin 5 yield ]".into(),
        "say hear repeat 500 [ spin 0.2 sleep 0.5 ]".into(),
        format!("pin 1 {} say hear spin 130", limit.join()),
    ];
    let mut workloads = work.map(|steps| Workload::start(&format!("{steps} say hear")));
    workloads.iter().for_each(Workload::wait_until_still);
    let pids = workloads.each_ref().map(Workload::pid);
    let mut collector = Collector::builder(Scope::Pids(pids.into())).by(By::Thread).metric("sleep").start().unwrap();
    // Each report ends at some moment between two readings of the clock.
    let mut collect = || (Instant::now(), collector.collect_and_reset().unwrap(), Instant::now());
    let (earliest, _, latest) = collect();
    workloads.iter_mut().for_each(Workload::tell);
    // Reports that cut through the work must lose nothing.
    let mut reports = Vec::from_iter((0..20).map(|_| {
        std::thread::sleep(std::time::Duration::from_millis(20));
        collect().1
    }));
    workloads.iter_mut().for_each(|workload| drop(workload.listen()));
    workloads.iter().for_each(Workload::wait_until_still);
    let (before, last, after) = collect();
    reports.push(last);
    let [least_ns, most_ns] = [before - latest, after - earliest].map(|time| time.as_nanos() as f64);
    let sum = |pid: u32, metric: &str| -> f64 {
        let rows = reports.iter().flat_map(|report| report.rows()).filter(|row| row.id() == Some(pid));
        rows.filter_map(|row| row.get(metric)).map(|value| value.as_f64()).sum()
    };
    for pid in pids {
        let parts_ns = ["cpu_ns", "wait_ns", "sleep_ns", "steal_ns", "irq_ns"].map(|metric| sum(pid, metric));
        let life_ns = sum(pid, "lifetime_ns");
        println!("{parts_ns:?} make {life_ns} ns, for {least_ns} to {most_ns}");
        assert_eq!(parts_ns.iter().sum::<f64>(), life_ns);
        assert_near("lifetime", life_ns, life_ns.clamp(least_ns, most_ns), 0.005);
    }
    assert!(
        sum(pids[0], "wait_ns") > 100e6 && sum(pids[3], "wait_ns") > 200e6,
        "competition and the quota were not staged"
    );
    assert!(sum(pids[2], "sleep_timer_ns") >= 250e6 * 0.98);
}

#[test]
fn a_lifetime_lies_between_what_a_process_and_its_parent_time() {
    // As real-time tasks, neither waits long for the other's wake-up.
    let child = "fork [ name child time [ repeat 4 [ spin 20 sleep 80 ] ] ]";
    let (report, output) = run("", &format!("workload pin 0 realtime time [ {child} wait ]"));
    let times_ns: Vec<f64> = output.lines().map(|line| line.parse().unwrap()).collect();
    let life_ns = report.row("name", "child").get("lifetime_ns");
    assert_near("lifetime", life_ns, life_ns.clamp(times_ns[0], times_ns[1]), 0.001);
}

#[test]
fn sleep_and_wait_agree_with_offcputime() {
    let _hog = Workload::start("pin 0 say spin 600000");
    let mut workload = Workload::start("pin 0 say hear repeat 40 [ spin 4 sleep 6 ] say hear");
    workload.wait_until_still();
    let pid = workload.pid().to_string();
    let peer =
        Command::new("offcputime").args(["-p", &pid]).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let in_call = || std::fs::read_to_string(format!("/proc/{}/syscall", peer.id())).unwrap();
    wait_until("offcputime has attached", || in_call().starts_with(&format!("{} ", libc::SYS_clock_nanosleep)));
    let watch = Watch::start(&format!("-p {pid} -m sleep"));
    workload.tell();
    workload.listen();
    workload.wait_until_still();
    let report = watch.stop();
    signal(peer.id(), libc::SIGINT);
    let stacks = String::from_utf8(peer.wait_with_output().unwrap().stdout).unwrap();
    let theirs_us: f64 = stacks.lines().filter_map(|line| line.trim().parse::<f64>().ok()).sum();
    // offcputime sees neither the read that began before it attached, nor the one that has not ended.
    let total = report.total();
    let ours_ns = total.get("sleep_ns") - total.get("sleep_stream_ns") + total.get("wait_ns");
    println!("{ours_ns} ns, of which {} waiting, for offcputime's {theirs_us} us", total.get("wait_ns"));
    assert_near("time off the CPU", ours_ns, 1e3 * theirs_us, 0.02);
}

#[test]
fn a_frozen_cgroup_is_stopped() {
    let cgroup = Cgroup::create();
    let _spinner = Workload::start(&format!("{} say spin 600000", cgroup.join()));
    let mut collector = Collector::builder(Scope::Cgroup(cgroup.path.clone().into())).metric("sleep").start().unwrap();
    std::fs::write(cgroup.folder.join("cgroup.freeze"), "1").unwrap();
    let events = || std::fs::read_to_string(cgroup.folder.join("cgroup.events")).unwrap();
    wait_until("it is frozen", || {
        events().contains("frozen 1") && collector.collect_and_reset().unwrap().get("cpu_ns").unwrap().as_f64() == 0.0
    });
    std::thread::sleep(std::time::Duration::from_millis(100));
    let report = collector.collect().unwrap();
    assert_near("stopped", report.get("sleep_stopped_ns").unwrap().as_f64(), report.duration().as_nanos() as f64, 0.02);
}

#[test]
fn a_recording_keeps_the_set_and_csv_has_it_in_its_last_columns() {
    let scratch = Scratch::default();
    let file = scratch.path("recording");
    let (live, _) =
        run(&format!("--record {file} -m io_wait_ns"), "workload thread [ sleep 30 ] sleep 10 exec workload sleep 5");
    let report = |options: &str| outcome(&mut slicestat(&format!("report {file} {options}"))).stdout;
    let replayed = Report::parse(&report("--format json"));
    assert!(live.total().get("sleep_timer_ns") >= 15e6);
    assert_eq!(replayed["total"], live["total"]);
    let csv = report("--format csv");
    let (earlier, later) = csv.lines().next().unwrap().split_once(",estimated,").unwrap();
    assert!(!earlier.contains("sleep") && later.contains("lifetime_ns") && later.contains("sleep_ns.p99"), "{csv}");
}

#[test]
fn chosen_cpus_have_no_sleeps_and_a_users_own_metric_keeps_its_name() {
    let (report, _) = run("-C 0 --define sleep=switches --define lifetime_ns=2*switches", "workload pin 0 sleep 1");
    assert!(report["unavailable"]["sleep_ns"].as_str().unwrap().contains("-C"), "{}", report["unavailable"]);
    assert_eq!(
        ["sleep", "lifetime_ns"].map(|name| report.total().get(name) / report.total().get("switches")),
        [1.0, 2.0]
    );
}

#[test]
fn the_agent_exports_reasons_and_keeps_the_whole_while_it_sheds_load() {
    let cgroup = Cgroup::create();
    // A busy hypervisor makes each sleep some milliseconds longer.
    let steps = "thread [ doze poll 600000 ] say repeat 600000 [ doze futex 20 sleep 1 ]";
    let mut command = Command::new("sh");
    let _workload = Workload::spawn(
        command.arg("-c").arg(format!("workload {} {steps} | (head -1; cat >/dev/null)", cgroup.join())),
    );
    let agent = Agent::start(&format!("--cgroup {} -m sleep --duty 100ms/400ms", cgroup.path));
    let scrape = || (Instant::now(), agent.scrape(), Instant::now());
    std::thread::sleep(std::time::Duration::from_millis(200));
    let (earliest, first, latest) = scrape();
    std::thread::sleep(std::time::Duration::from_millis(1200));
    let (before, second, after) = scrape();
    agent.stop();
    second.assert_follows(&first);
    let growth = |name, labels| second.get(name, labels) - first.get(name, labels);
    let within = |seconds: f64| seconds.clamp((before - latest).as_secs_f64(), (after - earliest).as_secs_f64());
    let life_s = growth("scope_lifetime_seconds_total", "") / 2.0;
    assert_near("each thread's life", life_s, within(life_s), 0.02);
    let [poll_s, futex_s, timer_s] = [r#"reason="poll""#, r#"reason="futex""#, r#"reason="timer""#]
        .map(|label| growth("scope_sleep_seconds_total", label));
    assert_near("the dormant thread", poll_s, within(poll_s), 0.02);
    assert!(futex_s > 1.5 * timer_s && timer_s > 0.0, "{futex_s} s of futex and {timer_s} s of timer");
    assert_eq!(second.values("sleep_seconds_total", &format!("cgroup=\"{}\"", cgroup.path)).len(), 9);
}

#[test]
fn the_table_leaves_idle_threads_out_of_a_bar() {
    // The pool starts before the collection, since on a busy machine a start can take longer than an idle thread may run.
    let workload = Workload::start("repeat 40 [ thread [ doze futex 600000 ] ] say repeat 60000 [ spin 1 sleep 9 ]");
    wait_until("the pool sleeps", || {
        let threads = std::fs::read_dir(format!("/proc/{}/task", workload.pid())).unwrap();
        let calls = threads.map(|thread| std::fs::read_to_string(thread.unwrap().path().join("syscall")).unwrap());
        calls.filter(|call| call.starts_with(&format!("{} ", libc::SYS_futex))).count() == 40
    });
    let table = outcome(&mut slicestat(&format!("watch -p {} -m sleep -d 1s", workload.pid()))).stdout;
    let row = table.lines().rfind(|line| line.starts_with("workload ")).unwrap();
    let reasons = row.rsplit(['·', '█', '▒']).next().unwrap();
    assert!(reasons.trim_start().starts_with("timer") && table.contains("Idle threads"), "{table}");
}
