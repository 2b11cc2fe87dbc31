//! Keeps as much of a trace as a page can hold: all of it, or else the end and the surroundings of the worst stalls.

use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use super::tenants::{OTHER_TENANTS_TID, TenantSlices};
use crate::analysis::explain::{Explainer, Lanes, Span, SpanEnd};
use crate::model::{Explanation, Stall, ThreadState, Trace, TracedThread};

/// At 32 bytes each. An event makes one or two, and three quarters are kept at a thinning.
const MOST_SPANS: usize = 1 << 21;
/// A thinning keeps or drops each of about this many stretches, which have equally many spans.
const CELLS: usize = 512;

/// Stands for an interrupt as a waker. No thread has this id.
pub const INTERRUPT_TID: u32 = OTHER_TENANTS_TID + 1;

/// One state of one thread.
pub struct KeptSpan {
    pub thread: Arc<TracedThread>,
    pub state: ThreadState,
    pub from_ns: u64,
    pub to_ns: u64,
    /// The CPU of a running thread, or the id of the thread that ended a sleep. That is 0 if it is not known.
    pub link: u32,
}

pub struct KeptTrace {
    lanes: Lanes,
    tenants: TenantSlices,
    most_spans: usize,
    /// In the order in which they ended. It has every span that overlaps `stretches`.
    pub spans: Vec<KeptSpan>,
    /// The time that is traced and kept, in order.
    pub stretches: Vec<Range<u64>>,
    /// The whole trace, with its gaps.
    pub extent: Range<u64>,
    /// The time that was traced, whether it is kept or not.
    pub traced_ns: u64,
    /// One moment by the monotonic clock and by the wall clock.
    pub clock: (u64, SystemTime),
    /// Ranks the stalls as the report will.
    worst: Explanation,
    /// Finds stalls sooner than the intervals bring them, if those are long.
    explainer: Option<Explainer>,
    /// What it has found since the last interval.
    early: Explanation,
}

impl Default for KeptTrace {
    fn default() -> Self {
        Self::with_room(MOST_SPANS)
    }
}

impl KeptTrace {
    pub fn with_room(most_spans: usize) -> Self {
        Self {
            lanes: Lanes::default(),
            tenants: TenantSlices::default(),
            most_spans,
            spans: Vec::new(),
            stretches: Vec::new(),
            extent: 0..0,
            traced_ns: 0,
            clock: (0, SystemTime::UNIX_EPOCH),
            worst: Explanation::default(),
            explainer: None,
            early: Explanation::default(),
        }
    }

    /// With long intervals, the surroundings of a stall would be gone by the time that its interval ends.
    pub fn expect_long_intervals(&mut self) {
        self.explainer = Some(Explainer::new());
    }

    pub fn push(&mut self, trace: &Trace) {
        self.extent = if self.extent.is_empty() { trace.from_ns } else { self.extent.start }..trace.to_ns;
        self.traced_ns += trace.to_ns.saturating_sub(trace.from_ns);
        self.clock = (trace.from_ns, trace.start);
        join(&mut self.stretches, trace.from_ns..trace.to_ns);
        if let Some(explainer) = &mut self.explainer {
            explainer.push(trace);
            self.early.extend(Explanation { stalls: explainer.take().stalls, ..Explanation::default() });
        }
        let mut ended = self.lanes.push(trace);
        if self.tenants.push(trace, &mut ended) {
            ended.sort_by_key(|span| span.to_ns);
        }
        self.add(ended);
    }

    /// Takes the stalls of an interval.
    pub fn note_stalls(&mut self, stalls: &[Stall]) {
        self.worst.extend(Explanation { stalls: stalls.into(), ..Explanation::default() });
        self.early = Explanation::default();
    }

    /// Ends the states that are still open.
    pub fn close(&mut self) {
        let mut open = self.lanes.close();
        self.tenants.close(&mut open);
        self.add(open);
    }

    pub fn has_schedule(&self) -> bool {
        !self.spans.is_empty() && !self.stretches.is_empty()
    }

    /// When a stall was, by the monotonic clock. None if nothing of that time is kept.
    pub fn stretch_of(&self, stall: &Stall) -> Option<Range<u64>> {
        Some(self.place(stall)).filter(|stretch| self.has_schedule() && overlaps(&self.stretches, stretch))
    }

