//! Credits hardware events to tasks. The growth of a CPU's counters belongs to the task that ran there.

use aya_ebpf::bindings::BPF_F_CURRENT_CPU;
use aya_ebpf::btf_maps::PerfEventArray;
use aya_ebpf::helpers::bpf_perf_event_read;
use aya_ebpf::macros::btf_map;
use slicestat_common::bins::{Exponential, Linear, Sample};
use slicestat_common::counters::{Counters, GroupCounts, MAX_GROUPS, SLOTS, Selection};
use slicestat_common::table::CounterNotes;
use slicestat_common::trace::UNCOUNTED;

use crate::account::{Account, CpuAccounting};
use crate::kernel::{Address, Pointer, config, enabled, now_ns};
use crate::maps::{PerCpu, count};
use crate::scope::is_bystander;
use crate::table;
use crate::task::Task;

const NOBODY: Address = Address(0);

/// A CPU's counters as they were last read.
#[repr(C)]
pub struct LastReadings {
    pub selection: Selection,
    /// The task that has run since the readings, or [`NOBODY`] if they are not to be used.
    owner: Address,
    /// Flag: the slice under way began while the switch hook was detached.
    pub joined_late: u32,
    /// Flag: the readings were not taken at a switch.
    read_midway: u64,
    /// The top bit is set if a fixed slot, or any slot, failed this time or the time before.
    fixed_failed: u64,
    any_failed: u64,
    read_at_ns: u64,
    readings: [u64; SLOTS],
    growth: GroupCounts,
    /// One more than the instructions of the slice that has just ended, until the trace takes them. Otherwise zero.
    traced_slice: u64,
}

#[btf_map]
pub static LAST_READINGS: PerCpu<LastReadings> = PerCpu::new();

