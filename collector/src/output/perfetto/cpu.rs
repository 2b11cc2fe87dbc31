//! Turns one CPU's switches and wake-ups into the ftrace events from which Perfetto draws the schedule.

use std::io::{Result, Write};
use std::sync::Arc;

use super::protos::{
    Data, Event, FtraceEvent, FtraceEventBundle, SchedBlockedReason, SchedSwitch, SchedWaking, TaskNewtask,
};
use super::tasks::{Tasks, other_tenants};
use super::tracks::InstructionTrack;
use crate::model::{Actor, Departure, Reason, Switch, Trace, TracedThread, WakeCause, Wakeup};

const BUNDLE_EVENTS: usize = 1000;

// The values of `prev_state` that mean the same in every kernel.
const TASK_RUNNING: i64 = 0;
const TASK_INTERRUPTIBLE: i64 = 1;
const TASK_UNINTERRUPTIBLE: i64 = 2;
const TASK_STOPPED: i64 = 4;
const EXIT_DEAD: i64 = 16;

const TRACE_FLAG_HARDIRQ: u32 = 0x08;

pub struct CpuWriter {
    /// What has not been written yet.
    bundle: FtraceEventBundle,
    instructions: InstructionTrack,
    other_tenants: Arc<TracedThread>,
}

/// What an event is written with.
pub struct Context<'a, W> {
    pub trace: &'a Trace,
    pub tasks: &'a mut Tasks,
    pub out: &'a mut W,
}

impl CpuWriter {
    pub fn new(cpu: u32) -> Self {
        let bundle = FtraceEventBundle { cpu, ..FtraceEventBundle::default() };
        Self { bundle, instructions: InstructionTrack::new(cpu), other_tenants: other_tenants(cpu) }
    }

    pub fn switch(&mut self, time_ns: u64, switch: &Switch, context: &mut Context<impl Write>) -> Result<()> {
        let (prev_pid, prev_comm) = self.identify(switch.prev, time_ns, context)?;
        let (next_pid, next_comm) = self.identify(switch.next, time_ns, context)?;
        let event = SchedSwitch { prev_comm, prev_pid, prev_state: prev_state(switch), next_comm, next_pid };
        self.push(time_ns, prev_pid, None, Event::SchedSwitch(event));
        match switch.departure {
            Departure::Sleeps(Reason::Disk) => {
                let reason = SchedBlockedReason { pid: prev_pid, io_wait: 1 };
                self.push(time_ns, prev_pid, None, Event::SchedBlockedReason(reason));
            }
            Departure::Exits => context.tasks.forget(prev_pid),
            Departure::Sleeps(_) | Departure::Preempted => {}
        }
        self.instructions.end_slice(time_ns, switch.instructions, context.out)?;
        self.write_if_full(context.out)
    }

    pub fn wakeup(&mut self, time_ns: u64, wakeup: &Wakeup, context: &mut Context<impl Write>) -> Result<()> {
        // Perfetto draws an arrow from the event's task even if the flags say that it was only interrupted.
        let (waker, flags) = match wakeup.cause {
            WakeCause::Interrupt => (Actor::Idle, TRACE_FLAG_HARDIRQ),
            WakeCause::Task | WakeCause::Fork | WakeCause::Exit => (wakeup.current, 0),
        };
        let (waker_tid, _) = self.identify(waker, time_ns, context)?;
        let target = &context.trace.threads[wakeup.target as usize];
        let (pid, comm) = (target.tid, target.name.to_string());
        let event = if wakeup.cause == WakeCause::Fork {
            let creator_pid = self.thread(waker, context.trace).map(|creator| creator.pid);
            context.tasks.describe(target, creator_pid, time_ns, context.out)?;
            let clone_flags = if target.tid == target.pid { 0 } else { libc::CLONE_THREAD as u64 };
            Event::TaskNewtask(TaskNewtask { pid, comm, clone_flags })
        } else {
            context.tasks.mention(target, time_ns, context.out)?;
            Event::SchedWaking(SchedWaking { comm, pid })
        };
        self.push(time_ns, waker_tid, Some(flags), event);
        self.write_if_full(context.out)
    }

    pub fn note_gap(&mut self) {
        self.bundle.lost_events = true;
        self.instructions.note_gap();
    }

    /// Writes all that it has held back.
    pub fn flush(&mut self, out: &mut impl Write) -> Result<()> {
        self.instructions.lower(out)?;
        if self.bundle.event.is_empty() { Ok(()) } else { self.write_bundle(out) }
    }

    fn thread<'a>(&'a self, actor: Actor, trace: &'a Trace) -> Option<&'a Arc<TracedThread>> {
        match actor {
            Actor::Idle => None,
            Actor::OtherTenants => Some(&self.other_tenants),
            Actor::Thread(index) => Some(&trace.threads[index as usize]),
        }
    }

    /// Its id and its name.
    fn identify(&self, actor: Actor, time_ns: u64, context: &mut Context<impl Write>) -> Result<(u32, String)> {
        let Some(thread) = self.thread(actor, context.trace) else { return Ok((0, "swapper".into())) };
        context.tasks.mention(thread, time_ns, context.out)?;
        Ok((thread.tid, thread.name.to_string()))
    }

    fn push(&mut self, timestamp: u64, pid: u32, common_flags: Option<u32>, event: Event) {
        self.bundle.event.push(FtraceEvent { timestamp, pid, common_flags, event: Some(event) });
    }

    fn write_if_full(&mut self, out: &mut impl Write) -> Result<()> {
        if self.bundle.event.len() < BUNDLE_EVENTS { Ok(()) } else { self.write_bundle(out) }
    }

    fn write_bundle(&mut self, out: &mut impl Write) -> Result<()> {
        let empty = FtraceEventBundle { cpu: self.bundle.cpu, ..FtraceEventBundle::default() };
        Data::FtraceEvents(std::mem::replace(&mut self.bundle, empty)).write(None, out)
    }
}

fn prev_state(switch: &Switch) -> i64 {
    match switch.departure {
        // Nothing is known of them off the CPU. Perfetto leaves a sleep blank, and would draw a wait for a CPU.
        _ if switch.prev == Actor::OtherTenants => TASK_INTERRUPTIBLE,
        Departure::Preempted => TASK_RUNNING,
        Departure::Sleeps(Reason::Disk | Reason::Kernel) => TASK_UNINTERRUPTIBLE,
        Departure::Sleeps(Reason::Stopped) => TASK_STOPPED,
        Departure::Sleeps(_) => TASK_INTERRUPTIBLE,
        Departure::Exits => EXIT_DEAD,
    }
}
