//! Ten minutes of `serve` under stress-ng and cgroup churn: three agents at once, one of which is stopped for 30 s.
//! Two of them also collect sleeps, delays and arguments, record, and dump traces, and one explains. It fails unless their
//! totals hold, their files can be read, and the kernel's log stays clean.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use slicestat_tests::{
    Agent, Cgroup, Dumps, Report, Scrape, Scratch, Workload, assert_near, outcome, signal, slicestat,
};

use crate::measure::bytes_in;

const LENGTH: Duration = Duration::from_secs(600);
const STOPPED: std::ops::Range<Duration> = Duration::from_secs(200)..Duration::from_secs(230);
const STRESSORS: &str = "--fork 1 --exec 1 --exec-max 64 --pthread 1 --pthread-max 256 --switch 1 --yield 1";

struct Observed {
    name: &'static str,
    agent: Agent,
    last: Scrape,
    /// The last value of each series of CPU time, since those of dead cgroups go.
    cpu_s: BTreeMap<String, f64>,
    resident_mb: Vec<f64>,
    files: Option<Files>,
}

/// What an agent with every feature writes.
#[derive(Default)]
struct Files {
    recordings: Scratch,
    dumps: Dumps,
}

impl Files {
    fn options(&self) -> String {
        let (recordings, dumps) = (self.recordings.path("agent"), &self.dumps.path);
        format!(
            "-m sleep --delays --args --record-dir {recordings} --trace-dir {dumps} --trigger waiting=20ms,futex=20ms"
        )
    }

    /// The CPU time in the recordings, and the number of dumps.
    fn read(&self) -> (f64, usize) {
        let report = format!("report {} --by cgroup --format json", self.recordings.path("agent"));
        let cpu_s = Report::parse(&outcome(&mut slicestat(&report)).stdout).total().get("cpu_ns") / 1e9;
        (cpu_s, (1..).map_while(|number| self.dumps.get(number)).count())
    }
}

impl Observed {
    fn start(name: &'static str, options: &str, files: Option<Files>) -> Self {
        let agent = Agent::start(&format!("{options} {}", files.as_ref().map_or_else(String::new, Files::options)));
        Self { name, last: agent.scrape(), agent, cpu_s: BTreeMap::new(), resident_mb: Vec::new(), files }
    }

    fn scrape(&mut self) {
        let scrape = self.agent.scrape();
        scrape.assert_follows(&self.last);
        let cpu = scrape.series.iter().filter(|(series, _)| series.starts_with("slicestat_cpu_seconds_total"));
        self.cpu_s.extend(cpu.map(|(series, seconds)| (series.clone(), *seconds)));
        self.resident_mb.push(bytes_in(&format!("/proc/{}/status", self.agent.pid()), "VmRSS") / 1e6);
        self.last = scrape;
    }
}

pub fn run() {
    let warnings = || outcome(Command::new("dmesg").arg("--level=emerg,alert,crit,err,warn")).stdout;
    let (warnings_before, top) = (warnings(), Cgroup::create());
    let start =
        |name, options, files| Observed::start(name, &format!("--cgroup {} --max-rows 50 {options}", top.path), files);
    let mut agents = [
        start("on its budget", "", Some(Files::default())),
        start("always hooked", "--budget off --explain", Some(Files::default())),
        start("stopped for 30 s", "--budget off", None),
    ];

    // stress-ng refuses to run its exec stressor as root.
    let stressed = top.child("stress");
    let command = format!(
        "{} exec setpriv --reuid=65534 --regid=65534 --clear-groups stress-ng --temp-path /tmp -t {} {STRESSORS}",
        stressed.join(),
        LENGTH.as_secs()
    );
    let mut stress =
        Command::new("workload").args(command.split(' ')).current_dir("/tmp").stdout(Stdio::null()).spawn().unwrap();
    let (began, mut churned) = (Instant::now(), 0);
    while began.elapsed() < LENGTH {
        let is_stopped = STOPPED.contains(&began.elapsed());
        signal(agents[2].agent.pid(), if is_stopped { libc::SIGSTOP } else { libc::SIGCONT });
        let round = Instant::now();
        while round.elapsed() < Duration::from_secs(5) {
            churned += 1;
            let cgroup = top.child(&format!("churn-{churned}"));
            Workload::start(&format!("{} say spin 1", cgroup.join())).finish();
        }
        agents[..if is_stopped { 2 } else { 3 }].iter_mut().for_each(Observed::scrape);
    }
    assert!(stress.wait().unwrap().success(), "stress-ng failed");
    // While the switch hook is detached, an account closes a grace period after its task has gone.
    std::thread::sleep(Duration::from_secs(3));

    let kernel_s = top.cpu_stat("usage_usec").unwrap() / 1e6;
    println!("{churned} cgroups came and went, and cpu.stat has {kernel_s:.2} s");
    for observed in &mut agents {
        observed.scrape();
        let (cpu_s, resident_mb) = (observed.cpu_s.values().sum::<f64>(), &observed.resident_mb);
        let [middle_mb, end_mb] = [resident_mb.len() / 2, resident_mb.len() - 1].map(|index| resident_mb[index]);
        println!(
            "  {:<18}{:+.3}%, {} accounts lost and counted, {middle_mb:.1} MB half-way and {end_mb:.1} MB at the end",
            observed.name,
            100.0 * (cpu_s / kernel_s - 1.0),
            observed.last.values("agent_lost_total", "accounts").iter().sum::<f64>(),
        );
    }
    agents.iter().for_each(|observed| assert_near(observed.name, observed.cpu_s.values().sum(), kernel_s, 0.01));
    for Observed { name, agent, files, .. } in agents {
        agent.stop();
        let Some((cpu_s, dumps)) = files.as_ref().map(Files::read) else { continue };
        println!("  {name:<18}{:+.3}% in its recordings, and {dumps} dumps", 100.0 * (cpu_s / kernel_s - 1.0));
        assert_near(name, cpu_s, kernel_s, 0.01);
        assert!(dumps > 0, "the agent {name} made no dump");
    }
    assert_eq!(warnings(), warnings_before, "the kernel's log has new warnings");
}
