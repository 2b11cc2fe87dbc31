//! Draws a report's delays as a matrix of who waited for whom.

use std::cmp::Reverse;

use indexmap::IndexMap;
use maud::{Markup, html};

use super::{card, percent};
use crate::output::grid::shorten;
use crate::output::human::{self, printable};
use crate::output::table::{delay_time, display_name, full_name};
use crate::report::{DelayRow, Label, Relation};

const VICTIMS: usize = 15;
const CULPRITS: usize = 8;
const SHADES: f64 = 8.0;

/// None if nobody waited.
pub fn draw(delays: &[DelayRow]) -> Option<Markup> {
    let victims: Vec<_> = delays.chunk_by(|a, b| a.victim == b.victim).take(VICTIMS).collect();
    let mut blamed = IndexMap::<&Label, u64>::new();
    for row in victims.iter().copied().flatten() {
        let total_ns = blamed.entry(&row.culprit).or_default();
        *total_ns = total_ns.saturating_add(row.wait_ns);
    }
    blamed.sort_by_key(|_, total_ns| Reverse(*total_ns));
    let culprits: Vec<_> = blamed.keys().copied().take(CULPRITS).collect();
    let worst_ns = delays.iter().map(|row| row.wait_ns).max()?;

    let cell = |rows: &[DelayRow], culprit: Option<&Label>| {
        let is_its = |row: &&DelayRow| culprit.map_or(!culprits.contains(&&row.culprit), |label| row.culprit == *label);
        let wait_ns = sum(rows.iter().filter(is_its));
        let shade = (SHADES * (wait_ns / worst_ns as f64).sqrt()).min(SHADES - 1.0) as usize;
        let whose = rows.iter().find(is_its).filter(|_| culprit.is_some()).and_then(|row| relation(row.relation));
        let tip = format!(
            "{} of its waiting{}",
            percent(wait_ns / sum(rows.iter())),
            whose.map(|it| format!("\n{it}")).unwrap_or_default()
        );
        html! { @if wait_ns > 0.0 { td class={ "h" (shade) } data-tip=(tip) { (delay_time(&rows[0], wait_ns)) } } @else { td {} } }
    };
    let has_rest = blamed.len() > CULPRITS;
    let matrix = html! {
        div.scroll { table.matrix {
            thead { tr {
                td {}
                @for culprit in &culprits { th scope="col" { (name(culprit)) } }
                @if has_rest { th scope="col" { "others" } }
                th scope="col" { "all" }
            } }
            tbody { @for rows in &victims { tr {
                th scope="row" { (name(&rows[0].victim)) }
                @for culprit in &culprits { (cell(rows, Some(culprit))) }
                @if has_rest { (cell(rows, None)) }
                td.all { (human::duration(sum(rows.iter()))) }
            } } }
        } }
    };
    Some(card(
        "Who waited for whom",
        "Those that waited longest are down the side, and those that had the CPU along the top",
        matrix,
    ))
}

fn name(label: &Label) -> Markup {
    html! { span data-tip=(printable(&full_name(label))) { (shorten(&printable(&display_name(label)), 28)) } " " small { @if let Some(pid) = label.pid { (pid) } } }
}

pub fn sum<'a>(rows: impl Iterator<Item = &'a DelayRow>) -> f64 {
    rows.map(|row| row.wait_ns as f64).sum()
}

/// What a culprit is to its victim, if it is a task.
pub fn relation(relation: Relation) -> Option<&'static str> {
    match relation {
        Relation::SameProcess => Some("its own threads"),
        Relation::SameCgroup => Some("work in the same cgroup"),
        Relation::Neighbour => Some("a neighbour"),
        Relation::Throttled | Relation::Unattributed => None,
    }
}
