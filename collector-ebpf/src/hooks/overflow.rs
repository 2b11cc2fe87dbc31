//! Counts events by sampling, whose cost does not depend on how often tasks switch.

use core::mem::{MaybeUninit, replace};

use aya_ebpf::EbpfContext;
use aya_ebpf::bindings::bpf_perf_event_value;
use aya_ebpf::helpers::bpf_perf_prog_read_value;
use aya_ebpf::macros::{btf_map, perf_event};
use aya_ebpf::programs::PerfEventContext;
use slicestat_common::counters::{Counters, MAX_GROUPS, SLOTS, SampledEvent, Selection};

use super::cookie;
use crate::account::Account;
use crate::counters::LAST_READINGS;
use crate::kernel::enabled;
use crate::maps::{CPU_ACCOUNTS, PerCpu};
use crate::task::Task;

/// An event's count at its last overflow.
#[repr(C)]
struct Mark {
    cookie: u64,
    count: u64,
}

/// Indexed by group and slot.
#[btf_map]
static MARKS: PerCpu<[Mark; MAX_GROUPS * SLOTS]> = PerCpu::new();

/// Credits the running task with all that the event has counted since its previous overflow.
#[perf_event]
fn on_overflow(ctx: PerfEventContext) -> u32 {
    let cookie = cookie(&ctx);
    let Some(growth) = growth(&ctx, cookie) else { return 0 };
    let (Some(account), Some(last)) = (Account::of(Task::running()), LAST_READINGS.get()) else { return 0 };
    let Some((own, _)) = account.counters() else { return 0 };
    let slot = usize::from(bytemuck::cast::<_, SampledEvent>(cookie).slot);
    if last.selection.sampled == 0 || slot >= usize::from(last.selection.used) {
        return 0;
    }
    if enabled!(per_cpu) {
        let Some(cpu) = CPU_ACCOUNTS.get().filter(|cpu| cpu.excluded == 0) else { return 0 };
        if account.cursor.outside == 0 {
            credit(&mut cpu.counters, last.selection, slot, growth);
        }
    }
    credit(own, last.selection, slot, growth);
    0
}

/// Reads the counter's growth since its previous overflow. The sample periods do not add up to the count, because
/// the kernel skips overflows, and drops the rest of a period that it shortens.
#[inline(always)]
fn growth(ctx: &PerfEventContext, cookie: u64) -> Option<u64> {
    let mut value = MaybeUninit::<bpf_perf_event_value>::uninit();
    // SAFETY: the helper fills all of the value, whose size it is given.
    let count = unsafe {
        let size = size_of_val(&value) as u32;
        (bpf_perf_prog_read_value(ctx.as_ptr().cast(), value.as_mut_ptr(), size) == 0)
            .then(|| value.assume_init_ref().counter)?
    };
    let SampledEvent { group, slot, .. } = bytemuck::cast(cookie);
    let mark = &mut MARKS.get()?[usize::from(group) % MAX_GROUPS * SLOTS + usize::from(slot) % SLOTS];
    let before = replace(mark, Mark { cookie, count });
    Some(if before.cookie == cookie { count - before.count } else { count })
}

#[inline(always)]
fn credit(counters: &mut Counters, selection: Selection, slot: usize, growth: u64) {
    if slot < usize::from(selection.fixed) {
        counters.groups[0].counts[slot % SLOTS] += growth;
    }
    if selection.group != 0 {
        counters.groups[usize::from(selection.group) % MAX_GROUPS].counts[slot % SLOTS] += growth;
    }
}
