//! Times sleeps by reason, and the time that a hypervisor or interrupts take from a running task.
//!
//! The scheduler's clock, less a task's runtime and run delay, grows only while the task neither runs nor waits. So that
//! growth between two switch-outs is the sleep that the first began, plus what was taken from the slice after it.

use core::mem::replace;

use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use slicestat_common::bins::{Exponential, Scheme};
use slicestat_common::sleeps::{AWAKE, IRQ, Reason, STEAL, SleepCursor, SleepTimes, Sleeps, UNSEEN, left_out};

use crate::kernel::{Pointer, store, touch};
use crate::maps::lookup;
use crate::sleep_reason::sleep_reason;
use crate::task::{QueueClocks, Task};

/// The bits of [`SleepCursor::mark`] that hold the reason.
const REASON: u64 = 0xf;

/// It is indexed by CPU, since the iterator reads those of other CPUs.
#[map]
static LAST_SWITCH: Array<Switch> = Array::with_max_entries(1, 0);

/// A CPU's last switch, as the scheduler's clocks saw it.
#[repr(C)]
pub struct Switch {
    clocks: QueueClocks,
    /// What was taken from the slice that it ended.
    taken: Taken,
    /// Keeps the CPUs' entries in different cache lines.
    _padding: [u64; 10],
}

impl Switch {
    /// What was taken from the slice of `prev` that it ended. Zero unless the hook saw that slice begin.
    #[inline(always)]
    pub fn taken_ns(&self, prev: Task) -> u64 {
        if self.taken.since_ns < prev.arrived_at_ns() { 0 } else { (self.taken.all_ns as i64).max(0) as u64 }
    }
}

/// What the scheduler's clock has counted on a CPU since its last switch, and the tasks' runtimes have not.
#[repr(C)]
struct Taken {
    all_ns: u64,
    irq_ns: u64,
    /// When that switch was. It is before the running task arrived if the hook was detached then.
    since_ns: u64,
}

impl Taken {
    #[inline(always)]
    fn between(last: &QueueClocks, now: &QueueClocks) -> Self {
        Self {
            all_ns: now.left_out_ns.wrapping_sub(last.left_out_ns),
            irq_ns: now.irq_ns.wrapping_sub(last.irq_ns),
            since_ns: last.now_ns,
        }
    }

    /// Adds it to `times`, as far as `gap_ns` has room for it. Returns the rest of the gap.
    #[inline(always)]
    fn add_to(&self, times: &mut SleepTimes, task: Task, reason: u8, gap_ns: u64) -> u64 {
        // Without the task's arrival, only a task that has not slept tells what was taken from it.
        if self.all_ns as i64 <= 0 || (reason != AWAKE && self.since_ns < task.arrived_at_ns()) {
            return gap_ns;
        }
        const ONE: u64 = 1 << 10;
        let all_ns = self.all_ns.min(gap_ns);
        let irq_ns = (self.irq_ns * ONE / self.all_ns).min(ONE) * all_ns / ONE;
        times[IRQ] += irq_ns;
        times[STEAL] += all_ns - irq_ns;
        gap_ns - all_ns
    }
}

/// Call it at every switch, whether `prev` is measured or not.
#[inline(always)]
pub fn note_switch(prev: Task) -> Option<&'static Switch> {
    let (now, switch): (_, &mut Switch) = (prev.queue_clocks(), lookup(&LAST_SWITCH, &prev.cpu())?);
    switch.taken = Taken::between(&replace(&mut switch.clocks, now), &now);
    Some(switch)
}

