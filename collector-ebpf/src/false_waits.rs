//! Keeps sleeps out of the wait time, on kernels that count them there.
//!
//! From Linux 6.12 a task can stay on its run queue for a while after it has gone to sleep. If it is moved to another CPU
//! meanwhile, some kernels start its wait clock, and so count the rest of the sleep as part of the next wait.
//!
//! Only the wake-up tells the two apart, and a hook on every wake-up is too costly. So the move marks the account, and
//! the next wait is left out and counted as untimed. While the switch hook is detached to shed load, the wake-up hook
//! takes its place, and is exact.

use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use slicestat_common::config::false_waits::{ABSENT, PRESENT, UNDECIDED, UNSEEN};
use slicestat_common::record::Sum;

use crate::account::{Account, is_on_chosen_cpu, mask};
use crate::kernel::{enabled, store};
use crate::maps::lookup;
use crate::sleeps;
use crate::task::Task;

/// Holds one of [`slicestat_common::config::false_waits`].
#[map]
static FALSE_WAITS: Array<u32> = Array::with_max_entries(1, 0);

/// How long a move takes, from the tracepoint until the task is on its new queue.
const MOVE_NS: u64 = 20_000;

/// A sleep that is under this fraction of the wait after it may be no more than a slow move.
const SLOW_MOVE_DIVISOR: u64 = 16;

#[inline(always)]
fn fault() -> Option<&'static mut u32> {
    lookup(&FALSE_WAITS, &0u32)
}

/// Marks the account of a sleeper that is being moved. At the move of a task that wakes, it learns whether this kernel
/// has the fault.
#[inline(always)]
pub fn on_migration(task: Task) {
    let Some(fault) = fault().filter(|fault| **fault != ABSENT) else { return };
    if task.is_dequeue_delayed() {
        let Some(account) = Account::of(task).filter(|_| !task.awaits_own_move()) else { return };
        if account.switches_since_cursor(task) != 0 {
            end_wait(task, account, true);
            account.skip_to_now(task);
        }
        if account.cursor.moved_asleep_ns == 0 {
            account.cursor.moved_asleep_ns = task.untyped().queue_clock_ns().max(1);
        }
        if *fault == UNSEEN {
            *fault = UNDECIDED;
        }
    } else if *fault == UNDECIDED
        && !task.is_on_queue()
        && let Some(account) = Account::of(task).filter(|account| account.was_moved_asleep())
        && account.switches_since_cursor(task) == 0
    {
        *fault = if task.queued_at_ns() == 0 && booked_ns(task, account) == 0 { ABSENT } else { PRESENT };
    }
}

/// Leaves out exactly the sleep that the kernel has counted as a wait, and learns whether this kernel has the fault.
#[inline(always)]
pub fn on_wakeup(task: Task) {
    let Some(fault) = fault() else { return };
    // An ordinary wake-up has just started the wait clock, and needs no lookup once the fault is known.
    let (queued_at_ns, now_ns) = (task.queued_at_ns(), task.queue_clock_ns());
    let open_ns = now_ns.saturating_sub(queued_at_ns);
    if queued_at_ns == 0 || (open_ns == 0 && *fault != UNDECIDED) {
        return;
    }
    let Some(account) = Account::of(task).filter(|account| account.was_moved_asleep()) else { return };
    if account.switches_since_cursor(task) != 0 {
        end_wait(task, account, true);
        return;
    }
    let false_ns = booked_ns(task, account) + open_ns;
    leave_out(account, false_ns);
    store(&mut account.cursor.moved_asleep_ns, 0);
    // The clock may tick during the wake-up itself, so a little proves nothing.
    if *fault == UNDECIDED && !(1..MOVE_NS).contains(&false_ns) {
        *fault = if false_ns == 0 { ABSENT } else { PRESENT };
    }
}

/// Whether the wait that the kernel has counted since the account's cursor may include a sleep.
///
/// `is_broken` says that the task has switched unseen since the move, which leaves nothing to judge by.
#[inline(always)]
pub fn is_suspect(task: Task, account: &Account, is_broken: bool) -> bool {
    enabled!(false_waits) && account.was_moved_asleep() && judge(task, account, is_broken)
}

#[inline(never)]
fn judge(task: Task, account: &Account, is_broken: bool) -> bool {
    match fault().map(|fault| *fault) {
        Some(PRESENT) => true,
        Some(ABSENT) => false,
        _ => is_broken || task.untyped().group_queue().is_none() || began_with_move(task, account),
    }
}

/// A true wait begins with a wake-up, which comes some time after the move.
#[inline(always)]
fn began_with_move(task: Task, account: &Account) -> bool {
    let (until_ns, open_ns) = match task.queued_at_ns() {
        0 => (task.arrived_at_ns(), 0),
        queued_at_ns => {
            let now_ns = task.untyped().queue_clock_ns();
            (now_ns, now_ns.saturating_sub(queued_at_ns))
        }
    };
    let waited_ns = booked_ns(task, account) + open_ns;
    until_ns.saturating_sub(account.cursor.moved_asleep_ns + waited_ns) < MOVE_NS + waited_ns / SLOW_MOVE_DIVISOR
}

/// Clears the account's mark once the task has run. Returns true if that left its wait out.
#[inline(never)]
pub fn end_wait(task: Task, account: &mut Account, is_broken: bool) -> bool {
    let is_untimed = is_suspect(task, account, is_broken);
    if is_untimed {
        leave_out(account, booked_ns(task, account));
        account.kept[Sum::UntimedWaits] +=
            u64::from(account.switches_since_cursor(task)) & mask(is_on_chosen_cpu(task));
    }
    store(&mut account.cursor.moved_asleep_ns, 0);
    is_untimed
}

#[inline(always)]
fn booked_ns(task: Task, account: &Account) -> u64 {
    task.run_delay_ns().saturating_sub(account.cursor.run_delay_ns)
}

/// The base grows first, so that a reader on another CPU never sees the false wait.
#[inline(always)]
fn leave_out(account: &mut Account, false_ns: u64) {
    let (base_ns, cursor_ns) = (account.base[Sum::WaitNs] + false_ns, account.cursor.run_delay_ns + false_ns);
    store(&mut account.base[Sum::WaitNs], base_ns);
    store(&mut account.cursor.run_delay_ns, cursor_ns);
    if let Some(sleeps) = account.sleeps() {
        sleeps::reclaim(&mut sleeps.cursor, false_ns);
    }
}
