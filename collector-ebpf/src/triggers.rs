//! Tells user space of each stretch of one state that has reached its threshold, as the stretch ends.

use aya_ebpf::macros::map;
use aya_ebpf::maps::RingBuf;
use slicestat_common::trace::{Fired, RUNNING, Subject, THROTTLED, WAITING};

use crate::account::Account;
use crate::kernel::{CONFIG, constant};
use crate::task::Task;
use crate::{delays, false_waits, sleeps};

/// User space leaves it full while it wants no more.
#[map]
static TRIGGERS: RingBuf = RingBuf::with_byte_size(4096, 0);

/// `clock_ns` is the scheduler's clock, and `now_ns` the monotonic one.
#[inline(never)]
pub fn on_departure(task: Task, subject: &Subject, clock_ns: u64, now_ns: u64) {
    let slice_ns = clock_ns.saturating_sub(task.arrived_at_ns());
    if reaches(RUNNING, slice_ns) {
        let _ = TRIGGERS.output::<Fired>(
            &Fired { state: RUNNING as u64, time_ns: slice_ns, ended_ns: now_ns, subject: *subject },
            0,
        );
    }
}

/// Judges the sleep and the wait that end as `task` gets a CPU.
#[inline(never)]
pub fn on_arrival(task: Task, clock_ns: u64, now_ns: u64) {
    let Some(account) = Account::of(task).filter(|account| account.cursor.outside == 0) else { return };
    let throttled_ns = delays::throttled_before_arrival(task, account);
    let queued_at_ns = task.queued_at_ns();
    // The cursor is of no use if the hook has missed the task's last switch.
    if queued_at_ns == 0 || account.switches_since_cursor(task) != 0 {
        return;
    }
    let wait_ns =
        (task.run_delay_ns() + clock_ns.saturating_sub(queued_at_ns)).saturating_sub(account.cursor.run_delay_ns);
    let (reason, sleep_ns) = account.sleeps().map_or((0, 0), |it| sleeps::last_sleep(task, &it.cursor, queued_at_ns));
    // What the kernel has counted as a wait may be the rest of the sleep.
    let false_ns = if false_waits::is_suspect(task, account, false) { wait_ns } else { 0 };
    let (sleep_ns, wait_ns) = (sleep_ns + false_ns, wait_ns - false_ns);
    let throttled_ns = throttled_ns.min(wait_ns);
    if reason < RUNNING {
        judge(task, reason, sleep_ns, now_ns - wait_ns);
    }
    judge(task, THROTTLED, throttled_ns, now_ns - wait_ns + throttled_ns);
    judge(task, WAITING, wait_ns - throttled_ns, now_ns);
}

#[inline(always)]
fn reaches(state: usize, time_ns: u64) -> bool {
    CONFIG.thresholds_ns.get(state).is_some_and(|threshold_ns| constant(threshold_ns).wrapping_sub(1) < time_ns)
}

#[inline(never)]
fn judge(task: Task, state: usize, time_ns: u64, ended_ns: u64) {
    if reaches(state, time_ns) {
        let mut fired = Fired { state: state as u64, time_ns, ended_ns, subject: bytemuck::zeroed() };
        task.describe(task.traced_tid(), &mut fired.subject);
        let _ = TRIGGERS.output::<Fired>(&fired, 0);
    }
}
