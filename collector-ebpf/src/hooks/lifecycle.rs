//! Handles the creation, exec, exit and freeing of tasks.
//!
//! These programs may run twice for one event, and must then do their work once.

use aya_ebpf::macros::{btf_tracepoint, kprobe};
use aya_ebpf::programs::{BtfTracePointContext, ProbeContext};
use aya_log_ebpf::warn;
use slicestat_common::config::{FIRST_TRY, scope};
use slicestat_common::processes::event;
use slicestat_common::record::Header;

use super::reader::credit_running;
use super::{argument, arguments, cookie};
use crate::account::{Account, Stage};
use crate::counters::LAST_READINGS;
use crate::kernel::{Pointer, at, config, enabled, now_ns, store};
use crate::maps::count;
use crate::publish::{self, Context};
use crate::remainder::{self, Stub};
use crate::scope::{is_chosen, is_launched};
use crate::table;
use crate::task::Task;

/// Unlike `sched_process_fork`, this also sees the workers of io_uring and vhost.
#[btf_tracepoint(function = "task_newtask")]
fn on_new_task(ctx: BtfTracePointContext) -> i32 {
    let (task, parent) = (Task(argument(&ctx, 0)), Task::running());
    if is_known(task) {
        return 0;
    }
    let inherits = matches!(config!(scope), scope::FAMILIES | scope::LAUNCH);
    let parents_account = inherits.then(|| Account::of(parent)).flatten();
    if (parents_account.is_some() || inherits && Stub::of(parent.address()).is_some() || is_chosen(task))
        && let Some(account) = open(&ctx, task)
    {
        if task.host_tid() == task.host_pid() {
            note(account, event::FORKED);
            arguments::send(account);
        } else if let Some(parent) = parents_account {
            account.foreign_peak_pages = parent.foreign_peak_pages;
        }
    }
    0
}

/// Whether the task has an account or a stub. One that an earlier task left at this address is removed.
#[inline(never)]
pub fn is_known(task: Task) -> bool {
    if let Some(account) = table::find(task.address()) {
        if account.belongs_to(task) {
            return true;
        }
        if account.is_live() && account.cursor.outside == 0 {
            count!(unsent);
            count!(uncounted);
            remainder::mark_incomplete(&account.header.identity);
        }
        table::remove(task.address());
    }
    if let Some(stub) = Stub::of(task.address()) {
        if stub.belongs_to(task) {
            return true;
        }
        Stub::remove(task.address());
    }
    false
}

/// Runs while the task still has its old name. If the cause is an exec, that is the last name of
/// the old program, and it is gone by `sched_process_exec`.
#[btf_tracepoint(function = "task_rename")]
fn on_rename(ctx: BtfTracePointContext) -> i32 {
    let task = Task(argument(&ctx, 0));
    if let Some(Account { header: Header { identity, .. }, .. }) = Account::of(task) {
        identity.name = task.name();
        if identity.tid == identity.process_key.pid {
            identity.process_name = identity.name;
        }
    }
    0
}

#[btf_tracepoint(function = "sched_process_exec")]
fn on_exec(ctx: BtfTracePointContext) -> i32 {
    let task = Task(argument(&ctx, 0));
    if let Some(account) = Account::of(task) {
        if account.header.identity.process_key.exec_id != task.exec_id() {
            credit_running(task, account);
            note(account, event::REPLACED);
            publish::checkpoint(task, account, Context::Other);
            account.header.identity.lifecycle.events = 0;
            arguments::send(account);
        }
    } else if let Some(stub) = Stub::of(task.address()) {
        stub.accumulate(task);
    } else if is_launched(task.pid()) {
        launch(&ctx, task);
    }
    0
}

#[inline(always)]
fn open(ctx: &BtfTracePointContext, task: Task) -> Option<&'static mut Account> {
    let account = Account::open(task);
    if account.is_none() && !Stub::open(task) && !(enabled!(skips_programs) && cookie(ctx) == FIRST_TRY) {
        count!(unopened);
        count!(unnamed);
        count!(uncounted);
        warn!(ctx, "no room to keep any count of thread {}", task.host_tid());
    }
    account
}

#[inline(always)]
fn launch(ctx: &BtfTracePointContext, task: Task) {
    let Some(account) = open(ctx, task) else { return };
    account.foreign_peak_pages = task.earlier_peak_pages();
    arguments::send(account);
    if enabled!(counters)
        && let Some(last) = LAST_READINGS.get()
    {
        last.restart_midway(task);
    }
}

/// The account is closed at the last switch. By then the task has released its memory, and its leader may be gone,
/// so their figures and names are read here.
#[btf_tracepoint(function = "sched_process_exit")]
fn on_exit(ctx: BtfTracePointContext) -> i32 {
    let task = Task(argument(&ctx, 0));
    if let Some(account) = Account::of(task).filter(|account| account.stage == Stage::Open) {
        account.rename(task);
        note_memory(task, account);
        // The iterator does not find a task that has been reaped, and its last switch can come much later. The
        // backlog has room for only one record of each task.
        if account.is_reported_asleep() {
            credit_running(task, account);
            publish::offer(task, account);
        }
        note_exit(task, account);
        account.stage = Stage::Exiting;
        count!(exits_begun);
    } else if let Some(stub) = Stub::of(task.address()).filter(|stub| stub.stage == Stage::Open) {
        stub.accumulate(task);
        stub.stage = Stage::Exiting;
        count!(exits_begun);
    }
    0
}

#[inline(always)]
fn note(account: &mut Account, event: u8) {
    let identity = &mut account.header.identity;
    identity.lifecycle.note(event, identity.process_key.exec_id);
}

/// Records that the thread exits and, if it is the last one, when and how the process ends.
#[inline(always)]
fn note_exit(task: Task, account: &mut Account) {
    let task = task.untyped();
    note(account, event::EXITED);
    if task.host_tid() == task.host_pid() {
        // The process may have changed its title.
        arguments::send(account);
    }
    let signal = task.0.follow(at!(signal));
    if signal.read::<u32>(at!(signal_live)) == 0 {
        // `wait` chooses in the same way.
        let status: u32 = if task.is_in_group_exit() {
            signal.read(at!(group_exit_code))
        } else {
            task.leader().0.read(at!(exit_code))
        };
        let lifecycle = &mut account.header.identity.lifecycle;
        store(&mut lifecycle.wait_status, status as u16);
        store(&mut lifecycle.ended_ns, now_ns());
    }
}

/// Records the final memory on kernels that free it before `sched_process_exit`.
#[kprobe]
fn before_exit(_ctx: ProbeContext) -> u32 {
    let task = Task::current();
    if let Some(account) = Account::of(task) {
        note_memory(task, account);
    }
    0
}

#[inline(always)]
fn note_memory(task: Task, account: &mut Account) {
    account.note_peak(task);
    account.header.final_pages = account.header.final_pages.max(task.untyped().resident_pages());
}

/// Removes the account before the task's address can be reused. The account is still open if the switch hook was
/// detached when the task died, or could not send it.
#[btf_tracepoint(function = "sched_process_free")]
fn on_free(ctx: BtfTracePointContext) -> i32 {
    let task = Task(argument(&ctx, 0));
    if let Some(account) = table::find(task.address()) {
        if account.is_live() {
            publish::close(task, account, Context::Other);
        }
        table::remove(task.address());
    }
    if let Some(stub) = Stub::of(task.address()) {
        stub.close(task);
        Stub::remove(task.address());
    }
    0
}
