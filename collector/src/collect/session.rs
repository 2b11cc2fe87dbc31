//! One collection: [`Options`] in, and then an [`Interval`] for each snapshot out.
//!
//! A session never waits and has no thread. Its owner calls [`Session::poll`] when that is due and
//! when the ring buffer is readable.

use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use rustix::thread::{Pid, gettid};
use rustix::time::ClockId;
use slicestat_common::config::{flush, scope};

use super::delays::Delays;
use super::describe::{configure, describe_host, note_absences};
use super::hooks::Hooks;
use super::options::{Options, Scope};
use super::per_cpu::CpuAccounts;
use super::record::Layout;
use super::shedding::{CALM_S, Cost, Governor, Price};
use super::tasks::losses::Losses;
use super::tasks::table::Table;
use super::tasks::{Depth, Reader};
use crate::bpf::{Features, Kernel, MapShape};
use crate::collect::pmu::{CounterMode, Pmu, PmuProbe};
use crate::host::procfs::context_switches;
use crate::collect::probes::{ProbeTargets, Probes};
use crate::host::cgroups::Cgroups;
use crate::host::{Cpu, cpus, monotonic_ns};
use crate::model::{Granularity, Interval, ScopeInfo, ScopeKind, Setup, TaskIdentity, advance};
use crate::sys::RawMap;

/// How often stopped counters are reopened, and the map of delays is given room.
const CHORES: Duration = Duration::from_secs(1);
// Chores wait for a calm host's next check, and so need no wake-up of their own.
const _: () = assert!(CALM_S < 2.0 * CHORES.as_secs_f64());
/// How often every account is read, so that no bin wraps unseen and lost closes leave no trace.
const AUDIT: Duration = Duration::from_secs(300);
/// How long a punctual read may be off the CPU, and how often it is repeated if it was for longer.
const INTERRUPTION: Duration = Duration::from_micros(300);
const REREADS: usize = 4;

pub struct Session {
    pub setup: Setup,
    options: Options,
    layout: Layout,
    hooks: Hooks,
    reader: Reader,
    pub counters: Pmu,
    losses: Losses,
    cpu_accounts: Option<CpuAccounts>,
    delays: Option<Delays>,
    /// With the time and the host's switches at its last step.
    governor: Option<(Governor, Instant, u64)>,
    logger: aya_log::EbpfLogger<&'static dyn log::Log>,
    /// The thread of [`Scope::ThisThread`].
    own_thread: Option<Pid>,
    /// The interval under way, and when it began.
    interval: Interval,
    began_ns: u64,
    due: Due,
    /// How much of the backlog upkeep reads.
    depth: Depth,
    kernel: Kernel,
}

/// When each kind of upkeep comes next.
struct Due {
    turn: Instant,
    chores: Instant,
    audit: Instant,
    /// The earliest time for another pass in search of moved threads.
    search: Instant,
    step: Instant,
}