    fn place(&self, stall: &Stall) -> Range<u64> {
        let from_ns = match stall.at.duration_since(self.clock.1) {
            Ok(later) => self.clock.0.saturating_add(later.as_nanos() as u64),
            Err(earlier) => self.clock.0.saturating_sub(earlier.duration().as_nanos() as u64),
        };
        from_ns..from_ns.saturating_add(stall.time_ns)
    }

    fn add(&mut self, spans: Vec<Span>) {
        for Span { thread, state, from_ns, to_ns, cpu, end } in spans.into_iter().filter(|it| it.time_ns() > 0) {
            // A span that overlaps several kept stretches stays with each, so one thinning may not be enough.
            if self.spans.len() == self.most_spans {
                let mut cells = CELLS * 3 / 4;
                while self.spans.len() > self.most_spans / 8 * 7 {
                    self.thin(cells);
                    cells /= 2;
                }
            }
            let link = match end {
                _ if state == ThreadState::Running => cpu,
                SpanEnd::Interrupt => INTERRUPT_TID,
                SpanEnd::OtherTenant => OTHER_TENANTS_TID,
                end => end.waker_tid().unwrap_or(0),
            };
            self.spans.push(KeptSpan { thread, state, from_ns, to_ns, link });
        }
    }

    /// Keeps this many cells. A third are the latest, whose stalls may not be known yet.
    fn thin(&mut self, most_cells: usize) {
        let latest_end = |end_ns: &mut u64, cell: &[KeptSpan]| {
            *end_ns = cell.iter().map(|span| span.to_ns).fold(*end_ns, u64::max);
            Some(*end_ns)
        };
        let ends_ns = Vec::from_iter(self.spans.chunks(self.most_spans.div_ceil(CELLS)).scan(0, latest_end));
        let cell_at = |time_ns| ends_ns.partition_point(|&end_ns| end_ns < time_ns);
        let mut stalls = Vec::from_iter(self.worst.stalls.iter().chain(&self.early.stalls));
        stalls.sort_by_key(|stall| std::cmp::Reverse(stall.time_ns));
        let stalls = stalls.into_iter().filter_map(|stall| self.stretch_of(stall));
        let stalls = Vec::from_iter(stalls.map(|stall| [stall.start, stall.end].map(cell_at)));

        let mut cells = Vec::from_iter((0..ends_ns.len()).rev());
        cells[(most_cells / 3).min(ends_ns.len())..].sort_by_cached_key(|&cell| remoteness(cell, &stalls));
        cells.truncate(most_cells);
        cells.sort_unstable();
        let mut wanted = Vec::new();
        for cell in cells {
            join(&mut wanted, cell.checked_sub(1).map_or(0, |previous| ends_ns[previous])..ends_ns[cell]);
        }
        // The spans of the rest of this piece are yet to be added.
        join(&mut wanted, ends_ns.last().copied().unwrap_or(0)..u64::MAX);

        let common = |a: &Range<u64>, b: &Range<u64>| a.start.max(b.start)..a.end.min(b.end);
        let kept = self.stretches.iter().flat_map(|had| wanted.iter().map(move |wanted| common(had, wanted)));
        self.stretches = kept.filter(|stretch| !stretch.is_empty()).collect();
        self.spans.retain(|span| overlaps(&self.stretches, &(span.from_ns..span.to_ns)));
    }
}

/// How little a cell has to do with the stalls, which are given as their first and last cells, the worst first. The
/// worse a stall is, the further its surroundings reach. Its ends come before its middle, and that before the outside.
fn remoteness(cell: usize, stalls: &[[usize; 2]]) -> usize {
    let of_stall = |(rank, &[first, last]): (usize, &[usize; 2])| {
        let weight = if (first..=last).contains(&cell) { 1 } else { 4 };
        rank * weight * cell.abs_diff(first).min(cell.abs_diff(last))
    };
    (1..).zip(stalls).map(of_stall).min().unwrap_or(usize::MAX)
}

fn join(stretches: &mut Vec<Range<u64>>, next: Range<u64>) {
    match stretches.last_mut() {
        Some(last) if last.end >= next.start => last.end = last.end.max(next.end),
        _ => stretches.extend(Some(next).filter(|next| !next.is_empty())),
    }
}

fn overlaps(stretches: &[Range<u64>], other: &Range<u64>) -> bool {
    let first = stretches.partition_point(|stretch| stretch.end <= other.start);
    stretches.get(first).is_some_and(|stretch| stretch.start < other.end)
}
