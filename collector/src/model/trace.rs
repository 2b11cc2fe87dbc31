//! Holds the switches and wake-ups of a stretch of time. Unlike intervals, traces do not add up and are not recorded.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::Reason;

/// Every event of every CPU from `from_ns` to `to_ns`, by the monotonic clock. If `from_ns` is later than the previous
/// trace's `to_ns`, the events in between were overwritten.
#[derive(Clone, Debug, PartialEq)]
pub struct Trace {
    pub from_ns: u64,
    pub to_ns: u64,
    /// `from_ns` by the wall clock.
    pub start: SystemTime,
    /// What [`Actor::Thread`] refers to. A thread is here once for each name that it had.
    pub threads: Vec<Arc<TracedThread>>,
    /// In the order of their times.
    pub events: Vec<TraceEvent>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TracedThread {
    pub tid: u32,
    pub pid: u32,
    pub name: Arc<str>,
    pub process: Arc<str>,
    /// Whether it is in the scope of the collection. The trace has the others too, since they wake those that are.
    pub is_measured: bool,
}

/// What has a CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Actor {
    Idle,
    /// Any task outside the reader's pid namespace.
    OtherTenants,
    /// An index into [`Trace::threads`].
    Thread(u32),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TraceEvent {
    pub time_ns: u64,
    pub cpu: u32,
    pub kind: TraceEventKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TraceEventKind {
    Switch(Switch),
    Wakeup(Wakeup),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Switch {
    pub prev: Actor,
    /// For the idle task and other tenants it is always [`Departure::Preempted`].
    pub departure: Departure,
    /// The instructions of the slice that ends, if they were counted exactly.
    pub instructions: Option<u64>,
    pub next: Actor,
    /// For how long `next` had been on this CPU's run queue.
    pub queued_us: u32,
    pub throttling: Throttling,
}

/// Why a task leaves its CPU.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Departure {
    /// It is still runnable.
    Preempted,
    Sleeps(Reason),
    Exits,
}

/// How long the queue that a task is picked from has been held back by CPU quotas.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Throttling {
    /// Tells apart the queues, of which each CPU group has one for each CPU. No output shows it.
    pub queue: u32,
    /// Since the queue was made. It wraps.
    pub total_us: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Wakeup {
    /// What had the CPU. It is the waker, unless the cause is an interrupt.
    pub current: Actor,
    pub cause: WakeCause,
    /// An index into [`Trace::threads`].
    pub target: u32,
    /// Why the target slept. It tells of a sleep that began before the trace. None for a new thread or a brief sleep.
    pub reason: Option<Reason>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WakeCause {
    /// Something that the current task did.
    Task,
    Interrupt,
    /// The current task has created the target.
    Fork,
    /// The current task exits, or ends the target's process. After a brief sleep, that is [`Self::Task`] too.
    Exit,
}

impl Trace {
    /// A time of the monotonic clock, by the wall clock.
    pub fn wall_time(&self, time_ns: u64) -> SystemTime {
        let apart = Duration::from_nanos(time_ns.abs_diff(self.from_ns));
        if time_ns >= self.from_ns { self.start + apart } else { self.start - apart }
    }
}