impl Session {
    pub fn start(options: Options, cpu: &Cpu) -> Result<Self> {
        let (scope, kind, chosen) = options.tasks()?;
        options.check()?;
        let mut cgroups = Cgroups::of_this_process();
        let subtree = if let Scope::Cgroup(path) = &options.scope { Some(cgroups.resolve(path)?) } else { None };
        let places = ProbeTargets::locate(&options.probes)?;
        let survey = PmuProbe::take(&options.events, cpu, options.counters, options.user_only)?;
        let layout = Layout {
            counter_rows: survey.plan.rows(),
            probes: options.gc || !options.probes.is_empty(),
            instruction_bins: options.instruction_bins,
        };
        let mut setup = Setup {
            host: describe_host(cpu)?,
            scope: ScopeInfo {
                kind,
                pids: chosen.clone(),
                cgroup: subtree.as_ref().map(|(_, path)| path.clone()),
                cpus: options.cpus.iter().copied().collect(),
            },
            user_only: options.user_only,
            instruction_bins: options.instruction_bins,
            plan: survey.plan.clone(),
            per_cpu: options.per_cpu,
            delays: options.delays,
            ..Setup::default()
        };

        let config = configure(&options, scope, layout, subtree.map_or(0, |(id, _)| id));
        let (table, last_cpu) = (Table::plan(&options, layout), cpus::possible()?.last().copied().unwrap_or(0));
        let shapes = [MapShape::new("CHOSEN", chosen.len() as u32), MapShape::new("EXCLUDED", last_cpu + 1)];
        let mut kernel =
            Kernel::open(config, |features, config| [&shapes, &table.shape(features, config)[..]].concat())?;
        table.free_slots(&mut kernel)?;
        let chosen_map = RawMap::<u32, u64>::new(kernel.map_fd("CHOSEN")?)?;
        chosen.iter().try_for_each(|id| chosen_map.set(id, &[0]))?;
        let cpu_accounts = (config.per_cpu != 0).then(|| CpuAccounts::new(&kernel, &options.cpus)).transpose()?;
        let hooks = Hooks::attach(&mut kernel)?;
        let may_sample =
            options.shedding.is_some() || matches!(options.counters, CounterMode::Auto | CounterMode::Sampled);
        let counters = Pmu::new(survey, &mut kernel, &hooks.flush, may_sample)?;
        note_absences(&mut setup, &mut kernel, &options, &cgroups);
        cgroups.walk();
        let mut reader = Reader::new(&mut kernel, layout, cgroups, scope != scope::ALL)?;
        reader.tracker.probing = Probes::start(places, options.gc, &mut kernel, &mut setup)?;
        let logger = kernel.logger()?;
        kernel.finish_loading();

        let now = Instant::now();
        let mut session = Self {
            setup,
            layout,
            hooks,
            reader,
            counters,
            losses: Losses::new(&kernel)?,
            cpu_accounts,
            delays: options.delays.then(|| Delays::new(&kernel)).transpose()?,
            governor: None,
            logger,
            own_thread: (scope == scope::THREADS).then(gettid),
            interval: Interval::new(SystemTime::now(), options.granularity),
            began_ns: monotonic_ns(),
            due: Due { turn: now, chores: now + CHORES, audit: now + AUDIT, search: now, step: now },
            options,
            depth: Depth::All,
            kernel,
        };
        if scope != scope::LAUNCH {
            update_own_runtime();
            session.reader.pass(false, Depth::All, &mut session.interval)?;
        }
        session.start_counting()?;
        if layout.probes && scope != scope::LAUNCH {
            // Reading an account gets its process probed, and the first interval begins after that.
            session.read(true, Depth::All)?;
            session.reader.tracker.probing.check()?;
            session.snapshot()?;
        }
        Ok(session)
    }

    fn start_counting(&mut self) -> Result<()> {
        let Some(shedding) = self.options.shedding else {
            self.setup.notes.extend(self.counters.start(self.options.counters)?);
            return Ok(());
        };
        // The budget decides what `auto` otherwise would, and reads are timed while they are exact.
        let hook_ns = self.hooks.calibrate_switch_ns();
        let cannot_sample = self.options.counters == CounterMode::Sampled && !self.kernel.features.perf_links;
        self.counters.start(if cannot_sample { CounterMode::Sampled } else { CounterMode::Exact })?;
        let price = |(counting, switch_ns, ns_per_s)| Price { counting, switch_ns: hook_ns + switch_ns, ns_per_s };
        let prices: Vec<_> = self.counters.costs(self.options.counters).into_iter().map(price).collect();
        self.counters.switch_to(prices[0].counting)?;
        let governor = Governor::new(shedding, self.setup.host.cpus, prices, self.options.may_detach());
        self.due.step = Instant::now() + governor.first_length();
        self.governor = Some((governor, Instant::now(), context_switches()));
        Ok(())
    }

    pub fn pmu(&mut self) -> &mut Pmu {
        &mut self.counters
    }

    pub fn features(&self) -> Features {
        self.kernel.features
    }

    /// The most accounts that the kernel holds.
    pub fn max_threads(&self) -> u32 {
        self.kernel.config.max_threads
    }

    /// Estimated only while load may be shed.
    pub fn cost(&self) -> Cost {
        self.governor.as_ref().map_or(Cost { duty: 1.0, ..Cost::default() }, |(governor, ..)| governor.cost)
    }

