//! Tells why a task sleeps, from its state and the system call in its saved registers.

use aya_ebpf::helpers::generated::bpf_task_pt_regs;
use slicestat_common::sleeps::{AWAKE, CallReasons, RESUMED, Reason, SleepCursor};

use crate::account::Account;
use crate::kernel::{Address, Object, Pointer, at, config, constant, enabled};
use crate::task::{Task, is_uninterruptible};

/// User space fills it in for its architecture.
#[unsafe(no_mangle)]
static CALL_REASONS: CallReasons = bytemuck::zeroed();

/// `TASK_DEAD` and `TASK_NEW`.
const NOT_ALIVE: u32 = 0x80 | 0x800;
/// `__TASK_STOPPED`, `__TASK_TRACED` and, from Linux 6.1, `TASK_FROZEN`.
const STOPPED: u32 = 0x4 | 0x8 | 0x8000;
/// Before Linux 6.1, the v1 freezer holds the task. Later kernels have given the bit to a kernel thread.
const PF_FROZEN: u32 = 0x1_0000;
const PF_KTHREAD: u32 = 0x20_0000;
/// `PF_IO_WORKER` and `PF_USER_WORKER`. Such threads have a copy of their creator's registers.
const PF_WORKER: u32 = 0x10 | 0x4000;
/// Marks the calls of x32 programs, most of which have the 64-bit numbers.
const X32_CALL: u32 = 1 << 30;

/// The [`Reason`] of a task that is off its CPU or leaving it, or [`AWAKE`].
#[inline(always)]
pub fn sleep_reason(task: Task, cursor: &mut SleepCursor) -> u8 {
    let (state, flags): (u32, u32) = (task.sleep_state(), task.0.read(at!(flags)));
    let is_uninterruptible = is_uninterruptible(state);
    if state == 0 || state & NOT_ALIVE != 0 {
        return AWAKE;
    }
    if state & STOPPED != 0 || flags & (PF_FROZEN | PF_KTHREAD) == PF_FROZEN {
        return Reason::Stopped as u8;
    }
    if task.is_frozen() {
        // The v2 freezer also counts a task as frozen while it waits for its child of `vfork`.
        return if is_uninterruptible { Reason::Child } else { Reason::Stopped } as u8;
    }
    let of_call = if flags & (PF_KTHREAD | PF_WORKER) == 0 {
        reason_of_call(task, call_number(task))
    } else {
        Reason::Other as u8
    };
    if is_uninterruptible {
        return if task.is_in_iowait() || of_call == Reason::Disk as u8 { Reason::Disk } else { Reason::Kernel } as u8;
    }
    // io_uring marks a wait for any kind of completion as one for I/O.
    if task.is_in_iowait() && of_call != Reason::Poll as u8 {
        return Reason::Disk as u8;
    }
    if of_call != RESUMED {
        cursor.call_reason = of_call.into();
    }
    cursor.call_reason as u8
}

/// The same, without changing the account.
#[inline(never)]
pub fn reason_of(task: Task, account: Option<&mut Account>) -> u8 {
    let call_reason =
        account.and_then(Account::sleeps).map_or(Reason::Other as u32, |sleeps| sleeps.cursor.call_reason);
    sleep_reason(task, &mut SleepCursor { mark: 0, switches: 0, call_reason })
}

/// The [`Reason`] of the system call that the running task is in, if it is in one.
#[inline(always)]
pub fn running_call(current: Task<Address>) -> Option<u8> {
    if current.0.read::<u32>(at!(flags)) & PF_KTHREAD != 0 {
        return None;
    }
    let number = if enabled!(task_registers) { call_number(Task::current()) } else { call_number_on_stack(current) };
    (number as i32 >= 0).then(|| reason_of_call(current, number))
}

/// Outside a system call, as in a page fault, the number is -1.
#[inline(always)]
fn call_number(task: Task) -> u32 {
    if enabled!(task_registers) {
        // SAFETY: the verifier checks that the argument is a task.
        Object(unsafe { bpf_task_pt_regs(task.0.0.cast()) } as _).read(at!(call_number))
    } else {
        call_number_on_stack(task.untyped())
    }
}

#[inline(always)]
fn call_number_on_stack(task: Task<Address>) -> u32 {
    task.0.follow(at!(stack)).read(config!(registers_offset) + at!(call_number))
}

#[inline(always)]
fn reason_of_call(task: Task<impl Pointer>, number: u32) -> u8 {
    let is_32_bit = task.0.read::<u32>(at!(thread_status)) & at!(compat_mask) != 0;
    CALL_REASONS[usize::from(is_32_bit)].get((number & !X32_CALL) as usize).map_or(Reason::Other as u8, constant)
}
