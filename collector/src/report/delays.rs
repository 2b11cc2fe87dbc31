//! An interval's delays in, each victim's wait shared out in full out.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde::Serialize;
use slicestat_common::record::sum;

use super::Label;
use super::rollup::{row_key, rows};
use crate::sample::{Culprit, Delay, Grain, Interval, Key, Who};

#[derive(Clone, Debug, Serialize)]
pub struct DelayRow {
    pub victim: Label,
    pub culprit: Label,
    pub relation: Relation,
    pub wait_ns: u64,
}

/// What the culprit is to the victim.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Relation {
    /// Another of the process's own threads.
    SameProcess,
    SameCgroup,
    /// A task of another cgroup.
    Neighbour,
    /// The victim's CPU limit.
    Throttled,
    /// Nobody that we saw: the CPU was waking from idle, or the wait is still open, or began elsewhere.
    Unattributed,
}

/// The victims that waited at all, from the one that waited longest.
pub(super) fn victims(interval: &Interval, grain: Grain) -> Vec<(u64, &Who)> {
    let victims = rows(interval, grain).into_values().map(|(who, tally)| (tally.sums[sum::WAIT_NS], who));
    let mut victims: Vec<_> = victims.filter(|(wait_ns, _)| *wait_ns > 0).collect();
    victims.sort_by(|a, b| b.0.cmp(&a.0).then_with(|| Label::of(a.1, grain).cmp(&Label::of(b.1, grain))));
    victims
}

/// Delays are known by process at the finest.
pub(super) fn party_grain(grain: Grain) -> Grain {
    if grain == Grain::Thread { Grain::Process } else { grain }
}

/// The `top` victims that waited longest, each with its culprits from the worst down. A victim's
/// rows add up to its `wait_ns`.
pub fn share_out(interval: &Interval, grain: Grain, top: Option<usize>) -> impl Iterator<Item = DelayRow> {
    let grain = party_grain(grain);
    let mut blamed = HashMap::<Key, Vec<&Delay>>::new();
    for delay in interval.delays.values() {
        blamed.entry(row_key(&delay.victim, grain)).or_default().push(delay);
    }
    victims(interval, grain).into_iter().take(top.unwrap_or(usize::MAX)).flat_map(move |(waited_ns, victim)| {
        let delays = blamed.remove(&row_key(victim, grain)).unwrap_or_default();
        share_wait(&Label::of(victim, grain), waited_ns, &delays, grain)
    })
}

fn share_wait(victim: &Label, waited_ns: u64, delays: &[&Delay], grain: Grain) -> Vec<DelayRow> {
    let mut culprits = IndexMap::<_, (Label, u64)>::new();
    for Delay { victim, culprit, wait_ns } in delays {
        let (relation, label) = match culprit {
            Culprit::Throttled => (Relation::Throttled, Label::other("(CPU limit)")),
            Culprit::Stranger => (Relation::Neighbour, Label::other("(other tenants)")),
            Culprit::Folded { neighbours: true } => (Relation::Neighbour, Label::other("(other)")),
            Culprit::Folded { neighbours: false } => (Relation::SameCgroup, Label::other("(other)")),
            Culprit::Task(who) if grain == Grain::Process && row_key(who, grain) == row_key(victim, grain) => {
                (Relation::SameProcess, Label::of(who, grain))
            }
            Culprit::Task(who) if who.cgroup == victim.cgroup => (Relation::SameCgroup, Label::of(who, grain)),
            Culprit::Task(who) => (Relation::Neighbour, Label::of(who, grain)),
        };
        let (_, total_ns) = culprits.entry((culprit.map(|who| row_key(who, grain)), relation)).or_insert((label, 0));
        *total_ns = total_ns.saturating_add(*wait_ns);
    }
    // A wait is blamed when it ends, so the blame may include some of an earlier interval's.
    let blamed_ns = culprits.values().map(|(_, wait_ns)| u128::from(*wait_ns)).sum::<u128>().max(waited_ns.into());
    let row = |culprit, relation, wait_ns| DelayRow { victim: victim.clone(), culprit, relation, wait_ns };
    let scaled = |((_, relation), (culprit, wait_ns)): (_, (Label, u64))| {
        row(culprit, relation, (u128::from(wait_ns) * u128::from(waited_ns) / blamed_ns) as u64)
    };
    let mut rows: Vec<_> = culprits.into_iter().map(scaled).collect();
    rows.sort_by(|a, b| (b.wait_ns, &a.culprit).cmp(&(a.wait_ns, &b.culprit)));
    let wait_ns = waited_ns - rows.iter().map(|row| row.wait_ns).sum::<u64>();
    rows.push(row(Label::other("(unattributed)"), Relation::Unattributed, wait_ns));
    rows.retain(|row| row.wait_ns > 0);
    rows
}
