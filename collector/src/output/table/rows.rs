//! Lays out a table's figures: a command's totals, and the rows.

use indexmap::IndexMap;

use super::Extras;
use super::labels::label_columns;
use crate::formula::Metric;
use crate::model::{By, Field, HistogramKind, Origin, Unit, Value};
use crate::output::grid::{BOLD, Column, WIDTH, room};
use crate::output::{Markup, histogram, human, time_bar};
use crate::report::{Figures, Label, Report};

/// A reason for sleep is listed if it takes this share of the wall time.
pub const LEAST_PART: f64 = 0.01;

/// A value, marked if it is an estimate.
pub fn cell(figures: &Figures, metric: &Metric) -> String {
    let mark = if figures.estimated.contains_key(metric.name.as_str()) { "~" } else { "" };
    format!("{mark}{}", human::value(figures.get(&metric.name), &metric.unit))
}

/// Most runs have only a few of these, so those that are small are not listed.
pub fn is_part_of_sleep(metric: &Metric) -> bool {
    metric.quantity().is_some_and(|quantity| matches!(quantity.origin, Origin::Stored(Field::OffCpu(_))))
}

/// Every metric that has a total, in two columns.
pub fn totals(report: &Report, markup: Markup) -> String {
    let is_shown = |metric: &&Metric| {
        report
            .get(&metric.name)
            .is_some_and(|total| total.as_f64() >= LEAST_PART * report.duration_ns as f64 || !is_part_of_sleep(metric))
    };
    let metrics: Vec<_> = report.metrics.iter().filter(is_shown).collect();
    let half = |metrics: &[&Metric]| {
        let values = metrics.iter().map(|metric| match report.get(&metric.name) {
            Some(Value::Count(count)) if metric.unit == Unit::Count && !report.is_estimated(&metric.name) => {
                human::exact(count)
            }
            _ => cell(&report.total, metric),
        });
        let names = metrics.iter().map(|metric| {
            metric.name.strip_suffix("_ns").or(metric.name.strip_suffix("_bytes")).unwrap_or(&metric.name)
        });
        [Column::numbers("", values).styled(BOLD), Column::text("", names, 26)]
    };
    let (left, right) = metrics.split_at(metrics.len().div_ceil(2));
    markup.grid(&[], &[&half(left)[..], &[Column::text("", [""; 0], 0)], &half(right)].concat())
}

/// None if the metric is unavailable.
pub fn metric_column(report: &Report, name: &str, heading: &str) -> Option<Column> {
    column_of(report, report.rows.iter().map(|row| &row.figures), name, heading)
}

fn column_of<'a>(
    report: &Report,
    rows: impl Iterator<Item = &'a Figures>,
    name: &str,
    heading: &str,
) -> Option<Column> {
    let metric = report.metrics.iter().find(|metric| metric.name == name && report.unavailable(name).is_none())?;
    Some(Column::numbers(heading, rows.map(|figures| cell(figures, metric))))
}

pub fn rows(report: &Report, extras: &Extras, markup: Markup) -> String {
    // A command's totals stand above its rows.
    let total_label = Label::other("total");
    let total = report.command.is_none().then_some((&total_label, &report.total));
    let rows = report.rows.iter().map(|row| (&row.label, &row.figures)).chain(total);
    let figures = || rows.clone().map(|(_, figures)| figures);
    let metric = |name, heading| column_of(report, figures(), name, heading);
    let cpu_percent = |figures: &Figures| {
        let percent = figures.get("cpu_ns").map(|cpu_ns| 100.0 * cpu_ns.as_f64() / report.duration_ns as f64);
        let mark = if figures.estimated.contains_key("cpu_ns") { "~" } else { "" };
        percent.filter(|percent| percent.is_finite()).map_or(human::NONE.into(), |it| format!("{mark}{it:.1}"))
    };
    let wait_p99 = |figures: &Figures| {
        let Some(waits) = figures.histograms.get("wait_ns") else { return human::NONE.into() };
        let [_, _, _, p99, ..] = histogram::statistics(waits, HistogramKind::WaitNs);
        p99
    };
    let throttled = report.by == By::Cgroup && report.get("throttled_ns").is_some_and(|ns| ns.as_f64() > 0.0);
    let defaults = [
        ("processes", metric("processes", "PROCESSES")),
        ("threads", metric("threads", "THREADS")),
        ("cpu_percent", Some(Column::numbers("CPU %", figures().map(cpu_percent)).styled(BOLD))),
        ("wait_ns", metric("wait_ns", "WAIT")),
        ("wait_ns.p99", Some(Column::numbers("WAIT P99", figures().map(wait_p99)))),
        ("throttled_ns", metric("throttled_ns", "THROTTLED").filter(|_| throttled)),
        ("switches", metric("switches", "SWITCHES")),
        ("instructions", metric("instructions", "INSTRUCTIONS")),
        ("ipc", metric("ipc", "IPC")),
    ];
    let mut columns: IndexMap<_, _> = defaults.into_iter().filter_map(|(name, column)| Some((name, column?))).collect();
    for name in &extras.metrics {
        if let Some(column) = metric(name, name) {
            columns.entry(name).or_insert(column);
        }
    }
    let labels = label_columns(report.by, rows.clone().map(|(label, _)| label));
    let mut columns: Vec<_> = columns.into_values().collect();
    if figures().any(|figures| figures.time.is_some()) {
        // Where even one reason does not fit, the column goes to a block of its own.
        let width = Some(room(labels.iter().chain(&columns))).filter(|&room| room >= time_bar::LEAST_WIDTH);
        let width = width.unwrap_or(WIDTH / 2);
        let cell =
            |figures: &Figures| figures.time.as_ref().map(|time| time_bar::text(time, width)).unwrap_or_default();
        columns.push(Column::text(time_bar::HEADING, figures().map(cell), WIDTH));
    }
    markup.grid(&labels, &columns)
}
