//! Decides which CPUs may be interrupted, to program their counters and to read their running tasks.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use super::{Options, Scope};
use crate::host::cpus;

#[derive(Clone, Default)]
pub struct InterruptibleCpus {
    /// The CPUs of `-C`, if there are any.
    chosen: BTreeSet<u32>,
    /// The isolated CPUs that are left alone. Their tasks are measured all the same.
    pub isolated: BTreeSet<u32>,
}

impl InterruptibleCpus {
    /// An isolated CPU is left alone unless `-C` names it, or this thread or one of a chosen process is confined to
    /// isolated CPUs that include it.
    pub fn new(options: &Options, cgroup_tree: Option<&Path>) -> Self {
        let isolated = if options.cpus.is_empty() { cpus::isolated(cgroup_tree) } else { BTreeSet::new() };
        if isolated.is_empty() {
            return Self { chosen: options.cpus.clone(), isolated };
        }
        let processes = match &options.scope {
            Scope::Pids(pids) => pids.clone(),
            Scope::PidsAndDescendants(pids) => crate::host::procfs::with_descendants(pids),
            Scope::ThisProcess => vec![std::process::id()],
            _ => Vec::new(),
        };
        let processes = processes.into_iter().filter_map(|pid| procfs::process::Process::new(pid as i32).ok());
        let threads = processes.filter_map(|process| process.tasks().ok()).flatten().flatten().map(|task| task.tid);
        let affinities = threads.chain([0]).filter_map(cpus::affinity);
        let in_use = affinities.filter(|allowed| allowed.is_subset(&isolated)).flatten().collect();
        Self { chosen: BTreeSet::new(), isolated: &isolated - &in_use }
    }

    pub fn online(&self) -> Result<BTreeSet<u32>> {
        let mut online = cpus::online()?;
        online.retain(|cpu| !self.isolated.contains(cpu) && (self.chosen.is_empty() || self.chosen.contains(cpu)));
        Ok(online)
    }

    /// Says what is missing for the isolated CPUs, if anything is.
    pub fn note(&self, has_counters: bool, has_cpu_rows: bool) -> Option<String> {
        let lacks = match (has_counters, has_cpu_rows) {
            _ if self.isolated.is_empty() => return None,
            (true, true) => "counters and no rows of their own",
            (true, false) => "counters",
            (false, true) => "rows of their own",
            (false, false) => return None,
        };
        let list = cpus::list(&self.isolated);
        Some(format!("Isolated CPUs ({list}) are not interrupted, so they have no {lacks}; -C {list} measures them."))
    }
}
