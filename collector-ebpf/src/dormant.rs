//! Detects, without looking up its account, that a task has slept since before the iterator's previous pass.
//!
//! That is true of most threads on a large host, and looking up their accounts would be a third of the cost of a
//! pass.

use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;

use crate::maps::pass;
use crate::task::Task;

/// How far two CPUs' scheduler clocks may be apart: two of the slowest ticks.
const SKEW_NS: u64 = 20_000_000;

/// When the latest passes began, by the scheduler's clock. Zero makes the next pass look at every task.
#[repr(C)]
struct Passes {
    number: u64,
    began_ns: u64,
    previous_began_ns: u64,
    /// Like `began_ns`, but never cleared.
    clock_ns: u64,
    /// How many more passes must begin before one has seen every thread that left the chosen cgroup.
    until_leavers_seen: u64,
}

#[map]
static PASSES: Array<Passes> = Array::with_max_entries(1, 0);

#[inline(always)]
fn passes() -> Option<&'static mut Passes> {
    // SAFETY: the value lives as long as the map.
    PASSES.get_ptr_mut(0).and_then(|passes| unsafe { passes.as_mut() })
}

/// Whether the task has slept since before the previous pass. Call it for each task that the iterator visits.
#[inline(never)]
pub fn is_dormant(task: Task) -> bool {
    let (pass, Some(passes)) = (pass(), passes()) else { return false };
    if passes.number != u64::from(pass.number) {
        passes.number = pass.number.into();
        passes.until_leavers_seen = passes.until_leavers_seen.saturating_sub(1);
        passes.clock_ns = Task::running().queue_clock_ns();
        passes.previous_began_ns = core::mem::replace(&mut passes.began_ns, passes.clock_ns);
    }
    let is_long_ago = |time_ns| time_ns + SKEW_NS < passes.previous_began_ns;
    pass.everything == 0
        && task.queued_at_ns() == 0
        && !task.is_on_cpu()
        // For a task that has changed CPU since it ran, the next test is off by what the two CPUs have lost to a
        // hypervisor and to interrupts.
        && is_long_ago(task.arrived_at_ns())
        && task.last_ran_ns().is_some_and(is_long_ago)
}

/// When the present pass began, by the scheduler's clock.
#[inline(always)]
pub fn pass_began_ns() -> u64 {
    passes().map_or(0, |passes| passes.clock_ns)
}

/// Makes the next pass treat no task as dormant, because some sleeping tasks may need to be visited.
#[inline(always)]
pub fn rouse() {
    if let Some(passes) = passes() {
        passes.began_ns = 0;
    }
}

/// Notes that threads may have left the chosen cgroup without their accounts being updated.
#[inline(always)]
pub fn expect_leavers() {
    if let Some(passes) = passes() {
        passes.until_leavers_seen = 2;
    }
}

#[inline(always)]
pub fn may_hide_leavers() -> bool {
    passes().is_none_or(|passes| passes.until_leavers_seen != 0)
}
