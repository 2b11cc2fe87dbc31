//! Keeps the exported series for a bounded number of rows, updated with one report per interval.
//!
//! A row keeps its series for as long as its task or cgroup exists. Work that gets no row goes to `(other)`, and
//! nothing ever moves from one row to another, so no series steps back or jumps.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::Duration;

use indexmap::IndexMap;

use super::columns::{Column, Columns, is_one_family};
use super::delays::{self, Blame, RowId};
use super::estimate::{BinCounts, Growth};
use super::family::{Datum, Family, Kind, Point};
use super::row::{self, Cell, SeriesRow};
use crate::model::{Aggregation, By, HistogramKind, Unit};
use crate::report::{DelayRow, EstimateKind, Label, Report, RowKind};

#[derive(Clone, Debug)]
pub struct SeriesOptions {
    /// Not counting `(other)`.
    pub max_rows: usize,
    /// How long a dead row stays after its last change.
    pub linger: Duration,
    /// The histograms that have classic buckets in every row.
    pub classic: Vec<HistogramKind>,
    /// Whether all rows belong to the agent's own pod.
    pub is_sidecar: bool,
}

pub struct Series {
    columns: Vec<Column>,
    by: By,
    options: SeriesOptions,
    rows: IndexMap<Label, SeriesRow>,
    /// How many rows have ever had series.
    placed: u64,
    other: SeriesRow,
    /// All the work, including that of rows which have been removed.
    scope: SeriesRow,
    /// The wait time whose culprits were not observed.
    unmeasured_wait_ns: f64,
    /// The sleep whose reasons were not observed. None unless sleeps are timed.
    unmeasured_sleep_ns: Option<f64>,
    /// This and the following fields describe the latest report.
    unavailable: BTreeMap<String, String>,
    /// The metrics that some process's work is missing from.
    partial: BTreeSet<String>,
    histograms: Vec<HistogramKind>,
    has_delays: bool,
    unplaced_rows: usize,
}

impl Series {
    pub fn new(Columns(columns): Columns, by: By, options: SeriesOptions) -> Self {
        Self {
            placed: 0,
            other: SeriesRow::new(None, row::labels(&Label::other("(other)"), by, options.is_sidecar), None, &columns),
            scope: SeriesRow::new(None, Vec::new(), None, &columns),
            unmeasured_wait_ns: 0.0,
            unmeasured_sleep_ns: None,
            columns,
            by,
            options,
            rows: IndexMap::new(),
            unavailable: BTreeMap::new(),
            partial: BTreeSet::new(),
            histograms: Vec::new(),
            has_delays: false,
            unplaced_rows: 0,
        }
    }

    /// Adds the next interval's report. Its first rows get any free slots. `alive` returns the tasks or cgroups that
    /// still exist, and is called only when some row has been idle for long.
    pub fn push(&mut self, report: &Report, alive: impl FnOnce() -> HashSet<Label>) {
        for row in self.rows.values_mut() {
            row.quiet_ns = row.quiet_ns.saturating_add(report.duration_ns.max(1));
        }
        let mut newcomers = Vec::new();
        for part in &report.rows {
            match self.rows.get_mut(&part.label) {
                Some(row) => {
                    row.quiet_ns = 0;
                    row.push(&[&part.figures], &self.columns);
                }
                None => newcomers.push(part),
            }
        }
        self.rows.values_mut().filter(|row| row.quiet_ns > 0).for_each(|row| row.push(&[], &self.columns));
        // A name can come back at any time, so its counters go on for as long as there is room.
        if !self.by.is_name() || self.rows.len() + newcomers.len() > self.options.max_rows {
            self.retire(alive);
        }

        let mut folded = Vec::new();
        self.unplaced_rows = 0;
        for part in newcomers {
            let is_named = part.label.kind != RowKind::Other;
            if is_named && (self.rows.len() < self.options.max_rows || self.rows.contains_key(&part.label)) {
                let new = || {
                    self.placed += 1;
                    SeriesRow::new(
                        Some(self.placed),
                        row::labels(&part.label, self.by, self.options.is_sidecar),
                        Some(report.start),
                        &self.columns,
                    )
                };
                self.rows.entry(part.label.clone()).or_insert_with(new).push(&[&part.figures], &self.columns);
            } else {
                self.unplaced_rows += usize::from(is_named);
                folded.push(&part.figures);
            }
        }
        self.other.push(&folded, &self.columns);
        self.scope.push(&[&report.total], &self.columns);
        self.blame(report.delays.as_deref().unwrap_or_default());

        if let Some(time) = &report.total.time {
            *self.unmeasured_sleep_ns.get_or_insert(0.0) += time.estimated_ns as f64;
        }
        self.unavailable.clone_from(&report.unavailable);
        let figures = report.rows.iter().map(|row| &row.figures).chain([&report.total]);
        let partial =
            figures.flat_map(|it| &it.estimated).filter(|(_, estimate)| estimate.how == EstimateKind::Partial);
        self.partial = partial.map(|(metric, _)| metric.to_string()).collect();
        let is_there = |kind: &HistogramKind| report.total.histograms.contains_key(kind.name());
        self.histograms = HistogramKind::ALL.into_iter().filter(is_there).collect();
        self.has_delays = report.delays.is_some() && matches!(self.by, By::Cgroup | By::Process | By::Name);
    }

