//! Opens and multiplexes the perf events of one CPU, and tells the kernel programs which of them to read.

use std::cell::Cell;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::time::Instant;

use anyhow::Result;
use slicestat_common::config::flush;
use slicestat_common::counters::{SLOTS, SampledEvent, Selection};

use super::perf::{Opener, PerfEvent};
use super::sampling::SamplingRate;
use super::validation::{self, CounterValue, ValidatedEvents};
use crate::bpf::Kernel;
use crate::model::{Event, EventCode, Plan};
use crate::sys::{self, RawMap};

/// The perf event arrays, one per slot, and the programs that read the events in them.
pub struct EventArrays {
    slots: Vec<RawMap<u32, i32>>,
    flush: OwnedFd,
    on_overflow: Option<OwnedFd>,
    /// Incremented each time a CPU's events are opened, so that an event is not mistaken for the one that it
    /// replaces.
    serial: Cell<u32>,
}

impl EventArrays {
    pub fn new(kernel: &mut Kernel, flush: &OwnedFd, may_sample: bool) -> Result<Self> {
        let slots =
            (0..SLOTS).map(|slot| RawMap::new(kernel.map_fd(&format!("SLOT_{slot}"))?)).collect::<Result<_>>()?;
        let on_overflow = may_sample.then(|| kernel.load("on_overflow", "")).transpose()?;
        Ok(Self { slots, flush: flush.try_clone()?, on_overflow, serial: Cell::new(0) })
    }

    /// Credits what `cpu` has counted under its previous selection, and switches it to `selection`.
    fn select(&self, cpu: u32, selection: Selection) {
        if let Err(error) = sys::run_program_on(self.flush.as_fd(), cpu, [flush::SELECT, bytemuck::cast(selection)]) {
            log::error!("cannot tell CPU {cpu} which counters to read: {error}");
        }
    }

    pub fn count_time_only(&self, cpu: u32) {
        self.select(cpu, Selection::default());
    }
}

struct Slot {
    code: EventCode,
    counter: PerfEvent,
    /// The overflow program's link, when sampling.
    _link: Option<OwnedFd>,
}

pub struct CpuEvents {
    cpu: u32,
    /// The fixed events, and then each group.
    groups: Vec<Vec<Slot>>,
    selection: Selection,
    /// The previous reading of the selection's first counter, to detect a stall.
    checked: CounterValue,
}

impl CpuEvents {
    /// Opens every event of the plan, and starts the fixed ones. They are sampled if `sampling_rate` is given.
    pub fn open(
        cpu: u32,
        plan: &Plan,
        sampling_rate: Option<SamplingRate>,
        opener: &Opener,
        arrays: &EventArrays,
    ) -> io::Result<Self> {
        let on_overflow = arrays.on_overflow.as_ref().filter(|_| sampling_rate.is_some());
        let serial = arrays.serial.replace(arrays.serial.get().wrapping_add(1));
        let open_group = |(group, events): (u16, &Vec<Event>)| -> io::Result<Vec<Slot>> {
            let open = |(slot, event): (u16, &Event)| {
                let counter = opener.open(event.code, cpu, sampling_rate)?;
                let cookie = bytemuck::cast(SampledEvent { group, slot, serial });
                let link =
                    on_overflow.map(|program| sys::attach_perf_event(program.as_fd(), counter.0.as_fd(), cookie));
                Ok(Slot { code: event.code, _link: link.transpose()?, counter })
            };
            let first_slot = if group == 0 { 0 } else { plan.fixed.len() as u16 };
            (first_slot..).zip(events).map(open).collect()
        };
        let groups = std::iter::once(&plan.fixed).chain(&plan.groups);
        let groups = (0..).zip(groups).map(open_group).collect::<io::Result<_>>()?;
        let fixed = plan.fixed.len() as u8;
        let selection = Selection {
            fixed,
            used: fixed,
            sampled: on_overflow.is_some().into(),
            slices: (plan.has_fixed_instructions() && on_overflow.is_none()).into(),
            ..Selection::default()
        };
        let events = Self { cpu, groups, selection, checked: CounterValue::default() };
        events.start_group(0, arrays)?;
        Ok(events)
    }

