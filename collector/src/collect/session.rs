//! Runs the sources of one collection, and cuts their work into intervals.
//!
//! A session never waits and has no thread. Its owner calls [`Session::poll`] when that is due, and when the ring buffer
//! is readable.

use std::os::fd::OwnedFd;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use rustix::time::ClockId;

use super::pmu::Pmu;
use super::shedding::{CALM_S, Cost, Shedder};
use super::source::{Scan, Source, State};
use super::start::{self, Started};
use super::tasks::Tasks;
use super::{Options, TraceReader, Triggers};
use crate::bpf::{Features, Kernel};
use crate::host::{Cpu, clock_ns, monotonic_ns, update_own_runtime};
use crate::model::{Granularity, Interval, ScopeKind, Setup, TaskIdentity};
use crate::sys::RawMap;

/// How often sources do their housekeeping.
const HOUSEKEEPING: Duration = Duration::from_secs(1);
// On an idle host, housekeeping shares the wake-up of the load shedder's next check.
const _: () = assert!(CALM_S < 2.0 * HOUSEKEEPING.as_secs_f64());
/// How often every account is read, so that no histogram bin wraps unnoticed, and threads whose exit record was lost
/// are forgotten.
const FULL_SCAN: Duration = Duration::from_secs(300);
/// A punctual read that is off the CPU for longer than this is repeated, up to `REREADS` times.
const INTERRUPTION: Duration = Duration::from_micros(300);
const REREADS: usize = 4;

pub struct Session {
    pub setup: Setup,
    sources: Sources,
    state: State,
    /// When the interval under way began.
    began_ns: u64,
    /// When the first one began, or the command's latest run.
    first_began_ns: u64,
    /// The pid of the command's latest run.
    launched: Option<u32>,
    is_punctual: bool,
    follows_processes: bool,
    next_housekeeping: Instant,
    next_full_scan: Instant,
    trace: Option<TraceReader>,
    triggers: Option<Triggers>,
    logger: aya_log::EbpfLogger<&'static dyn log::Log>,
    kernel: Kernel,
}

/// The fields are dropped, and so detached, in this order.
pub struct Sources {
    /// The hooks and the PMU.
    pub shedder: Shedder,
    pub tasks: Tasks,
    pub optional: Vec<Box<dyn Source>>,
}

impl Sources {
    fn all(&mut self) -> impl DoubleEndedIterator<Item = &mut (dyn Source + 'static)> {
        let always: [&mut dyn Source; 2] = [&mut self.tasks, &mut self.shedder];
        always.into_iter().chain(self.optional.iter_mut().map(Box::as_mut))
    }
}

impl Session {
    pub fn start(options: Options, cpu: &Cpu) -> Result<Self> {
        let Started { setup, sources, state, follows_processes, began_ns, trace, triggers, logger, kernel } =
            start::start(&options, cpu)?;
        let now = Instant::now();
        let (next_housekeeping, next_full_scan) = (now + HOUSEKEEPING, now + FULL_SCAN);
        let mut session = Self {
            setup,
            sources,
            state,
            began_ns,
            first_began_ns: began_ns,
            launched: None,
            is_punctual: options.punctual,
            follows_processes,
            next_housekeeping,
            next_full_scan,
            trace,
            triggers,
            logger,
            kernel,
        };
        if options.has_probes() && !options.launches {
            // The running processes have only just been probed, so the first interval begins after that.
            session.snapshot()?;
        }
        Ok(session)
    }

    pub fn pmu(&mut self) -> &mut Pmu {
        &mut self.sources.shedder.pmu
    }

    /// Whether this thread's capabilities let it open counters.
    pub fn may_open_counters(&self) -> bool {
        self.sources.shedder.pmu.is_permitted()
    }

    pub fn features(&self) -> Features {
        self.kernel.features
    }

    /// The most accounts that the kernel holds.
    pub fn max_threads(&self) -> u32 {
        self.kernel.config.max_threads
    }

