//! Sorts the kept spans into lanes, and chooses the threads that get one.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use indexmap::IndexSet;

use super::kept::{KeptSpan, KeptTrace};
use super::tenants::OTHER_TENANTS_TID;
use crate::model::{Root, Stall, ThreadGroup, ThreadState};

/// How many threads get a lane for being busy, besides those of the stalls.
pub const BUSY_THREADS: usize = 40;
/// How far a stall is followed from waker to waker, in threads.
const LONGEST_CHAIN: usize = 5;

/// In order.
pub type Lane<'a> = Vec<&'a KeptSpan>;

pub struct AllLanes<'a> {
    pub cpus: BTreeMap<u32, Lane<'a>>,
    /// By tid.
    pub threads: BTreeMap<u32, Lane<'a>>,
}

impl<'a> AllLanes<'a> {
    pub fn of(trace: &'a KeptTrace) -> Self {
        let mut lanes = Self { cpus: BTreeMap::new(), threads: BTreeMap::new() };
        for span in &trace.spans {
            // They run on several CPUs at once, and are not seen off them.
            if span.thread.tid != OTHER_TENANTS_TID {
                lanes.threads.entry(span.thread.tid).or_default().push(span);
            }
            if span.state == ThreadState::Running {
                lanes.cpus.entry(span.link).or_default().push(span);
            }
        }
        lanes.cpus.values_mut().chain(lanes.threads.values_mut()).for_each(|lane| lane.sort_by_key(|it| it.from_ns));
        lanes
    }

    /// The measured threads, by the time that they ran or wanted to, the busiest first.
    pub fn busiest(&self) -> Vec<u32> {
        let is_busy = |span: &&&KeptSpan| {
            span.thread.is_measured && !matches!(span.state, ThreadState::Asleep(_) | ThreadState::Unknown)
        };
        let busy_ns = |lane: &Lane| lane.iter().filter(is_busy).map(|span| span.to_ns - span.from_ns).sum::<u64>();
        let mut threads = Vec::from_iter(self.threads.iter().map(|(&tid, lane)| (Reverse(busy_ns(lane)), tid)));
        threads.sort_unstable();
        threads.into_iter().take_while(|(busy_ns, _)| busy_ns.0 > 0).map(|(_, tid)| tid).collect()
    }

    /// The victim, its waker, the waker of that one's longest span in the stall, and so on, and a thread of the root.
    pub fn involved(&self, stall: &Stall, when: &Range<u64>) -> IndexSet<u32> {
        let waker = |tid: &u32| {
            let longest = during(self.threads.get(tid)?, when).iter().max_by_key(|span| common_ns(span, when))?;
            matches!(longest.state, ThreadState::Asleep(_)).then_some(longest.link)
        };
        let chain = std::iter::successors(Some(stall.victim.tid), waker).take(LONGEST_CHAIN);
        chain.chain(self.root_thread(&stall.root, when)).filter(|tid| self.threads.contains_key(tid)).collect()
    }

    /// The thread of the root's group that was longest in the root's state.
    fn root_thread(&self, root: &Root, when: &Range<u64>) -> Option<u32> {
        let time_ns = |lane: &Lane| {
            let spans = during(lane, when);
            let thread = &spans.last()?.thread;
            let in_state = spans.iter().filter(|span| span.state == root.state).map(|span| common_ns(span, when));
            (ThreadGroup::of(&thread.name, &thread.process) == root.group).then(|| in_state.sum::<u64>())
        };
        self.threads.iter().filter_map(|(&tid, lane)| Some((time_ns(lane)?, tid))).max().map(|(_, tid)| tid)
    }
}

fn during<'a, 'b>(lane: &'a [&'b KeptSpan], when: &Range<u64>) -> &'a [&'b KeptSpan] {
    let rest = &lane[lane.partition_point(|span| span.to_ns <= when.start)..];
    &rest[..rest.partition_point(|span| span.from_ns < when.end)]
}

fn common_ns(span: &KeptSpan, when: &Range<u64>) -> u64 {
    span.to_ns.min(when.end).saturating_sub(span.from_ns.max(when.start))
}
