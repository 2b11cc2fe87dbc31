//! Draws a report's delays as a ranking of the culprits, and a matrix of who waited for whom.

use std::cmp::Reverse;

use indexmap::IndexMap;
use maud::{Markup, html};

use super::{card, percent};
use crate::output::grid::shorten;
use crate::output::human::{self, printable};
use crate::output::table::{culprit_is, culprit_lines, delay_time, display_name, full_name, victims, waited_ns as sum};
use crate::report::{Culprits, DelayRow, Label, Report};

const VICTIMS: usize = 15;
const CULPRITS: usize = 8;
const SHADES: f64 = 8.0;

/// None if nobody waited.
pub fn draw(report: &Report, culprits: &Culprits) -> Option<Markup> {
    let ranking = ranking(culprits)?;
    Some(html! { (ranking) @if let Some(matrix) = matrix(report, culprits) { (matrix) } })
}

fn ranking(culprits: &Culprits) -> Option<Markup> {
    let lines = Some(culprit_lines(culprits)).filter(|lines| !lines.is_empty())?;
    let table = html! {
        div.scroll { table.ranking { tbody { @for line in &lines { tr {
            th scope="row" { (shorten(&printable(&line.name), 60)) }
            td.text { (line.whose) }
            td { (line.time) }
            td { (percent(line.share)) }
            td.bar { svg aria-hidden="true" { rect width=(format!("{:.1}%", 100.0 * line.share)) height="100%" rx="2" {} } }
        } } } } }
    };
    Some(card("Who kept others waiting", "Over all victims", table))
}

fn matrix(report: &Report, sides: &Culprits) -> Option<Markup> {
    let delays = report.delays.as_deref()?;
    let [mut victims, slivers] = victims(delays, report.duration_ns);
    let has_more = victims.len() > VICTIMS || !slivers.is_empty();
    victims.truncate(VICTIMS);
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
        let whose = rows.iter().find(is_its).filter(|_| culprit.is_some());
        let whose = whose.and_then(|row| culprit_is(row.relation, sides.is_outsider(&row.culprit)));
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
                @for culprit in &culprits { th scope="col" {
                    (name(culprit))
                    @if sides.is_outsider(culprit) == Some(true) { small { "outsider" } }
                } }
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
    let caption = "Those that waited longest are down the side, and those that had the CPU along the top";
    let rest = if has_more { ". Victims that waited less are left out" } else { "" };
    Some(card("Who waited for whom", &format!("{caption}{rest}"), matrix))
}

fn name(label: &Label) -> Markup {
    html! { span data-tip=(printable(&full_name(label))) { (shorten(&printable(&display_name(label)), 28)) } " " small { @if let Some(pid) = label.pid { (pid) } } }
}
