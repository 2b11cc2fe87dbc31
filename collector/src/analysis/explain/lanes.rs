//! Turns events into the states of each thread. A thread's spans follow each other without a gap, and where the events
//! do not fit together, its state is unknown.

use std::sync::Arc;

use foldhash::HashMap;

use super::throttling::ThrottledQueues;
use crate::model::{
    Actor, Departure, Reason, Switch, ThreadState, Trace, TraceEvent, TraceEventKind, TracedThread, WakeCause, Wakeup,
};

/// A wake-up can come before its target has switched out. One that is earlier than this ended another sleep.
const EARLIEST_WAKEUP_NS: u64 = 1_000_000;

/// A stretch of one state of one thread.
#[derive(Clone, Debug, PartialEq)]
pub struct Span {
    pub thread: Arc<TracedThread>,
    pub state: ThreadState,
    pub from_ns: u64,
    pub to_ns: u64,
    /// The CPU on which the thread ran last, or runs.
    pub cpu: u32,
    pub end: SpanEnd,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SpanEnd {
    /// It is no sleep, or has not ended.
    NoWakeup,
    /// The thread exits.
    Exit,
    /// A sleep whose wake-up is not in the trace.
    Unseen,
    Interrupt,
    OtherTenant,
    /// The first span of a new thread is empty, and has its creator here.
    Woken {
        waker: Arc<TracedThread>,
        cause: WakeCause,
    },
}

impl SpanEnd {
    pub fn waker_tid(&self) -> Option<u32> {
        if let Self::Woken { waker, .. } = self { Some(waker.tid) } else { None }
    }
}

impl Span {
    pub fn time_ns(&self) -> u64 {
        self.to_ns - self.from_ns
    }

    /// Whether it is a sleep that has ended. Its reason may be unknown.
    pub fn is_ended_sleep(&self) -> bool {
        !matches!(self.end, SpanEnd::NoWakeup | SpanEnd::Exit) && !self.is_birth()
    }

    pub fn is_birth(&self) -> bool {
        matches!(self.end, SpanEnd::Woken { cause: WakeCause::Fork, .. })
    }

    /// Whether what held the thread up is its waker's doing. The disk, a timer and a stop are causes in themselves,
    /// whoever passes on their end, and a sleep of unknown reason may be one of those.
    pub fn depends_on_waker(&self) -> bool {
        use ThreadState::{Asleep, Unknown};
        self.is_birth() || !matches!(self.state, Asleep(Reason::Disk | Reason::Timer | Reason::Stopped) | Unknown)
    }
}

/// The open span of a thread.
struct Lane {
    thread: Arc<TracedThread>,
    state: ThreadState,
    since_ns: u64,
    cpu: u32,
    /// The queue that it was last picked from.
    queue: u32,
    /// A wake-up that came while the thread was not known to sleep, with its time.
    wakeup: Option<(u64, SpanEnd)>,
    /// Whether no switch of the thread has been seen.
    is_unseen: bool,
}

impl Lane {
    fn new(thread: &Arc<TracedThread>, since_ns: u64) -> Self {
        let (thread, state) = (thread.clone(), ThreadState::Unknown);
        Self { thread, state, since_ns, cpu: 0, queue: 0, wakeup: None, is_unseen: true }
    }

    fn span(&self, state: ThreadState, to_ns: u64, end: SpanEnd) -> Span {
        Span { thread: self.thread.clone(), state, from_ns: self.since_ns, to_ns, cpu: self.cpu, end }
    }

    /// Ends the open span as one of `state`. An empty one is left out unless its end tells something.
    fn end(&mut self, state: ThreadState, to_ns: u64, end: SpanEnd, spans: &mut Vec<Span>) {
        let to_ns = to_ns.max(self.since_ns);
        if to_ns > self.since_ns || end != SpanEnd::NoWakeup {
            spans.push(self.span(state, to_ns, end));
        }
        self.since_ns = to_ns;
    }

    fn rename(&mut self, thread: &Arc<TracedThread>) {
        if !Arc::ptr_eq(&self.thread, thread) {
            self.thread = thread.clone();
        }
    }
}

#[derive(Default)]
pub struct Lanes {
    lanes: HashMap<u32, Lane>,
    /// For each CPU that has had an event, the tid of the thread that has it, if it is one.
    running: HashMap<u32, Option<u32>>,
    queues: ThrottledQueues,
    /// The time that the traces cover without a gap.
    from_ns: u64,
    to_ns: u64,
}

impl Lanes {
    /// Whether events are missing between the last trace and this one.
    pub(super) fn has_gap_before(&self, trace: &Trace) -> bool {
        trace.from_ns != self.to_ns
    }

