//! Lays out the culprits, ranked over all victims.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::delays::{SLIVER, side};
use super::full_name;
use crate::output::grid::{BOLD, Column, DIM, grid, paragraph};
use crate::output::human::{self, percent};
use crate::report::{Blame, Culprits, Relation};

/// The most lines for tasks, before the one that sums the rest.
const MOST_LINES: usize = 8;
/// Processes with a smaller share than this share a line with the others of their name.
const OWN_LINE: f64 = 0.05;

const FOLDED: &str = "~ (other) sums delays that were too small to keep apart. Some may be the named culprits'.";

pub struct CulpritLine {
    pub name: String,
    /// What it is to its victims or to the command, as in `outsider`. It may be empty.
    pub whose: String,
    pub time: String,
    pub share: f64,
}

/// The tasks from the worst down, and then the waiting that no task caused. The lines add up to all the waiting.
pub fn culprit_lines(culprits: &Culprits) -> Vec<CulpritLine> {
    let wait_ns = |blames: &[&Blame]| blames.iter().map(|blame| blame.wait_ns as f64).sum::<f64>();
    let share = |blames: &[&Blame]| wait_ns(blames) / culprits.waited_ns as f64;
    let line = |name, blames: &[&Blame]| {
        let mut sides = blames.iter().map(|blame| side(blame.relation, culprits.is_outsider(&blame.culprit)));
        let whose = sides.next().filter(|first| sides.all(|other| other == *first)).unwrap_or_default();
        let time = format!("{}{}", if culprits.is_estimated { "~" } else { "" }, human::duration(wait_ns(blames)));
        CulpritLine { name, whose, time, share: share(blames) }
    };
    let named = |blames: &Vec<&Blame>| match HashSet::<_>::from_iter(blames.iter().map(|it| it.culprit.pid)).len() {
        1 => line(full_name(&blames[0].culprit), blames),
        processes => line(format!("{} ({processes} processes)", blames[0].culprit.name), blames),
    };

    let mut groups = IndexMap::<_, Vec<_>>::new();
    for blame @ Blame { culprit, .. } in &culprits.ranked {
        let pid = culprit.pid.filter(|_| share(&[blame]) >= OWN_LINE);
        groups.entry((&culprit.name, pid, culprit.kind, culprits.is_outsider(culprit))).or_default().push(blame);
    }
    groups.sort_by(|_, a, _, b| share(b).total_cmp(&share(a)));
    let (mut tasks, mut others): (Vec<_>, Vec<_>) =
        groups.into_values().partition(|blames| blames[0].relation.is_none_or(Relation::is_task));
    let mut rest = tasks.split_off(tasks.iter().take(MOST_LINES).take_while(|it| share(it) >= SLIVER).count()).concat();
    rest.extend(others.extract_if(.., |blames| share(blames) < SLIVER).flatten());
    let more = (!rest.is_empty()).then(|| line(format!("({} more)", rest.len()), &rest));
    tasks.iter().chain(&others).map(named).chain(more).collect()
}

pub fn culprits(culprits: &Culprits) -> String {
    let lines = culprit_lines(culprits);
    let columns = [
        Column::text("CULPRIT", lines.iter().map(|line| &line.name), 48),
        Column::text("", lines.iter().map(|line| &line.whose), 12).styled(DIM),
        Column::numbers("KEPT WAITING", lines.iter().map(|line| line.time.clone())).styled(BOLD),
        Column::numbers("SHARE", lines.iter().map(|line| percent(line.share))),
    ];
    let remark = if culprits.has_folded { paragraph(DIM, FOLDED) } else { String::new() };
    if lines.is_empty() { String::new() } else { format!("\n{}{remark}", grid(&[], &columns)) }
}
