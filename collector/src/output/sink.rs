//! Defines [`Sink`], the interface that every output implements.

use std::time::Duration;

use anyhow::Result;

use super::findings::Summary;
use crate::model::{Interval, Trace};
use crate::report::{DelayRow, Report, Reporter, Row};

/// Somewhere that measurements go. A sink takes intervals, or reports, or both.
pub trait Sink {
    /// What it asks of the timing of snapshots and reports.
    fn schedule(&self) -> Schedule {
        Schedule::default()
    }

    /// Takes each interval, before the report that covers it. A failure must not end the measurement, so it is
    /// logged, and counted in [`Sink::lost_intervals`].
    fn write_interval(&mut self, _interval: &Interval) {}

    /// Takes each piece of the trace, in order, before the interval that it ends in. A failure must not end the
    /// measurement.
    fn write_trace(&mut self, _trace: &Trace) {}

    /// Called after the last interval of a watch, or of each run of a command.
    fn end_run(&mut self, _exit_status: Option<u8>) {}

    /// Called once when no interval is left, before the last report.
    fn close(&mut self) {}

    /// Whether its reader has yet to take the previous report.
    fn is_backed_up(&self) -> bool {
        false
    }

    fn write_report(&mut self, _report: &LazyReport) -> Result<()> {
        Ok(())
    }

    /// How many intervals it could not store. None for a sink that stores none.
    fn lost_intervals(&self) -> Option<u64> {
        None
    }
}

pub type Sinks = Vec<Box<dyn Sink>>;

/// A sink's requirements on timing. By default it has none.
#[derive(Clone, Copy, Default)]
pub struct Schedule {
    /// When to take snapshots, unless the user's options decide that.
    pub cadence: Option<Cadence>,
    /// Intervals must not be ended early, as they otherwise are when many tasks exit.
    pub needs_equal_intervals: bool,
    /// It takes one report at the end, even with `-i`.
    pub reports_once: bool,
}

/// How often to take a snapshot.
#[derive(Clone, Copy)]
pub struct Cadence {
    pub period: Duration,
    /// At first the period is halved this many times, so that a short run has a time line too.
    pub halvings: u32,
}

impl Cadence {
    pub fn every(period: Duration) -> Self {
        Self { period, halvings: 0 }
    }
}

/// A report whose rows and delays are computed on demand, since together they take many times an interval's memory.
pub struct LazyReport<'a> {
    pub reporter: &'a Reporter,
    interval: &'a Interval,
    /// All of the report but its rows and delays.
    pub outline: Report,
}

impl<'a> LazyReport<'a> {
    pub fn new(reporter: &'a Reporter, interval: &'a Interval) -> Self {
        Self { reporter, interval, outline: reporter.outline(interval) }
    }

    pub fn rows(&self) -> impl Iterator<Item = Row> {
        self.reporter.rows(&self.outline, self.interval)
    }

    pub fn delays(&self) -> Option<impl Iterator<Item = DelayRow>> {
        self.reporter.delays(self.interval)
    }

    pub fn summary(&self) -> Summary {
        Summary::of(&self.outline, &self.reporter.grouped(self.interval), self.reporter.setup.delays)
    }

    /// The whole report, for a format that needs all rows at once.
    pub fn complete(&self) -> Report {
        Report { rows: self.rows().collect(), delays: self.delays().map(Iterator::collect), ..self.outline.clone() }
    }
}
