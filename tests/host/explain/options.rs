//! `--explain` beside other options.

use anyhow::Result;
use slicestat_tests::scenes::{Holder, Lock, Service};
use slicestat_tests::{
    Cgroup, Explanation, Scratch, Watch, Workload, assert_near, outcome, run, signal, slicestat, undisturbed,
    wait_until,
};

const EXPLAIN: &str = "--explain --counters off";
const LOCK: Lock = Lock { holder: Holder::Asleep, gap_ms: 500, holds: 1 };

#[test]
fn a_stall_over_several_intervals_is_whole_in_the_one_in_which_it_ends() -> Result<()> {
    let (reports, holds) = undisturbed(|| {
        let mut service = Workload::start(&LOCK.steps(&Service::rust()));
        let watch = Watch::start(&format!("{EXPLAIN} -p {} -i 100ms", service.pid()));
        // The reports would fill the pipe, and hold slicestat up.
        let (pid, reader) = (watch.pid(), std::thread::spawn(|| watch.finish()));
        let holds = LOCK.hold(&mut service);
        signal(pid, libc::SIGINT);
        (reader.join().unwrap(), holds)
    });
    let has_stall = |report: &&_| Explanation::of(report).stalls.iter().any(|stall| stall.root.name == "refresher");
    // The workers wake one after another, so an interval can end between two of them.
    let stalled = Vec::from_iter(reports.iter().filter(has_stall));
    assert!(reports.len() >= 4 && (1..=2).contains(&stalled.len()), "in {} of {}", stalled.len(), reports.len());
    for explanation in reports.iter().map(Explanation::of) {
        assert!(explanation.coverage > 0.99 && explanation.critical_path.is_empty(), "{explanation}");
    }
    LOCK.check(&Service::rust(), stalled[0], &holds)
}

#[test]
fn only_the_threads_of_a_cgroup_are_victims() -> Result<()> {
    let cgroup = Cgroup::create();
    let _outsider = Workload::start("name outsider say repeat 1e9 [ sleep 5 ]");
    let (report, holds) = undisturbed(|| {
        let mut service = Workload::start(&format!("name insider {} {}", cgroup.join(), LOCK.steps(&Service::rust())));
        let watch = Watch::start(&format!("{EXPLAIN} --cgroup {}", cgroup.path));
        let holds = LOCK.hold(&mut service);
        (watch.stop(), holds)
    });
    let explanation = Explanation::of(&report);
    let victims = explanation.chains.iter().map(|chain| &chain.victim);
    let mut victims = victims.chain(explanation.stalls.iter().map(|stall| &stall.victim));
    assert!(victims.all(|victim| victim.process == "insider"), "{explanation}");
    LOCK.check(&Service::rust(), &report, &holds)
}

#[test]
fn repeated_runs_are_all_explained() {
    let (report, _) = run(&format!("{EXPLAIN} --repeat 3"), "workload fork [ name sleeper sleep 100 ]");
    let explanation = Explanation::of(&report);
    let slept_ns = report.total().get("sleep_timer_ns");
    assert!(slept_ns >= 299e6 && explanation.coverage > 0.99, "{slept_ns} ns: {explanation}");
    let behind_ns = explanation.time_ns(|chain| chain.reason == "child" && chain.root.is("sleeper", "timer"));
    let path_ns = |is_it: fn(&str) -> bool| {
        explanation.critical_path.iter().filter(|step| is_it(&step.state)).map(|step| step.time_ns as f64).sum()
    };
    assert_near("the sleeper's chain", explanation.time_ns(|chain| chain.reason == "timer"), slept_ns, 0.02);
    assert!((1.0..1.02 * slept_ns).contains(&behind_ns), "{explanation}");
    assert_near("the whole path", path_ns(|_| true), report.duration_ns(), 0.01);
    assert!((0.5 * slept_ns..1.02 * slept_ns).contains(&path_ns(|state| state == "timer")), "{explanation}");
}

#[test]
fn csv_keeps_its_columns_and_stays_a_table() {
    let csv = |options: &str| {
        let ended = outcome(&mut slicestat(&format!("run --format csv -o - {options} -- workload fork [ sleep 20 ]")));
        assert_eq!(ended.status, 0, "{ended:?}");
        ended.stdout
    };
    let (plain, explained) = (csv("--counters off --delays"), csv(EXPLAIN));
    assert_eq!(explained.lines().next(), plain.lines().next());
    // The names of the culprits are other programs', and may hold commas.
    let own = Vec::from_iter(explained.lines().filter(|line| !line.contains(",delay,")));
    assert_eq!(own.len(), 4, "a header, two processes and the total: {explained}");
    assert!(own.iter().all(|line| line.split(',').count() == own[0].split(',').count()), "{explained}");
}

/// How often a process's main thread has got a CPU.
fn switches(pid: u32) -> u64 {
    let schedstat = std::fs::read_to_string(format!("/proc/{pid}/schedstat")).unwrap();
    schedstat.split_whitespace().nth(2).unwrap().parse().unwrap()
}

#[test]
fn a_ring_that_wraps_lowers_the_coverage_and_makes_nothing_up() {
    let scratch = Scratch::default();
    let socket = scratch.path("socket");
    let mut server = Workload::start(&format!("name pong pin 0 say answer {socket} 0"));
    server.listen();
    let client = Workload::start(&format!("name ping pin 0 say ask {socket} 1000000000"));
    let watch = Watch::start(&format!("{EXPLAIN} --trace-buffer 1MB -p {},{}", client.pid(), server.pid()));
    // The ring wraps for certain while slicestat is stopped. After that it is read as it is written.
    for next in [libc::SIGSTOP, libc::SIGCONT] {
        signal(watch.pid(), next);
        let before = switches(client.pid());
        wait_until("they have filled the ring several times", || switches(client.pid()) > before + 40_000);
    }
    drop(client);
    let report = watch.finish().remove(0);
    let explanation = Explanation::of(&report);
    assert!(explanation.coverage > 0.0 && explanation.coverage < 0.9, "{explanation}");

    for (victim, peer) in [("ping", "pong"), ("pong", "ping")] {
        let chains = Vec::from_iter(explanation.chains.iter().filter(|chain| chain.victim.name == victim));
        for chain in chains.iter().filter(|chain| chain.root.state != "unknown" && chain.reason == "stream") {
            // This test's own signal may end the last sleep of `ping`.
            let is_killed = chain.waker.as_ref().is_some_and(|waker| waker.process == "host");
            assert!(chain.is_woken_by(peer) || is_killed, "{chain}");
        }
        // A gap must not be taken for a sleep.
        let known_ns = explanation.time_ns(|chain| chain.victim.name == victim && chain.root.state != "unknown");
        let most_ns = report.row("name", victim).get("sleep_ns").min(explanation.coverage * report.duration_ns());
        assert!(known_ns <= 1.01 * most_ns, "{victim} has {known_ns} ns of at most {most_ns}: {explanation}");
    }
    assert!(explanation.time_ns(|chain| chain.waker.is_some()) > 0.0, "{explanation}");
    let longest_ns = ["wait_ns", "slice_ns", "sleep_ns"].map(|name| report.total().statistic(name, "max"));
    for stall in &explanation.stalls {
        assert!(stall.time_ns <= 1.05 * longest_ns.iter().sum::<f64>(), "the accounts saw no stall of {stall}");
    }
}
