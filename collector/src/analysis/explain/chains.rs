//! Follows sleeps to their roots: for a sleep that a thread ended, it takes that thread's states meanwhile, and follows
//! its sleeps in turn.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::forest::Forest;
use super::groups::{GroupId, Groups};
use super::lanes::{Span, SpanEnd};
use crate::model::{Chain, Root, ThreadState};

/// The spans of a stretch without gaps.
pub struct Stretch<'a> {
    /// Spans that have been explained, in the order of their ends, and then from `first_new` on those that have not.
    pub spans: &'a [Span],
    pub first_new: usize,
    /// The slices that are still under way.
    pub slices: &'a [Span],
    /// The spans that ended before this have been forgotten.
    pub horizon_ns: u64,
    /// Sleep before this does not count.
    pub began_ns: u64,
}

pub struct Followed {
    /// Their times add up to the new sleeps of the measured threads.
    pub chains: Vec<(Chain, u64)>,
    /// One for each of the sleeps that were singled out.
    pub roots: Vec<Option<MainRoot>>,
}

/// The root of the largest part of one sleep.
#[derive(Clone)]
pub struct MainRoot {
    pub root: Root,
    /// The most of the sleep that any one thread was the root of, in whichever states.
    pub one_thread_ns: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Claim {
    /// An index among the triples.
    Chain(u32),
    /// An index among the sleeps that were singled out.
    Single(u32),
}

/// A victim, its reason and its waker.
type Triple = (GroupId, ThreadState, Option<GroupId>);
/// With the tid, or zero for other tenants.
type RootId = (GroupId, ThreadState, u32);

/// A sleep that is being followed.
#[derive(Clone, Copy)]
struct Open {
    claims: [Option<Claim>; 2],
    from_ns: u64,
    to_ns: u64,
    /// The root of any part that cannot be followed.
    fallback: RootId,
}

impl Open {
    /// Gives the part before `now_ns` to the fallback.
    fn abandon(self, now_ns: u64, times_ns: &mut HashMap<(Claim, RootId), u64>) {
        let rest_ns = self.to_ns.min(now_ns).saturating_sub(self.from_ns);
        for claim in self.claims.into_iter().flatten().filter(|_| rest_ns > 0) {
            *times_ns.entry((claim, self.fallback)).or_default() += rest_ns;
        }
    }
}

impl Stretch<'_> {
    fn counts(&self, index: usize) -> bool {
        let span = &self.spans[index];
        index >= self.first_new
            && span.thread.is_measured
            && span.is_ended_sleep()
            && span.to_ns > span.from_ns.max(self.began_ns)
    }
}

/// `singles` are indexes of new sleeps.
pub fn follow<'a>(stretch: &Stretch<'a>, singles: &[usize], groups: &mut Groups<'a>) -> Followed {
    let Stretch { spans, first_new, slices, horizon_ns, began_ns } = *stretch;
    let starts = (first_new..spans.len()).filter(|&index| stretch.counts(index)).map(|index| spans[index].from_ns);
    let floor_ns = starts.min().unwrap_or(u64::MAX).max(horizon_ns).max(began_ns);
    let first = spans[..first_new].partition_point(|span| span.to_ns <= floor_ns);
    let mut order = Vec::from_iter((first..spans.len()).map(|index| (spans[index].to_ns, index)));
    order.sort();
    let numbers = HashMap::from_iter(singles.iter().zip(0..).map(|(&index, number)| (index, Claim::Single(number))));

    let (mut forest, mut open) = (Forest::new(), Vec::<Option<Open>>::new());
    let (mut triples, other_tenants) = (IndexSet::<_, RandomState>::default(), groups.other_tenants());
    let ended = order.iter().rev().map(|&(_, index)| (&spans[index], stretch.counts(index).then_some(index)));
    for (span, counted) in slices.iter().map(|slice| (slice, None)).chain(ended) {
        let (group, now_ns) = (groups.of(&span.thread), span.to_ns.max(floor_ns));
        let waker = match &span.end {
            SpanEnd::Woken { waker, .. } => Some(groups.of(waker)),
            SpanEnd::OtherTenant => Some(other_tenants),
            _ => None,
        };
        let root = match waker {
            Some(waker) if span.depends_on_waker() => (waker, ThreadState::Unknown, span.end.waker_tid().unwrap_or(0)),
            _ if span.end == SpanEnd::Unseen && span.depends_on_waker() => {
                (group, ThreadState::Unknown, span.thread.tid)
            }
            _ => (group, span.state, span.thread.tid),
        };
        let sleep = counted.map(|index| {
            let chain = Claim::Chain(triples.insert_full((group, span.state, waker)).0 as u32);
            let claims = [Some(chain), numbers.get(&index).copied()];
            Open { claims, from_ns: span.from_ns.max(began_ns), to_ns: span.to_ns, fallback: root }
        });
        let node = forest.node(span.thread.tid, root);
        open.resize(open.len().max(node + 1), None);
        if let Some(later) = std::mem::replace(&mut open[node], sleep) {
            later.abandon(now_ns, &mut forest.times_ns);
        }
        forest.enter(node, now_ns, root, sleep.iter().flat_map(|sleep| sleep.claims).flatten());
        if let Some(tid) = span.end.waker_tid().filter(|_| span.depends_on_waker()) {
            // Before a thread exists, it waits for its creator.
            let (waker, from_ns) = (forest.node(tid, root), if span.is_birth() { 0 } else { span.from_ns });
            forest.link(node, waker, from_ns, now_ns);
        }
    }
    forest.finish(floor_ns);
    open.into_iter().flatten().for_each(|sleep| sleep.abandon(floor_ns, &mut forest.times_ns));

    let triples = Vec::from_iter(triples);
    name_roots(forest.times_ns, &triples, singles.len(), groups)
}

/// Sums the times of each group's threads, and turns numbers into names.
fn name_roots(
    times_ns: HashMap<(Claim, RootId), u64>,
    triples: &[Triple],
    singles: usize,
    groups: &Groups,
) -> Followed {
    let (mut by_group, mut by_thread) = (HashMap::<_, u64>::default(), vec![HashMap::<_, u64>::default(); singles]);
    for ((claim, (group, state, tid)), time_ns) in times_ns {
        *by_group.entry((claim, group, state)).or_default() += time_ns;
        if let Claim::Single(number) = claim {
            *by_thread[number as usize].entry(tid).or_default() += time_ns;
        }
    }
    let mut by_group = Vec::from_iter(by_group);
    by_group.sort_by_key(|&((_, group, state), time_ns)| (time_ns, group, state.name()));
    let mut followed = Followed { chains: Vec::new(), roots: vec![None; singles] };
    for ((claim, group, state), time_ns) in by_group {
        let root = Root { group: groups.get(group).clone(), state };
        match claim {
            Claim::Chain(index) => {
                let (victim, reason, waker) = triples[index as usize];
                let (victim, waker) = (groups.get(victim).clone(), waker.map(|waker| groups.get(waker).clone()));
                followed.chains.push((Chain { victim, reason, waker, root }, time_ns));
            }
            Claim::Single(number) => {
                let one_thread_ns = by_thread[number as usize].values().copied().max().unwrap_or(0);
                followed.roots[number as usize] = Some(MainRoot { root, one_thread_ns });
            }
        }
    }
    followed
}
