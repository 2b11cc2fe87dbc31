//! Chooses the columns of a table that can be sorted or scrolled. It has room for more than a printed table.

use super::table::Extras;
use crate::formula::Metric;
use crate::model::By;
use crate::report::Report;

/// What such a table needs beyond the default metrics.
pub const METRICS: [&str; 2] = ["cpu_percent", "wait_ns.p99"];

const FIRST: [(&str, &str); 9] = [
    ("cpu_percent", "CPU"),
    ("wait_ns", "WAIT"),
    ("processes", "PROCESSES"),
    ("threads", "THREADS"),
    ("wait_ns.p99", "WAIT P99"),
    ("throttled_ns", "THROTTLED"),
    ("switches", "SWITCHES"),
    ("instructions", "INSTR"),
    ("ipc", "IPC"),
];

/// The columns that come after those that the user asked for.
const LAST: [(&str, &str); 4] = [
    ("involuntary_switches", "PREEMPTED"),
    ("migrations", "MIGRATIONS"),
    ("page_faults", "FAULTS"),
    ("max_rss_bytes", "PEAK RSS"),
];

pub struct MetricColumn<'a> {
    pub heading: &'a str,
    pub metric: &'a Metric,
}

/// Leaves out what is unavailable, and what rows of this kind never have.
pub fn columns<'a>(report: &'a Report, extras: &'a Extras, by: By) -> Vec<MetricColumn<'a>> {
    let asked = extras.metrics.iter().map(String::as_str);
    let heading = |name| FIRST.iter().chain(&LAST).find(|(known, _)| *known == name).map_or(name, |known| known.1);
    let names: indexmap::IndexSet<_> =
        FIRST.map(|(name, _)| name).into_iter().chain(asked).chain(LAST.map(|(name, _)| name)).collect();
    // A column that the user asked for stays, for the sake of its total.
    let applies = |column: &MetricColumn| {
        let is_default = FIRST.iter().chain(&LAST).any(|(name, _)| *name == column.metric.name);
        !is_default || column.metric.quantity().is_none_or(|quantity| quantity.rows.include(by))
    };
    let column = |name| {
        let metric = report.metrics.iter().find(|metric| metric.name == name && report.unavailable(name).is_none())?;
        Some(MetricColumn { heading: heading(name), metric })
    };
    names.into_iter().filter_map(column).filter(applies).collect()
}