    /// What collection costs. It is estimated only while load may be shed.
    pub fn cost(&self) -> Cost {
        self.sources.shedder.cost()
    }

    /// Whether new processes get probes, which takes privileges long after the start.
    pub fn follows_processes(&self) -> bool {
        self.follows_processes
    }

    /// None without a trace.
    pub fn trace_reader(&self) -> Option<TraceReader> {
        let mut reader = self.trace.clone()?;
        reader.began_ns = self.began_ns;
        Some(reader)
    }

    /// None without triggers, and after the first call.
    pub fn take_triggers(&mut self) -> Option<Triggers> {
        self.triggers.take()
    }

    /// Drops what was collected and traced since the last snapshot. Call it before each run of a command.
    pub fn discard(&mut self) -> Result<()> {
        self.snapshot()?;
        self.trace.iter_mut().for_each(TraceReader::skip_to_now);
        Ok(())
    }

    /// Call it just before the command whose process is `pid` is released: its first interval begins now.
    pub fn note_launch(&mut self, pid: u32) -> Result<()> {
        RawMap::<u32, u32>::new(self.kernel.map_fd(".data.launched")?)?.set(&0, &[pid])?;
        (self.state.interval.start, self.began_ns) = (SystemTime::now(), monotonic_ns());
        (self.first_began_ns, self.launched) = (self.began_ns, Some(pid));
        Ok(())
    }

    /// Readable when [`Session::poll`] should be called early.
    pub fn ring_fd(&self) -> std::io::Result<OwnedFd> {
        self.sources.tasks.ring_fd()
    }

    /// Does the work that is due, and returns when to call it next.
    pub fn poll(&mut self) -> Result<Instant> {
        let (now, mut next_due) = (Instant::now(), None);
        for source in self.sources.all() {
            next_due = source.poll(&mut self.state, now)?.into_iter().chain(next_due).min();
        }
        if now >= self.next_housekeeping {
            self.logger.flush();
            self.sources.all().rev().try_for_each(|source| source.housekeep(&mut self.state))?;
            self.next_housekeeping = now + HOUSEKEEPING;
        }
        if now >= self.next_full_scan {
            self.read(Scan::Full)?;
            self.sources.tasks.forget_lost(&mut self.state);
            self.next_full_scan = now + FULL_SCAN;
        }
        // A wake-up costs more than the housekeeping, so housekeeping waits for other work that is due soon.
        Ok(next_due.filter(|&due| due < self.next_housekeeping + HOUSEKEEPING).unwrap_or(self.next_housekeeping))
    }

    /// Ends the interval under way and begins the next, with nothing in between.
    pub fn snapshot(&mut self) -> Result<Interval> {
        // Processes that were chosen by pid get a row even while they are idle.
        let scan = if self.setup.scope.kind == ScopeKind::Pids { Scan::Full } else { Scan::Changes };
        let ended_ns = self.read_punctually(scan)?;
        self.end_interval(ended_ns)
    }

    /// The snapshot after the launched command has exited. Its interval ends with that exit.
    pub fn last_snapshot(&mut self) -> Result<Interval> {
        let lasted_ns = self.sources.tasks.command_exited_ns()?.checked_sub(self.began_ns);
        let mut interval = self.snapshot()?;
        self.logger.flush();
        interval.duration_ns = interval.duration_ns.min(lasted_ns.unwrap_or(u64::MAX));
        Ok(interval)
    }

    /// Declares that the owner will take an [early snapshot](Self::early_snapshot) whenever the session is crowded.
    /// While it is crowded, records may be left in the kernel's backlog.
    pub fn expect_early_snapshots(&mut self) {
        self.sources.tasks.routine_scan = Scan::UntilCrowded;
    }

    /// Whether so much memory is held for exited tasks that an early snapshot is worthwhile.
    pub fn is_crowded(&self) -> bool {
        self.sources.tasks.routine_scan == Scan::UntilCrowded && self.sources.tasks.is_crowded(&self.state)
    }

