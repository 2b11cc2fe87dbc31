//! Reads the `explanation` of a JSON report, and checks what must hold for every one.

use std::fmt::{self, Display};

use anyhow::Context as _;
use serde::Deserialize;

use crate::Report;

/// What `--explain` adds to a report.
#[derive(Clone, Debug, Deserialize)]
pub struct Explanation {
    /// The share of the time that the trace covered.
    pub coverage: f64,
    /// The largest first.
    pub chains: Vec<Chain>,
    /// The longest first.
    pub stalls: Vec<Stall>,
    /// Empty if the report has none.
    #[serde(default)]
    pub critical_path: Vec<Step>,
}

/// A thread, or a group of them.
#[derive(Clone, Debug, Deserialize)]
pub struct Party {
    /// The thread's name, with its numbers folded in a group.
    pub name: String,
    /// Its process's name.
    pub process: String,
    /// None for a group.
    pub pid: Option<u32>,
}

/// Where a sleep leads.
#[derive(Clone, Debug, Deserialize)]
pub struct Root {
    /// The group's name.
    pub name: String,
    /// What it was doing.
    pub state: String,
}

/// The sleep of one group that had one reason, waker and root.
#[derive(Clone, Debug, Deserialize)]
pub struct Chain {
    /// Who slept.
    pub victim: Party,
    /// The sleep's reason.
    pub reason: String,
    /// None for an interrupt.
    pub waker: Option<Party>,
    /// Where it leads.
    pub root: Root,
    /// The sum over the group.
    pub time_ns: f64,
}

/// One wait or sleep.
#[derive(Clone, Debug, Deserialize)]
pub struct Stall {
    /// When it began, in RFC 3339.
    pub at: String,
    /// The thread.
    pub victim: Party,
    /// The thread's state.
    pub state: String,
    /// Its length.
    pub time_ns: f64,
    /// Where most of it leads.
    pub root: Root,
}

/// A stretch of the critical path.
#[derive(Clone, Debug, Deserialize)]
pub struct Step {
    /// The thread's name.
    pub name: String,
    /// What it was doing.
    pub state: String,
    /// From the start of the report.
    pub start_ns: u64,
    /// Its length.
    pub time_ns: u64,
}

impl Explanation {
    /// Panics unless the report has one, whose lists are in order.
    #[track_caller]
    pub fn of(report: &Report) -> Self {
        let json = &report["explanation"];
        let explanation = Self::deserialize(json).unwrap_or_else(|error| panic!("{error}: {json}"));
        let Self { coverage, chains, stalls, critical_path } = &explanation;
        assert!((0.0..=1.0).contains(coverage), "{json}");
        assert!(chains.is_sorted_by(|a, b| a.time_ns >= b.time_ns), "{json}");
        assert!(stalls.is_sorted_by(|a, b| a.time_ns >= b.time_ns), "{json}");
        assert!(critical_path.is_sorted_by(|a, b| a.start_ns + a.time_ns == b.start_ns), "{json}");
        explanation
    }

    /// The time of the chains that are chosen.
    pub fn time_ns(&self, is_chosen: impl Fn(&Chain) -> bool) -> f64 {
        self.chains.iter().filter(|chain| is_chosen(chain)).map(|chain| chain.time_ns).sum()
    }

    /// Runs a check, and adds the explanation to its error.
    pub fn judge(&self, check: impl FnOnce(&Self) -> anyhow::Result<()>) -> anyhow::Result<()> {
        check(self).with_context(|| self.to_string())
    }
}

impl Chain {
    /// Whether a thread of this name ended the sleep.
    pub fn is_woken_by(&self, name: &str) -> bool {
        self.waker.as_ref().is_some_and(|waker| waker.name == name)
    }
}

impl Root {
    /// Whether it has this name and state.
    pub fn is(&self, name: &str, state: &str) -> bool {
        self.name == name && self.state == state
    }
}

impl Stall {
    /// When it began, since 1970.
    pub fn at_ns(&self) -> f64 {
        self.at.parse::<jiff::Timestamp>().unwrap().as_nanosecond() as f64
    }

    /// Whether it leads to a wait for a CPU or for the kernel, which a busy machine can give any thread.
    pub fn may_be_noise(&self) -> bool {
        ["waiting", "disk", "kernel"].contains(&self.root.state.as_str())
    }
}

impl Display for Chain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { victim, reason, waker, root: Root { name, state }, time_ns } = self;
        let waker = waker.as_ref().map_or("no task", |waker| &waker.name);
        write!(f, "{:.1} ms: {} in {reason}, woken by {waker}, root {name} {state}", time_ns / 1e6, victim.name)
    }
}

impl Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { at, victim, state, time_ns, root } = self;
        write!(f, "{:.1} ms at {at}: {} in {state}, root {} {}", time_ns / 1e6, victim.name, root.name, root.state)
    }
}

/// The head of each list, and the critical path's steps of a millisecond or more.
impl Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "coverage {}", self.coverage)?;
        self.chains.iter().take(12).try_for_each(|chain| write!(f, "\n    chain of {chain}"))?;
        self.stalls.iter().take(8).try_for_each(|stall| write!(f, "\n    stall of {stall}"))?;
        let mut steps = self.critical_path.iter().filter(|step| step.time_ns >= 1_000_000);
        steps.try_for_each(|step| {
            write!(f, "\n    step of {} ms: {} {}", step.time_ns / 1_000_000, step.name, step.state)
        })
    }
}
