//! Handles each context switch. This is the hot path.
//!
//! The scheduler keeps each task's runtime and run delay. At a switch-out, the growth of the first
//! is the slice that ends, and the growth of the second is the wait before it. So one lookup and no
//! clock give both histograms, and their sums are the kernel's own.

use core::mem::replace;

use aya_ebpf::macros::btf_tracepoint;
use aya_ebpf::programs::BtfTracePointContext;
use slicestat_common::bins::{Exponential, Histogram, Sample};
use slicestat_common::record::{Sum, Times};

use super::{argument, trace};
use crate::account::{Account, CpuAccounting, Stage};
use crate::kernel::{enabled, now_ns, touch};
use crate::maps::count;
use crate::publish::{self, Context};
use crate::remainder::Stub;
use crate::scope::is_bystander;
use crate::sleeps::Switch;
use crate::table::IndexEntry;
use crate::task::Task;
use crate::{counters, delays, false_waits, sleeps, table};

#[btf_tracepoint(function = "sched_switch")]
fn on_switch(ctx: BtfTracePointContext) -> i32 {
    let (prev, next) = (Task(argument(&ctx, 1)), Task(argument(&ctx, 2)));
    account_for_switch(prev, next);
    if enabled!(trace_bits) {
        let is_preempted = argument(&ctx, 0).0 as u8 != 0;
        trace::note_switch(prev, next, is_preempted);
    }
    0
}

#[inline(always)]
fn account_for_switch(prev: Task, next: Task) {
    if enabled!(delays) {
        delays::on_switch(prev, next);
    }
    let switch = match (enabled!(sleep_reasons) || enabled!(sleeps)).then(|| sleeps::note_switch(prev)) {
        // Every CPU has an entry. Going on without one would make the verifier check all the rest twice.
        Some(None) => return,
        switch => switch.flatten(),
    };
    let entry = (!is_bystander(prev)).then(|| IndexEntry::of(prev.address())).flatten();
    let Some((account, entry)) = entry.and_then(|entry| Some((entry.account(prev.address())?, entry))) else {
        if enabled!(counters) {
            counters::pass_over(next);
        }
        if prev.is_dead()
            && let Some(stub) = Stub::of(prev.address())
        {
            stub.close(prev);
        }
        return;
    };
    // With many threads all of these loads miss the cache. Issued together, their latencies overlap.
    touch(&account.cursor.runtime_ns);
    prefetch(&account.times.slice_ns, entry.latest_bins[0]);
    prefetch(&account.times.wait_ns, entry.latest_bins[1]);
    if let Some(sleeps) = account.sleeps() {
        sleeps::prefetch(sleeps, entry.latest_sleep_bin);
    }
    table::prefetch(next.address());
    end_slice(prev, account, next, entry, switch);
    if prev.is_dead() || account.has_moved(prev) {
        end_segment(prev, account);
    }
}

#[inline(always)]
fn prefetch(histogram: &Histogram, likely_bin: u8) {
    touch(&histogram.sum);
    histogram.bins.get(usize::from(likely_bin)).map(touch);
}