/// Books the time since the task's previous switch-out, and notes why it leaves the CPU now. `awake_ns` is its
/// runtime plus its run delay.
#[inline(always)]
pub fn book(
    task: Task,
    sleeps: &mut Sleeps,
    Switch { clocks, taken, .. }: &Switch,
    awake_ns: u64,
    switches: u32,
    latest_bin: &mut u8,
) {
    let next_reason = sleep_reason(task, &mut sleeps.cursor);
    let (before, mark) = (sleeps.cursor, clocks.now_ns.wrapping_sub(awake_ns) & !REASON | u64::from(next_reason));
    // The cursor moves first, so that a reader on another CPU never counts the gap twice.
    store(&mut sleeps.cursor.mark, mark);
    store(&mut sleeps.cursor.switches, switches);
    let (gap_ns, reason) = (gap_ns(before.mark, mark), (before.mark & REASON) as u8);
    if switches != before.switches.wrapping_add(1) {
        sleeps.booked[UNSEEN] += gap_ns;
        return;
    }
    let slept_ns = taken.add_to(&mut sleeps.booked, task, reason, gap_ns);
    if let Some(total_ns) = sleeps.booked[..Reason::COUNT].get_mut(usize::from(reason)) {
        store(total_ns, *total_ns + slept_ns);
        sleeps.longest_ns = sleeps.longest_ns.max(slept_ns);
        let bin = Exponential.bin(slept_ns);
        sleeps.bins.get_mut(bin).into_iter().for_each(|count| *count = count.wrapping_add(1));
        *latest_bin = bin as u8;
    }
}

/// The reason and the length of the sleep since the task's last switch-out, for a task that has been on its run queue
/// since `queued_at_ns`. The reason is [`AWAKE`] if it has not slept.
#[inline(always)]
pub fn last_sleep(task: Task, cursor: &SleepCursor, queued_at_ns: u64) -> (usize, u64) {
    ((cursor.mark & REASON) as usize, gap_ns(cursor.mark, mark(task, queued_at_ns)))
}

/// The reason for which the task is leaving its CPU, if [`book`] has seen this switch.
#[inline(always)]
pub fn booked_reason(task: Task, cursor: &SleepCursor) -> Option<u8> {
    (cursor.switches == task.switches()).then_some((cursor.mark & REASON) as u8)
}

/// Loads what [`book`] will probably need.
#[inline(always)]
pub fn prefetch(sleeps: &Sleeps, likely_bin: u8) {
    touch(&sleeps.cursor.mark);
    sleeps.bins.get(usize::from(likely_bin)).map(touch);
}

/// See [`SleepCursor::mark`]. It wraps, since a task's runtime may come from another CPU's clock.
#[inline(always)]
fn mark(task: Task, clock_ns: u64) -> u64 {
    clock_ns.wrapping_sub(task.runtime_ns()).wrapping_sub(task.run_delay_ns()) & !REASON
}

#[inline(always)]
fn gap_ns(from_mark: u64, to_mark: u64) -> u64 {
    ((to_mark & !REASON).wrapping_sub(from_mark & !REASON) as i64).max(0) as u64
}

/// The time up to which a task's runtime and run delay are complete, or zero if that is not known. For a sleeper it is
/// `now_ns`.
#[inline(always)]
fn counted_until_ns(task: Task, is_asleep: bool, now_ns: u64) -> u64 {
    if is_asleep {
        now_ns
    } else if task.is_on_cpu() || task.is_dead() {
        task.untyped().last_ran_ns().unwrap_or(0)
    } else {
        task.queued_at_ns()
    }
}

/// Starts to time a task's sleeps from now. A sleep that is under way counts for its rest.
#[inline(never)]
pub fn start(task: Task, sleeps: &mut Sleeps) {
    let (is_asleep, now_ns) = (task.is_asleep(), Task::running().queue_clock_ns());
    sleeps.open_reason = AWAKE.into();
    sleeps.cursor.call_reason = Reason::Other as u32;
    sleeps.cursor.switches = task.switches();
    let until_ns = Some(counted_until_ns(task, is_asleep, now_ns)).filter(|&ns| ns != 0).unwrap_or(now_ns);
    sleeps.cursor.mark = mark(task, until_ns) | u64::from(AWAKE);
    if is_asleep {
        sleeps.cursor.mark ^= u64::from(AWAKE ^ sleep_reason(task, &mut sleeps.cursor));
    }
}

