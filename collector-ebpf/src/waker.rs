//! Tells whether the running task is the cause of a wake-up, or an interrupt that happened to land on it.

use slicestat_common::sleeps::Reason;

use crate::kernel::{Address, Pointer, at, has, peek};
use crate::sleep_reason::{reason_of, running_call};
use crate::task::Task;

/// The bit of the preemption count that is set while a softirq is served.
const SOFTIRQ_OFFSET: u32 = 1 << 8;
const NAPI_STATE_SCHED: u64 = 1;

/// `run_queue` is the address of this CPU's.
#[inline(always)]
pub fn is_interrupt(current: Task<Address>, run_queue: u64, target: Task) -> bool {
    let count: u32 = if has!(preempt_count) {
        current.0.read(at!(preempt_count))
    } else {
        per_cpu(run_queue, at!(cpu_preempt_count))
    };
    count & at!(hardirq_mask) != 0 || count & SOFTIRQ_OFFSET != 0 && !delivers_own_packet(current, run_queue, target)
}

/// A packet for loopback or a veth goes to the CPU's backlog, which a softirq empties before the sender's call returns.
/// Devices, timers and disks have softirqs of their own. Where the backlog cannot be found, both tasks must be in calls
/// that suit a socket.
#[inline(always)]
fn delivers_own_packet(current: Task<Address>, run_queue: u64, target: Task) -> bool {
    if has!(cpu_backlog_state) {
        per_cpu::<u64>(run_queue, at!(cpu_backlog_state)) & NAPI_STATE_SCHED != 0 && running_call(current).is_some()
    } else {
        let reason = reason_of(target, None);
        (reason == Reason::Poll as u8 || reason == Reason::Stream as u8)
            && running_call(current) == Some(Reason::Stream as u8)
    }
}

/// Reads a per-CPU variable, by its signed distance from the run queue, which is one too.
#[inline(always)]
fn per_cpu<T: bytemuck::Pod>(run_queue: u64, distance: u32) -> T {
    peek(run_queue.wrapping_add(distance as i32 as u64), 0)
}
