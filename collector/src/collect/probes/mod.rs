//! Attaches the user's probes and the `-m gc` probes to files, processes and tracepoints.
//!
//! The counts themselves are kept in the tasks' accounts. This module tracks how far they can be trusted: the
//! [`Coverage`] of each process, and the cost of a hit.

mod binary;
mod cost;
mod debug_file;
mod files;
mod follower;
mod hold;
mod link;
mod mapped;
mod probed_file;
mod procfs;
mod program;
mod reach;
mod runtime;
mod spec;
mod targets;
mod tracefs;
mod tracker;

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, bail};
use slicestat_common::config::{Config, scope};

use self::cost::{Trap, UprobeCosts};
pub use self::follower::confine_followers;
use self::follower::{EventHandler, Follower};
use self::hold::Holds;
use self::link::Link;
use self::program::GcProgram;
use self::reach::ReachCheck;
pub use self::spec::Probe;
use self::tracefs::Tracefs;
use self::tracker::{Tracker, Wanted};
use super::source::{Scan, Source, State};
use crate::bpf::Kernel;
use crate::model::{Coverage, Interval, Need, Setup, advance};
use crate::sys::{self, RawMap};

#[cfg(fuzzing)]
pub(crate) use self::binary::exercise;
pub(crate) use self::targets::ProbeTargets;

/// Dropping it detaches everything. The default probes nothing.
#[derive(Default)]
pub(crate) struct Probes {
    _event_hooks: Vec<OwnedFd>,
    /// None if there is nothing to do for each process.
    follower: Option<Follower>,
    /// None if the user's probes see every process.
    reach_check: Option<ReachCheck>,
    _links: Vec<Link>,
    tracepoints: Option<Tracepoints>,
    interval_began_ns: u64,
    has_warned: bool,
}

/// The user's probes on tracepoints, whose hits the kernel may skip.
struct Tracepoints {
    program: OwnedFd,
    /// A bit mask of those probes.
    probes: u8,
    skipped: u64,
}

impl Probes {
    /// Call it after the hooks that open accounts are attached, because the order of programs on a tracepoint matters.
    /// Records in `setup` what is counted, at what cost, and what cannot be counted.
    pub fn start(targets: ProbeTargets, gc: bool, kernel: &mut Kernel, setup: &mut Setup) -> Result<Self> {
        if !gc {
            setup.mark_unmet(Need::Gc, "collections were not counted; ask for `-m gc` when collecting");
        }
        if kernel.config.probes == 0 {
            return Ok(Self::default());
        }
        setup.probes = targets.names();
        if let Some(reason) = kernel.features.against_perf_links("probes") {
            setup.mark_unmet(Need::Gc, &reason);
            setup.unavailable.extend(targets.names().into_iter().map(|name| (name, reason.clone())));
            return Ok(Self::default());
        }
        let per_process = !matches!(kernel.config.scope, scope::ALL | scope::LAUNCH);
        let mut wanted = Wanted { targets: None, gc: None };
        let mut links = Vec::new();

        let on_uprobe = kernel.load("on_uprobe", "")?;
        let on_tracepoint = kernel.load("on_tracepoint", "")?;
        let mut costs = UprobeCosts::new(&on_uprobe);
        setup.probe_costs.hit_ns = targets.hit_costs_ns(&mut costs, &on_tracepoint)?;
        match gc.then(|| costs.hit_ns(Trap::Emulated)) {
            Some(Ok(hit_ns)) => {
                setup.probe_costs.gc_pause_ns = 2 * hit_ns;
                let Config { scope, cgroup_id, pid_namespace, .. } = kernel.config;
                wanted.gc = Some(GcProgram {
                    program: kernel.load("on_gc_edge", "")?,
                    takes_all: scope == scope::ALL && cgroup_id == 0 && pid_namespace == 0,
                    awaited: RawMap::new(kernel.map_fd("AWAITED")?)?,
                });
            }
            Some(Err(error)) => setup.mark_unmet(Need::Gc, &format!("{error:#}")),
            None => {}
        }

        let skipped = sys::skipped_runs(on_tracepoint.as_fd())?;
        links.extend(targets.link_tracepoints(&on_tracepoint)?);
        let probes = targets.on_tracepoints();
        let tracepoints = (probes != 0).then_some(Tracepoints { program: on_tracepoint, probes, skipped });
        let targets = Arc::new(targets);
        let reach_check = ReachCheck::new(&targets);
        if !per_process {
            links.extend(targets.link_code(&on_uprobe, None)?);
        } else if targets.in_code() != 0 {
            wanted.targets = Some((on_uprobe, targets));
        }
        let (mut follower, mut event_hooks) = (None, Vec::new());
        if wanted.gc.is_some() || wanted.targets.is_some() {
            let gc = wanted.gc.is_some();
            follower = Some(follow(wanted, kernel)?);
            event_hooks = attach_event_hooks(kernel, gc, setup)?;
        }
        Ok(Self { _event_hooks: event_hooks, follower, reach_check, _links: links, tracepoints, ..Self::default() })
    }

    pub fn follows_processes(&self) -> bool {
        self.follower.is_some()
    }

    /// Whether it must be told of each process whose account is read.
    pub fn covers_processes(&self) -> bool {
        self.follower.is_some() || self.reach_check.is_some()
    }

