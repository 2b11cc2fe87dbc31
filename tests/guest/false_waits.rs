//! Tests that sleeps stay out of the wait time, on kernels that count them there. Every guest that runs this has the
//! fault, so the reference is wall time.

use std::time::Instant;

use slicestat_tests::{Agent, Report, Watch, Workload, is_in_state, signal, wait_until};

const SLEEP_NS: f64 = 1e9;

/// For each line of input, it takes more than its share of CPU 0 and sleeps, and so stays queued for a while.
struct Sleeper(Workload);

impl Sleeper {
    fn start() -> Self {
        Self(Workload::start("say hear nice 19 repeat 1000 [ pin 0 spin 8 sleep 1000 say hear ]"))
    }

    fn pin(&self, cpu: u32) {
        let mask = 1u64 << cpu;
        // SAFETY: the mask has the length that is given.
        assert_eq!(unsafe { libc::syscall(libc::SYS_sched_setaffinity, self.0.pid(), size_of_val(&mask), &mask) }, 0);
    }

    /// Moves it to CPU 1 as it falls asleep. Returns for how long it was awake, and whether
    /// the kernel took the sleep for a wait.
    fn sleep(&mut self) -> (f64, bool) {
        let hog = Workload::start("nice -5 pin 0 say spin 60000");
        let ([ran_ns, waited_ns], began) = (self.0.schedstat_ns(), Instant::now());
        self.0.tell();
        let is_asleep = || is_in_state(self.0.pid(), 'S');
        wait_until("it has spun and sleeps", || self.0.schedstat_ns()[0] > ran_ns + 8e6 && is_asleep());
        self.pin(1);
        drop(hog);
        self.0.listen();
        self.0.wait_until_still();
        let awake_ns = began.elapsed().as_nanos() as f64 - SLEEP_NS;
        (awake_ns, self.0.schedstat_ns()[1] - waited_ns > awake_ns + 0.2 * SLEEP_NS)
    }

    /// Sleeps until the kernel's fault has shown. Returns for how long it was awake in all.
    fn stage(&mut self) -> f64 {
        let mut total_ns = 0.0;
        let is_staged = |_| {
            let (awake_ns, is_staged) = self.sleep();
            total_ns += awake_ns;
            is_staged
        };
        assert!((0..20).any(is_staged), "the kernel's fault was not staged");
        total_ns
    }
}

#[test]
fn the_sleep_of_a_task_that_is_moved_is_no_wait_in_any_view() {
    let mut sleeper = Sleeper::start();
    let (pid, by_kernel_ns) = (sleeper.0.pid(), sleeper.0.schedstat_ns()[1]);
    let watches =
        ["", "--delays --by cpu", "-i 300ms"].map(|view| Watch::start(&format!("--counters off -p {pid} {view}")));
    let awake_ns = sleeper.stage();
    let by_kernel_ns = sleeper.0.schedstat_ns()[1] - by_kernel_ns;
    watches.iter().for_each(|watch| signal(watch.pid(), libc::SIGINT));
    for reports in watches.map(Watch::finish) {
        let sum = |figure: fn(&Report) -> f64| reports.iter().map(figure).sum::<f64>();
        let (wait_ns, sampled_ns) =
            (sum(|it| it.total().get("wait_ns")), sum(|it| it.total().statistic("wait_ns", "sum")));
        println!("awake for {awake_ns} ns; waited {wait_ns} ns, and by the kernel {by_kernel_ns} ns");
        assert!(wait_ns > 0.0 && wait_ns <= awake_ns && sampled_ns <= awake_ns);
        let marked = reports.iter().find(|report| report.total()["estimated"]["wait_ns"]["how"] == "partial");
        assert!(marked.is_some_and(|report| report["notes"].to_string().contains("waits are left out")));
    }
}

#[test]
fn between_windows_a_sleep_is_no_wait_and_a_true_wait_is_kept() {
    let mut sleeper = Sleeper::start();
    let agent = Agent::start(&format!("--counters off --duty 1ms/1h -p {}", sleeper.0.pid()));
    let waited_ns = || 1e9 * agent.scrape().get("scope_wait_seconds_total", "");
    // The first move comes before the wake-up hook is attached.
    let awake_ns = sleeper.stage();
    assert!(waited_ns() <= awake_ns);
    let links = || {
        let infos = std::fs::read_dir(format!("/proc/{}/fdinfo", agent.pid())).unwrap();
        infos.filter_map(|entry| std::fs::read_to_string(entry.ok()?.path()).ok()).collect::<String>()
    };
    wait_until("the wake-up hook is attached", || links().contains("sched_wakeup"));
    sleeper.stage();
    let (before_ns, by_kernel_ns) = (waited_ns(), sleeper.0.schedstat_ns()[1]);
    let awake_ns = sleeper.stage();
    let scrape = agent.scrape();
    let wait_ns = 1e9 * scrape.get("scope_wait_seconds_total", "") - before_ns;
    let by_kernel_ns = sleeper.0.schedstat_ns()[1] - by_kernel_ns;
    println!("awake for {awake_ns} ns; waited {wait_ns} ns, and by the kernel {by_kernel_ns} ns");
    assert!(wait_ns <= awake_ns && wait_ns >= by_kernel_ns - 1.5 * SLEEP_NS);
    assert!(scrape.values("agent_partial_info", "wait_ns").is_empty(), "{}", scrape.text);
}
