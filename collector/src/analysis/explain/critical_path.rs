//! Finds the steps that a command's exit waited for.
//!
//! Each of the command's threads has the path that leads to its present moment. A thread that another one of them creates
//! or wakes takes over that one's path. Paths share their beginnings, and those that lead nowhere are freed.

use std::sync::Arc;

use foldhash::HashMap;

use super::lanes::{Span, SpanEnd};
use crate::model::{Step, ThreadGroup, ThreadState, TracedThread};

/// A path has this many steps before short ones are folded.
const EXACT_STEPS: u32 = 1000;
/// From then on, steps are summed by name and state until they make up this fraction of the time so far.
const FOLD_DIVISOR: u64 = 200;

pub struct CriticalPath {
    pid: u32,
    began_ns: u64,
    paths: HashMap<u32, Path>,
    /// That of a thread that has had no span since the trace began, or since its last gap.
    start: Path,
    /// That of the last of the command's own threads to exit.
    last: Option<Path>,
}

#[derive(Clone)]
struct Path {
    earlier: Option<Arc<Link>>,
    links: u32,
    /// One step, or the sums of several short ones.
    recent: Vec<Piece>,
    is_folded: bool,
    recent_from_ns: u64,
    to_ns: u64,
}

struct Link {
    earlier: Option<Arc<Link>>,
    pieces: Vec<Piece>,
    is_folded: bool,
}

#[derive(Clone)]
struct Piece {
    thread: Arc<TracedThread>,
    state: ThreadState,
    time_ns: u64,
    has_one_pid: bool,
}

impl Drop for Link {
    /// Recursion could overflow the stack.
    fn drop(&mut self) {
        let mut next = self.earlier.take();
        while let Some(mut link) = next.and_then(Arc::into_inner) {
            next = link.earlier.take();
        }
    }
}

/// Like comparing their groups, without making them.
fn are_namesakes(one: &Arc<TracedThread>, other: &Arc<TracedThread>) -> bool {
    let is_letter = |byte: &u8| !byte.is_ascii_digit();
    Arc::ptr_eq(one, other)
        || one.process == other.process && one.name.bytes().filter(is_letter).eq(other.name.bytes().filter(is_letter))
}

impl Path {
    fn new(at_ns: u64) -> Self {
        Self { earlier: None, links: 0, recent: Vec::new(), is_folded: false, recent_from_ns: at_ns, to_ns: at_ns }
    }

    /// Extends it up to `to_ns`, if it ends before that.
    fn extend(&mut self, thread: &Arc<TracedThread>, state: ThreadState, to_ns: u64, began_ns: u64) {
        let Some(time_ns) = to_ns.checked_sub(self.to_ns).filter(|&ns| ns > 0) else { return };
        let is_short = |ns| self.links >= EXACT_STEPS && ns < (self.to_ns - began_ns) / FOLD_DIVISOR;
        let goes_on = !self.is_folded && self.recent.last().is_none_or(|it| (&it.thread, it.state) == (thread, state));
        if !goes_on && is_short(self.to_ns - self.recent_from_ns) && is_short(time_ns) {
            self.is_folded = true;
        } else if !goes_on {
            let (pieces, is_folded) = (std::mem::take(&mut self.recent), std::mem::take(&mut self.is_folded));
            self.earlier = Some(Link { earlier: self.earlier.take(), pieces, is_folded }.into());
            (self.links, self.recent_from_ns) = (self.links + 1, self.to_ns);
        }
        match self.recent.iter_mut().find(|piece| piece.state == state && are_namesakes(&piece.thread, thread)) {
            Some(piece) => {
                piece.time_ns += time_ns;
                piece.has_one_pid &= piece.thread.pid == thread.pid;
            }
            None => self.recent.push(Piece { thread: thread.clone(), state, time_ns, has_one_pid: true }),
        }
        self.to_ns = to_ns;
    }

