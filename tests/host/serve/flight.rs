//! What sets off the flight recorder, and what its dumps say.

use std::process::Stdio;
use std::time::{Duration, SystemTime};

use slicestat_tests::{
    Agent, Cgroup, Confine, CpuLimit, Dump, Dumps, HeldLock, Report, Scrape, Scratch, Workload, command, outcome,
    signal, slicestat, unshared, wait_until,
};

/// A dump gives clock times to the millisecond, and the scheduler has a clock of its own.
const PRECISION: Duration = Duration::from_millis(3);

pub fn recorder(dumps: &Dumps, options: &str) -> Agent {
    Agent::start(&format!("--trace-dir {} --budget off --counters off {options}", dumps.path))
}

pub fn dumped(scrape: &Scrape, trigger: &str, outcome: &str) -> f64 {
    scrape.get("agent_dumps_total", &format!("trigger=\"{trigger}\",outcome=\"{outcome}\""))
}

fn passed_over(scrape: &Scrape, trigger: &str, reason: &str) -> f64 {
    scrape.get("agent_triggers_passed_over_total", &format!("trigger=\"{trigger}\",reason=\"{reason}\""))
}

fn length(stretch: &serde_json::Value) -> Duration {
    Duration::from_nanos(stretch["time_ns"].as_u64().unwrap())
}

#[test]
fn running_waiting_throttling_and_a_sleep_each_set_off_a_dump() {
    let limit = CpuLimit::create(10);
    let (dumps, path) = (Dumps::default(), &limit.cgroup.path);
    let (free, limited) = (limit.cgroup.join(), limit.join());
    let cases = [
        ("running", format!("{free} name victim realtime say hear spin 60 say hear")),
        ("waiting", format!("{free} name victim pin 0 say hear fork [ name hog realtime spin 60 ] spin 20 say hear")),
        ("throttled", format!("{limited} name victim pin 0 say hear spin 25 say hear")),
        ("timer", format!("{free} name victim say hear sleep 60 say hear")),
    ];
    for (index, (state, steps)) in cases.into_iter().enumerate() {
        let agent = recorder(&dumps, &format!("--cgroup {path} --trigger {state}=40ms --trigger stopped=1s,disk=1h"));
        let (mut victim, before) = (Workload::start(&steps), SystemTime::now());
        let was_ns = victim.schedstat_ns();
        victim.tell();
        victim.listen();
        victim.wait_until_still();
        let (after, is_ns) = (SystemTime::now(), victim.schedstat_ns());

        let dump = dumps.wait_for(index + 1);
        let (json, trigger) = (&dump.json, &dump.json["trigger"]);
        assert!(trigger["name"] == state && trigger["threshold_ns"] == 40_000_000, "{trigger}");
        assert!(trigger["thread"]["tid"] == victim.pid() && dump.traces("victim"), "{trigger}");
        let (began, time) = (Dump::time(&trigger["at"]), length(trigger));
        assert!(before <= began + PRECISION && began + time <= after + PRECISION, "{trigger}");
        assert!(Dump::time(&json["from"]) <= began && began + time <= Dump::time(&json["to"]) + PRECISION, "{json}");
        let waited = Duration::from_nanos((is_ns[1] - was_ns[1]) as u64);
        let is_wait = ["waiting", "throttled"].contains(&state);
        assert!(time >= Duration::from_millis(40) && (!is_wait || time <= waited + PRECISION), "{waited:?}: {trigger}");
        assert!(!is_wait || dump.stall_of("victim").is_some(), "{json}");
        assert!(json["sentences"][0].as_str().unwrap().ends_with(&format!("which met {state}=40ms.")), "{json}");
        wait_until("the dump is counted", || dumped(&agent.scrape(), state, "written") == 1.0);
        drop(victim);
    }
}

