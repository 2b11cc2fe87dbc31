//! Opens hardware and software events with `perf_event_open`, and tests whether they count.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use perf_event_open_sys::bindings::{self as perf, perf_event_attr};

use super::sampling::{Overflows, SamplingRate};
use super::validation::{CounterValue, TRIAL_ROUNDS};
use crate::host::cpus;
use crate::host::privileges::Privileges;
use crate::model::{Event, EventCode, EventKind};
use crate::sys;

const CYCLES: EventCode = EventCode { kind: EventKind::Hardware, config: perf::PERF_COUNT_HW_CPU_CYCLES as u64 };

pub struct Opener {
    user_only: bool,
    /// The PMU of each CPU, where there is one per kind of core.
    hybrid_pmus: BTreeMap<u32, u32>,
}

impl Opener {
    pub fn new(root: &Path, user_only: bool) -> Self {
        let read =
            |pmu, file| std::fs::read_to_string(root.join(format!("sys/bus/event_source/devices/{pmu}/{file}"))).ok();
        let cpus_of = |pmu| {
            let number: u32 = read(pmu, "type")?.trim().parse().ok()?;
            Some(cpus::parse(&read(pmu, "cpus")?)?.into_iter().map(move |cpu| (cpu, number)))
        };
        let hybrid_pmus = ["cpu_core", "cpu_atom", "cpu_lowpower"].into_iter().filter_map(cpus_of).flatten().collect();
        Self { user_only, hybrid_pmus }
    }

    /// A pinned event that is not enabled yet. Work inside KVM guests counts.
    fn attr(&self, code: EventCode, cpu: u32) -> perf_event_attr {
        let hybrid = self.hybrid_pmus.get(&cpu).copied();
        let on_this_core = u64::from(hybrid.unwrap_or(0)) << perf::PERF_PMU_TYPE_SHIFT;
        let mut attr = perf_event_attr::default();
        (attr.type_, attr.config) = match code.kind {
            EventKind::Software => (perf::PERF_TYPE_SOFTWARE, code.config),
            EventKind::Hardware => (perf::PERF_TYPE_HARDWARE, code.config | on_this_core),
            EventKind::Cache => (perf::PERF_TYPE_HW_CACHE, code.config | on_this_core),
            EventKind::Raw => (hybrid.unwrap_or(perf::PERF_TYPE_RAW), code.config),
        };
        attr.read_format = perf::PERF_FORMAT_TOTAL_TIME_RUNNING.into();
        attr.set_disabled(1);
        attr.set_pinned(1);
        let user_only = u64::from(self.user_only && code.kind != EventKind::Software);
        attr.set_exclude_kernel(user_only);
        attr.set_exclude_hv(user_only);
        attr
    }

    /// Opens a counting event on `cpu`, or a sampling event if `sampling_rate` is given.
    pub fn open(&self, code: EventCode, cpu: u32, sampling_rate: Option<SamplingRate>) -> io::Result<PerfEvent> {
        let mut attr = self.attr(code, cpu);
        match sampling_rate.map(|sampling_rate| sampling_rate.of(code)) {
            Some(Overflows::Every(period)) => attr.sample_period = period,
            Some(Overflows::PerSecond(rate)) => {
                attr.set_freq(1);
                attr.sample_freq = rate;
            }
            None => {}
        }
        sys::open_perf_event(&mut attr, -1, cpu as i32).map(PerfEvent)
    }

    /// Counts the event over a known workload. The count is `None` if the event got no counter.
    pub fn trial(&self, event: &Event, cpu: u32) -> Result<Option<u64>, String> {
        let explain = |error: io::Error| match error.raw_os_error() {
            Some(libc::ENOENT | libc::ENODEV | libc::EOPNOTSUPP | libc::EINVAL) if !self.has_pmu(cpu) => {
                "this machine has no hardware counters (a virtual machine needs a virtual PMU)".into()
            }
            Some(libc::ENOENT | libc::ENODEV | libc::EOPNOTSUPP | libc::EINVAL) => {
                format!("this machine does not offer the event {}", event.name)
            }
            _ => self.explain(&error),
        };
        self.open(event.code, cpu, None).map_err(explain)?;
        Ok(self.count_work(event.code).map_err(explain)?.map(|reading| reading.count))
    }

