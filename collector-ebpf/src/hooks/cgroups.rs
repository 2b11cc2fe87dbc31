//! Handles the creation and removal of cgroups, and moves of tasks between them.

use aya_ebpf::bindings::BPF_RB_FORCE_WAKEUP;
use aya_ebpf::helpers::generated::bpf_probe_read_kernel_str;
use aya_ebpf::macros::btf_tracepoint;
use aya_ebpf::programs::BtfTracePointContext;
use slicestat_common::record::{CgroupEvent, kind};

use super::argument;
use super::reader::credit_running;
use crate::account::{Account, Stage};
use crate::cgroup::Cgroup;
use crate::kernel::{Address, Pointer};
use crate::maps::RING;
use crate::publish::Context;
use crate::task::Task;
use crate::{dormant, publish};

/// Sends the name with the event, because the cgroup may be gone before user space could look it up.
#[btf_tracepoint(function = "cgroup_mkdir")]
fn on_mkdir(ctx: BtfTracePointContext) -> i32 {
    emit(kind::CGROUP_MADE, Cgroup(argument(&ctx, 0).address()));
    0
}

#[btf_tracepoint(function = "cgroup_rmdir")]
fn on_rmdir(ctx: BtfTracePointContext) -> i32 {
    emit(kind::CGROUP_REMOVED, Cgroup(argument(&ctx, 0).address()));
    0
}

#[inline(always)]
fn emit(kind: u32, cgroup: Cgroup<Address>) {
    if !cgroup.is_v2() {
        return;
    }
    let Some(mut entry) = RING.reserve::<CgroupEvent>(0) else { return };
    // SAFETY: any bytes are a valid `CgroupEvent`, and the helper writes within `name`.
    unsafe {
        let event = entry.assume_init_mut();
        let length =
            bpf_probe_read_kernel_str(event.name.as_mut_ptr().cast(), event.name.len() as u32, cgroup.name() as _);
        (event.kind, event.name_length) = (kind, (length - 1).max(0) as u32);
        (event.id, event.parent_id) = (cgroup.id(), cgroup.parent().id());
    }
    entry.submit(publish::wakeup_flag());
}

/// The tracepoint reports only one task. If that is running on another CPU, or has other threads, the move is
/// noticed at their next switch, or else in the iterator pass that this requests from user space.
#[btf_tracepoint(function = "cgroup_attach_task")]
fn on_move(ctx: BtfTracePointContext) -> i32 {
    let task = Task(argument(&ctx, 2));
    dormant::rouse();
    let Some(account) = Account::of(task) else { return 0 };
    let is_current = task.is_current();
    let runs_elsewhere = !is_current && task.is_on_cpu();
    let has_moved = account.has_moved(task.untyped());
    let is_left_to_others = runs_elsewhere || task.untyped().threads() > 1;
    if is_left_to_others && (account.cursor.outside == 0 || !has_moved) {
        dormant::expect_leavers();
    }
    if !runs_elsewhere && account.stage == Stage::Open && has_moved {
        if is_current {
            credit_running(task, account);
        }
        account.rename(task);
        publish::checkpoint(task, account, Context::Other);
    } else if !has_moved {
        account.refresh_quotas(task);
    }
    if is_left_to_others {
        let _ = RING.output::<u32>(kind::THREADS_MOVED, BPF_RB_FORCE_WAKEUP.into());
    }
    0
}