#[test]
fn an_idle_pool_neither_sets_off_a_dump_nor_hides_a_stall_and_the_cooldown_holds() {
    let (dumps, pid) = (Dumps::default(), std::process::id());
    let agent = recorder(&dumps, &format!("-p {pid} --trigger futex=100ms --trace-cooldown 1h"));
    let lock = HeldLock::start(4);
    wait_until("the pool has met the trigger", || passed_over(&agent.scrape(), "futex", "idle") >= 8.0);
    assert_eq!(dumps.names(), [""; 0]);

    let (at, waited) = lock.stall(Duration::from_millis(250));
    let dump = dumps.wait_for(1);
    let stall = dump.stall_of("lock-worker").unwrap_or_else(|| panic!("{}", dump.json));
    let began = Dump::time(&stall["at"]);
    assert!(at <= began + PRECISION && began + length(stall) <= at + waited + PRECISION, "{at:?} {waited:?}: {stall}");
    assert!(length(stall) >= Duration::from_millis(100), "{stall}");
    assert!(stall["root"]["name"] == "lock-holder" && stall["root"]["state"] == "timer", "{stall}");
    assert!(dump.stall_of("idle-pool-0").is_none() && dump.traces("lock-holder"), "{}", dump.json);

    lock.stall(Duration::from_millis(150));
    wait_until("it is passed over", || passed_over(&agent.scrape(), "futex", "cooldown") > 0.0);
    signal(agent.pid(), libc::SIGUSR1);
    assert_eq!(dumps.wait_for(2).json["trigger"]["name"], "signal", "a signal needs no cooldown");
    assert_eq!(dumped(&agent.scrape(), "futex", "written"), 1.0);
}

#[test]
fn the_next_dump_comes_once_the_cooldown_is_over() {
    let (dumps, cgroup) = (Dumps::default(), Cgroup::create());
    let _agent = recorder(&dumps, &format!("--cgroup {} --trigger timer=10ms --trace-cooldown 300ms", cgroup.path));
    let _sleeper = Workload::start(&format!("{} say repeat 10000 [ sleep 15 ]", cgroup.join()));
    let [first, second] = [1, 2].map(|number| Dump::time(&dumps.wait_for(number).json["to"]));
    assert!(second >= first + Duration::from_millis(300), "{first:?} and {second:?}");
}

#[test]
fn the_agents_own_threads_set_off_nothing() {
    let (dumps, cgroup) = (Dumps::default(), Cgroup::create());
    let agent = recorder(&dumps, &format!("--cgroup {} --trigger running=1ms,poll=10ms,stopped=1ms", cgroup.path));
    cgroup.admit(agent.pid());
    agent.scrape();
    signal(agent.pid(), libc::SIGSTOP);
    wait_until("it has stopped", || slicestat_tests::is_in_state(agent.pid(), 'T'));
    std::thread::sleep(Duration::from_millis(20));
    signal(agent.pid(), libc::SIGCONT);
    signal(agent.pid(), libc::SIGUSR1);
    let (dump, scrape) = (dumps.wait_for(1), agent.scrape());
    assert!(scrape.get("scope_switches_total", "") > 0.0 && dump.traces("slicestat"));
    assert!(scrape.values("agent_triggers_passed_over_total", "").iter().all(|&count| count == 0.0), "{}", scrape.text);
    agent.stop();
    assert!(dumps.names().iter().all(|name| name.contains("-signal.")), "{:?}", dumps.names());
}

/// The agent is held in its start-up, where it reads its configuration from a pipe.
#[test]
fn sigusr1_during_start_up_asks_for_a_dump_and_without_a_recorder_ends_the_agent() {
    use std::os::unix::process::ExitStatusExt;
    let (dumps, scratch) = (Dumps::default(), Scratch::default());
    let pipe = scratch.path("serve.toml");
    assert_eq!(outcome(&mut command(&format!("mkfifo {pipe}"))).status, 0);
    let start = |toml: &str| {
        let agent = Agent::command(&format!("--config {pipe}")).stderr(Stdio::null()).spawn().unwrap();
        let mut file = std::fs::File::create(&pipe).unwrap();
        signal(agent.id(), libc::SIGUSR1);
        std::io::Write::write_all(&mut file, toml.as_bytes()).unwrap();
        agent
    };
    assert_eq!(start("").wait().unwrap().signal(), Some(libc::SIGUSR1));
    let mut agent = start(&format!("trigger = ['stopped=1h', 'disk=1h']\n[trace]\ndir = '{}'", dumps.path));
    wait_until("it dumps or ends", || dumps.get(1).is_some() || agent.try_wait().unwrap().is_some());
    signal(agent.id(), libc::SIGTERM);
    assert!(agent.wait().unwrap().success() && dumps.wait_for(1).json["trigger"]["name"] == "signal");
}

