//! Holds what a trace says about why threads were held up. Explanations add up, so intervals and recordings keep them.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use serde::Serialize;

use super::{ThreadState, thread_group_name};

/// Beyond this many chains, the smallest are folded into those of [`ThreadGroup::other`].
const MOST_CHAINS: usize = 2000;
pub const MOST_STALLS: usize = 20;
pub const SHORTEST_STALL_NS: u64 = 10_000_000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Explanation {
    /// The time for which the trace had every event.
    pub covered_ns: u64,
    /// The time of the sleeps that ended, all of it, even if they began in an earlier interval.
    pub chains: IndexMap<Chain, u64, RandomState>,
    /// The longest first.
    pub stalls: Vec<Stall>,
    /// In order. The last interval of a command's run has the steps of that whole run, and the others have none.
    pub critical_path: Vec<Step>,
}

/// The threads of one row of `--by thread-name`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct ThreadGroup {
    pub name: Arc<str>,
    pub process: Arc<str>,
}

/// Where following a sleep from waker to waker ends.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Root {
    #[serde(flatten)]
    pub group: ThreadGroup,
    pub state: ThreadState,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Chain {
    pub victim: ThreadGroup,
    /// A sleep's reason, or unknown.
    pub reason: ThreadState,
    /// None for an interrupt, and where the wake-up is not in the trace. In that case the root's state is unknown.
    pub waker: Option<ThreadGroup>,
    pub root: Root,
}

/// One wait or sleep that was not idleness.
#[derive(Clone, Debug, PartialEq)]
pub struct Stall {
    /// When it began.
    pub at: SystemTime,
    pub victim: Victim,
    pub state: ThreadState,
    pub time_ns: u64,
    /// The root of the largest part of it.
    pub root: Root,
    /// How many threads of the victim's group were stalled alike at that time, the victim included.
    pub threads: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Victim {
    pub name: Arc<str>,
    pub process: Arc<str>,
    pub pid: u32,
    pub tid: u32,
}

/// A stretch of a command's critical path.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub group: ThreadGroup,
    /// None if the step is a sum over several processes, or a gap.
    pub pid: Option<u32>,
    pub state: ThreadState,
    pub time_ns: u64,
    /// Whether it is a sum of short steps, which took turns with those of the folded steps beside it.
    pub is_folded: bool,
}

impl ThreadGroup {
    pub fn of(name: &str, process: &Arc<str>) -> Self {
        Self { name: thread_group_name(name, process), process: process.clone() }
    }

    /// The tasks outside the reader's pid namespace.
    pub fn other_tenants() -> Self {
        Self::party("(other tenants)")
    }

    /// The groups whose chains were too small to keep apart.
    pub fn other() -> Self {
        Self::party("(other)")
    }

    /// Stands on a critical path for the time that the trace does not cover.
    pub fn gap() -> Self {
        Self::party("(not traced)")
    }

    fn party(name: &str) -> Self {
        Self { name: name.into(), process: name.into() }
    }
}

impl Victim {
    pub fn group(&self) -> ThreadGroup {
        ThreadGroup::of(&self.name, &self.process)
    }
}

impl Stall {
    /// The time that it has in common with one that begins `at` and lasts `time_ns`.
    pub fn overlap(&self, at: SystemTime, time_ns: u64) -> Duration {
        let (first_ns, second_ns, apart) = match at.duration_since(self.at) {
            Ok(apart) => (self.time_ns, time_ns, apart),
            Err(error) => (time_ns, self.time_ns, error.duration()),
        };
        Duration::from_nanos(first_ns).saturating_sub(apart).min(Duration::from_nanos(second_ns))
    }

    fn is_same_incident(&self, other: &Self) -> bool {
        (self.state, &self.root) == (other.state, &other.root)
            && self.victim.tid != other.victim.tid
            && 2 * self.overlap(other.at, other.time_ns) > Duration::from_nanos(other.time_ns)
            && self.victim.group() == other.victim.group()
    }
}

impl Explanation {
    pub fn add_chain(&mut self, chain: Chain, time_ns: u64) {
        let total_ns = self.chains.entry(chain).or_default();
        *total_ns = total_ns.saturating_add(time_ns);
    }

    /// Extends it by the explanation of the time that follows.
    pub fn extend(&mut self, next: Self) {
        self.covered_ns = self.covered_ns.saturating_add(next.covered_ns);
        next.chains.into_iter().for_each(|(chain, time_ns)| self.add_chain(chain, time_ns));
        self.fold_chains();
        self.stalls.extend(next.stalls);
        self.rank_stalls();
        self.critical_path.extend(next.critical_path);
    }

    /// A folded chain keeps its reason and its root's state.
    fn fold_chains(&mut self) {
        if self.chains.len() > MOST_CHAINS {
            self.chains.sort_by_key(|_, time_ns| Reverse(*time_ns));
            for (Chain { reason, waker, root, .. }, time_ns) in self.chains.split_off(MOST_CHAINS / 2) {
                let (victim, waker) = (ThreadGroup::other(), waker.map(|_| ThreadGroup::other()));
                let root = Root { group: ThreadGroup::other(), ..root };
                self.add_chain(Chain { victim, reason, waker, root }, time_ns);
            }
        }
    }

    /// Of the stalls that one incident gave a group, the longest stands for all.
    fn rank_stalls(&mut self) {
        let mut all = std::mem::take(&mut self.stalls);
        all.sort_by_key(|stall| (Reverse(stall.time_ns), stall.at));
        for stall in all {
            let is_full = self.stalls.len() == MOST_STALLS;
            match self.stalls.iter_mut().find(|longer| longer.is_same_incident(&stall)) {
                Some(longer) => longer.threads = longer.threads.saturating_add(stall.threads),
                None if is_full => {}
                None => self.stalls.push(stall),
            }
        }
    }
}