    fn retire(&mut self, alive: impl FnOnce() -> HashSet<Label>) {
        let is_due = |row: &SeriesRow| Duration::from_nanos(row.quiet_ns) > self.options.linger;
        if self.rows.values().any(is_due) {
            let alive = alive();
            let removed = self.rows.extract_if(.., |label, row| is_due(row) && !alive.contains(label));
            let removed: HashSet<_> = removed.map(|(_, row)| row.id).collect();
            for row in self.rows.values_mut().chain([&mut self.other]).filter(|_| !removed.is_empty()) {
                row.delays.forget(|id| removed.contains(&id));
            }
            self.rows.values_mut().filter(|row| is_due(row)).for_each(|row| row.quiet_ns = 0);
        }
    }

    fn blame(&mut self, delays: &[DelayRow]) {
        let row_of = |label: &Label| self.rows.get(label).and_then(|row| row.id);
        let mut suffered = HashMap::<RowId, Growth<Blame>>::new();
        for rows in delays.chunk_by(|a, b| a.victim == b.victim) {
            suffered.entry(row_of(&rows[0].victim)).or_default().add(&delays::growth(rows, row_of), 1.0);
        }
        let mut caused_ns = HashMap::<RowId, f64>::new();
        for row in self.rows.values_mut().chain([&mut self.other]) {
            let Some(growth) = suffered.remove(&row.id) else { continue };
            self.unmeasured_wait_ns += growth.unmeasured;
            row.delays.push(growth, |culprit, wait_ns| *caused_ns.entry(culprit).or_default() += wait_ns);
        }
        for row in self.rows.values_mut().chain([&mut self.other]) {
            row.delays.caused_ns += caused_ns.get(&row.id).unwrap_or(&0.0);
        }
    }

