//! Opens the requested events on every CPU, and makes the counters available to the kernel programs.
//!
//! Events are opened once per CPU, not per task, and each is pinned: it either counts or fails visibly. When they do
//! not all fit the PMU, they are split into groups and multiplexed.

mod cpu_events;
mod perf;
mod plan;
mod sampling;
mod validation;

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;

use self::cpu_events::{CpuEvents, EventArrays};
use self::perf::Opener;
use self::sampling::SamplingRate;
use self::validation::ValidatedEvents;
use super::source::{Source, State};
use crate::bpf::Kernel;
use crate::host::procfs::context_switches;
use crate::host::{Cpu, cpus, file_limit};
use crate::model::{Counting, Event, EventCode, Plan};

/// How hardware counters are to be read.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum CounterMode {
    /// Sampled where reads trap to a hypervisor and switches are frequent, and otherwise exact.
    Auto,
    /// Read at every context switch.
    #[default]
    Exact,
    /// Credited at overflows: an estimate, whose cost does not depend on the switch rate.
    Sampled,
    /// Not at all.
    Off,
}

/// The result of probing the PMU: which of the requested events this machine can count, and in which groups.
pub struct PmuProbe {
    pub plan: Plan,
    missing: BTreeMap<EventCode, String>,
    opener: Opener,
    validated: ValidatedEvents,
    switches_at_start: (Instant, u64),
}

impl PmuProbe {
    /// Tries to count each event. Each of the `units` holds the events of one metric, which share a group if they can.
    pub fn take(units: &[Vec<Event>], cpu: &Cpu, mode: CounterMode, user_only: bool) -> Result<Self> {
        let opener = Opener::new(Path::new("/"), user_only);
        let first_cpu = cpus::online()?.first().copied().unwrap_or(0);
        let mut validated = ValidatedEvents::of_this_machine();
        // If the open-file limit is too low even for these trials, that is reported when the programs are loaded.
        let _ = file_limit::make_room(slicestat_common::counters::SLOTS, "counters");
        let mut missing = BTreeMap::new();
        let events: BTreeMap<_, _> = units.iter().flatten().map(|event| (event.code, event)).collect();
        for (&code, event) in &events {
            let trial = match mode {
                CounterMode::Off => Err("counters were turned off".into()),
                _ if cpu.lacks(code) => Err(format!("this machine's PMU does not offer event {:#x}", code.config)),
                _ => opener.trial(event, first_cpu).and_then(|count| validation::trial(event, count)),
            };
            match trial {
                Ok(count) => validated.note_count(code, count),
                Err(reason) => drop(missing.insert(code, reason)),
            }
        }
        let offered = |unit: &Vec<Event>| unit.iter().all(|event| !missing.contains_key(&event.code));
        let units: Vec<_> = units.iter().filter(|unit| offered(unit)).cloned().collect();
        let (plan, unplaced) = plan::pack(&units, |codes| opener.fit_together(codes, first_cpu))?;
        missing.extend(unplaced.into_iter().map(|code| (code, validation::NO_FREE_COUNTER.into())));
        Ok(Self { plan, missing, opener, validated, switches_at_start: (Instant::now(), context_switches()) })
    }
}

/// The open counters of every CPU.
pub struct Pmu {
    probe: PmuProbe,
    /// Absent when there is nothing to count.
    arrays: Option<EventArrays>,
    per_cpu: BTreeMap<u32, CpuEvents>,
    counting: Counting,
    /// The sampling rate of the open counters, if they are sampled.
    sampling_rate: Option<SamplingRate>,
    /// The event group that is counting now, numbered from 1, or 0 if there are no groups.
    group: usize,
    multiplexing_interval: Duration,
    next_rotation: Instant,
    paused: bool,
    /// Why counters last failed to open on some CPU.
    obstacle: String,
    /// Why this kernel cannot sample counters, if it cannot.
    against_sampling: Option<String>,
}