    fn shed_load(&mut self) -> Result<()> {
        let Some((governor, stepped, seen)) = &mut self.governor else { return Ok(()) };
        let step =
            governor.step(std::mem::replace(stepped, Instant::now()).elapsed(), advance(seen, context_switches()));
        self.interval.counting = self.interval.counting.max(self.counters.counting());
        // Pmu know whose their counts are only while the hook is there.
        if step.hooked {
            self.hooks.hook_switches(true)?;
            self.counters.switch_to(step.counting)?;
            self.counters.pause(false);
        } else {
            self.counters.pause(true);
            self.hooks.hook_switches(false)?;
        }
        self.due.step = Instant::now() + step.length;
        Ok(())
    }

    /// Call it as the launched command is let go: its first interval begins now.
    pub fn note_launch(&mut self) {
        (self.interval.start, self.began_ns) = (SystemTime::now(), monotonic_ns());
    }

    /// Readable when [`Session::poll`] should be called early.
    pub fn ring_fd(&self) -> std::io::Result<OwnedFd> {
        self.reader.ring.as_fd().try_clone_to_owned()
    }

    /// Does the upkeep that is due, and says when more will be.
    pub fn poll(&mut self) -> Result<Instant> {
        let now = Instant::now();
        self.reader.drain(self.depth, &mut self.interval);
        if self.reader.threads_moved && now >= self.due.search {
            self.read(false, self.depth)?;
            // However many threads move, searching for them takes a twentieth of a CPU at most.
            self.due.search = now + 20 * now.elapsed();
        }
        if now >= self.due.step {
            self.shed_load()?;
        }
        if self.counters.rotates() && now >= self.due.turn {
            self.counters.rotate();
            let shortest = Duration::from_millis(u64::from(self.setup.host.cpus).max(7));
            self.due.turn = now + self.options.multiplexing_interval.unwrap_or(shortest);
        }
        if now >= self.due.chores {
            self.logger.flush();
            self.counters.reopen_stopped()?;
            // Delays name cgroups, so they must be read between one sweep of those and the next.
            if let Some(delays) = &mut self.delays {
                delays.catch_up(&mut self.reader.cgroups, &mut self.interval);
            }
            self.reader.catch_up_on_names(&mut self.interval);
            if !self.reader.backlog.may_hold_any() {
                self.reader.cgroups.sweep();
            }
            self.due.chores = now + CHORES;
        }
        if now >= self.due.audit {
            // A thread may be out of the iterator's sight and not yet closed, but not for two audits.
            let pass = self.reader.tracker.pass + 1;
            self.read(true, Depth::All)?;
            self.reader.tracker.forget_unseen(pass);
            self.reader.cgroups.find_removed();
            self.due.audit = now + AUDIT;
        }
        let turn = self.counters.rotates().then_some(self.due.turn);
        let search = self.reader.threads_moved.then_some(self.due.search);
        let step = self.governor.is_some().then_some(self.due.step);
        // Waking up costs more than the chores do, so they wait for other work that is near.
        let other_work = [turn, search, step].into_iter().flatten().min();
        Ok(other_work.filter(|&due| due < self.due.chores + CHORES).unwrap_or(self.due.chores))
    }

    /// Ends the interval under way and begins the next, with nothing in between.
    pub fn snapshot(&mut self) -> Result<Interval> {
        let ended_ns = self.read_punctually(self.setup.scope.kind == ScopeKind::Pids)?;
        self.end_interval(ended_ns)
    }

    /// The owner will take an [early snapshot](Self::early_snapshot) whenever the session is crowded.
    /// Until then, records may be left to wait in the kernel.
    pub fn expect_early_snapshots(&mut self) {
        self.depth = Depth::UntilCrowded;
    }

    /// Whether an early snapshot would free much of what is kept for tasks that have ended.
    pub fn is_crowded(&self) -> bool {
        self.depth == Depth::UntilCrowded && self.reader.is_crowded(&self.interval)
    }

    /// A snapshot if the session is crowded. Work that still waits in the kernel goes to a later one.
    pub fn early_snapshot(&mut self) -> Result<Option<Interval>> {
        if self.depth == Depth::UntilCrowded {
            self.reader.drain(self.depth, &mut self.interval);
        }
        if !self.is_crowded() {
            return Ok(None);
        }
        let ended_ns = self.read(false, self.depth)?;
        self.end_interval(ended_ns).map(Some)
    }

