//! The public accessors of a [`Report`] and its [`Row`]s.

use std::time::SystemTime;

use crate::model::{LossCounts, Value};
use crate::report::{DelayRow, Distribution, Estimate, Figures, Label, ProcessDetails, Report, Row};
use crate::text;

/// One metric of a row, or of the total.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Measurement<'a> {
    /// The metric's name.
    pub name: &'a str,
    /// None if it was not measured, or divides by zero.
    pub value: Option<Value>,
    /// Why the value is not an exact count, if it is not.
    pub estimate: Option<Estimate>,
}

/// Why a metric has no value.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Absence {
    /// No metric has that name.
    #[error("no metric has that name{}", .closest.as_ref().map_or(String::new(), |name| format!("; did you mean `{name}`?")))]
    Unknown {
        /// The metric that was probably meant.
        closest: Option<String>,
    },
    /// The metric exists, but the collector was not asked for it.
    #[error("it was not asked for; add it with Builder::metric")]
    NotRequested,
    /// It could not be measured, for this reason.
    #[error("{0}")]
    Unavailable(String),
    /// It was measured, but has no value this time: it divides by zero, say, or is a percentile of no samples.
    #[error("it has no value in this report")]
    Undefined,
}

impl Report {
    /// A metric's total, or why there is none. Unlike [`Report::get`], it tells a misspelt name from an unmeasured metric.
    pub fn try_get(&self, metric: &str) -> Result<Value, Absence> {
        let known = self.known_metrics.as_deref().unwrap_or_default();
        match self.total.metrics.get(metric) {
            Some(value) => value.ok_or_else(|| {
                let reason = self.unavailable(metric).or(self.total.unavailable.get(metric).map(String::as_str));
                reason.map_or(Absence::Undefined, |reason| Absence::Unavailable(reason.into()))
            }),
            None if known.iter().any(|name| name == metric) => Err(Absence::NotRequested),
            None => Err(Absence::Unknown { closest: text::closest(metric, known).cloned() }),
        }
    }

    /// The total of every metric that was asked for, in order.
    pub fn metrics(&self) -> impl Iterator<Item = Measurement<'_>> {
        measurements(&self.total)
    }

    /// How a metric's total was estimated, if it is not an exact count.
    pub fn estimate(&self, metric: &str) -> Option<Estimate> {
        self.total.estimated.get(metric).copied()
    }

    /// A histogram of all rows together, such as `wait_ns` or `slice_ns`.
    pub fn histogram(&self, name: &str) -> Option<&Distribution> {
        self.total.histograms.get(name)
    }

    /// Every histogram that was measured, with its name.
    pub fn histograms(&self) -> impl Iterator<Item = (&str, &Distribution)> {
        histograms(&self.total)
    }

    /// When the time that the report covers began.
    pub fn start(&self) -> SystemTime {
        self.start
    }

    /// Who kept whom waiting, starting with the victim that waited longest. None without
    /// [`Builder::delays`](crate::Builder::delays).
    pub fn delays(&self) -> Option<&[DelayRow]> {
        self.delays.as_deref()
    }

    /// What the kernel programs could not record. The figures that may be low because of it are marked as estimates.
    pub fn lost(&self) -> LossCounts {
        self.lost
    }

    /// What a reader of the report should know, in sentences.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }
}

impl Row {
    /// What the row describes: its ids, its cgroup, and the names of its unit, pod and container.
    pub fn label(&self) -> &Label {
        &self.label
    }

    /// The parent, start, end and arguments of the row's process. It is empty unless rows are processes.
    pub fn process(&self) -> &ProcessDetails {
        &self.process
    }

    /// Every metric that was asked for, in order.
    pub fn metrics(&self) -> impl Iterator<Item = Measurement<'_>> {
        measurements(&self.figures)
    }

    /// How a metric's value was estimated, if it is not an exact count.
    pub fn estimate(&self, metric: &str) -> Option<Estimate> {
        self.figures.estimated.get(metric).copied()
    }

    /// Why this row lacks a metric that other rows may have, as for `gc_count` in a process without a runtime.
    pub fn unavailable(&self, metric: &str) -> Option<&str> {
        self.figures.unavailable.get(metric).map(String::as_str)
    }

    /// One of the row's histograms, such as `wait_ns` or `slice_ns`.
    pub fn histogram(&self, name: &str) -> Option<&Distribution> {
        self.figures.histograms.get(name)
    }

    /// Every histogram that was measured, with its name.
    pub fn histograms(&self) -> impl Iterator<Item = (&str, &Distribution)> {
        histograms(&self.figures)
    }
}

fn measurements(figures: &Figures) -> impl Iterator<Item = Measurement<'_>> {
    figures.metrics.iter().map(|(name, &value)| Measurement {
        name,
        value,
        estimate: figures.estimated.get(name).copied(),
    })
}

fn histograms(figures: &Figures) -> impl Iterator<Item = (&str, &Distribution)> {
    figures.histograms.iter().map(|(&name, histogram)| (name, histogram))
}