    /// Returns the spans that have ended. A gap ends all that were open.
    pub fn push(&mut self, trace: &Trace) -> Vec<Span> {
        let mut spans = self.begin(trace);
        self.advance(trace, &trace.events, trace.to_ns, &mut spans);
        spans
    }

    /// Goes on to a trace. Returns the spans that a gap before it ends.
    pub(super) fn begin(&mut self, trace: &Trace) -> Vec<Span> {
        if !self.has_gap_before(trace) {
            return Vec::new();
        }
        let open = self.close();
        (self.from_ns, self.to_ns) = (trace.from_ns, trace.from_ns);
        open
    }

    /// Takes the trace's next events, which are all that it has before `to_ns`, and appends the spans that end.
    pub(super) fn advance(&mut self, trace: &Trace, events: &[TraceEvent], to_ns: u64, spans: &mut Vec<Span>) {
        for event in events {
            match &event.kind {
                TraceEventKind::Switch(switch) => self.switch(trace, event.time_ns, event.cpu, switch, spans),
                TraceEventKind::Wakeup(wakeup) => self.wake(trace, event.time_ns, event.cpu, wakeup, spans),
            }
        }
        self.to_ns = to_ns;
    }

    /// Returns the open spans, cut at the end of the last trace, and forgets every thread.
    pub fn close(&mut self) -> Vec<Span> {
        let state = |lane: &Lane| if lane.is_unseen { ThreadState::Unknown } else { lane.state };
        let open = self.lanes.values().map(|lane| lane.span(state(lane), self.to_ns, SpanEnd::NoWakeup));
        let mut spans = Vec::from_iter(open.filter(|span| span.to_ns > span.from_ns));
        spans.sort_by_key(|span| span.thread.tid);
        *self = Self { from_ns: self.to_ns, to_ns: self.to_ns, ..Self::default() };
        spans
    }

    /// The slices that are under way at the end of the last trace.
    pub(super) fn slices(&self) -> impl Iterator<Item = Span> {
        let lanes = self.running.values().flatten().filter_map(|tid| self.lanes.get(tid));
        lanes.map(|lane| lane.span(lane.state, self.to_ns, SpanEnd::NoWakeup))
    }

    /// Notes that `actor` has the CPU now, and returns its lane if it is a thread.
    fn confirm(
        &mut self,
        trace: &Trace,
        now_ns: u64,
        cpu: u32,
        actor: Actor,
        spans: &mut Vec<Span>,
    ) -> Option<&mut Lane> {
        let thread = if let Actor::Thread(index) = actor { Some(&trace.threads[index as usize]) } else { None };
        let tid = thread.map(|thread| thread.tid);
        let expected = self.running.insert(cpu, tid);
        if let Some(lost) = expected.flatten().filter(|&expected| Some(expected) != tid)
            && let Some(lane) = self.lanes.get_mut(&lost)
            && (lane.state, lane.cpu) == (ThreadState::Running, cpu)
        {
            lane.state = ThreadState::Unknown;
        }
        let thread = thread?;
        let lane = self.lanes.entry(thread.tid).or_insert_with(|| Lane::new(thread, self.from_ns));
        lane.rename(thread);
        if (lane.state, lane.cpu) != (ThreadState::Running, cpu) {
            // Before a CPU's first event, its task has had it since the trace began.
            if !(lane.is_unseen && expected.is_none()) {
                lane.end(ThreadState::Unknown, now_ns, SpanEnd::NoWakeup, spans);
            }
            (lane.state, lane.cpu, lane.wakeup, lane.is_unseen) = (ThreadState::Running, cpu, None, false);
        }
        Some(lane)
    }

    fn switch(&mut self, trace: &Trace, now_ns: u64, cpu: u32, switch: &Switch, spans: &mut Vec<Span>) {
        if let Some(lane) = self.confirm(trace, now_ns, cpu, switch.prev, spans) {
            let (end, state) = match switch.departure {
                Departure::Preempted => (SpanEnd::NoWakeup, Some(ThreadState::Waiting)),
                Departure::Sleeps(reason) => (SpanEnd::NoWakeup, Some(ThreadState::Asleep(reason))),
                Departure::Exits => (SpanEnd::Exit, None),
            };
            lane.end(ThreadState::Running, now_ns, end, spans);
            match (state, lane.thread.tid) {
                (Some(state), _) => lane.state = state,
                (None, tid) => drop(self.lanes.remove(&tid)),
            }
        }
        let next = if let Actor::Thread(index) = switch.next { Some(&trace.threads[index as usize]) } else { None };
        self.running.insert(cpu, next.map(|thread| thread.tid));
        if let Some(thread) = next {
            self.arrive(thread, now_ns, cpu, switch, spans);
        }
    }

