//! What to collect, and for which tasks.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use slicestat_common::config::scope;

use super::{MAX_THREADS, Shedding, TraceOptions};
use crate::collect::{CounterMode, MetricEvents, Probe};
use crate::error::{Result, refuse};
use crate::host::{cpus, pid_namespace, procfs};
use crate::model::{Bins, Granularity, Requested, ScopeKind};

/// Whose work is measured. Tasks outside the caller's pid namespace never are.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Scope {
    /// The thread that starts the collector.
    ThisThread,
    /// Every thread of this process, without its children.
    ThisProcess,
    /// These processes, and the children that they have from now on.
    Pids(Vec<u32>),
    /// These processes, and all their descendants, including those that exist already.
    PidsAndDescendants(Vec<u32>),
    /// A cgroup of the v2 tree and its descendants, with or without the mount point.
    Cgroup(PathBuf),
    /// Every task.
    #[default]
    Host,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub scope: Scope,
    /// In place of `scope`: each process that the session is told of, from its next exec on, and its descendants.
    pub launches: bool,
    /// Keep the arguments of processes.
    pub arguments: bool,
    /// Only work on these CPUs counts. Empty for all.
    pub cpus: BTreeSet<u32>,
    pub granularity: Granularity,
    /// Also keep stats per CPU.
    pub per_cpu: bool,
    /// Attribute waits for a CPU to the tasks that caused them.
    pub delays: bool,
    /// Time uninterruptible sleeps.
    pub sleeps: bool,
    /// Time every sleep, by its reason.
    pub sleep_reasons: bool,
    /// Repeat a snapshot's read if the reader lost the CPU during it, so that the counts match the snapshot's time.
    pub punctual: bool,
    /// The events of each metric.
    pub events: Vec<MetricEvents>,
    /// `slice_instructions` was asked for, so instructions are to be counted all the time.
    pub needs_slices: bool,
    pub counters: CounterMode,
    pub user_only: bool,
    pub instruction_bins: Bins,
    /// The least time for which each event group counts before the next.
    pub multiplexing_interval: Option<Duration>,
    pub shedding: Option<Shedding>,
    /// Overrides the most accounts that the kernel holds. The limit applies separately to open and closed accounts.
    pub max_threads: Option<u32>,
    /// The user's probes.
    pub probes: Vec<Probe>,
    /// Count garbage collections.
    pub gc: bool,
    /// Also keep a trace of switches and wake-ups.
    pub trace: Option<TraceOptions>,
}

impl Options {
    /// The kernel programs' scope, its name in reports, and the ids for the `CHOSEN` map.
    pub(super) fn tasks(&self) -> Result<(u32, ScopeKind, Vec<u32>)> {
        Ok(match &self.scope {
            _ if self.launches => (scope::LAUNCH, ScopeKind::Command, Vec::new()),
            Scope::ThisThread => {
                (scope::THREADS, ScopeKind::Thread, vec![rustix::thread::gettid().as_raw_pid() as u32])
            }
            Scope::ThisProcess => (scope::PROCESSES, ScopeKind::Process, vec![std::process::id()]),
            Scope::Pids(pids) | Scope::PidsAndDescendants(pids) if pids.is_empty() => {
                refuse!("no process was chosen; give at least one pid")
            }
            Scope::Pids(pids) | Scope::PidsAndDescendants(pids) => {
                pids.iter().try_for_each(|&pid| check_process(pid))?;
                (scope::FAMILIES, ScopeKind::Pids, pids.clone())
            }
            Scope::Cgroup(_) => (scope::ALL, ScopeKind::Cgroup, Vec::new()),
            Scope::Host => {
                (scope::ALL, if pid_namespace() == 0 { ScopeKind::Host } else { ScopeKind::PidNamespace }, Vec::new())
            }
        })
    }

    /// Whether the descendants that exist already are measured.
    pub(super) fn has_children(&self) -> bool {
        matches!(self.scope, Scope::PidsAndDescendants(_))
    }

    /// Says that the chosen processes have children that are not measured. Call it before the hooks are attached, since
    /// later children are measured.
    pub(super) fn children_note(&self) -> Option<String> {
        let Scope::Pids(pids) = &self.scope else { return None };
        let subject = match pids[..] {
            [pid] => format!("Process {pid} has"),
            _ => "The chosen processes have".into(),
        };
        match procfs::count_children(pids) {
            0 => None,
            1 => Some(format!("{subject} 1 child that is left out; --children includes it.")),
            count => Some(format!("{subject} {count} children that are left out; --children includes them.")),
        }
    }

    /// The choices that only a recording's header remembers.
    pub(super) fn requested(&self) -> Requested {
        Requested { counters: self.counters.word(), max_threads: self.max_threads }
    }

    pub fn has_probes(&self) -> bool {
        self.gc || !self.probes.is_empty()
    }

    /// A sleep is on no CPU, so it cannot be told whether it belongs to the chosen ones.
    pub(super) fn times_sleep_reasons(&self) -> bool {
        (self.sleep_reasons || self.trace.is_some()) && self.cpus.is_empty()
    }

    /// Whether the switch hook may be detached to shed load. Per-CPU figures rule that out, since only the hook knows
    /// on which CPU work was done.
    pub(super) fn may_detach(&self) -> bool {
        self.shedding.is_some() && !self.per_cpu && self.cpus.is_empty()
    }

    /// Checks the options as far as is possible without privileges.
    pub fn check(&self) -> Result<()> {
        if let Some(threads) = self.max_threads.filter(|threads| !MAX_THREADS.contains(threads)) {
            refuse!("there cannot be room for {threads} threads; choose from 1 to {}", MAX_THREADS.end());
        }
        if matches!(self.shedding, Some(Shedding::Duty { .. })) && !self.may_detach() {
            refuse!("work cannot be told apart by CPU between windows; leave out --duty, or else -C and --by cpu");
        }
        if self.trace.is_some() && !self.cpus.is_empty() {
            refuse!("a trace follows threads from CPU to CPU, and a sleep is on none; leave out -C");
        }
        let possible = cpus::possible()?;
        if let (Some(cpu), Some(last)) = (self.cpus.difference(&possible).next(), possible.last()) {
            refuse!("there is no CPU {cpu}; this machine's are numbered up to {last}");
        }
        Ok(())
    }
}

impl CounterMode {
    /// The value of `--counters` that asks for it.
    pub(crate) fn word(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

fn check_process(pid: u32) -> Result<()> {
    use rustix::process::{Pid, PidfdFlags, pidfd_open};
    let open = i32::try_from(pid).ok().and_then(Pid::from_raw).map(|pid| pidfd_open(pid, PidfdFlags::empty()));
    if matches!(open, Some(Ok(_))) {
        return Ok(());
    }
    match procfs::process_of(pid) {
        Some(process) if process == pid => Ok(()),
        Some(process) => refuse!("{pid} is a thread of process {process}; choose {process}, and report by thread"),
        None => {
            refuse!(NotFound: "there is no process {pid}; `ps -e` lists those that can be seen from here")
        }
    }
}