    fn start_group(&self, group: usize, arrays: &EventArrays) -> io::Result<()> {
        let first_slot = if group == 0 { 0 } else { self.selection.fixed.into() };
        for (slot, map) in self.groups[group].iter().zip(&arrays.slots[first_slot..]) {
            map.set(&self.cpu, &[slot.counter.0.as_raw_fd()])?;
            slot.counter.enable(true)?;
            slot.counter.read().ok_or_else(|| io::Error::other(validation::NO_FREE_COUNTER))?;
        }
        Ok(())
    }

    fn stop_group(&self, group: usize) {
        for slot in &self.groups[group] {
            let _ = slot.counter.enable(false);
        }
    }

    /// Begins a multiplexing interval for `group`. If another tool has taken its counters, the interval is not
    /// measured.
    pub fn select(&mut self, group: usize, arrays: &EventArrays) {
        let previous = std::mem::take(&mut self.selection.group);
        self.selection.used = self.selection.fixed;
        if previous != 0 {
            arrays.select(self.cpu, self.selection);
            self.stop_group(previous.into());
        }
        if group != 0 && group < self.groups.len() {
            match self.start_group(group, arrays) {
                Ok(()) => {
                    self.selection.group = group as u8;
                    self.selection.used += self.groups[group].len() as u8;
                }
                Err(_) => self.stop_group(group),
            }
        }
        if self.selection.fixed == 0 {
            self.checked = CounterValue::default();
        }
        arrays.select(self.cpu, self.selection);
    }

    /// False once the CPU has been offline, or a counter has been taken away.
    pub fn is_counting(&mut self) -> bool {
        if self.groups.len() == 2 && self.selection.group == 0 {
            return false;
        }
        let Some(first) = self.groups[0].iter().chain(&self.groups[usize::from(self.selection.group)]).next() else {
            return true;
        };
        let now = first.counter.read();
        validation::is_live(std::mem::replace(&mut self.checked, now.unwrap_or_default()), now)
    }

    /// Passes the counts of the events that are not validated yet to `validated`.
    pub fn validate(&self, validated: &mut ValidatedEvents) {
        for slot in self.groups.iter().flatten() {
            if !validated.is_validated(slot.code) {
                validated.note_count(slot.code, slot.counter.read().map_or(0, |reading| reading.count));
            }
        }
    }

    /// Measures the cost of one counter read, by timing the program that reads them with and without counters. Call
    /// it on this CPU.
    pub fn time_read_ns(&mut self, arrays: &EventArrays) -> f64 {
        let best_ns = |selection| {
            let once = |_| {
                let began = Instant::now();
                arrays.select(self.cpu, selection);
                began.elapsed().as_nanos() as f64
            };
            (0..16).map(once).fold(f64::INFINITY, f64::min)
        };
        let without_ns = best_ns(Selection::default());
        (best_ns(self.selection) - without_ns).max(0.0) / f64::from(self.selection.used.max(1))
    }

    pub fn pause(&mut self, arrays: &EventArrays) {
        arrays.select(self.cpu, Selection { paused: 1, ..Selection::default() });
        self.stop_group(0);
        self.stop_group(self.selection.group.into());
        self.selection.group = 0;
    }

    pub fn resume(&mut self, group: usize, arrays: &EventArrays) -> io::Result<()> {
        self.start_group(0, arrays).inspect_err(|_| arrays.count_time_only(self.cpu))?;
        self.select(group, arrays);
        Ok(())
    }

    pub fn close(self, arrays: &EventArrays) {
        arrays.count_time_only(self.cpu);
        for map in &arrays.slots {
            let _ = map.remove(&self.cpu);
        }
    }
}

impl Drop for CpuEvents {
    /// Disables the events. The maps keep an event alive after its descriptor is closed, so it would otherwise keep
    /// its hardware counter.
    fn drop(&mut self) {
        (0..self.groups.len()).for_each(|group| self.stop_group(group));
    }
}
