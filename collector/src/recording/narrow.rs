//! Narrows a recorded interval to some of its processes or CPUs, a cgroup or a pod.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use slicestat_common::record::Sum;

use super::Header;
use crate::error::{Result, refuse};
use crate::model::{
    By, Entry, Granularity, Interval, QUANTITIES, Rows, ScopeInfo, ScopeKind, Setup, Stats, TaskIdentity,
};

/// The usual mount points of the v2 tree. A recording does not store its own, and the reader's machine may differ.
const MOUNT_POINTS: [&str; 2] = ["/sys/fs/cgroup/unified", "/sys/fs/cgroup"];

pub enum Narrowing {
    Nothing,
    /// Without their children.
    Pids(Vec<u32>),
    Cgroup(PathBuf),
    Pod {
        namespace: String,
        name: String,
    },
    Cpus(BTreeSet<u32>),
}

impl Narrowing {
    pub fn cgroup(path: &Path) -> Self {
        let inside = MOUNT_POINTS.iter().find_map(|point| path.strip_prefix(point).ok()).unwrap_or(path);
        Self::Cgroup(Path::new("/").join(inside).components().collect())
    }

    /// Makes `header` describe what will be left.
    pub fn describe(&self, header: &mut Header) -> Result<()> {
        let setup = &mut header.setup;
        let (kind, pids, cgroup) = match self {
            Self::Nothing => return Ok(()),
            Self::Cpus(cpus) => {
                if let Some(cpu) = setup.isolated_cpus.iter().find(|cpu| cpus.contains(cpu)) {
                    refuse!("CPU {cpu} was isolated, so its work was recorded only by task; leave it out of -C");
                }
                setup.isolated_cpus.clear();
                let reason = "it was not recorded per CPU";
                mark_absent(setup, By::Cpu, reason);
                setup.unavailable.extend(setup.probes.iter().map(|name| (name.clone(), reason.into())));
                (setup.scope.cpus, setup.delays) = (cpus.iter().copied().collect(), false);
                return Ok(());
            }
            Self::Pids(_) if header.granularity == Granularity::Cgroup => {
                refuse!("this recording tells only cgroups apart; choose with --cgroup or --pod")
            }
            Self::Pids(pids) => {
                mark_absent(setup, By::Process, "it was recorded per cgroup, not per process");
                (ScopeKind::Pids, pids.clone(), None)
            }
            Self::Cgroup(path) => (ScopeKind::Cgroup, Vec::new(), Some(path.display().to_string())),
            Self::Pod { .. } => (ScopeKind::Pod, Vec::new(), None),
        };
        setup.scope = ScopeInfo { kind, pids, children: false, cgroup, cpus: setup.scope.cpus.clone() };
        Ok(())
    }

    /// Removes what lies outside the scope. Returns whether anything in the interval was in it.
    pub fn apply(&self, interval: &mut Interval) -> bool {
        if let Self::Nothing = self {
            return true;
        }
        interval.entries.retain(|_, entry| self.has(&entry.task));
        interval.delays.retain(|_, delay| self.has(&delay.victim));
        interval.cpus.retain(|cpu, _| matches!(self, Self::Cpus(cpus) if cpus.contains(cpu)));
        interval.remainder = Stats::default();
        interval.incompleteness.totals |= interval.incompleteness.every_row;
        !interval.entries.is_empty() || !interval.cpus.is_empty()
    }

    /// Whether [`Self::apply`] would remove the work of some task.
    pub fn removes_work(&self, interval: &Interval) -> bool {
        // The quota of a cgroup above the scope has an entry, but is no task.
        let is_task = |Entry { task, stats }: &&Entry| {
            task.process.is_some() || stats.sums[Sum::CpuNs] > 0 || stats.sleep_ns() > 0
        };
        let mut tasks = interval.entries.values().filter(is_task);
        !matches!(self, Self::Nothing) && (!interval.remainder.is_idle() || tasks.any(|entry| !self.has(&entry.task)))
    }

    fn has(&self, task: &TaskIdentity) -> bool {
        match (self, &task.process, &task.cgroup) {
            (Self::Pids(pids), Some(process), _) => pids.contains(&process.pid),
            (Self::Cgroup(top), _, Some(cgroup)) => Path::new(&cgroup.path).starts_with(top),
            (Self::Pod { namespace, name }, _, Some(cgroup)) => {
                cgroup.namespace.as_ref() == Some(namespace) && cgroup.pod.as_ref() == Some(name)
            }
            _ => false,
        }
    }
}

/// Marks the quantities that other rows have, and rows of this kind do not.
fn mark_absent(setup: &mut Setup, by: By, reason: &str) {
    let absent = QUANTITIES.iter().filter(|it| !matches!(it.rows, Rows::Total | Rows::Names) && !it.rows.include(by));
    setup.unavailable.extend(absent.map(|quantity| (quantity.name.into(), reason.into())));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chosen_processes_have_no_throttled_time_rather_than_zero() {
        let mut header = Header::default();
        Narrowing::Pids(vec![1]).describe(&mut header).unwrap();
        assert!(header.setup.unavailable.contains_key("throttled_ns"));
    }
}