    fn end_interval(&mut self, ended_ns: u64) -> Result<Interval> {
        self.reader.tracker.ended = 0;
        self.interval.remainder.coverage = self.reader.tracker.probing.end_interval(ended_ns);
        self.reader.tracker.probing.mark_skipped_hits(&mut self.interval);
        self.losses.harvest(self.layout, &mut self.reader.cgroups, &mut self.interval)?;
        if let Some(delays) = &mut self.delays {
            delays.harvest(&mut self.reader.cgroups, &mut self.interval);
        }
        self.reader.catch_up_on_names(&mut self.interval);
        let mut interval =
            std::mem::replace(&mut self.interval, Interval::new(SystemTime::now(), self.options.granularity));
        interval.duration_ns = advance(&mut self.began_ns, ended_ns);
        interval.unhooked_ns = (self.hooks.take_unhooked().as_nanos() as u64).min(interval.duration_ns);
        interval.counting = interval.counting.max(self.counters.counting());
        interval.missing_events = self.counters.missing();
        Ok(interval)
    }

    /// Whether new processes get probes, which takes privileges long after the start.
    pub fn follows_processes(&self) -> bool {
        self.reader.tracker.probing.follows_processes()
    }

    /// Whether every thread that has begun to exit has been closed.
    pub fn exits_are_complete(&self) -> Result<bool> {
        self.losses.read().map(|losses| losses.exits_finished >= losses.exits_begun)
    }

    /// The snapshot after the launched command has exited. Its interval ends with that exit.
    pub fn last_snapshot(&mut self) -> Result<Interval> {
        let lasted_ns = self.losses.read()?.ended_ns.checked_sub(self.began_ns);
        let mut interval = self.snapshot()?;
        self.logger.flush();
        interval.duration_ns = interval.duration_ns.min(lasted_ns.unwrap_or(u64::MAX));
        Ok(interval)
    }

    /// Whether no task is left in a scope of chosen processes.
    pub fn targets_have_exited(&mut self) -> Result<bool> {
        self.read(true, Depth::All)?;
        Ok(self.reader.tracker.is_empty() && self.exits_are_complete()?)
    }

    /// The cgroups that exist or, at a finer grain, the threads that have run and not yet ended.
    pub fn alive(&self, granularity: Granularity) -> Vec<TaskIdentity> {
        match granularity {
            Granularity::Cgroup => {
                self.reader.cgroups.all().map(|cgroup| TaskIdentity { cgroup, ..TaskIdentity::default() }).collect()
            }
            _ => self.reader.tracker.threads().cloned().collect(),
        }
    }

    /// Losing the CPU in the middle of a read would move counts from the next interval into this one.
    fn read_punctually(&mut self, everything: bool) -> Result<u64> {
        let cpu_ns = || crate::host::clock_ns(ClockId::ThreadCPUTime);
        for _ in 0..if self.options.punctual { REREADS } else { 0 } {
            let before_ns = cpu_ns();
            let began_ns = self.read(everything, Depth::All)?;
            if Duration::from_nanos((monotonic_ns() - began_ns).saturating_sub(cpu_ns() - before_ns)) < INTERRUPTION {
                return Ok(began_ns);
            }
        }
        self.read(everything, Depth::All)
    }

    /// Brings the interval under way up to date, as of the time that it gives.
    fn read(&mut self, everything: bool, depth: Depth) -> Result<u64> {
        update_own_runtime();
        let now_ns = monotonic_ns();
        if self.own_thread == Some(gettid()) && self.hooks.run_flush(flush::PUBLISH) {
            self.reader.drain(depth, &mut self.interval);
        } else {
            if self.layout.counter_rows > 0 || self.cpu_accounts.is_some() {
                self.hooks.flush_cpus()?;
            }
            self.reader.pass(everything, depth, &mut self.interval)?;
        }
        if let Some(accounts) = self.cpu_accounts.as_mut().filter(|_| self.options.per_cpu) {
            accounts.harvest(self.layout, &mut self.interval)?;
        }
        Ok(now_ns)
    }
}

/// The scheduler brings a running thread's runtime up to date at each tick, and when it reads its clock.
fn update_own_runtime() {
    crate::host::clock_ns(ClockId::ThreadCPUTime);
}