    /// Adds its process's probe coverage to each entry that was just read. A process that is seen for the
    /// first time is probed now.
    fn cover(&mut self, State { interval, processes_read, .. }: &mut State) {
        let Some(processes) = processes_read.as_mut().filter(|processes| !processes.is_empty()) else { return };
        self.reach_check.iter_mut().for_each(ReachCheck::refresh);
        for (process_key, entry) in std::mem::take(processes) {
            let mut coverage = self.follower.as_ref().map_or_else(Coverage::default, |follower| {
                let mut handler = follower.handler();
                handler.catch_up();
                handler.tracker.coverage(process_key, self.interval_began_ns)
            });
            // A process that has no links has no breakpoints either, and its coverage says so already.
            if let Some(reach_check) = self.reach_check.as_mut().filter(|_| coverage.hidden_probes.is_empty()) {
                coverage.add(&reach_check.coverage(process_key));
            }
            if let Some((_, entry)) = entry.and_then(|index| interval.entries.get_index_mut(index)) {
                entry.stats.coverage.add(&coverage);
            }
        }
    }

    /// Fails if the user's probes could not be attached to a process that still exists.
    pub fn check(&self) -> Result<()> {
        match self.follower.as_ref().and_then(|follower| follower.handler().tracker.failure.take()) {
            Some(error) => bail!(error),
            None => Ok(()),
        }
    }

    /// Ends the interval at `ended_ns`. Returns the combined coverage of all processes, including those that slept
    /// throughout and so have no entry.
    fn coverage_of_all(&mut self, ended_ns: u64) -> Coverage {
        let began_ns = std::mem::replace(&mut self.interval_began_ns, ended_ns);
        let Some(follower) = &self.follower else { return Coverage::default() };
        let tracker = &mut follower.handler().tracker;
        if let Some(error) = tracker.failure.take().filter(|_| !std::mem::replace(&mut self.has_warned, true)) {
            log::warn!("a new process could not be probed, so counts may be too low: {error:#}");
        }
        tracker.end_interval(began_ns)
    }

    /// If the kernel has skipped a tracepoint hit since the last call, marks every tracepoint count as estimated,
    /// because it is not known which task lost the hit.
    fn mark_skipped_hits(&mut self, interval: &mut Interval) {
        let Some(Tracepoints { program, probes, skipped }) = &mut self.tracepoints else { return };
        if sys::skipped_runs(program.as_fd()).is_ok_and(|now| advance(skipped, now) > 0) {
            let all_stats =
                interval.entries.values_mut().map(|entry| &mut entry.stats).chain([&mut interval.remainder]);
            all_stats.for_each(|stats| stats.coverage.late_probes |= *probes);
        }
    }
}

impl Source for Probes {
    fn poll(&mut self, state: &mut State, _: Instant) -> Result<Option<Instant>> {
        self.cover(state);
        Ok(None)
    }

    fn read(&mut self, state: &mut State, _: Scan) -> Result<()> {
        self.follower.iter().for_each(|follower| follower.handler().tracker.check_main_threads());
        self.cover(state);
        Ok(())
    }

    fn end_interval(&mut self, State { interval, .. }: &mut State, ended_ns: u64) -> Result<()> {
        interval.remainder.coverage = self.coverage_of_all(ended_ns);
        if let Some(reach_check) = &mut self.reach_check {
            let coverage = reach_check.end_interval(interval);
            interval.remainder.coverage.add(&coverage);
        }
        self.mark_skipped_hits(interval);
        Ok(())
    }
}

fn follow(wanted: Wanted, kernel: &mut Kernel) -> Result<Follower> {
    // Only a command that we launched is ever stopped.
    let may_hold = kernel.config.scope == scope::LAUNCH;
    let handler = EventHandler {
        events: kernel.take_map("PROCESS_EVENTS")?.try_into()?,
        holds: may_hold.then(|| Holds::allow(RawMap::new(kernel.map_fd("HELD")?)?)).transpose()?,
        tracker: Tracker::new(wanted, RawMap::new(kernel.map_fd("INSPECTED")?)?),
    };
    Follower::start(handler)
}

fn attach_event_hooks(kernel: &mut Kernel, gc: bool, setup: &mut Setup) -> Result<Vec<OwnedFd>> {
    let mut hooks = vec![kernel.attach("emit_fork", "sched_process_fork")?];
    if gc {
        hooks.push(kernel.attach("emit_exec", "sched_process_exec")?);
        match attach_mmap_hook(kernel) {
            Ok(hook) => hooks.push(hook),
            Err(error) => setup.notes.push(format!(
                "A runtime in a library, such as the JVM, is seen only if it was loaded before the start: {error:#}."
            )),
        }
    }
    Ok(hooks)
}

fn attach_mmap_hook(kernel: &mut Kernel) -> Result<OwnedFd> {
    kernel.attach("emit_mmap", "perf_event_mmap").or_else(|error| {
        log::info!("no fentry, so libraries are seen through a tracepoint: {error:#}");
        let id = Tracefs::open()?.id("syscalls", "sys_enter_mmap")?;
        Ok(Link::tracepoint(&kernel.load("emit_mmap_call", "")?, 0, id)?.0)
    })
}