impl Pmu {
    /// Loads what counting needs. Nothing counts until [`Pmu::start`].
    pub fn new(
        probe: PmuProbe,
        kernel: &mut Kernel,
        flush: &OwnedFd,
        may_sample: bool,
        multiplexing_interval: Duration,
    ) -> Result<Self> {
        let against_sampling = kernel.features.against_perf_links("sampled counters");
        let may_sample = may_sample && against_sampling.is_none();
        let arrays = (probe.plan.group_count() > 0).then(|| EventArrays::new(kernel, flush, may_sample)).transpose()?;
        let group = probe.plan.groups.len().min(1);
        Ok(Self {
            probe,
            arrays,
            per_cpu: BTreeMap::new(),
            counting: Counting::Off,
            sampling_rate: None,
            group,
            multiplexing_interval,
            next_rotation: Instant::now(),
            paused: false,
            obstacle: validation::NO_FREE_COUNTER.into(),
            against_sampling,
        })
    }

    /// Starts counting. Returns a note for the report if `auto` chose to sample.
    pub fn start(&mut self, mode: CounterMode) -> Result<Option<String>> {
        self.switch_to(if mode == CounterMode::Sampled { Counting::Sampled } else { Counting::Exact })?;
        if mode != CounterMode::Auto || self.counting == Counting::Off || self.against_sampling.is_some() {
            return Ok(None);
        }
        let (since, switches) = self.probe.switches_at_start;
        let switches_per_cpu_s = context_switches().saturating_sub(switches) as f64
            / since.elapsed().as_secs_f64()
            / self.per_cpu.len() as f64;
        let note = validation::reason_to_sample(self.read_ns(), self.slots(), switches_per_cpu_s);
        if note.is_some() {
            self.switch_to(Counting::Sampled)?;
        }
        Ok(note)
    }

    /// Reopens every counter in another counting mode, or closes them all for `Off`.
    pub fn switch_to(&mut self, counting: Counting) -> Result<()> {
        if counting == self.counting { Ok(()) } else { self.reopen(counting) }
    }

    fn reopen(&mut self, counting: Counting) -> Result<()> {
        let Some(arrays) = &self.arrays else { return Ok(()) };
        if let Some(reason) = self.against_sampling.as_ref().filter(|_| counting == Counting::Sampled) {
            return self.give_up(&format!("{reason}; use --counters exact"));
        }
        for events in std::mem::take(&mut self.per_cpu).into_values() {
            events.close(arrays);
        }
        (self.counting, self.paused) = (counting, false);
        self.sampling_rate =
            (counting == Counting::Sampled).then(|| SamplingRate::allowed(self.probe.opener.cycles_per_s()));
        self.reopen_stopped()
    }

    /// Pauses or resumes the counters. Pausing frees the PMU.
    pub fn pause(&mut self, paused: bool) {
        let Some(arrays) = self.arrays.as_ref().filter(|_| paused != self.paused) else { return };
        self.paused = paused;
        if paused {
            self.per_cpu.values_mut().for_each(|events| events.pause(arrays));
        } else {
            self.per_cpu.retain(|_, events| events.resume(self.group, arrays).is_ok());
        }
    }

    /// The counting modes that `mode` allows, most accurate first, each with its cost in nanoseconds per switch and per
    /// second. Call it while counting exactly.
    pub fn costs(&mut self, mode: CounterMode) -> Vec<(Counting, f64, f64)> {
        /// An overflow costs an interrupt of about 2,000 instructions, plus a few PMU accesses that each
        /// cost as much as a read.
        const INTERRUPT_NS: f64 = 1000.0;
        const ACCESSES: f64 = 5.0;
        let (read_ns, slots) = (self.read_ns(), self.slots() as f64);
        // Instructions overflow faster than the others by the IPC, which is taken as 2.
        let shares = slots + f64::from(self.probe.plan.has_fixed_instructions());
        let overflows_per_s = (sampling::SAMPLES_PER_S * self.per_cpu.len() as u64) as f64 * shares;
        let exact = (Counting::Exact, read_ns * slots, 0.0);
        let sampled = (Counting::Sampled, 0.0, overflows_per_s * (INTERRUPT_NS + ACCESSES * read_ns));
        match mode {
            _ if self.counting == Counting::Off => vec![(Counting::Off, 0.0, 0.0)],
            CounterMode::Auto if self.against_sampling.is_none() => vec![exact, sampled],
            CounterMode::Sampled => vec![sampled],
            _ => vec![exact],
        }
    }

