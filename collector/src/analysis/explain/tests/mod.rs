//! Tests the analysis on made-up traces.

mod properties;
mod scenes;

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use super::Explainer;
use crate::model::{
    Actor, Departure, Explanation, Switch, Throttling, Trace, TraceEvent, TraceEventKind, TracedThread, WakeCause,
    Wakeup,
};

/// Writes a trace. A thread's index is its tid less one, and it has a process of its own.
struct Script {
    threads: Vec<Arc<TracedThread>>,
    events: Vec<TraceEvent>,
}

impl Script {
    /// A name that begins with `!` is that of a thread outside the scope.
    fn new(names: &[&str]) -> Self {
        let thread = |(name, tid): (&&str, u32)| {
            let is_measured = !name.starts_with('!');
            Arc::new(TracedThread { tid, pid: tid, name: (*name).into(), process: "app".into(), is_measured })
        };
        Self { threads: names.iter().zip(1..).map(thread).collect(), events: Vec::new() }
    }

    fn switch(&mut self, time_ns: u64, cpu: u32, prev: Actor, departure: Departure, next: Actor) -> &mut Switch {
        let switch =
            Switch { prev, departure, instructions: None, next, queued_us: 0, throttling: Throttling::default() };
        self.events.push(TraceEvent { time_ns, cpu, kind: TraceEventKind::Switch(switch) });
        let Some(TraceEvent { kind: TraceEventKind::Switch(switch), .. }) = self.events.last_mut() else {
            unreachable!()
        };
        switch
    }

    fn wakeup(&mut self, time_ns: u64, cpu: u32, current: Actor, cause: WakeCause, target: u32) {
        let departure = self.events.iter().rev().find_map(|event| match event.kind {
            TraceEventKind::Switch(switch) if switch.prev == Actor::Thread(target) => Some(switch.departure),
            _ => None,
        });
        let reason = if let Some(Departure::Sleeps(reason)) = departure { Some(reason) } else { None };
        // The kernel leaves out the reasons of some sleeps.
        let reason = reason.filter(|_| !self.events.len().is_multiple_of(3));
        let kind = TraceEventKind::Wakeup(Wakeup { current, cause, target, reason });
        self.events.push(TraceEvent { time_ns, cpu, kind });
    }

    /// The events from `from_ns` up to, and not including, `to_ns`.
    fn trace(&self, from_ns: u64, to_ns: u64) -> Trace {
        let mut events =
            Vec::from_iter(self.events.iter().filter(|it| (from_ns..to_ns).contains(&it.time_ns)).copied());
        events.sort_by_key(|event| event.time_ns);
        Trace {
            from_ns,
            to_ns,
            start: UNIX_EPOCH + Duration::from_nanos(from_ns),
            threads: self.threads.clone(),
            events,
        }
    }

    fn explain(&self, to_ns: u64) -> Explanation {
        let mut explainer = Explainer::default();
        explainer.push(&self.trace(0, to_ns));
        explainer.take()
    }
}