    fn steps(&self) -> Vec<Step> {
        let links = std::iter::successors(self.earlier.as_deref(), |link| link.earlier.as_deref());
        let mut parts = Vec::from_iter(links.map(|link| (&link.pieces, link.is_folded)));
        parts.insert(0, (&self.recent, self.is_folded));
        let step = |Piece { thread, state, time_ns, has_one_pid }: &Piece, is_folded| Step {
            group: ThreadGroup::of(&thread.name, &thread.process),
            pid: Some(thread.pid).filter(|&pid| *has_one_pid && pid != 0),
            state: *state,
            time_ns: *time_ns,
            is_folded,
        };
        parts.iter().rev().flat_map(|&(pieces, is_folded)| pieces.iter().map(move |it| step(it, is_folded))).collect()
    }
}

impl CriticalPath {
    /// For the command whose process is `pid`, and which was released at `began_ns`.
    pub fn new(pid: u32, began_ns: u64) -> Self {
        Self { pid, began_ns, paths: HashMap::default(), start: Path::new(began_ns), last: None }
    }

    /// Takes the spans in the order in which they were made.
    pub fn push(&mut self, span: &Span) {
        let (thread, began_ns) = (&span.thread, self.began_ns);
        if !self.includes(thread) {
            return;
        }
        let taken = self.path_of_waker(span);
        let path = self.paths.entry(thread.tid).or_insert_with(|| self.start.clone());
        if let Some(taken) = taken {
            *path = taken;
        }
        path.extend(thread, ThreadState::Unknown, span.from_ns, began_ns);
        path.extend(thread, span.state, span.to_ns, began_ns);
        if span.end == SpanEnd::Exit
            && let Some(path) = self.paths.remove(&thread.tid)
            && thread.pid == self.pid
        {
            self.last = Some(path);
        }
    }

    /// The command's process is measured only from its exec on.
    fn includes(&self, thread: &TracedThread) -> bool {
        thread.is_measured || thread.pid == self.pid
    }

    /// The path up to the wake-up. None if the waker is no part of the command, or has gone on since.
    fn path_of_waker(&self, span: &Span) -> Option<Path> {
        let SpanEnd::Woken { waker, .. } = &span.end else { return None };
        let path = self.paths.get(&waker.tid).unwrap_or(&self.start);
        (self.includes(waker) && span.depends_on_waker() && path.to_ns <= span.to_ns).then(|| {
            let mut path = path.clone();
            path.extend(waker, ThreadState::Running, span.to_ns, self.began_ns);
            path
        })
    }

    /// Events are missing from the end of the `open` spans up to `to_ns`. Every later path goes on from that of the
    /// command's first thread.
    pub fn skip(&mut self, open: &[Span], to_ns: u64) {
        open.iter().for_each(|span| self.push(span));
        if let Some(path) = std::mem::take(&mut self.paths).remove(&self.pid) {
            self.start = path;
        }
        let ThreadGroup { name, process } = ThreadGroup::gap();
        let nobody = TracedThread { tid: 0, pid: 0, name, process, is_measured: false };
        self.start.extend(&nobody.into(), ThreadState::Unknown, to_ns, self.began_ns);
    }

    /// The steps, which add up to `duration_ns`.
    pub fn finish(self, duration_ns: u64) -> Vec<Step> {
        let path = self.last.as_ref().or(self.paths.get(&self.pid)).unwrap_or(&self.start);
        let (mut steps, mut left_ns) = (path.steps(), duration_ns);
        steps.retain_mut(|step| {
            step.time_ns = step.time_ns.min(left_ns);
            left_ns -= step.time_ns;
            step.time_ns > 0
        });
        let rest = Step {
            group: ThreadGroup::gap(),
            pid: None,
            state: ThreadState::Unknown,
            time_ns: left_ns,
            is_folded: false,
        };
        steps.extend((left_ns > 0).then_some(rest));
        steps
    }
}
