//! Renders a table of how each metric varied over a command's runs.

use super::grid::{BOLD, Column, DIM, grid, paragraph};
use super::human;
use crate::model::Value;
use crate::report::{Runs, Spread};

pub fn render(runs: &Runs) -> String {
    let column = |heading, figure: fn(&Spread) -> Option<f64>| {
        let cell = |of: &Spread| {
            let mark = if of.estimated && figure(of).is_some() { "~" } else { "" };
            format!("{mark}{}", human::value(figure(of).map(Value::Real), &of.unit))
        };
        Column::numbers(heading, runs.metrics.values().map(cell))
    };
    let columns = [
        column("MEAN", |of| Some(of.mean)).styled(BOLD),
        column("STDDEV", |of| of.stddev).styled(DIM),
        column("MIN", |of| Some(of.min)),
        column("P50", |of| Some(of.p50)),
        column("P90", |of| Some(of.p90)),
        column("MAX", |of| Some(of.max)),
    ];
    let names = Column::text(&format!("PER RUN, OF {}", runs.count), runs.metrics.keys(), 32);
    grid(&[names], &columns) + "\n" + &paragraph(DIM, "All runs together:")
}