macro_rules! slots {
    ($($slot:literal $map:ident),*) => {
        $(#[btf_map] static $map: PerfEventArray = PerfEventArray::new();)*

        impl LastReadings {
            #[inline(always)]
            fn read_slots(&mut self) {
                $(if self.selection.used <= $slot { return; } self.read_slot($slot, &$map);)*
            }
        }
    };
}

// One map per slot, because aya cuts such a map to one entry per CPU.
slots!(0 SLOT_0, 1 SLOT_1, 2 SLOT_2, 3 SLOT_3, 4 SLOT_4, 5 SLOT_5, 6 SLOT_6, 7 SLOT_7);

impl LastReadings {
    /// Uses the older helper, which every kernel has. The events are pinned, so one that is not
    /// counting gives an error, which is negative, rather than a frozen count.
    #[inline(always)]
    fn read_slot(&mut self, slot: usize, map: &PerfEventArray) {
        // SAFETY: the map is a perf event array.
        let reading = unsafe { bpf_perf_event_read(core::ptr::from_ref(map).cast_mut().cast(), BPF_F_CURRENT_CPU) };
        let before = core::mem::replace(&mut self.readings[slot], reading);
        let growth = reading.wrapping_sub(before);
        self.growth.counts[slot] = growth;
        self.any_failed |= reading | before | growth;
        if slot < 2 && slot < usize::from(self.selection.fixed) {
            self.fixed_failed = self.any_failed;
        }
    }

    /// Reads the counters, and makes `next` the owner of what they count from now on.
    #[inline(never)]
    pub fn restart(&mut self, next: Address) {
        self.owner = if self.selection.paused == 0 { next } else { NOBODY };
        let now_ns = now_ns();
        self.growth.measured_ns = now_ns - core::mem::replace(&mut self.read_at_ns, now_ns);
        (self.fixed_failed, self.any_failed, self.read_midway) = (0, 0, 1);
        if self.selection.sampled == 0 {
            self.read_slots();
        }
    }

    /// Restarts for a task that keeps running. Returns false if it was preempted meanwhile, because the switch hook
    /// has then overwritten the readings, and the growth is invalid.
    #[inline(always)]
    pub fn restart_midway(&mut self, task: Task<impl Pointer>) -> bool {
        let switches = task.switches();
        self.restart(task.address());
        let was_preempted = task.switches() != switches;
        if was_preempted {
            self.restart(task.address());
            count!(failed_reads);
        }
        !was_preempted
    }

    /// Adds the last growth to the task's counters, and to the CPU's.
    #[inline(always)]
    fn credit_task(&self, own: &mut Counters, accounting: &mut CpuAccounting) {
        self.credit(own);
        if let Some(cpu) = &mut accounting.cpu {
            self.credit(&mut cpu.counters);
        }
        if self.any_failed >> 63 != 0 {
            count!(failed_reads);
        }
    }

    /// Adds the last growth to the event groups that it was measured for.
    #[inline(never)]
    fn credit(&self, counters: &mut Counters) {
        counters.on_cpu_ns += self.growth.measured_ns;
        if self.selection.fixed != 0 && self.fixed_failed >> 63 == 0 {
            self.credit_group(&mut counters.groups[0], self.selection.fixed);
        }
        if self.selection.group != 0 && self.any_failed >> 63 == 0 {
            self.credit_group(
                &mut counters.groups[usize::from(self.selection.group) % MAX_GROUPS],
                self.selection.used,
            );
        }
    }

    #[inline(always)]
    fn credit_group(&self, group: &mut GroupCounts, slots: u8) {
        group.measured_ns += self.growth.measured_ns;
        // When sampling, an overflow may interrupt this, and it alone writes the counts.
        if self.selection.sampled == 0 {
            for (count, growth) in group.counts.iter_mut().zip(&self.growth.counts).take(slots.into()) {
                *count += growth;
            }
        }
    }
}

/// Handles a switch from `task`, which ran for `slice_ns`, to `next`. `unbroken` is false if the hook has missed
/// some of `task`'s switches.
#[inline(always)]
pub fn on_switch(
    task: Task,
    account: &mut Account,
    accounting: &mut CpuAccounting,
    next: Task,
    slice_ns: u64,
    unbroken: bool,
) {
    let (Some(last), Some((own, notes))) = (LAST_READINGS.get(), account.counters()) else { return };
    let is_whole = core::mem::take(&mut last.joined_late) == 0 && unbroken;
    let is_one_stretch = is_whole && last.read_midway == 0;
    let owned = last.owner == task.address();
    last.restart(next.address());
    // Counts are scaled up to CPU time, and the wall clock can make a short slice a third shorter.
    if is_one_stretch && slice_ns != 0 {
        last.growth.measured_ns = slice_ns;
    }
    (last.read_midway, last.traced_slice) = (0, 0);
    if owned && accounting.counts {
        last.credit_task(own, accounting);
        // End the slice even if it gives no sample, or its instructions would be added to the next sample.
        if let Some(instructions) = end_slice(own, notes).filter(|_| is_whole && last.selection.slices != 0) {
            sample_slice(own, accounting, instructions);
            last.traced_slice = instructions + 1;
        }
    }
}

/// The instructions of the slice that the switch hook has just ended, or [`UNCOUNTED`].
#[inline(always)]
pub fn take_last_slice() -> u64 {
    LAST_READINGS.get().map_or(UNCOUNTED, |last| core::mem::take(&mut last.traced_slice).wrapping_sub(1))
}

/// Credits the running task with what it has done since the last reading.
#[inline(always)]
pub fn credit_running(task: Task<impl Pointer>, account: &mut Account, accounting: &mut CpuAccounting) {
    let Some((own, _)) = account.counters() else { return };
    let Some(last) = LAST_READINGS.get() else { return };
    let owned = last.owner == task.address();
    if last.restart_midway(task) && owned && accounting.counts {
        last.credit_task(own, accounting);
    }
}

/// Adds the instructions of the slice so far to the histogram's sum, and returns them. The rest of the slice will give
/// the sample.
#[inline(always)]
pub fn cut_slice(account: &mut Account) -> u64 {
    let Some((own, notes)) = account.counters() else { return 0 };
    let has_slices = LAST_READINGS.get().is_some_and(|last| last.selection.slices != 0);
    let instructions = end_slice(own, notes).filter(|_| has_slices).unwrap_or(0);
    own.slice_instructions.sum += instructions;
    instructions
}

/// Handles the switch-out of a task outside the scope. Reads are expensive, so the counters are read only if `next`
/// is measured.
#[inline(never)]
pub fn pass_over(next: Task) {
    if let Some(last) = LAST_READINGS.get() {
        (last.owner, last.joined_late) = (NOBODY, 0);
        if !is_bystander(next) && table::find(next.address()).is_some_and(|account| account.cursor.outside == 0) {
            last.restart(next.address());
            last.read_midway = 0;
        }
    }
}

/// Begins a new slice, and returns the instructions of the previous one if all of it was measured.
#[inline(always)]
fn end_slice(own: &Counters, notes: &mut CounterNotes) -> Option<u64> {
    let fixed = &own.groups[0];
    let unmeasured_ns = own.on_cpu_ns - fixed.measured_ns;
    let instructions = fixed.counts[0] - core::mem::replace(&mut notes.slice_start, fixed.counts[0]);
    (core::mem::replace(&mut notes.unmeasured_ns, unmeasured_ns) == unmeasured_ns).then_some(instructions)
}

#[inline(always)]
fn sample_slice(own: &mut Counters, accounting: &mut CpuAccounting, instructions: u64) {
    let sample = if enabled!(instruction_bin_width) {
        Sample::new(instructions, &Linear { width: config!(instruction_bin_width) })
    } else {
        Sample::new(instructions, &Exponential)
    };
    own.slice_instructions.add(sample);
    if let Some(cpu) = &mut accounting.cpu {
        cpu.counters.slice_instructions.add(sample);
    }
}
