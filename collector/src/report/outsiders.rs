//! Tells a measured command's own tasks from the outsiders among its culprits.

use foldhash::{HashMap, HashSet};

use super::delays::label;
use super::rollup::row_key;
use super::{Label, Report};
use crate::model::{Culprit, Delay, Granularity, Interval, Process, ScopeKind};

/// A process is known by its pid, since it may be renamed, and any other culprit by its name.
type Id = (Option<u32>, Option<String>);

/// It knows of no culprit unless the scope is a command.
#[derive(Default)]
pub struct Outsiders(HashMap<Id, Option<bool>>);

impl Outsiders {
    /// A culprit has run, so if it is the command's, it has an entry.
    pub fn of(report: &Report, interval: &Interval, granularity: Granularity) -> Self {
        if report.scope.kind != ScopeKind::Command {
            return Self::default();
        }
        let tasks = || interval.entries.values().map(|entry| &entry.task);
        let processes: HashSet<_> = tasks().filter_map(|task| task.process.as_ref().map(Process::id)).collect();
        let cgroups: HashSet<_> = tasks().map(|task| row_key(task, Granularity::Cgroup)).collect();
        let began_ns = processes.iter().map(|(_, start_ns)| *start_ns).min();
        // Entries may have been folded or lost, or lie before the part of a recording that is reported.
        let has_every_entry = interval.remainder.is_idle() && !report.has_lost_work && report.exit_status.is_some();
        let (mut outsiders, mut seen) = (HashMap::default(), HashSet::default());
        let is_new =
            |delay: &&Delay| delay.culprit == Culprit::OwnThreads || seen.insert(delay.culprit.map(|task| task.key()));
        for delay in interval.delays.values().filter(is_new) {
            let is_outsider = match &delay.culprit {
                Culprit::OtherTenants => Some(true),
                // The command shares its cgroup with others, so only a cgroup that it never ran in has a side.
                Culprit::Task(task) if granularity == Granularity::Cgroup => {
                    (has_every_entry && !cgroups.contains(&row_key(task, granularity))).then_some(true)
                }
                Culprit::Task(task) => task.process.as_ref().and_then(|process| {
                    match processes.contains(&process.id()) && !process.is_group_of_strangers() {
                        true => Some(false),
                        false => (has_every_entry || (!process.is_group() && Some(process.start_ns) < began_ns))
                            .then_some(true),
                    }
                }),
                Culprit::OwnThreads => Some(false),
                Culprit::Throttled | Culprit::Folded { .. } => None,
            };
            let side = outsiders.entry(id(&label(delay, granularity))).or_insert(is_outsider);
            *side = side.filter(|_| *side == is_outsider);
        }
        Self(outsiders)
    }

    /// None if it is not known.
    pub fn has(&self, culprit: &Label) -> Option<bool> {
        *self.0.get(&id(culprit))?
    }
}

fn id(culprit: &Label) -> Id {
    (culprit.pid, culprit.pid.is_none().then(|| culprit.name.clone()))
}