    /// Measures this CPU's clock frequency, if a counter is free.
    pub fn cycles_per_s(&self) -> Option<u64> {
        let readings = (0..3).filter_map(|_| self.count_work(CYCLES).ok()?);
        readings.map(|reading| reading.count.saturating_mul(1_000_000_000) / reading.running_ns).max()
    }

    fn count_work(&self, code: EventCode) -> io::Result<Option<CounterValue>> {
        let mut attr = self.attr(code, rustix::thread::sched_getcpu() as u32);
        // A pinned event fails permanently if this thread moves to another kind of core.
        attr.set_pinned(0);
        let counter = sys::open_perf_event(&mut attr, 0, -1).map(PerfEvent)?;
        counter.enable(true)?;
        // Runs twice the iterations that validation expects, and includes floating point and branches.
        black_box((0..2 * TRIAL_ROUNDS).fold(1.0, |value: f64, round| black_box(value * 0.5 + round as f64)));
        Ok(counter.read().filter(|reading| reading.running_ns > 0))
    }

    fn has_pmu(&self, cpu: u32) -> bool {
        self.open(CYCLES, cpu, None).is_ok()
    }

    pub fn explain(&self, error: &io::Error) -> String {
        Privileges::of_this_thread().explain_counter(error)
    }

    /// Whether the events can count at the same time. This is tested by enabling them, so that the PMU's
    /// constraints and its other users are taken into account.
    pub fn fit_together(&self, codes: &[EventCode], cpu: u32) -> bool {
        let open = |&code| self.open(code, cpu, None).and_then(|counter| counter.enable(true).map(|()| counter));
        let counters: io::Result<Vec<_>> = codes.iter().map(open).collect();
        counters.is_ok_and(|counters| counters.iter().all(|counter| counter.read().is_some()))
    }
}

pub struct PerfEvent(pub OwnedFd);

impl PerfEvent {
    pub fn enable(&self, enabled: bool) -> io::Result<()> {
        sys::enable_perf_event(self.0.as_fd(), enabled)
    }

    /// None if the event is pinned and could not be given a counter.
    pub fn read(&self) -> Option<CounterValue> {
        let mut words = [0u64; 2];
        let length = rustix::io::read(&self.0, bytemuck::bytes_of_mut(&mut words)).ok()?;
        (length == size_of_val(&words)).then_some(CounterValue { count: words[0], running_ns: words[1] })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INSTRUCTIONS: EventCode = EventCode { kind: EventKind::Hardware, config: 1 };

    #[test]
    fn each_kind_of_core_is_counted_by_its_own_pmu() {
        let root = tempfile::tempdir().unwrap();
        for (pmu, number, cpus) in [("cpu_core", "4\n", "0-3\n"), ("cpu_atom", "10\n", "4-7\n")] {
            let folder = root.path().join("sys/bus/event_source/devices").join(pmu);
            std::fs::create_dir_all(&folder).unwrap();
            std::fs::write(folder.join("type"), number).unwrap();
            std::fs::write(folder.join("cpus"), cpus).unwrap();
        }
        let opener = Opener::new(root.path(), false);
        assert_eq!([3, 4].map(|cpu| opener.attr(INSTRUCTIONS, cpu).config), [4 << 32 | 1, 10 << 32 | 1]);
        assert_eq!([3, 4].map(|cpu| opener.attr(EventCode { kind: EventKind::Raw, config: 0xc0 }, cpu).type_), [4, 10]);
    }

    #[test]
    fn work_inside_guests_is_counted() {
        for user_only in [false, true] {
            let attr = Opener::new(Path::new("/nonexistent"), user_only).attr(INSTRUCTIONS, 0);
            assert_eq!((attr.exclude_guest(), attr.exclude_host(), attr.exclude_kernel()), (0, 0, user_only.into()));
        }
    }
}
