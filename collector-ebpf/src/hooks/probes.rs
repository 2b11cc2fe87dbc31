//! Counts the hits of the user's probes, and times pauses through the hooks on garbage collectors.

use core::mem::replace;

use aya_ebpf::macros::{tracepoint, uprobe};
use aya_ebpf::programs::{ProbeContext, TracePointContext};
use slicestat_common::bins::{Exponential, Sample};
use slicestat_common::probes::GcEdge;
use slicestat_common::record::{GC_COUNT, GC_NS, PROBES};

use super::cookie;
use crate::account::Account;
use crate::kernel::{atomic_add, now_ns};
use crate::maps::is_cpu_chosen;
use crate::task::Task;

/// The bit of a pause's start time which says that the pause completes a collection.
const COLLECTS: u64 = 1;
/// What a program on a tracepoint returns. Zero would hide the event from its other users.
pub const KEEP_EVENT: u32 = 1;

#[uprobe]
fn on_uprobe(ctx: ProbeContext) -> u32 {
    count_hit(cookie(&ctx));
    0
}

#[tracepoint]
fn on_tracepoint(ctx: TracePointContext) -> u32 {
    count_hit(cookie(&ctx));
    KEEP_EVENT
}

#[inline(always)]
fn count_hit(index: u64) {
    if let Some((own, _)) = Account::of(Task::running()).and_then(Account::probes)
        && let Some(count) = own.counts[..PROBES].get_mut(index as usize)
        && is_cpu_chosen()
    {
        // A tracepoint can fire in an interrupt.
        atomic_add(count, 1);
    }
}

#[uprobe]
fn on_gc_edge(ctx: ProbeContext) -> u32 {
    let Some((own, notes)) = Account::of(Task::running()).and_then(Account::probes) else { return 0 };
    let edge = cookie(&ctx);
    let began_ns = replace(&mut notes.gc_began_ns, 0);
    if edge == GcEdge::BeginCollection as u64 {
        notes.gc_began_ns = now_ns() | COLLECTS;
    } else if edge == GcEdge::BeginPause as u64 {
        notes.gc_began_ns = now_ns() & !COLLECTS;
    } else if edge == GcEdge::Collection as u64 && began_ns != 0 {
        notes.gc_began_ns = began_ns | COLLECTS;
    } else if edge == GcEdge::End as u64 && began_ns != 0 && is_cpu_chosen() {
        let pause_ns = now_ns().saturating_sub(began_ns);
        own.counts[GC_COUNT] += began_ns & COLLECTS;
        own.counts[GC_NS] += pause_ns;
        own.gc_pause_ns.add(Sample::new(pause_ns, &Exponential));
    }
    0
}