#[inline(always)]
fn end_slice(task: Task, account: &mut Account, next: Task, entry: &mut IndexEntry, switch: Option<&Switch>) {
    let is_wait_untimed = enabled!(false_waits)
        && account.was_moved_asleep()
        && false_waits::end_wait(task, account, account.switches_since_cursor(task) != 1);
    let (runtime_ns, run_delay_ns, switches) = (task.runtime_ns(), task.run_delay_ns(), task.switches());
    let slice_ns = runtime_ns - replace(&mut account.cursor.runtime_ns, runtime_ns);
    let wait_ns = run_delay_ns.saturating_sub(replace(&mut account.cursor.run_delay_ns, run_delay_ns));
    let new_switches = switches.wrapping_sub(replace(&mut account.cursor.switches, switches));
    let unbroken = new_switches == 1;
    let mut accounting = if enabled!(per_cpu) && !account.is_live() {
        CpuAccounting { counts: false, cpu: None }
    } else {
        CpuAccounting::accumulate(task, account)
    };
    // Another CPU may be about to set the cursor of an account that is being opened, or is outside the scope.
    if let Some((switch, sleeps)) = switch.zip(account.sleeps())
        && account.is_live()
        && account.cursor.outside == 0
    {
        sleeps::book(task, sleeps, switch, runtime_ns + run_delay_ns, switches, &mut entry.latest_sleep_bin);
    }
    if enabled!(sleeps) {
        let taken_ns = switch.map_or(0, |switch| switch.taken_ns(task));
        time_uninterruptible(task, account, slice_ns + wait_ns + taken_ns, unbroken && accounting.counts);
    }
    if enabled!(cgroup_id) && account.cursor.outside != 0 {
        if enabled!(counters) {
            counters::pass_over(next);
        }
        return;
    }
    if enabled!(counters) {
        counters::on_switch(task, account, &mut accounting, next, slice_ns, unbroken);
    }
    if !unbroken {
        // An account that another CPU opens during this switch has missed nothing.
        if new_switches != 0 && account.is_live() {
            count!(unsampled_switches);
        }
    } else if accounting.counts {
        let (slice, wait) = (Sample::new(slice_ns, &Exponential), Sample::new(wait_ns, &Exponential));
        entry.latest_bins = [slice.bin(), wait.bin()];
        add_samples(&mut account.times, slice, wait, is_wait_untimed);
        if let Some(cpu) = accounting.cpu {
            add_samples(&mut cpu.times, slice, wait, is_wait_untimed);
            cpu.sums[Sum::UntimedWaits] += u64::from(is_wait_untimed);
        }
    }
}

#[inline(always)]
fn add_samples(times: &mut Times, slice: Sample, wait: Sample, is_wait_untimed: bool) {
    times.slice_ns.add(slice);
    if !is_wait_untimed {
        times.wait_ns.add(wait);
    }
}

/// Times uninterruptible sleeps, as the time since such a switch-out that was spent neither waiting nor running.
#[inline(never)]
fn time_uninterruptible(task: Task, account: &mut Account, awake_ns: u64, counts: bool) {
    let now_ns = if task.group_queue().is_some() { task.queue_clock_ns() } else { now_ns() };
    let blocked_at_ns = if task.is_uninterruptible() { now_ns & !1 | u64::from(task.is_in_iowait()) } else { 0 };
    let began_ns = replace(&mut account.blocked_at_ns, blocked_at_ns);
    if began_ns != 0 && counts {
        let slept_ns = now_ns.saturating_sub(began_ns + awake_ns);
        account.kept[Sum::UninterruptibleNs] += slept_ns;
        account.kept[Sum::IoWaitNs] += slept_ns * (began_ns & 1);
    }
}

/// A frame of its own would take the deepest chain of calls past the stack limit of older verifiers.
#[inline(always)]
fn end_segment(task: Task, account: &mut Account) {
    if !account.is_live() || !Context::Scheduler.can_send() {
        return;
    }
    if task.is_dead() {
        publish::close(task, account, Context::Scheduler);
    } else if account.stage == Stage::Open {
        publish::checkpoint(task, account, Context::Scheduler);
    }
}

#[btf_tracepoint(function = "sched_migrate_task")]
fn on_migration(ctx: BtfTracePointContext) -> i32 {
    false_waits::on_migration(Task(argument(&ctx, 0)));
    0
}

#[btf_tracepoint(function = "sched_wakeup")]
fn on_wakeup(ctx: BtfTracePointContext) -> i32 {
    false_waits::on_wakeup(Task(argument(&ctx, 0)));
    0
}

/// Does nothing. Its cost is that of the kernel's own timer, which benchmarks show beside ours.
#[btf_tracepoint(function = "sched_switch")]
fn empty(_ctx: BtfTracePointContext) -> i32 {
    0
}
