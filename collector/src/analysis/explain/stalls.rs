//! Picks the single waits and sleeps that were stalls, and not idleness.

use std::cmp::Reverse;
use std::time::SystemTime;

use super::chains::MainRoot;
use super::groups::{GroupId, Groups};
use super::habits::{Habits, Rarity};
use super::lanes::{Span, SpanEnd};
use crate::model::{MOST_STALLS, Reason, Root, SHORTEST_STALL_NS, Stall, ThreadState, Victim, WakeCause};

/// The most candidates of each kind that are kept from one batch of spans.
const MOST_CANDIDATES: usize = 2 * MOST_STALLS;

/// A span that is a stall if its root agrees.
pub struct Candidate {
    /// Among the spans of the batch.
    pub index: usize,
    pub kind: Kind,
    group: GroupId,
    threads: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// A wait for a CPU, the disk or the end of a stop, which is its own root.
    Plain,
    /// An uninterruptible sleep, which is a stall whatever its root.
    Blocked,
    /// A sleep that is far longer than its group's usual one.
    Unusual,
    /// A long sleep of a kind in which its group spends most of its time.
    Routine,
}

fn kind<'a>(span: &'a Span, habits: &Habits, groups: &mut Groups<'a>) -> Option<Kind> {
    match (span.state, &span.end) {
        (ThreadState::Asleep(_), SpanEnd::NoWakeup) => None,
        (ThreadState::Asleep(Reason::Kernel), _) => Some(Kind::Blocked),
        (state, _) if state == ThreadState::Waiting || state.is_obstacle() => Some(Kind::Plain),
        (_, SpanEnd::Woken { cause: WakeCause::Task, .. }) => {
            let group = groups.of(&span.thread);
            match habits.rarity(span, groups.get(group))? {
                Rarity::Usual => None,
                Rarity::Routine => Some(Kind::Routine),
                Rarity::Unusual => Some(Kind::Unusual),
            }
        }
        _ => None,
    }
}

/// The longest of each kind. Of those that a group had at the same time, the longest stands for all.
pub fn candidates<'a>(spans: &'a [Span], began_ns: u64, habits: &Habits, groups: &mut Groups<'a>) -> Vec<Candidate> {
    let is_long = |span: &Span| span.to_ns >= span.from_ns.max(began_ns) + SHORTEST_STALL_NS;
    let mut long = Vec::from_iter((0..spans.len()).filter(|&at| is_long(&spans[at]) && spans[at].thread.is_measured));
    long.sort_by_key(|&index| Reverse(spans[index].time_ns()));
    let (mut chosen, mut counts) = (Vec::<Candidate>::new(), [0; 4]);
    for index in long {
        let span = &spans[index];
        let Some(kind) = kind(span, habits, groups) else { continue };
        let group = groups.of(&span.thread);
        let is_alike = |candidate: &&mut Candidate| {
            let longer = &spans[candidate.index];
            let overlap_ns = longer.to_ns.min(span.to_ns).saturating_sub(longer.from_ns.max(span.from_ns));
            (candidate.group, candidate.kind, longer.state) == (group, kind, span.state)
                && 2 * overlap_ns > longer.time_ns()
        };
        if let Some(longer) = chosen.iter_mut().find(is_alike) {
            longer.threads += 1;
        } else if counts[kind as usize] < MOST_CANDIDATES {
            counts[kind as usize] += 1;
            chosen.push(Candidate { index, kind, group, threads: 1 });
        }
    }
    chosen
}

impl Candidate {
    /// Only a sleep is `followed`. `span` is cut to the part that counts, which begins `at`.
    pub fn judge(&self, span: &Span, at: SystemTime, followed: Option<MainRoot>, groups: &Groups) -> Option<Stall> {
        let own = || Root { group: groups.get(self.group).clone(), state: span.state };
        // Many threads that take turns at their work are what an idle helper sees, too.
        let has_one_root = followed.as_ref().is_none_or(|it| 2 * it.one_thread_ns >= span.time_ns());
        let root = followed.map_or_else(own, |it| it.root);
        let awaits_work = matches!(root.state, ThreadState::Asleep(Reason::Poll | Reason::Stream | Reason::Other));
        let is_stall = match self.kind {
            Kind::Plain | Kind::Blocked => true,
            Kind::Unusual if has_one_root => !awaits_work,
            Kind::Unusual | Kind::Routine => root.state.is_obstacle(),
        };
        let thread = &span.thread;
        let victim =
            Victim { name: thread.name.clone(), process: thread.process.clone(), pid: thread.pid, tid: thread.tid };
        is_stall.then(|| Stall { at, victim, state: span.state, time_ns: span.time_ns(), root, threads: self.threads })
    }
}
