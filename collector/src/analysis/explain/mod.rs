//! Tells from a trace what held threads up. There are no side effects, and memory does not grow with the trace's length.
//!
//! `lanes` turns events into each thread's spans. From those, `chains` follows sleeps to their roots, `stalls` picks the
//! worst single ones, and `critical_path` finds what a command's exit waited for.

mod chains;
mod critical_path;
mod forest;
mod groups;
mod habits;
mod lanes;
mod stalls;
#[cfg(test)]
mod tests;
mod throttling;

use self::chains::Stretch;
use self::critical_path::CriticalPath;
use self::groups::Groups;
use self::habits::Habits;
pub use self::lanes::{Lanes, Span, SpanEnd};
use self::stalls::Kind;
use crate::model::{Explanation, Step, Trace};

/// Spans are explained in batches of at least this many, and a sleep is followed back through as many earlier ones.
const BATCH: usize = 1 << 17;

#[derive(Default)]
pub struct Explainer {
    lanes: Lanes,
    /// See [`Stretch`].
    spans: Vec<Span>,
    first_new: usize,
    horizon_ns: u64,
    began_ns: u64,
    habits: Habits,
    /// The last trace without its events, which tells the time of day.
    clock: Option<Trace>,
    path: Option<CriticalPath>,
    explanation: Explanation,
}

impl Explainer {
    pub fn new() -> Self {
        Self::default()
    }

    /// What the trace has of the time before `began_ns` serves only to know the threads' states.
    pub fn since(began_ns: u64) -> Self {
        Self { began_ns, ..Self::default() }
    }

    /// Also finds the critical path of the command whose process is `pid`.
    pub fn of_command(pid: u32, began_ns: u64) -> Self {
        Self { path: Some(CriticalPath::new(pid, began_ns)), ..Self::since(began_ns) }
    }

    pub fn push(&mut self, trace: &Trace) {
        if self.lanes.has_gap_before(trace) {
            self.explain();
            let open = self.lanes.begin(trace);
            self.path.iter_mut().for_each(|path| path.skip(&open, trace.from_ns));
            (self.first_new, self.horizon_ns) = (0, trace.from_ns);
            self.spans.clear();
        }
        self.explanation.covered_ns += trace.to_ns.saturating_sub(trace.from_ns.max(self.began_ns));
        self.clock = Some(Trace { threads: Vec::new(), events: Vec::new(), ..*trace });
        // In parts, so that a long trace takes no more memory than a short one.
        for part in trace.events.chunks(BATCH / 8) {
            let before = self.spans.len();
            self.lanes.advance(trace, part, part[part.len() - 1].time_ns, &mut self.spans);
            if let Some(path) = &mut self.path {
                self.spans[before..].iter().for_each(|span| path.push(span));
            }
            if self.spans.len() - self.first_new >= BATCH {
                self.explain();
            }
        }
        self.lanes.advance(trace, &[], trace.to_ns, &mut self.spans);
    }

    /// The explanation of what has been pushed since the last call.
    pub fn take(&mut self) -> Explanation {
        self.explain();
        std::mem::take(&mut self.explanation)
    }

    /// The critical path of a command that has exited after `duration_ns`.
    pub fn take_critical_path(&mut self, duration_ns: u64) -> Vec<Step> {
        self.path.take().map_or_else(Vec::new, |path| path.finish(duration_ns))
    }

    /// Adds the new spans to the explanation.
    fn explain(&mut self) {
        let Self { first_new, horizon_ns, began_ns, .. } = *self;
        let (new, slices) = (&self.spans[first_new..], Vec::from_iter(self.lanes.slices()));
        let (Some(clock), false, mut groups) = (&self.clock, new.is_empty(), Groups::default()) else { return };
        self.habits.learn(new, &mut groups);
        let candidates = stalls::candidates(new, began_ns, &self.habits, &mut groups);
        let (plain, sleeps): (Vec<_>, Vec<_>) = candidates.iter().partition(|candidate| candidate.kind == Kind::Plain);
        let stretch = Stretch { spans: &self.spans, first_new, slices: &slices, horizon_ns, began_ns };
        let singles = Vec::from_iter(sleeps.iter().map(|candidate| first_new + candidate.index));
        let followed = chains::follow(&stretch, &singles, &mut groups);
        let rooted = sleeps.into_iter().zip(followed.roots).chain(plain.into_iter().map(|candidate| (candidate, None)));
        let stalls = rooted.filter_map(|(candidate, root)| {
            let span = Span { from_ns: new[candidate.index].from_ns.max(began_ns), ..new[candidate.index].clone() };
            candidate.judge(&span, clock.wall_time(span.from_ns), root, &groups)
        });
        let (stalls, chains) = (stalls.collect(), followed.chains.into_iter().collect());
        self.explanation.extend(Explanation { chains, stalls, ..Explanation::default() });

        self.spans.sort_by_key(|span| span.to_ns);
        if self.spans.len() > BATCH {
            let forgotten = self.spans.drain(..self.spans.len() - BATCH).next_back();
            self.horizon_ns = forgotten.map_or(0, |span| span.to_ns).max(horizon_ns);
        }
        self.first_new = self.spans.len();
    }
}