    /// Each family is made when it is asked for, so that an encoder need hold only one at a time.
    pub fn families(&self) -> impl Iterator<Item = Family<'_>> {
        // A counter starts at zero, which is false for rows that cannot have it.
        let has_rows = |(_, Column { metric, aggregation, .. }): &(_, &Column)| {
            *aggregation != Aggregation::Sum || metric.quantities().all(|quantity| quantity.rows.include(self.by))
        };
        let per_row = self.column_families(has_rows, move |index, column| {
            Some(self.per_row(family(column, &column.stem), |row| row.cells[index].value().map(Datum::Number)))
        });
        let of_scope = self.column_families(
            |(_, column)| column.aggregation == Aggregation::Sum,
            |index, column| {
                let family = family(column, &format!("scope_{}", column.stem));
                let help = format!("{}, over all rows past and present", family.help);
                Some(Family { help, ..family }.with(&[], self.scope.cells[index].value()?))
            },
        );
        (per_row.chain(of_scope))
            .chain(self.histograms.iter().map(|&kind| self.histogram(kind)))
            .chain(self.has_delays.then(|| self.delays()).into_iter().flatten())
            .chain(self.own())
            .filter(|family| !family.points.is_empty())
    }

    /// A family for each of the `chosen` columns, and one for all the reasons for sleep.
    fn column_families<'a>(
        &'a self,
        chosen: impl Fn(&(usize, &Column)) -> bool,
        make: impl Fn(usize, &'a Column) -> Option<Family<'a>>,
    ) -> impl Iterator<Item = Family<'a>> {
        let columns: Vec<_> = self.available().filter(chosen).collect();
        let groups: Vec<_> = columns.chunk_by(|a, b| is_one_family(a.1, b.1)).map(<[_]>::to_vec).collect();
        groups.into_iter().filter_map(move |group| {
            let parts = group.into_iter().filter_map(|(index, column)| {
                let mut part = make(index, column)?;
                if let Some(label) = column.reason_label() {
                    part.points.iter_mut().for_each(|point| point.labels.to_mut().push(label.clone()));
                }
                Some(part)
            });
            parts.reduce(|mut whole, part| {
                whole.points.extend(part.points);
                whole
            })
        })
    }

    fn available(&self) -> impl Iterator<Item = (usize, &Column)> {
        self.columns.iter().enumerate().filter(|(_, column)| !self.unavailable.contains_key(&column.metric.name))
    }

    fn all_rows(&self) -> impl Iterator<Item = &SeriesRow> {
        self.rows.values().chain([&self.other])
    }

    fn per_row<'a>(&'a self, family: Family<'a>, datum: impl Fn(&'a SeriesRow) -> Option<Datum<'a>>) -> Family<'a> {
        let point =
            |row: &'a SeriesRow| Some(Point { labels: (&row.labels).into(), start: row.start, datum: datum(row)? });
        Family { points: self.all_rows().filter_map(point).collect(), ..family }
    }

    fn histogram(&self, kind: HistogramKind) -> Family<'_> {
        let classic_total =
            self.scope.histograms[kind as usize].total().filter(|_| !self.options.classic.contains(&kind));
        let family =
            Family::new(Kind::Histogram { classic_total }, kind.quantity().export, kind.unit(), kind.quantity().help);
        let is_known = self.scope.histograms[kind as usize].total().is_some();
        // Most rows have no garbage collector, which is not the same as one that never pauses.
        let is_shown = |samples: &&BinCounts| is_known && (kind.is_per_switch() || samples.count() > 0);
        self.per_row(family, |row| row.histograms[kind as usize].total().filter(is_shown).map(Datum::Histogram))
    }

    fn delays(&self) -> [Family<'_>; 3] {
        let family = |stem, help| Family::new(Kind::Counter, stem, Unit::Nanoseconds, help);
        let mut suffered = family("delay_suffered", "Time waited for a CPU, by what the culprit is to the row");
        for row in self.all_rows() {
            for (relation, &wait_ns) in &row.delays.suffered_ns {
                let labels = row.labels.iter().cloned().chain([("relation", crate::text::word(relation))]).collect();
                suffered.points.push(Point { labels, start: row.start, datum: Datum::Number(wait_ns) });
            }
        }
        let caused = family("delay_caused", "Time for which the row kept other cgroups from a CPU");
        let unmeasured = family("agent_unmeasured_wait", "Wait time whose culprits were estimated, not measured");
        [
            suffered,
            self.per_row(caused, |row| Some(Datum::Number(row.delays.caused_ns))),
            unmeasured.with(&[], self.unmeasured_wait_ns),
        ]
    }

    /// How full the table is, and what was not measured.
    fn own(&self) -> [Family<'_>; 8] {
        let gauge = |stem, help| Family::new(Kind::Gauge, stem, Unit::Count, help);
        let mut unavailable = gauge("agent_unavailable_info", "Why a metric has no series");
        for (metric, reason) in &self.unavailable {
            unavailable = unavailable.with(&[("metric", metric), ("reason", reason)], 1.0);
        }
        let partial =
            gauge("agent_partial_info", "A metric may be too low in some series, since some work went unseen");
        let partial = self.partial.iter().fold(partial, |family, metric| family.with(&[("metric", metric)], 1.0));
        let help = "CPU time for which a metric was estimated, not measured";
        let mut unmeasured = Family::new(Kind::Counter, "agent_unmeasured_cpu", Unit::Nanoseconds, help);
        for (index, Column { metric, .. }) in self.available() {
            if let Cell::Estimated { total, unmeasured_cpu_ns } = &self.scope.cells[index] {
                unmeasured = unmeasured.with(&[("metric", &metric.name)], *unmeasured_cpu_ns);
                if total.total().is_none() {
                    let reason = "it has not yet been measured at a time when tasks ran";
                    unavailable = unavailable.with(&[("metric", &metric.name), ("reason", reason)], 1.0);
                }
            }
        }
        let help = "Switches whose samples in a histogram were estimated, not measured";
        let mut unsampled = Family::new(Kind::Counter, "agent_unsampled_switches", Unit::Count, help);
        for &kind in &self.histograms {
            unsampled = unsampled.with(&[("histogram", kind.name())], self.scope.histograms[kind as usize].unmeasured);
        }
        let help = "Sleep whose reasons were estimated, not measured";
        let unseen = Family::new(Kind::Counter, "agent_unmeasured_sleep", Unit::Nanoseconds, help);
        [
            self.unmeasured_sleep_ns.iter().fold(unseen, |family, &ns| family.with(&[], ns)),
            gauge("agent_rows", "Rows that have a place, without (other)").with(&[], self.rows.len() as f64),
            gauge("agent_max_rows", "The most rows that can have a place").with(&[], self.options.max_rows as f64),
            gauge("agent_unplaced_rows", "Rows that went to (other) in the latest interval, for want of a place")
                .with(&[], self.unplaced_rows as f64),
            unavailable,
            partial,
            unmeasured,
            unsampled,
        ]
    }
}

fn family<'a>(column @ Column { metric, aggregation, .. }: &Column, stem: &str) -> Family<'a> {
    let help = if metric.help.is_empty() { metric.formula.as_ref().unwrap_or(&metric.name) } else { &metric.help };
    let help = if column.reason_label().is_some() { "Time neither running nor runnable, by reason" } else { help };
    Family::new(
        if *aggregation == Aggregation::Sum { Kind::Counter } else { Kind::Gauge },
        stem,
        metric.unit.clone(),
        help,
    )
}
