//! Turns the kernel's events into the model's, and finds a name for each tid.
//!
//! An event names only the task that leaves a CPU or ends a long sleep. Any other takes the name with which it next leaves
//! a CPU, so that a slice has one name throughout.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;
use slicestat_common::trace::{Event, IDLE, OUTSIDER, Subject, UNCOUNTED, kind};

use crate::host::procfs;
use crate::model::{
    Actor, Departure, Reason, Switch, Throttling, TraceEvent, TraceEventKind, TracedThread, WakeCause, Wakeup,
};
use crate::text;

#[derive(Clone, Default)]
pub struct Decoder {
    /// The latest description of each thread that is alive.
    latest: HashMap<u32, Described>,
}

#[derive(Clone)]
struct Described {
    subject: Subject,
    thread: Arc<TracedThread>,
    /// Its index in the trace that is being made.
    index: Option<u32>,
}

impl Described {
    fn new(subject: Subject, is_measured: bool) -> Self {
        let [name, process] = [subject.name, subject.process_name].map(|name| text::from_bytes(&name).into());
        let thread = TracedThread { tid: subject.tid, pid: subject.pid, name, process, is_measured };
        Self { subject, thread: thread.into(), index: None }
    }

    /// For a thread that has kept its CPU throughout.
    fn from_procfs(tid: u32) -> Self {
        let pid = procfs::process_of(tid).unwrap_or(tid);
        let [name, process] = [tid, pid].map(|id| procfs::name_of(id).unwrap_or("(unknown)".into()).into());
        let thread = TracedThread { tid, pid, name, process, is_measured: false };
        Self { subject: bytemuck::Zeroable::zeroed(), thread: thread.into(), index: None }
    }

    fn index_in(&mut self, threads: &mut Vec<Arc<TracedThread>>) -> u32 {
        *self.index.get_or_insert_with(|| {
            threads.push(self.thread.clone());
            threads.len() as u32 - 1
        })
    }
}

impl Decoder {
    /// Takes each event with its time and its CPU, in order.
    pub fn decode<'a>(
        &mut self,
        events: impl DoubleEndedIterator<Item = (u64, u32, &'a Event)> + Clone,
    ) -> (Vec<Arc<TracedThread>>, Vec<TraceEvent>) {
        let mut threads = Vec::new();
        self.latest.values_mut().for_each(|described| described.index = None);
        let named = |(.., event): (u64, u32, &Event)| (event.is_brief == 0).then(|| self.subject(event, &mut threads));
        let subjects = Vec::from_iter(events.clone().map(named));
        let (mut ahead, mut decoded) = (HashMap::default(), Vec::with_capacity(subjects.len()));
        for ((time_ns, cpu, event), subject) in events.rev().zip(subjects.into_iter().rev()) {
            let mut index_of = |tid| {
                *ahead.entry(tid).or_insert_with(|| {
                    self.latest.entry(tid).or_insert_with(|| Described::from_procfs(tid)).index_in(&mut threads)
                })
            };
            let other = actor(event.other, &mut index_of);
            let subject = subject.unwrap_or_else(|| actor(event.subject.tid, index_of));
            if let Actor::Thread(index) = subject {
                ahead.insert(event.subject.tid, index);
            }
            decoded.extend(event_kind(event, subject, other).map(|kind| TraceEvent { time_ns, cpu, kind }));
        }
        decoded.reverse();
        (threads, decoded)
    }

    fn subject(&mut self, event: &Event, threads: &mut Vec<Arc<TracedThread>>) -> Actor {
        let (mut subject, is_measured) = (event.subject, event.is_measured != 0);
        actor(subject.tid, |tid| {
            let mut slot = match self.latest.entry(tid) {
                Entry::Occupied(slot) => slot,
                Entry::Vacant(slot) => slot.insert_entry(Described::new(subject, is_measured)),
            };
            let known = slot.get_mut();
            // A task that has been reaped has no pid left in a namespace.
            if subject.pid == 0 {
                subject.pid = known.thread.pid;
            }
            if known.subject != subject || known.thread.is_measured != is_measured {
                *known = Described::new(subject, is_measured);
            }
            let index = known.index_in(threads);
            if event.kind == kind::LAST_SWITCH {
                slot.remove();
            }
            index
        })
    }
}

fn actor(tid: u32, index_of: impl FnOnce(u32) -> u32) -> Actor {
    match tid {
        IDLE => Actor::Idle,
        OUTSIDER => Actor::OtherTenants,
        tid => Actor::Thread(index_of(tid)),
    }
}

fn event_kind(event: &Event, subject: Actor, other: Actor) -> Option<TraceEventKind> {
    let reason = Reason::ALL.get(usize::from(event.reason)).copied();
    let switch = |departure| {
        TraceEventKind::Switch(Switch {
            prev: subject,
            departure,
            instructions: Some(event.instructions).filter(|&count| count != UNCOUNTED),
            next: other,
            queued_us: event.queued_us,
            throttling: Throttling { queue: event.queue, total_us: event.throttled_us },
        })
    };
    let cause = match event.kind {
        kind::SWITCH => return Some(switch(reason.map_or(Departure::Preempted, Departure::Sleeps))),
        kind::LAST_SWITCH => return Some(switch(Departure::Exits)),
        _ if other == Actor::Idle => WakeCause::Interrupt,
        kind::WAKEUP => WakeCause::Task,
        kind::FORK => WakeCause::Fork,
        kind::EXIT => WakeCause::Exit,
        _ => WakeCause::Interrupt,
    };
    let Actor::Thread(target) = subject else { return None };
    Some(TraceEventKind::Wakeup(Wakeup { current: other, cause, target, reason }))
}
