//! Holds the programs that user space runs to take a snapshot: the flush on one CPU, and the task iterator.

use core::ffi::c_void;

use aya_ebpf::programs::RawTracePointContext;
use slicestat_common::config::flush;

use super::argument;
use super::lifecycle::is_known;
use crate::account::{Account, CpuAccounting, Stage};
use crate::counters::{self, LAST_READINGS};
use crate::kernel::{Pointer, enabled};
use crate::maps::{count, pass};
use crate::publish::{self, Context};
use crate::remainder::Stub;
use crate::scope::is_chosen;
use crate::task::Task;
use crate::{dormant, sleeps, table};

/// Credits the running task, which might otherwise show nothing until it yields. Its slice goes on.
///
/// Returns 1 if it was asked to publish and could not. aya's macro for raw tracepoints would discard the result.
#[unsafe(no_mangle)]
#[unsafe(link_section = "raw_tp")]
extern "C" fn on_flush(ctx: *mut c_void) -> i32 {
    let ctx = RawTracePointContext::new(ctx);
    let (command, task) = (argument(&ctx, 0).0 as u64, Task::running());
    if enabled!(sleep_reasons) && command == flush::CLOCKS {
        return sleeps::left_out_of_runtime(task) as i32;
    }
    if let Some(account) = Account::of(task) {
        if enabled!(typed_current) {
            let task = Task::current();
            credit_running(task, account);
            if command == flush::PUBLISH {
                account.rename(task);
                account.note_peak(task);
                return (!publish::offer(task, account)).into();
            }
        } else {
            credit_running(task, account);
        }
    }
    if command == flush::SELECT
        && enabled!(counters)
        && let Some(last) = LAST_READINGS.get()
    {
        last.joined_late |= u32::from(last.selection.paused);
        last.selection = bytemuck::cast(argument(&ctx, 1).0 as u64);
        last.restart(task.address());
    }
    (command == flush::PUBLISH).into()
}

#[inline(never)]
pub fn credit_running(task: Task<impl Pointer>, account: &mut Account) {
    let mut accounting = CpuAccounting::accumulate(task, account);
    counters::credit_running(task, account, &mut accounting);
}

/// `struct bpf_iter__task`.
#[repr(C)]
struct Visit {
    /// `struct bpf_iter_meta`, which starts with the file being written.
    meta: *const *mut c_void,
    task: Task,
}

/// Opens the accounts that are missing, and writes out those that have changed.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
extern "C" fn on_visit(visit: &Visit) -> i32 {
    let task = visit.task;
    if task.0.is_null() || dormant::is_dormant(task) || task.is_reaped() {
        return 0;
    }
    let find = || table::find(task.address()).filter(|account| account.belongs_to(task));
    // User space must hear of a new account's sleep, even if that never ends.
    let Some(account) = find().or_else(|| {
        admit(task);
        enabled!(sleep_reasons).then(find).flatten()
    }) else {
        return 0;
    };
    if !account.is_live() {
        return 0;
    }
    if task.is_dead() && !task.is_on_cpu() {
        // It is freed only when its parent waits for it, which may be never.
        publish::close(task, account, Context::Other);
    } else if is_due(task, account) {
        if account.stage == Stage::Open {
            // An exec changes the task's name just before its exec id, so the name may be the next program's.
            if !task.is_in_exec() {
                account.rename(task);
            }
            account.note_peak(task);
        }
        account.update_sleeps(task, true, dormant::pass_began_ns);
        // A task that sleeps during its exit may be reaped before anything tells of its waking.
        if account.is_reported_asleep() && account.stage == Stage::Exiting {
            account.withhold_open_sleep();
            dormant::rouse();
        }
        // SAFETY: the kernel passes a valid `meta`.
        let written = publish::write(unsafe { *visit.meta }, task, account);
        if written && account.stage == Stage::Open && account.has_moved(task) {
            account.header.segment += 1;
            account.identify(task);
            if enabled!(sleep_reasons) {
                dormant::rouse();
            }
        }
    }
    0
}

/// Opens an account for a task in scope that has none, or else brings its stub up to date.
#[inline(never)]
fn admit(task: Task) {
    let stub = is_known(task).then(|| Stub::of(task.address())).flatten();
    let is_due = stub.as_ref().map_or_else(|| is_chosen(task), |stub| stub.stage == Stage::Open);
    if !is_due || task.is_dead() {
        return;
    }
    let has_account = Account::open(task).is_some();
    if let Some(stub) = stub {
        stub.accumulate(task);
        if has_account {
            Stub::remove(task.address());
        }
    } else if !has_account && !Stub::open(task) {
        count!(unnamed);
        count!(uncounted);
        dormant::rouse();
    }
}

/// Whether the account is to be written in this pass. The answer stays the same within a pass, because the kernel
/// may visit a task twice.
#[inline(always)]
fn is_due(task: Task, account: &mut Account) -> bool {
    let (pass, runtime_ns) = (pass(), task.runtime_ns());
    let ran = core::mem::replace(&mut account.seen_runtime_ns, runtime_ns) != runtime_ns;
    if ran || task.queued_at_ns() != 0 || task.is_on_cpu() || account.has_moved(task) {
        account.changed_in_pass = pass.number;
    }
    account.changed_in_pass == pass.number || pass.everything != 0
}
