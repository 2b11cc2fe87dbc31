//! A service whose workers wait for a lock that one thread now and then holds for 300 ms, beside an idle pool.

use anyhow::{Context as _, Result, bail, ensure};

use super::EXPLAIN;
use crate::{Explanation, Report, Sandbox, Stall, Watch, Workload};

/// How far a stall may be from the hold's own clock, in its start and in its length.
const TOLERANCE_NS: f64 = 10e6;

/// The program of `runtimes/locked.c`, in one language.
pub struct Service {
    sandbox: Sandbox,
    command: &'static str,
    /// The reason of a sleep for a fixed time.
    sleep: &'static str,
}

impl Service {
    /// Compiles the one in C.
    pub fn c() -> Self {
        Self {
            sandbox: Sandbox::prepare("cc -O -pthread -o locked $SOURCES/locked.c"),
            command: "exec @/locked",
            sleep: "timer",
        }
    }

    /// Compiles the one in Java.
    pub fn java() -> Self {
        Self {
            sandbox: Sandbox::prepare("javac -d . $SOURCES/Locked.java"),
            command: "exec java -cp @ Locked",
            sleep: "futex",
        }
    }

    /// The one in `workload`.
    pub fn rust() -> Self {
        Self { sandbox: Sandbox::prepare(""), command: "locked", sleep: "timer" }
    }
}

/// What the holder does while it has the lock.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Holder {
    /// It sleeps for a fixed time.
    Asleep,
    /// It spins.
    Running,
}

/// How the lock is held.
#[derive(Clone, Copy, Debug)]
pub struct Lock {
    /// What the holder does.
    pub holder: Holder,
    /// The time before each hold.
    pub gap_ms: u32,
    /// How often it is held.
    pub holds: u32,
}

impl Lock {
    /// The steps of a workload that becomes the service.
    pub fn steps(self, service: &Service) -> String {
        let holder = if self.holder == Holder::Asleep { "asleep" } else { "running" };
        service.sandbox.expand(&format!("nice -20 {} {holder} {} {}", service.command, self.gap_ms, self.holds))
    }

    /// Watches a new process of the service through all its holds.
    pub fn stage(self, service: &Service) -> Result<()> {
        let mut process = Workload::start(&self.steps(service));
        let watch = Watch::start(&format!("{EXPLAIN} -p {}", process.pid()));
        let holds = self.hold(&mut process);
        self.check(service, &watch.stop(), &holds)
    }

    /// Lets a service that is ready go through its holds, and gives the line that it printed for each.
    pub fn hold(self, process: &mut Workload) -> Vec<String> {
        process.tell();
        let holds = (0..self.holds).map(|_| process.listen()).collect();
        // The workers wake each other in turn after the last hold.
        std::thread::sleep(std::time::Duration::from_millis(50));
        holds
    }

    /// Judges a report that covers these holds.
    pub fn check(self, service: &Service, report: &Report, holds: &[String]) -> Result<()> {
        let state = if self.holder == Holder::Asleep { service.sleep } else { "running" };
        Explanation::of(report).judge(|explanation| {
            check_chains(explanation, state)?;
            holds.iter().try_for_each(|hold| check_stall(explanation, state, hold))?;
            check_bystanders(report, explanation)
        })
    }
}

fn check_chains(explanation: &Explanation, state: &str) -> Result<()> {
    let mut chains = explanation.chains.iter();
    let largest = chains.find(|chain| chain.victim.name == "worker-*" && chain.waker.is_some());
    let chain = largest.context("no task woke a worker")?;
    let is_holder = chain.root.is("refresher", state);
    ensure!(chain.reason == "futex" && is_holder, "the workers' largest chain is of {chain}");
    Ok(())
}

fn check_stall(explanation: &Explanation, state: &str, hold: &str) -> Result<()> {
    let (from_ns, held_ns) = hold.split_once(' ').unwrap();
    let (from_ns, held_ns): (f64, f64) = (from_ns.parse().unwrap(), held_ns.parse().unwrap());
    let is_it = |stall: &&Stall| {
        stall.victim.name.starts_with("worker-")
            && (stall.at_ns() - from_ns).abs() <= TOLERANCE_NS
            && (stall.time_ns - held_ns).abs() <= TOLERANCE_NS
    };
    let stall = explanation.stalls.iter().find(is_it).with_context(|| {
        let from = jiff::Timestamp::from_nanosecond(from_ns as i128).unwrap();
        format!("no stall of {:.1} ms at {from:.3}", held_ns / 1e6)
    })?;
    let is_holder = stall.root.is("refresher", state);
    ensure!(stall.state == "futex" && is_holder, "a wrong root in the stall of {stall}");
    Ok(())
}

/// Only the workers are held up. The pool, the main thread and a runtime's own threads have nothing to do.
fn check_bystanders(report: &Report, explanation: &Explanation) -> Result<()> {
    let is_false = |stall: &&Stall| match stall.victim.name.split('-').next() {
        Some("worker") => stall.root.name != "refresher" && !stall.may_be_noise(),
        Some("spare") => stall.state != "waiting",
        _ => !stall.may_be_noise(),
    };
    if let Some(stall) = explanation.stalls.iter().find(is_false) {
        bail!("a false stall of {stall}");
    }
    let mut texts = report["findings"].as_array().unwrap().iter().map(|finding| finding["text"].as_str().unwrap());
    if let Some(text) = texts.find(|text| text.contains("spare-") || text.contains("ticker")) {
        bail!("the idle pool is a finding: {text}");
    }
    Ok(())
}
