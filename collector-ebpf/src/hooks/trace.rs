//! Writes switches and wake-ups to the trace. Unless a trace is wanted, none of this is loaded.
//!
//! Interrupts are off at each of these tracepoints, so a CPU's ring has one writer at a time. The exception is a task's
//! wake-up of itself, which ends no sleep and is left out.

use aya_ebpf::helpers::bpf_get_smp_processor_id;
use aya_ebpf::macros::{btf_tracepoint, map};
use aya_ebpf::maps::Array;
use aya_ebpf::programs::BtfTracePointContext;
use slicestat_common::sleeps::AWAKE;
use slicestat_common::trace::{BRIEF_NS, Event, Head, OUTSIDER, UNCOUNTED, kind};

use super::argument;
use crate::account::Account;
use crate::kernel::{Pointer, at, config, enabled, has, now_ns, store};
use crate::maps::lookup;
use crate::sleep_reason::reason_of;
use crate::task::Task;
use crate::{counters, sleeps, table, triggers, waker};

/// Both are indexed by CPU, and user space maps them into its memory.
#[map]
static TRACE: Array<Event> = Array::with_max_entries(1, 0);
#[map]
static TRACE_HEADS: Array<Head> = Array::with_max_entries(1, 0);

/// The switch hook calls it last, once it has counted the slice's instructions and booked the reason for leaving.
#[inline(never)]
pub fn note_switch(prev: Task, next: Task, is_preempted: bool) {
    let (Some((cpu, head)), Some(queue)) = (head(), next.group_queue()) else { return };
    let run_queue = queue.follow(at!(rq));
    let clock_ns: u64 = run_queue.read(at!(rq_clock));
    // A task that has been reaped has no id left in any namespace.
    let tid =
        if prev.is_dead() && head.running == prev.address().0 { head.running_tid as u32 } else { prev.traced_tid() };
    let next_tid = next.traced_tid();
    (head.running, head.running_tid, head.run_queue) = (next.address().0, next_tid.into(), run_queue.address().0);
    if tid == OUTSIDER && next_tid == OUTSIDER {
        return;
    }
    let Some(event) = begin_event(cpu, head) else { return };
    head.clock_offset_ns = event.time_ns.wrapping_sub(clock_ns);
    let account = describe(prev, tid, event);
    event.other = next_tid;
    if event.is_subject_visible() {
        if prev.is_dead() {
            event.kind = kind::LAST_SWITCH;
        } else if !is_preempted {
            event.reason = reason_for_leaving(prev, account);
        }
        if enabled!(counters) && event.is_measured != 0 {
            event.instructions = counters::take_last_slice();
        }
    }
    if next_tid != OUTSIDER {
        let queued_at_ns = next.queued_at_ns();
        let queued_ns = if queued_at_ns == 0 { 0 } else { clock_ns.saturating_sub(queued_at_ns) };
        event.queued_us = (queued_ns / 1000).min(u32::MAX.into()) as u32;
        if has!(queue_throttled) {
            event.throttled_us = (queue.read::<u64>(at!(queue_throttled)) / 1000) as u32;
            event.queue = (queue.address().0 >> 6) as u32;
        }
    }
    let (time_ns, was_measured) = (event.time_ns, event.is_measured != 0);
    publish(head);
    if enabled!(triggers) {
        if was_measured {
            triggers::on_departure(prev, &event.subject, clock_ns, time_ns);
        }
        triggers::on_arrival(next, clock_ns, time_ns);
    }
}

#[btf_tracepoint(function = "sched_waking")]
fn trace_waking(ctx: BtfTracePointContext) -> i32 {
    note_wakeup(Task(argument(&ctx, 0)), false);
    0
}

#[btf_tracepoint(function = "sched_wakeup_new")]
fn trace_fork(ctx: BtfTracePointContext) -> i32 {
    note_wakeup(Task(argument(&ctx, 0)), true);
    0
}

#[inline(always)]
fn note_wakeup(target: Task, is_new: bool) {
    let current = Task::running();
    if current == target.untyped() {
        return;
    }
    let (tid, Some((cpu, head))) = (target.traced_tid(), head()) else { return };
    if tid == OUTSIDER {
        return;
    }
    let Some(event) = begin_event(cpu, head) else { return };
    // The head is out of date until the first switch after the hooks are attached.
    let is_known = head.running == current.0.0;
    event.other = if is_known { head.running_tid as u32 } else { current.traced_tid() };
    if is_new {
        describe(target, tid, event);
        event.kind = kind::FORK;
    } else {
        let since_slice_ns = event.time_ns.wrapping_sub(head.clock_offset_ns).wrapping_sub(target.arrived_at_ns());
        let is_brief = since_slice_ns < BRIEF_NS;
        if is_brief {
            (event.subject.tid, event.is_brief) = (tid, 1);
        } else {
            let account = describe(target, tid, event);
            event.reason = reason_of(target, account);
        }
        let run_queue = if is_known { head.run_queue } else { current.run_queue().0 };
        event.kind = if waker::is_interrupt(current, run_queue, target) {
            kind::INTERRUPT
        } else if !is_brief && (current.is_exiting() || target.is_in_group_exit()) {
            kind::EXIT
        } else {
            kind::WAKEUP
        };
    }
    publish(head);
}

#[inline(always)]
fn reason_for_leaving(task: Task, mut account: Option<&mut Account>) -> u8 {
    let booked =
        account.as_deref_mut().and_then(Account::sleeps).and_then(|it| sleeps::booked_reason(task, &it.cursor));
    booked.unwrap_or_else(|| reason_of(task, account))
}

#[inline(always)]
fn head() -> Option<(u32, &'static mut Head)> {
    // SAFETY: the helper takes no arguments.
    let cpu = unsafe { bpf_get_smp_processor_id() };
    Some((cpu, lookup(&TRACE_HEADS, &cpu)?))
}

/// A CPU that came online after the start may have no ring. Its events are counted, so that the gap is known.
#[inline(always)]
fn begin_event(cpu: u32, head: &mut Head) -> Option<&'static mut Event> {
    let bits = config!(trace_bits);
    let Some(event): Option<&mut Event> = lookup(&TRACE, &(cpu << bits | head.events as u32 & ((1 << bits) - 1)))
    else {
        head.events += 1;
        return None;
    };
    (event.time_ns, event.instructions, event.kind, event.reason) = (now_ns(), UNCOUNTED, kind::SWITCH, AWAKE);
    event.is_brief = 0;
    // Plain stores would be merged into a call of memset, which goes byte by byte.
    for field in [&mut event.queued_us, &mut event.throttled_us, &mut event.queue] {
        store(field, 0);
    }
    Some(event)
}

/// Adds the slot that has just been filled to the ring.
#[inline(always)]
fn publish(head: &mut Head) {
    // SAFETY: it has no instructions. It keeps the compiler from moving the event's stores past the head's.
    unsafe { core::arch::asm!("") };
    head.events += 1;
}

/// Makes `task` the event's subject, and returns its account if it is in scope.
#[inline(always)]
fn describe(task: Task, tid: u32, event: &mut Event) -> Option<&'static mut Account> {
    task.describe(tid, &mut event.subject);
    // The switch hook has closed the account of a task that is dead.
    let account = table::find(task.address()).filter(|account| account.cursor.outside == 0);
    event.is_measured = account.is_some().into();
    account
}
