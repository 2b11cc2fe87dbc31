//! Gives the rules their figures, and decides what is large enough to mention.

use foldhash::HashMap;

use super::Tone;
use crate::model::{Field, Granularity, Interval, TaskIdentity, Value};
use crate::output::human::{self, percent};
use crate::output::table::full_name;
use crate::report::rollup::{has_row, row_key};
use crate::report::{Culprits, Label, Report, RowKind};

/// A share that is worth a mention.
pub const NOTABLE: f64 = 0.1;
/// Less time than this is never worth a warning. A command can lose a few slices just by starting.
const SHORTEST_NS: f64 = 20e6;

pub struct Facts<'a> {
    /// It may have no rows.
    pub report: &'a Report,
    pub interval: &'a Interval,
    pub culprits: Option<&'a Culprits>,
}

impl Facts<'_> {
    /// A metric's total, if it is above zero.
    pub fn total(&self, metric: &str) -> Option<f64> {
        self.report.get(metric).map(Value::as_f64).filter(|amount| *amount > 0.0)
    }

    /// What goes before a figure that comes from this metric.
    pub fn mark(&self, metric: &str) -> &'static str {
        if self.report.is_estimated(metric) { "~" } else { "" }
    }

    /// The total of a metric that is a time, as text.
    pub fn time(&self, metric: &str) -> Option<String> {
        Some(format!("{}{}", self.mark(metric), human::duration(self.total(metric)?)))
    }

    /// A warning if `lost_ns` is a notable share both of `whole_ns` and of the report's length.
    pub fn tone(&self, lost_ns: f64, whole_ns: f64) -> Tone {
        let least_ns = (NOTABLE * whole_ns.max(self.report.duration_ns as f64)).max(SHORTEST_NS);
        if lost_ns >= least_ns { Tone::Warning } else { Tone::Fact }
    }

    /// Names the row with the most of `field`, as in ", 52% of it in xz (12)". Empty if no row has a notable share, or
    /// there is only one row.
    pub fn largest_part(&self, field: Field) -> String {
        self.largest_part_by(self.report.by.granularity(), field)
    }

    pub fn largest_part_by(&self, granularity: Granularity, field: Field) -> String {
        let mut total = self.interval.remainder.get(field) as f64;
        let mut parts = HashMap::<_, (&TaskIdentity, u64, bool)>::default();
        for entry in self.interval.entries.values().filter(|entry| entry.stats.get(field) > 0) {
            total += entry.stats.get(field) as f64;
            if has_row(&entry.task, granularity) {
                let part = parts.entry(row_key(&entry.task, granularity)).or_insert((&entry.task, 0, false));
                *part =
                    (&entry.task, part.1.saturating_add(entry.stats.get(field)), part.2 || entry.stats.is_incomplete);
            }
        }
        let largest = parts.iter().max_by_key(|(key, (_, amount, _))| (*amount, *key));
        let tasks = self.interval.entries.values().map(|entry| &entry.task).filter(|task| has_row(task, granularity));
        let largest =
            largest.filter(|(key, _)| tasks.map(|task| row_key(task, granularity)).any(|other| other != **key));
        let words = |(_, &(task, amount, is_incomplete)): (_, &(&TaskIdentity, u64, bool))| {
            let (share, name) = (amount as f64 / total, name(&Label::of(task, granularity)));
            let mark = if is_incomplete || self.report.has_lost_work { "~" } else { "" };
            (share >= NOTABLE).then(|| format!(", {mark}{} of it in {name}", percent(share)))
        };
        largest.and_then(words).unwrap_or_default()
    }
}

/// A row's name in a sentence, where a bare path such as `/` would be hard to read.
pub fn name(label: &Label) -> String {
    format!("{}{}", if label.kind == RowKind::Cgroup && label.pod.is_none() { "cgroup " } else { "" }, full_name(label))
}
