//! Draws the life of each row's threads as a stacked bar.

use maud::Markup;

use super::card;
use super::chart::shares;
use crate::output::table::full_name;
use crate::output::time_bar::idle_note;
use crate::report::{Figures, Report, State, TimeShares};

const ROWS: usize = 12;
/// The colours of [`State::ALL`].
const CLASSES: [&str; State::ALL.len()] = ["c0", "c1", "c6", "c3", "c7", "c8", "c4", "c5", "c2", "c9", "rest", "blank"];

pub fn draw(report: &Report) -> Option<Markup> {
    let named = |name: String, figures: &'_ Figures| {
        figures.time.clone().map(|life| (name + if life.estimated_ns > 0 { " ~" } else { "" }, life))
    };
    let total = named("total".into(), &report.total)?;
    let caption = format!("The threads' whole life. {}", idle_note(&total.1).unwrap_or_default());
    let rows = report.rows.iter().filter_map(|row| named(full_name(&row.label), &row.figures)).take(ROWS);
    let lives: Vec<_> = [total].into_iter().chain(rows).collect();
    let occurs = |state: State| lives.iter().flat_map(|(_, life)| life.shares()).any(|it| it.0 == state && it.1 > 0.0);
    let parts = State::ALL.into_iter().zip(CLASSES).filter(|(state, _)| occurs(*state));
    let parts: Vec<_> = parts.map(|(state, class)| (class.to_owned(), state.name().to_owned())).collect();
    let bar = |life: &TimeShares| life.shares().filter(|(state, _)| occurs(*state)).map(|(_, share)| share).collect();
    let bars: Vec<_> = lives.iter().map(|(name, life)| (name.clone(), bar(life))).collect();
    Some(card("Running, waiting, and asleep by reason", &caption, shares(&parts, &bars)))
}
