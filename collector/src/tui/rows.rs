//! Builds the filtered and sorted rows of one view from a snapshot. Rows hold only counts: figures are computed just
//! for the rows on screen.

use std::borrow::Cow;

use slicestat_common::record::Sum;

use super::snapshot::Snapshot;
use super::tree;
use crate::model::{By, Granularity, Interval, Key, Stats, TaskIdentity};
use crate::report::rollup::{self, Summed};
use crate::report::{Label, ProcessDetails};

/// What makes a row the same from one snapshot to the next.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    /// A thread, a process, or the group of either that has one name.
    Task(Key),
    /// A cgroup with its descendants.
    Subtree(String),
    /// A cgroup without its descendants. None stands for whatever lies outside the mounted tree.
    Cgroup(Option<String>),
    Cpu(u32),
    /// The tasks whose accounts were lost.
    Remainder,
}

impl Subject {
    /// Whether an entry's work is part of this row's.
    pub fn covers(&self, entry: &Key) -> bool {
        let path = entry.cgroup.as_ref().map(|cgroup| cgroup.0.path.as_str());
        match self {
            Self::Task(task) => task.process == entry.process && (task.thread.is_none() || task.thread == entry.thread),
            Self::Subtree(root) => path.is_some_and(|path| tree::contains(root, path)),
            Self::Cgroup(own) => own.as_deref() == path,
            Self::Cpu(_) | Self::Remainder => false,
        }
    }
}

pub struct ViewRow<'a> {
    pub subject: Subject,
    pub task: Cow<'a, TaskIdentity>,
    pub stats: Summed<'a>,
    /// In the tree of cgroups, the lines that lead to it.
    pub branch: String,
}

impl<'a> ViewRow<'a> {
    pub fn new(subject: Subject, task: Cow<'a, TaskIdentity>, stats: Summed<'a>) -> Self {
        Self { subject, task, stats, branch: String::new() }
    }

    /// What the rows are, if it is the row of a name.
    pub fn grouping(&self) -> Option<By> {
        self.task.is_group().then(|| if self.task.thread.is_some() { By::ThreadName } else { By::Name })
    }

    /// Empty unless it is the row of a process.
    pub fn process(&self, interval: &Interval) -> ProcessDetails {
        let process =
            self.task.process.as_ref().filter(|_| matches!(self.subject, Subject::Task(Key { thread: None, .. })));
        process.map(|process| ProcessDetails::of(&process.life, interval)).unwrap_or_default()
    }

    pub fn label(&self) -> Label {
        match &self.subject {
            Subject::Task(key) => {
                Label::of(&self.task, if key.thread.is_some() { Granularity::Thread } else { Granularity::Process })
            }
            Subject::Subtree(_) | Subject::Cgroup(_) => Label::of(&self.task, Granularity::Cgroup),
            Subject::Cpu(cpu) => Label::cpu(*cpu),
            Subject::Remainder => Label::other("(other)"),
        }
    }
}

pub struct Query<'q> {
    pub by: By,
    /// The sort value. Rows go from the largest down, and those without a value come last.
    pub rank: &'q dyn Fn(&Stats) -> Option<f64>,
    /// In lower case.
    pub filter: String,
    /// The selected subject. It gets a row even if it did nothing, so that the cursor can stay on it.
    pub kept: Option<&'q (Subject, TaskIdentity)>,
}

impl Query<'_> {
    pub fn rows<'a>(&self, snapshot: &'a Snapshot) -> Vec<ViewRow<'a>> {
        let (interval, granularity) = (snapshot.interval_by(self.by), self.by.granularity());
        let nobody = || Cow::Owned(TaskIdentity::default());
        let mut rows: Vec<_> = if self.by == By::Cpu {
            interval
                .cpus
                .iter()
                .map(|(cpu, stats)| ViewRow::new(Subject::Cpu(*cpu), nobody(), Summed::One(stats)))
                .collect()
        } else {
            let subject = |key: Key| match granularity {
                Granularity::Cgroup => Subject::Cgroup(key.cgroup.map(|cgroup| cgroup.0.path.clone())),
                _ => Subject::Task(key),
            };
            let rows = rollup::rows(interval, granularity).into_iter();
            rows.map(|(key, (task, stats))| ViewRow::new(subject(key), Cow::Borrowed(task), stats)).collect()
        };
        if self.by != By::Cpu && !interval.remainder.is_idle() {
            rows.push(ViewRow::new(Subject::Remainder, nobody(), Summed::One(&interval.remainder)));
        }
        if let Some((subject, task)) = self.kept.filter(|(subject, _)| rows.iter().all(|row| row.subject != *subject)) {
            rows.push(ViewRow::new(subject.clone(), Cow::Owned(task.clone()), Summed::default()));
        }
        if self.by == By::Cgroup {
            return tree::arrange(rows, snapshot.report.scope.cgroup.as_deref().unwrap_or("/"), self);
        }
        rows.retain(|row| self.admits(row));
        self.sorted(rows)
    }

    /// Whether the filter is part of one of the row's names or arguments, or is one of its ids.
    pub fn admits(&self, row: &ViewRow) -> bool {
        self.filter.is_empty() || {
            let Label { name, pid, tid, process, cgroup, namespace, pod, container, .. } = row.label();
            let life = row.task.process.as_ref().filter(|_| self.by == By::Process).map(|process| &process.life);
            let arguments = life.and_then(|life| Some(life.arguments.as_ref()?.text.replace('\0', " ")));
            let mut names = [Some(name), process, cgroup, namespace, pod, container, arguments].into_iter().flatten();
            names.any(|name| name.to_lowercase().contains(&self.filter))
                || self.filter.parse().is_ok_and(|id| [pid, tid].contains(&Some(id)))
        }
    }

    pub fn sorted<'a>(&self, rows: Vec<ViewRow<'a>>) -> Vec<ViewRow<'a>> {
        let rank = |row: &ViewRow| ((self.rank)(&row.stats).unwrap_or(f64::NEG_INFINITY), row.stats.sums[Sum::CpuNs]);
        // Rows are large, so their indices are sorted instead.
        let mut order: Vec<_> = rows.iter().map(rank).enumerate().collect();
        order.sort_by(|(a, a_rank), (b, b_rank)| {
            let by_rank = b_rank.0.total_cmp(&a_rank.0).then(b_rank.1.cmp(&a_rank.1));
            by_rank.then_with(|| rows[*a].subject.cmp(&rows[*b].subject))
        });
        let mut rows: Vec<_> = rows.into_iter().map(Some).collect();
        order.into_iter().filter_map(|(index, _)| rows[index].take()).collect()
    }
}
