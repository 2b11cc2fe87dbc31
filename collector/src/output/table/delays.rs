//! Lays out whom each victim waited for.

use super::full_name;
use crate::output::grid::{BOLD, Column, DIM, grid, paragraph};
use crate::output::human::{self, percent};
use crate::report::{Culprits, DelayRow, Relation};

/// Culprits that are listed for one victim.
const CULPRITS: usize = 3;
/// A smaller share than this gets no line.
pub(super) const SLIVER: f64 = 0.01;
/// Nor does a victim other than the first that waited for less than this share of the report's length.
const BRIEF: f64 = 0.001;

/// What a culprit is to its victim, as in `same cgroup`. Empty unless it is a task.
pub fn whose(relation: Relation) -> String {
    if relation.is_task() { crate::text::word(&relation).replace('_', " ") } else { String::new() }
}

/// Like [`whose`], but for a command it says which side the culprit is on.
pub(super) fn side(relation: Option<Relation>, is_outsider: Option<bool>) -> String {
    match is_outsider {
        Some(true) => "outsider".into(),
        Some(false) if relation != Some(Relation::SameProcess) => "the command".into(),
        _ => relation.map(whose).unwrap_or_default(),
    }
}

/// The same for a sentence. None unless the culprit is a task.
pub fn culprit_is(relation: Relation, is_outsider: Option<bool>) -> Option<&'static str> {
    match (relation, is_outsider) {
        (Relation::Throttled | Relation::Unattributed, _) => None,
        (Relation::SameProcess, _) => Some("its own threads"),
        (_, Some(true)) => Some("a task outside the command"),
        (_, Some(false)) => Some("another of the command's tasks"),
        (Relation::Neighbour, _) => Some("a neighbour"),
        _ => Some("work in the same cgroup"),
    }
}

/// A part of the wait of the row's victim, marked if its delays are estimates.
pub fn delay_time(row: &DelayRow, wait_ns: f64) -> String {
    format!("{}{}", if row.estimated.is_some() { "~" } else { "" }, human::duration(wait_ns))
}

pub fn waited_ns<'a>(rows: impl IntoIterator<Item = &'a DelayRow>) -> f64 {
    rows.into_iter().map(|row| row.wait_ns as f64).sum()
}

/// Each victim's rows, from the longest wait down: first those that are worth showing, and then the slivers.
pub fn victims(delays: &[DelayRow], duration_ns: u64) -> [Vec<&[DelayRow]>; 2] {
    let all: Vec<_> = delays.chunk_by(|a, b| a.victim == b.victim).collect();
    let longest_ns = all.first().map_or(0.0, |rows| waited_ns(*rows));
    let least_ns = (SLIVER * longest_ns).max(BRIEF * duration_ns as f64).min(longest_ns);
    let (shown, slivers) = all.into_iter().partition(|rows| waited_ns(*rows) >= least_ns);
    [shown, slivers]
}

pub fn delays(delays: &[DelayRow], culprits: &Culprits, duration_ns: u64) -> String {
    let [victims, slivers] = victims(delays, duration_ns);
    if victims.is_empty() {
        return String::new();
    }
    let lines: Vec<_> = victims.iter().flat_map(|rows| lines(rows, culprits)).collect();
    let cells = |index: usize| lines.iter().map(move |line| line[index].clone());
    let columns = [
        Column::text("VICTIM", cells(0), 32),
        Column::text("WAITED FOR", cells(1), 32),
        Column::text("", cells(2), 12).styled(DIM),
        Column::numbers("LOST", cells(3)).styled(BOLD),
        Column::numbers("SHARE", cells(4)),
    ];
    let has_slivers = victims.iter().any(|rows| (1.0..SLIVER * waited_ns(*rows)).contains(&waited_ns(split(rows).1)));
    let brief = slivers.first().map(|longest| delay_time(&longest[0], waited_ns(*longest)));
    let left_out = match (has_slivers, brief) {
        (true, Some(time)) => Some(format!("Lines under 1%, and victims that waited {time} or less, are left out.")),
        (false, Some(time)) => Some(format!("Victims that waited {time} or less are left out.")),
        (true, None) => Some("Lines under 1% are left out.".into()),
        (false, None) => None,
    };
    format!("\n{}{}", grid(&[], &columns), left_out.map(|text| paragraph(DIM, &text)).unwrap_or_default())
}

/// One victim's lines. They add up to its wait, but for a sliver.
fn lines(rows: &[DelayRow], culprits: &Culprits) -> Vec<[String; 5]> {
    let total_ns = waited_ns(rows);
    let line = |culprit, whose, wait_ns: f64| {
        [String::new(), culprit, whose, delay_time(&rows[0], wait_ns), percent(wait_ns / total_ns)]
    };
    let (named, folded) = split(rows);
    let named = named.into_iter().map(|row| {
        line(full_name(&row.culprit), side(Some(row.relation), culprits.is_outsider(&row.culprit)), row.wait_ns as f64)
    });
    let (count, folded_ns) = (folded.len(), waited_ns(folded));
    let more = (folded_ns >= SLIVER * total_ns).then(|| line(format!("({count} more)"), String::new(), folded_ns));
    let mut lines: Vec<_> = named.chain(more).collect();
    lines[0][0] = full_name(&rows[0].victim);
    lines
}

/// The rows of one victim that get a line each, and the rest.
fn split(rows: &[DelayRow]) -> (Vec<&DelayRow>, Vec<&DelayRow>) {
    let least_ns = SLIVER * waited_ns(rows);
    let (large, mut rest): (Vec<_>, Vec<_>) = rows.iter().partition(|row| row.wait_ns as f64 >= least_ns);
    let (mut tasks, others): (Vec<_>, Vec<_>) = large.into_iter().partition(|row| row.relation.is_task());
    rest.extend(tasks.split_off(tasks.len().min(CULPRITS)));
    ([tasks, others].concat(), rest)
}