/// Gives back to the present sleep what the kernel has counted as a wait.
#[inline(always)]
pub fn reclaim(cursor: &mut SleepCursor, false_wait_ns: u64) {
    cursor.mark = cursor.mark.wrapping_sub(false_wait_ns & !REASON);
}

/// Brings the record's times up to `now_ns`. It changes nothing that the switch hook reads. Without
/// `with_unseen`, the time since a switch that the hook missed is left for a later record, which spares the verifier.
///
/// The task may switch meanwhile. The order of the reads makes the result too low then, and the next record catches up.
#[inline(never)]
pub fn update_record(task: Task, sleeps: &mut Sleeps, now_ns: u64, with_unseen: bool) {
    let (switches, is_on_cpu, is_asleep) = (task.switches(), task.is_on_cpu(), task.is_asleep());
    let until_ns = counted_until_ns(task, is_asleep, now_ns);
    for (time_ns, booked_ns) in sleeps.times.iter_mut().zip(&sleeps.booked) {
        *time_ns = touch(booked_ns);
    }
    (sleeps.open_reason, sleeps.open_lag_ns) = (AWAKE.into(), 0);
    // A task's count of switches grows just before the hook runs.
    let missed = switches.wrapping_sub(touch(&sleeps.cursor.switches)) as i32;
    let from = touch(&sleeps.cursor.mark);
    let (to, reason) = (mark(task, until_ns), (from & REASON) as u8);
    if until_ns == 0 || missed < 0 {
        return;
    }
    if missed > is_on_cpu.into() {
        if with_unseen {
            add_unseen(task, sleeps, gap_ns(from, to), if is_asleep { now_ns } else { 0 });
        }
        return;
    }
    let slept_ns = if is_on_cpu { add_taken(task, sleeps, reason, gap_ns(from, to)) } else { gap_ns(from, to) };
    if let Some(total_ns) = sleeps.times[..Reason::COUNT].get_mut(usize::from(reason)) {
        *total_ns += slept_ns;
        if is_asleep {
            (sleeps.open_reason, sleeps.open_lag_ns) = (reason.into(), gap_ns(to, from));
        }
    }
}

#[inline(never)]
fn add_taken(task: Task, sleeps: &mut Sleeps, reason: u8, gap_ns: u64) -> u64 {
    let Some(last) = LAST_SWITCH.get(task.cpu()) else { return gap_ns };
    Taken::between(&last.clocks, &task.untyped().queue_clocks()).add_to(&mut sleeps.times, task, reason, gap_ns)
}

/// The hook has missed switches, so only a sleep that lasts until `asleep_at_ns` has a reason. That is zero for a task
/// that is awake.
#[inline(never)]
fn add_unseen(task: Task, sleeps: &mut Sleeps, gap_ns: u64, asleep_at_ns: u64) {
    let reason = if asleep_at_ns == 0 { AWAKE } else { sleep_reason(task, &mut { sleeps.cursor }) };
    let mut open_ns = 0;
    if let Some(total_ns) = sleeps.times[..Reason::COUNT].get_mut(usize::from(reason)) {
        open_ns = task.untyped().last_ran_ns().map_or(0, |ran_ns| asleep_at_ns.saturating_sub(ran_ns)).min(gap_ns);
        *total_ns += open_ns;
        sleeps.open_reason = reason.into();
    }
    sleeps.times[UNSEEN] += gap_ns - open_ns;
}

/// The bits of [`left_out`] for this CPU. Whatever the scheduler leaves out has not been zero since the boot.
#[inline(always)]
pub fn left_out_of_runtime(task: Task<impl Pointer>) -> u32 {
    let QueueClocks { left_out_ns, irq_ns, .. } = task.queue_clocks();
    (u32::from(left_out_ns > irq_ns) * left_out::STEAL) | (u32::from(irq_ns != 0) * left_out::IRQ)
}