    /// Opens counters on CPUs that have come online, and reopens those that have stopped or overflow too often.
    fn reopen_stopped(&mut self) -> Result<()> {
        let Some(arrays) = self.arrays.as_ref().filter(|_| self.counting != Counting::Off && !self.paused) else {
            return Ok(());
        };
        if self.sampling_rate.is_some_and(SamplingRate::is_outdated) {
            return self.reopen(self.counting);
        }
        let online = cpus::online()?;
        self.per_cpu.retain(|cpu, events| online.contains(cpu) && events.is_counting());
        let uncounted = &online - &self.per_cpu.keys().copied().collect::<BTreeSet<_>>();
        if let Err(reason) = self.make_room(uncounted.len()) {
            return self.give_up(&reason);
        }
        for cpu in uncounted {
            match CpuEvents::open(cpu, &self.probe.plan, self.sampling_rate, &self.probe.opener, arrays) {
                Ok(mut events) => {
                    events.select(self.group, arrays);
                    self.per_cpu.insert(cpu, events);
                }
                Err(error) if error.kind() == ErrorKind::PermissionDenied && self.per_cpu.is_empty() => {
                    return self.give_up(&self.probe.opener.explain(&error));
                }
                // Time on this CPU shows as not measured, and the next housekeeping tries again.
                Err(error) => {
                    log::info!("cannot count on CPU {cpu}: {error}");
                    self.obstacle =
                        error.raw_os_error().map_or(error.to_string(), |_| self.probe.opener.explain(&error));
                    arrays.count_time_only(cpu);
                }
            }
        }
        Ok(())
    }

    /// Makes room under the open-file limit for the counters of `more_cpus`. A sampled counter also needs a link.
    fn make_room(&self, more_cpus: usize) -> Result<(), String> {
        if more_cpus == 0 {
            return Ok(());
        }
        let events = self.probe.plan.events().count();
        let per_cpu = if self.counting == Counting::Sampled { 2 * events } else { events };
        file_limit::make_room(
            per_cpu * more_cpus,
            &format!("{events} events on {} CPUs", self.per_cpu.len() + more_cpus),
        )
    }

    fn give_up(&mut self, reason: &str) -> Result<()> {
        self.probe.missing.extend(self.probe.plan.events().map(|event| (event.code, reason.into())));
        self.switch_to(Counting::Off)
    }

    fn rotates(&self) -> bool {
        self.probe.plan.groups.len() > 1 && !self.paused
    }

    /// Switches every CPU to the next event group.
    fn rotate(&mut self) {
        let Some(arrays) = &self.arrays else { return };
        self.group = self.group % self.probe.plan.groups.len().max(1) + 1;
        self.per_cpu.values_mut().for_each(|events| events.select(self.group, arrays));
    }

    pub fn counting(&self) -> Counting {
        self.counting
    }

    /// How many counters a switch reads, at most.
    fn slots(&self) -> usize {
        self.probe.plan.fixed.len() + self.probe.plan.groups.iter().map(Vec::len).max().unwrap_or(0)
    }

    /// What one read of a counter costs a kernel program here.
    pub fn read_ns(&mut self) -> f64 {
        let events = self.per_cpu.get_mut(&(rustix::thread::sched_getcpu() as u32));
        events.zip(self.arrays.as_ref()).map_or(0.0, |(events, arrays)| events.time_read_ns(arrays))
    }

    /// The events that have no count, each with the reason. An event that has never counted anything is included, since
    /// it may not be implemented.
    pub fn missing(&mut self) -> BTreeMap<EventCode, String> {
        let PmuProbe { plan, missing, validated, .. } = &mut self.probe;
        for events in self.per_cpu.values() {
            events.validate(validated);
        }
        if self.per_cpu.is_empty() && self.counting != Counting::Off {
            return plan.events().map(|event| (event.code, self.obstacle.clone())).chain(missing.clone()).collect();
        }
        let silent = plan.events().filter(|event| !validated.is_validated(event.code));
        silent.map(|event| (event.code, validation::silent(event))).chain(missing.clone()).collect()
    }
}

impl Source for Pmu {
    fn poll(&mut self, _: &mut State, now: Instant) -> Result<Option<Instant>> {
        if self.rotates() && now >= self.next_rotation {
            self.rotate();
            self.next_rotation = now + self.multiplexing_interval;
        }
        Ok(self.rotates().then_some(self.next_rotation))
    }

    fn housekeep(&mut self, _: &mut State) -> Result<()> {
        self.reopen_stopped()
    }

    fn end_interval(&mut self, state: &mut State, _: u64) -> Result<()> {
        state.interval.counting = state.interval.counting.max(self.counting);
        state.interval.missing_events = self.missing();
        Ok(())
    }
}