    fn arrive(&mut self, thread: &Arc<TracedThread>, now_ns: u64, cpu: u32, switch: &Switch, spans: &mut Vec<Span>) {
        let lane = self.lanes.entry(thread.tid).or_insert_with(|| Lane::new(thread, self.from_ns));
        let queued_at_ns = now_ns.saturating_sub(1000 * u64::from(switch.queued_us));
        let wakeup = lane.wakeup.take().filter(|(woken_ns, _)| woken_ns + EARLIEST_WAKEUP_NS > lane.since_ns);
        match (lane.state, wakeup) {
            (ThreadState::Waiting, _) => {}
            (state, Some((woken_ns, end))) if lane.is_unseen || matches!(state, ThreadState::Asleep(_)) => {
                lane.end(state, woken_ns, end, spans);
            }
            (state @ ThreadState::Asleep(_), _) => lane.end(state, queued_at_ns, SpanEnd::Unseen, spans),
            _ => lane.end(ThreadState::Unknown, queued_at_ns, SpanEnd::NoWakeup, spans),
        }
        lane.rename(thread);
        let has_left_quota = lane.queue != switch.throttling.queue && self.queues.has_been_throttled(lane.queue);
        match self.queues.throttled_ns(switch.throttling, lane.since_ns, now_ns) {
            // It has changed CPU during this wait, and its first queue may have been throttled.
            Some(0) if has_left_quota && queued_at_ns > lane.since_ns + EARLIEST_WAKEUP_NS => {
                lane.end(ThreadState::Unknown, queued_at_ns, SpanEnd::NoWakeup, spans);
            }
            // A throttled task competes for the CPU only once its quota is refilled, so that part came first.
            Some(throttled_ns) => {
                lane.end(ThreadState::Throttled, lane.since_ns + throttled_ns, SpanEnd::NoWakeup, spans)
            }
            None => lane.end(ThreadState::Unknown, now_ns, SpanEnd::NoWakeup, spans),
        }
        lane.end(ThreadState::Waiting, now_ns, SpanEnd::NoWakeup, spans);
        (lane.state, lane.cpu, lane.queue, lane.is_unseen) =
            (ThreadState::Running, cpu, switch.throttling.queue, false);
    }

    fn wake(&mut self, trace: &Trace, now_ns: u64, cpu: u32, wakeup: &Wakeup, spans: &mut Vec<Span>) {
        let current = self.confirm(trace, now_ns, cpu, wakeup.current, spans);
        let end = match (wakeup.cause, current) {
            (WakeCause::Interrupt, _) => SpanEnd::Interrupt,
            (cause, Some(lane)) => SpanEnd::Woken { waker: lane.thread.clone(), cause },
            (_, None) if wakeup.current == Actor::OtherTenants => SpanEnd::OtherTenant,
            (_, None) => SpanEnd::Interrupt,
        };
        let thread = &trace.threads[wakeup.target as usize];
        if wakeup.cause == WakeCause::Fork {
            let mut lane = Lane { is_unseen: false, ..Lane::new(thread, now_ns) };
            lane.end(ThreadState::Unknown, now_ns, end, spans);
            self.lanes.insert(thread.tid, Lane { state: ThreadState::Waiting, ..lane });
            return;
        }
        let lane = self.lanes.entry(thread.tid).or_insert_with(|| Lane::new(thread, self.from_ns));
        match lane.state {
            // A thread that has not been seen may be running, so only its arrival tells that it slept.
            _ if lane.is_unseen && lane.wakeup.is_none() => {
                lane.state = wakeup.reason.map_or(ThreadState::Unknown, ThreadState::Asleep);
                lane.wakeup = Some((now_ns, end));
            }
            ThreadState::Asleep(_) if !lane.is_unseen => {
                lane.end(lane.state, now_ns, end, spans);
                lane.state = ThreadState::Waiting;
            }
            ThreadState::Running => lane.wakeup = Some((now_ns, end)),
            _ => {}
        }
    }
}
