//! Splits each victim's whole wait for a CPU among the culprits.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde::Serialize;
use slicestat_common::record::Sum;

use super::extrapolation::Observed;
use super::rollup::{Summed, row_key, rows};
use super::{Estimate, Label};
use crate::model::{Culprit, Delay, Granularity, Interval, Key, Stats, TaskIdentity};

/// The part of a victim's wait for a CPU that one culprit caused.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct DelayRow {
    /// The process, name or cgroup that waited.
    pub victim: Label,
    /// What held the CPU meanwhile.
    pub culprit: Label,
    /// What the culprit is to the victim.
    pub relation: Relation,
    /// For how long.
    pub wait_ns: u64,
    /// Present if only some of the victim's waits were observed, and these were scaled up to its whole wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimated: Option<Estimate>,
}

/// What the culprit is to the victim.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Relation {
    /// Another of the process's own threads.
    SameProcess,
    /// Another process in the victim's cgroup.
    SameCgroup,
    /// A task of another cgroup.
    Neighbour,
    /// The victim's CPU quota.
    Throttled,
    /// No known culprit: the CPU was waking from idle, or the wait has not ended, or it began elsewhere.
    Unattributed,
}

/// The victims that waited at all, from the one that waited longest.
pub(super) fn victims(interval: &Interval, granularity: Granularity) -> Vec<(&TaskIdentity, Summed<'_>)> {
    let wait_ns = |stats: &Stats| stats.sums[Sum::WaitNs];
    let mut victims: Vec<_> =
        rows(interval, granularity).into_values().filter(|(_, stats)| wait_ns(stats) > 0).collect();
    let label = |task| Label::of(task, granularity);
    victims.sort_by(|a, b| wait_ns(&b.1).cmp(&wait_ns(&a.1)).then_with(|| label(a.0).cmp(&label(b.0))));
    victims
}

/// Delays are known by process at the finest.
pub(super) fn delay_granularity(granularity: Granularity) -> Granularity {
    if granularity == Granularity::Thread { Granularity::Process } else { granularity }
}

/// The `top` victims that waited longest, each with its culprits from the worst down. A victim's
/// rows add up to its `wait_ns`.
pub fn share_out(interval: &Interval, granularity: Granularity, top: Option<usize>) -> impl Iterator<Item = DelayRow> {
    let granularity = delay_granularity(granularity);
    let mut blamed = HashMap::<Key, Vec<&Delay>>::new();
    for delay in interval.delays.values() {
        blamed.entry(row_key(&delay.victim, granularity)).or_default().push(delay);
    }
    victims(interval, granularity).into_iter().take(top.unwrap_or(usize::MAX)).flat_map(move |(victim, stats)| {
        let delays = blamed.remove(&row_key(victim, granularity)).unwrap_or_default();
        share_wait(interval, &Label::of(victim, granularity), &stats, &delays, granularity)
    })
}

fn share_wait(
    interval: &Interval,
    victim: &Label,
    stats: &Stats,
    delays: &[&Delay],
    granularity: Granularity,
) -> Vec<DelayRow> {
    let mut culprits = IndexMap::<_, (Label, u64)>::new();
    for delay @ Delay { victim, culprit, wait_ns, .. } in delays {
        let is_victim =
            |task: &TaskIdentity| !task.is_group() && row_key(task, granularity) == row_key(victim, granularity);
        let is_same_process = *culprit == Culprit::OwnThreads
            || (granularity == Granularity::Process && matches!(culprit, Culprit::Task(task) if is_victim(task)));
        let (relation, label) = (relation(delay, is_same_process), label(delay, granularity));
        let (_, total_ns) =
            culprits.entry((culprit.map(|task| row_key(task, granularity)), relation)).or_insert((label, 0));
        *total_ns = total_ns.saturating_add(*wait_ns);
    }
    let blamed_ns = culprits.values().map(|(_, wait_ns)| *wait_ns).fold(0, u64::saturating_add);
    let observed = Observed::wait_time(interval, stats, blamed_ns);
    let estimated = observed.estimate();
    let row = |culprit, relation, wait_ns| DelayRow { victim: victim.clone(), culprit, relation, wait_ns, estimated };
    let scaled = |((_, relation), (culprit, wait_ns)): (_, (Label, u64))| {
        row(culprit, relation, observed.scale(wait_ns.into()).unwrap_or(0))
    };
    let mut rows: Vec<_> = culprits.into_iter().map(scaled).collect();
    rows.sort_by(|a, b| (b.wait_ns, &a.culprit).cmp(&(a.wait_ns, &b.culprit)));
    let wait_ns = rows.iter().map(|row| row.wait_ns).fold(stats.sums[Sum::WaitNs], u64::saturating_sub);
    // Scaling rounds each part down, by less than a nanosecond.
    let is_rounding = estimated.is_some() && wait_ns < rows.len() as u64;
    if is_rounding {
        rows[0].wait_ns += wait_ns;
    } else {
        rows.push(row(Label::other("(unattributed)"), Relation::Unattributed, wait_ns));
    }
    rows.retain(|row| row.wait_ns > 0);
    rows
}

pub(super) fn relation(delay: &Delay, is_same_process: bool) -> Relation {
    match &delay.culprit {
        Culprit::Throttled => Relation::Throttled,
        Culprit::OtherTenants | Culprit::Folded { neighbours: true } => Relation::Neighbour,
        _ if is_same_process => Relation::SameProcess,
        _ if delay.is_between_cgroups() => Relation::Neighbour,
        _ => Relation::SameCgroup,
    }
}

pub(super) fn label(delay: &Delay, granularity: Granularity) -> Label {
    match &delay.culprit {
        Culprit::Task(task) => Label::of(task, granularity),
        Culprit::OwnThreads => Label::of(&delay.victim, granularity),
        Culprit::Throttled => Label::other("(CPU limit)"),
        Culprit::OtherTenants => Label::other("(other tenants)"),
        Culprit::Folded { .. } => Label::other("(other)"),
    }
}
