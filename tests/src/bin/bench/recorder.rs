//! Whether the flight recorder catches a staged stall, and what the agent costs with it.

use std::time::{Duration, Instant, SystemTime};

use slicestat_tests::{Agent, Dump, Dumps, HeldLock, Workload, signal};

use crate::budget::{self, user_space_ns};
use crate::measure::{bpf_total, bytes_in, cpus, host_switches, median, seconds, time_bpf_programs};
use crate::switch::ring;

const TRIES: usize = 10;
const STALL: Duration = Duration::from_millis(100);
const IDLE_THREADS: usize = 16;
const TRIGGERS: &str = "--trigger futex=80ms,waiting=1s,disk=1s";

pub fn run() {
    catch_stalls();
    let _timing = time_bpf_programs();
    compare_price();
    cost_of_a_full_dump();
    cost_beside_an_idle_pool();
    let dumps = Dumps::default();
    println!("While every CPU does nothing but switch, and dumps are always due:");
    let options = format!("--trace-dir {} --trigger running=1ms,waiting=1ms --trace-cooldown 1ms", dumps.path);
    budget::measure("--trace-dir", &options, 30);
}

/// Each try has an agent of its own, which measures the whole host on the default budget.
fn catch_stalls() {
    let (lock, mut errors_ms) = (HeldLock::start(IDLE_THREADS), Vec::new());
    for _ in 0..TRIES {
        let dumps = Dumps::default();
        let _agent = Agent::start(&format!("--trace-dir {} {TRIGGERS} --trace-cooldown 1ms", dumps.path));
        std::thread::sleep(Duration::from_secs(1));
        let ((at, waited), ended) = (lock.stall(STALL), Instant::now());
        let errors_of = |dump: Dump| {
            let stall = dump.stall_of("lock-worker").filter(|stall| stall["root"]["name"] == "lock-holder")?;
            let length_ms = (stall["time_ns"].as_f64()? / 1e6 - 1e3 * waited.as_secs_f64()).abs();
            Some([apart_ms(Dump::time(&stall["at"]), at), length_ms]).filter(|[time_ms, _]| *time_ms < 50.0)
        };
        let mut found = None;
        while found.is_none() && ended.elapsed() < Duration::from_secs(10) {
            std::thread::sleep(Duration::from_millis(100));
            found = (1..).map_while(|number| dumps.get(number)).find_map(errors_of);
        }
        errors_ms.extend(found);
    }
    println!("A lock is held for {STALL:?}, beside {IDLE_THREADS} idle threads that also meet the trigger:");
    println!("  in a dump, with the holder as its root, in {} of {TRIES} tries", errors_ms.len());
    assert!(!errors_ms.is_empty());
    for (index, what) in ["time", "length"].into_iter().enumerate() {
        let errors = Vec::from_iter(errors_ms.iter().map(|errors| errors[index]));
        let worst = errors.iter().copied().fold(0.0, f64::max);
        println!("  error of its {what}: {:.2} ms in the median, {worst:.2} ms at worst", median(&errors));
    }
}

fn apart_ms(a: SystemTime, b: SystemTime) -> f64 {
    1e3 * a.duration_since(b).unwrap_or_else(|error| error.duration()).as_secs_f64()
}

/// Puts the price that load shedding assumes beside the kernel's own timing.
fn compare_price() {
    println!("{:<32}{:>10}{:>10}{:>14}", "ns per switch", "without", "with", "price with");
    for threads in [2, 1000] {
        let dumps = Dumps::default();
        let [[without, _], [with, price]] =
            [String::new(), format!("--trace-dir {} {TRIGGERS}", dumps.path)].map(|it| {
                let agent = Agent::start(&format!("--budget 100% --counters off {it}"));
                let (mut workload, spent) =
                    (Workload::start(&ring(threads)), || [bpf_total(agent.pid(), "run_time_ns"), host_switches()]);
                let ns_per_switch = |_| {
                    let before = spent();
                    workload.tell();
                    workload.listen();
                    let after = spent();
                    (after[0] - before[0]) / (after[1] - before[1])
                };
                let ns = median(&Vec::from_iter((0..3).map(ns_per_switch)));
                [ns, 1e9 * agent.scrape().get("agent_switch_cost_seconds", "")]
            });
        println!("  {:<30}{without:>10.0}{with:>10.0}{price:>14.0}", format!("{threads} threads"));
    }
}

fn cost_of_a_full_dump() {
    let dumps = Dumps::default();
    let agent = Agent::start(&format!("--trace-dir {} --budget off", dumps.path));
    let relay = |cpu| Workload::start(&format!("pin {cpu} relay 2 100000"));
    let mut relays = Vec::from_iter((0..cpus()).map(relay));
    relays.iter_mut().for_each(Workload::tell);
    relays.iter_mut().for_each(|relay| drop(relay.listen()));
    let status = format!("/proc/{}/status", agent.pid());
    // This resets the peak.
    std::fs::write(format!("/proc/{}/clear_refs", agent.pid()), "5").unwrap();
    let (before_ns, before_bytes) = (user_space_ns(agent.pid()), bytes_in(&status, "VmRSS"));
    signal(agent.pid(), libc::SIGUSR1);
    let dump = dumps.wait_for(1);
    println!(
        "A dump of full rings: {} events, {:.1} MB, {:.0} ms of CPU time, and {:.0} MB resident at the peak, from {:.0}",
        dump.json["events"],
        dump.perfetto.len() as f64 / 1e6,
        (user_space_ns(agent.pid()) - before_ns) / 1e6,
        bytes_in(&status, "VmHWM") / 1e6,
        before_bytes / 1e6
    );
}

fn cost_beside_an_idle_pool() {
    let (_lock, dumps) = (HeldLock::start(IDLE_THREADS), Dumps::default());
    let agent = Agent::start(&format!("--trace-dir {} {TRIGGERS}", dumps.path));
    // The recorder begins with ten seconds of its budget saved up.
    std::thread::sleep(Duration::from_secs(10));
    let spent = || [bpf_total(agent.pid(), "run_time_ns"), user_space_ns(agent.pid()), host_switches()];
    let before = spent();
    let elapsed_s = seconds(|| std::thread::sleep(Duration::from_secs(30)));
    let after = spent();
    let [bpf, user] = [0, 1].map(|index| (after[index] - before[index]) / (1e7 * elapsed_s * cpus() as f64));
    let scrape = agent.scrape();
    println!(
        "Beside the idle threads, at {:.0} switches/s and {:.0} triggers/s, with a coverage of {:.2}:",
        (after[2] - before[2]) / elapsed_s,
        scrape.values("agent_triggers_passed_over_total", "").iter().sum::<f64>() / elapsed_s,
        scrape.get("agent_coverage_ratio", "")
    );
    println!("  {}", budget::shares(bpf, user));
}