#[test]
fn in_windows_it_warns_and_a_dump_says_what_it_covers() {
    let dumps = Dumps::default();
    let serve = format!("--trace-dir {} --duty 100ms/1h", dumps.path);
    let agent = Agent::start(&serve);
    wait_until("the window is over", || agent.scrape().get("agent_coverage_ratio", "") == 0.0);
    let asked = SystemTime::now();
    signal(agent.pid(), libc::SIGUSR1);
    let json = dumps.wait_for(1).json;
    assert!(Dump::time(&json["to"]) + Duration::from_millis(200) < asked, "{json}");
    assert!(json["duty_ratio"].as_f64() < Some(0.001) && json["notes"].to_string().contains("are missed"), "{json}");
    assert_eq!(agent.stop().matches("can miss stalls").count(), 1);
}

/// The other tenant shares the CPU of a thread in the pod, wakes it, and meets the trigger.
#[test]
fn a_sidecars_dump_has_other_tenants_only_as_one_anonymous_party() {
    let dumps = Dumps::default();
    let mut tenant = command("workload name secret-tenant pin 0 repeat 2000 [ spin 2 sleep 15 say ]");
    let mut tenant = tenant.stdout(Stdio::piped()).spawn().unwrap();
    let pod = "exec 3<&0; (workload name in-the-pod pin 0 repeat 12000 [ hear ] <&3 &)";
    let serve = format!("serve --listen 127.0.0.1:0 --budget off --trace-dir {} --trigger timer=10ms", dumps.path);
    let mut unshare = unshared("--pid --fork --kill-child --mount-proc", pod, &serve);
    let agent = Agent::spawn(unshare.stdin(tenant.stdout.take().unwrap()));
    let children = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", agent.pid())).unwrap();
    agent.scrape();
    let scrape = agent.scrape();
    signal(children.trim().parse().unwrap(), libc::SIGUSR1);
    let dump = dumps.wait_for(1);
    tenant.kill().and_then(|()| tenant.wait()).unwrap();

    assert_eq!((&dump.json["trigger"]["name"], dumped(&scrape, "timer", "written")), (&"signal".into(), 0.0));
    assert!(dump.traces("in-the-pod") && dump.traces("(other tenants)"));
    assert!(!["secret-tenant", "kworker", "unshare"].iter().any(|name| dump.traces(name)));
    let chains = dump.json["explanation"]["chains"].as_array().unwrap();
    assert!(chains.iter().any(|it| it["victim"]["name"] == "in-the-pod" && it["waker"]["name"] == "(other tenants)"));
    for party in chains.iter().flat_map(|chain| ["victim", "waker", "root"].map(|role| &chain[role]["process"])) {
        assert!(
            party.is_null() || ["in-the-pod", "slicestat", "(other tenants)"].iter().any(|it| party == it),
            "{party}"
        );
    }
    assert!(!dump.json.to_string().contains("secret"));
}

#[test]
fn with_explain_the_recording_has_the_stall_that_the_dump_has() {
    let (dumps, scratch) = (Dumps::default(), Scratch::default());
    let recordings = scratch.path("recordings");
    let options = format!("-p {} --explain --record-dir {recordings} --trigger futex=100ms", std::process::id());
    let mut command = Agent::command(&format!("--trace-dir {} --budget off {options}", dumps.path));
    // As under systemd, with no other capability and a private directory.
    for path in [&dumps.path, &recordings] {
        std::os::unix::fs::chown(std::path::Path::new(path).parent().unwrap(), Some(65534), None).unwrap();
    }
    let agent = Agent::spawn(command.as_nobody(&[slicestat_tests::CAP_BPF, slicestat_tests::CAP_PERFMON]));
    let lock = HeldLock::start(0);
    agent.scrape();
    lock.stall(Duration::from_millis(200));
    let dump = dumps.wait_for(1);
    agent.stop();
    let report = Report::parse(&outcome(&mut slicestat(&format!("report {recordings} --format json"))).stdout);
    let stalls = report["explanation"]["stalls"].as_array().unwrap();
    let recorded = stalls.iter().find(|stall| stall["victim"]["name"] == "lock-worker").unwrap();
    let dumped = dump.stall_of("lock-worker").unwrap();
    assert!(["victim", "time_ns", "root"].iter().all(|key| recorded[key] == dumped[key]), "{recorded} and {dumped}");
    assert!(report["explanation"]["coverage"].as_f64() > Some(0.5));
}
