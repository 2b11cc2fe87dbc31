//! A recorded interval in, the part of it that lies in a narrower scope out.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::Header;
use crate::error::{Result, refuse};
use crate::model::{Granularity, Interval, ScopeInfo, Stats, TaskIdentity};

/// Where hosts mount the v2 tree. A recording does not say, and the reader's own machine cannot.
const MOUNT_POINTS: [&str; 2] = ["/sys/fs/cgroup/unified", "/sys/fs/cgroup"];
/// The inputs that tasks have and CPUs lack.
const OF_TASKS: [&str; 7] =
    ["throttled_ns", "max_rss_bytes", "final_rss_bytes", "uninterruptible_ns", "io_wait_ns", "gc_count", "gc_ns"];

pub enum Narrowing {
    Nothing,
    /// Without their children, since a recording does not say who those are.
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
                let names = OF_TASKS.into_iter().map(String::from).chain(setup.probes.clone());
                setup.unavailable.extend(names.map(|name| (name, "it was not recorded per CPU".into())));
                (setup.scope.cpus, setup.delays) = (cpus.iter().copied().collect(), false);
                return Ok(());
            }
            Self::Pids(_) if header.granularity == Granularity::Cgroup => {
                refuse!("this recording tells only cgroups apart; choose with --cgroup or --pod")
            }
            Self::Pids(pids) => {
                setup.unavailable.insert("throttled_ns".into(), "it was recorded per cgroup, not per process".into());
                ("pids", pids.clone(), None)
            }
            Self::Cgroup(path) => ("cgroup", Vec::new(), Some(path.display().to_string())),
            Self::Pod { .. } => ("pod", Vec::new(), None),
        };
        setup.scope = ScopeInfo { kind: kind.into(), pids, cgroup, cpus: setup.scope.cpus.clone() };
        Ok(())
    }

    /// Says whether anything in the interval was chosen.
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