    /// Takes a snapshot if the session is crowded. Work that still waits in the kernel goes to a later one.
    pub fn early_snapshot(&mut self) -> Result<Option<Interval>> {
        if self.sources.tasks.routine_scan == Scan::UntilCrowded {
            self.sources.tasks.drain(&mut self.state, Scan::UntilCrowded);
        }
        if !self.is_crowded() {
            return Ok(None);
        }
        let ended_ns = self.read(Scan::UntilCrowded)?;
        self.end_interval(ended_ns).map(Some)
    }

    /// Whether every thread that has begun to exit has had its account closed.
    pub fn exits_are_complete(&self) -> Result<bool> {
        self.sources.tasks.exits_are_complete()
    }

    /// Whether no task is left of the chosen processes, or of the command.
    pub fn targets_have_exited(&mut self) -> Result<bool> {
        self.read(Scan::Full)?;
        Ok(self.sources.tasks.is_empty() && self.exits_are_complete()?)
    }

    /// Whether every task in scope so far has had an account. One without cannot be looked for.
    pub fn knows_every_task(&self) -> Result<bool> {
        self.sources.tasks.knows_every_task()
    }

    /// The cgroups that exist or, at a finer granularity, the threads that have run and not yet exited.
    pub fn alive(&self, granularity: Granularity) -> Vec<TaskIdentity> {
        match granularity {
            Granularity::Cgroup => {
                self.state.cgroups.all().map(|cgroup| TaskIdentity { cgroup, ..TaskIdentity::default() }).collect()
            }
            _ => self.sources.tasks.threads().cloned().collect(),
        }
    }

    fn end_interval(&mut self, ended_ns: u64) -> Result<Interval> {
        self.state.interval.duration_ns = ended_ns.saturating_sub(self.began_ns);
        self.sources.tasks.carry_sleeps_on(&mut self.state, ended_ns);
        self.sources.all().rev().try_for_each(|source| source.end_interval(&mut self.state, ended_ns))?;
        self.note_starts();
        self.began_ns = self.began_ns.max(ended_ns);
        let next = Interval::new(SystemTime::now(), self.state.interval.granularity);
        Ok(std::mem::replace(&mut self.state.interval, next))
    }

    /// Places the interval, and the starts of the processes that are younger than the collection, on the monotonic clock.
    fn note_starts(&mut self) {
        let (interval, first_ns) = (&mut self.state.interval, self.first_began_ns);
        interval.clock_ns = self.began_ns;
        for process in interval.entries.values_mut().filter_map(|entry| entry.task.process.as_mut()) {
            // A launched command is forked early, and starts when it is released.
            let launched_ns = (Some(process.pid) == self.launched).then_some(first_ns);
            process.life.started_ns = Some(process.start_ns).filter(|&ns| ns >= first_ns).or(launched_ns);
        }
    }

    /// Reads, and reads again if this thread lost the CPU meanwhile. Otherwise counts that belong to the next interval
    /// would land in this one.
    fn read_punctually(&mut self, scan: Scan) -> Result<u64> {
        let cpu_ns = || clock_ns(ClockId::ThreadCPUTime);
        for _ in 0..if self.is_punctual { REREADS } else { 0 } {
            let before_ns = cpu_ns();
            let began_ns = self.read(scan)?;
            if Duration::from_nanos((monotonic_ns() - began_ns).saturating_sub(cpu_ns() - before_ns)) < INTERRUPTION {
                return Ok(began_ns);
            }
        }
        self.read(scan)
    }

    /// Brings the current interval up to date. Returns the monotonic time at which the read began.
    fn read(&mut self, scan: Scan) -> Result<u64> {
        update_own_runtime();
        let now_ns = monotonic_ns();
        self.sources.all().try_for_each(|source| source.read(&mut self.state, scan))?;
        Ok(now_ns)
    }
}
