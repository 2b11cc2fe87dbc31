//! Renders a table of how each metric varied over a command's runs.

use super::grid::{BOLD, Column, DIM};
use super::table::{LEAST_PART, is_part_of_sleep};
use super::{Markup, human};
use crate::formula::Metric;
use crate::model::Value;
use crate::report::{Runs, Spread};

pub fn render(runs: &Runs, metrics: &[Metric], markup: Markup) -> String {
    let least_ns = runs.metrics.get("duration_ns").map_or(0.0, |wall| LEAST_PART * wall.mean);
    let is_unused =
        |name: &str, of: &Spread| of.max < least_ns && metrics.iter().any(|it| it.name == name && is_part_of_sleep(it));
    let shown = || runs.metrics.iter().filter(|(name, of)| !is_unused(name, of));
    let column = |heading, figure: fn(&Spread) -> Option<f64>| {
        let cell = |of: &Spread| {
            let mark = if of.estimated && figure(of).is_some() { "~" } else { "" };
            format!("{mark}{}", human::value(figure(of).map(Value::Real), &of.unit))
        };
        Column::numbers(heading, shown().map(|(_, of)| cell(of)))
    };
    let columns = [
        column("MEAN", |of| Some(of.mean)).styled(BOLD),
        column("STDDEV", |of| of.stddev).styled(DIM),
        column("MIN", |of| Some(of.min)),
        column("P50", |of| Some(of.p50)),
        column("P90", |of| Some(of.p90)),
        column("MAX", |of| Some(of.max)),
    ];
    let names = Column::text(&format!("PER RUN, OF {}", runs.count), shown().map(|(name, _)| name), 32);
    markup.join([markup.grid(&[names], &columns), markup.paragraph(DIM, "All runs together:")])
}
