//! Tells the long sleeps that were stalls from those in which a thread had nothing to do.
//!
//! It reads only what is new in the trace, and only when asked, so no event is decoded twice.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::counts::DumpOutcome;
use super::pieces::pieces;
use crate::analysis::explain::Explainer;
use crate::collect::{TraceReader, Triggered};
use crate::model::{Stall, ThreadGroup, Trace};

/// A stall can be read before its trigger is taken from the queue, so this many are remembered.
const REMEMBERED_STALLS: usize = 200;
/// The least time between two screenings, unless the rings are filling up.
const SPACING: Duration = Duration::from_millis(500);

pub struct Screen {
    reader: TraceReader,
    explainer: Explainer,
    /// The explainer has seen every event from the first of these times to the second.
    seen_ns: (u64, u64),
    stalls: VecDeque<Stall>,
    next: Instant,
}

impl Screen {
    pub fn new(reader: TraceReader) -> Self {
        Self { reader, explainer: Explainer::new(), seen_ns: (0, 0), stalls: VecDeque::new(), next: Instant::now() }
    }

    pub fn is_due(&self) -> bool {
        Instant::now() >= self.next || self.reader.is_filling()
    }

    /// Gives the stall that each sleep was, or else the reason to pass it over.
    pub fn judge(&mut self, sleeps: &[Triggered], now_ns: u64) -> Vec<Result<Stall, DumpOutcome>> {
        let trace = self.reader.read(now_ns);
        self.seen_ns = (if trace.from_ns > self.seen_ns.1 { trace.from_ns } else { self.seen_ns.0 }, trace.to_ns);
        // An explanation lists only its longest stalls, so those of an earlier time are kept out of these sleeps' way.
        let first_ns = sleeps.iter().map(began_ns).min().unwrap_or(0).clamp(trace.from_ns, trace.to_ns);
        for (from_ns, to_ns) in [(trace.from_ns, first_ns), (first_ns, trace.to_ns)] {
            if from_ns < to_ns {
                pieces(&trace, from_ns, to_ns).for_each(|piece| self.explainer.push(&piece));
                self.stalls.extend(self.explainer.take().stalls);
            }
        }
        self.stalls.drain(..self.stalls.len().saturating_sub(REMEMBERED_STALLS));
        self.next = Instant::now() + SPACING;
        let verdict = |sleep| match stall_of(sleep, &self.stalls, &trace) {
            Some(stall) => Ok(stall.clone()),
            None if began_ns(sleep) < self.seen_ns.0 => Err(DumpOutcome::NotInTrace),
            None => Err(DumpOutcome::Idle),
        };
        sleeps.iter().map(verdict).collect()
    }
}

pub fn began_ns(stretch: &Triggered) -> u64 {
    stretch.ended_ns.saturating_sub(stretch.time_ns)
}

/// The stall that a stretch was. One thread's stall stands for those of its group at the same time.
pub fn stall_of<'a>(
    stretch: &Triggered,
    stalls: impl IntoIterator<Item = &'a Stall>,
    clock: &Trace,
) -> Option<&'a Stall> {
    let began = clock.wall_time(began_ns(stretch));
    stalls.into_iter().find(|stall| {
        let is_own = stall.victim.tid == stretch.tid;
        stall.state == stretch.state
            && 2 * stall.overlap(began, stretch.time_ns) > Duration::from_nanos(stretch.time_ns)
            && (is_own || stall.threads > 1 && stall.victim.group() == ThreadGroup::of(&stretch.name, &stretch.process))
    })
}
