//! Carries intervals to the sinks, and sums them into reports. Live collections and recordings both pass through here.

pub mod live;
pub mod replay;
pub mod watch;

use std::time::Duration;

use anyhow::Result;

use crate::analysis::rate::{Goal, RateAnalysis};
use crate::error::refuse;
use crate::model::{Granularity, Interval, TaskIdentity};
use crate::output::{Cadence, LazyReport, ReaderLeft, Sinks};
use crate::report::rate::Rate;
use crate::report::{MetricSamples, Pending, Report, Reporter};

pub struct Pipeline {
    reporter: Reporter,
    pub sinks: Sinks,
    /// How much time a report covers. None for one report at the end.
    every: Option<Duration>,
    /// The length of the intervals, if they come from a recording.
    recorded_period: Option<Duration>,
    /// What the next report will cover.
    pending: Pending,
    rate: Option<RateAnalysis>,
    /// The totals of each run, if the command is repeated.
    runs: Option<MetricSamples>,
}

/// What decides the exit status once the last report is written.
pub struct Outcome {
    pub rate: Option<Box<Rate>>,
    pub has_lost_intervals: bool,
}

impl Pipeline {
    pub fn new(reporter: Reporter, sinks: Sinks, every: Option<Duration>, goal: Option<Goal>) -> Self {
        let rate = goal.map(RateAnalysis::new);
        Self { reporter, sinks, every, recorded_period: None, pending: Pending::default(), rate, runs: None }
    }

    /// Makes the last report show how the metrics varied from run to run.
    pub fn compare_runs(&mut self) -> Result<()> {
        self.runs = Some(MetricSamples::new(self.reporter.setup.clone(), &self.reporter.metrics)?);
        Ok(())
    }

    /// How often reports and rate windows need a snapshot. None if only at the end.
    pub fn period(&self) -> Option<Duration> {
        let window = self.rate.as_ref().map(|rate| Duration::from_nanos(rate.goal.window_ns));
        self.every.into_iter().chain(window).min()
    }

    /// When to take snapshots. Among the sinks' cadences, a steady one wins over one that starts faster.
    fn cadence(&self) -> Option<Cadence> {
        let wishes = self.sinks.iter().filter_map(|sink| sink.schedule().cadence);
        self.period().map(Cadence::every).or(wishes.min_by_key(|cadence| (cadence.halvings, cadence.period)))
    }

    /// Whether one report at the end covers everything.
    fn reports_once(&self) -> bool {
        self.every.is_none() || self.sinks.iter().any(|sink| sink.schedule().reports_once)
    }

    /// Declares that the intervals come from a recording, and have this length.
    fn expect_period(&mut self, period: Duration) -> Result<()> {
        if self.period().is_some_and(|needed| needed < period) {
            refuse!("the recorded intervals are {period:?} long; -i and --rate-window must be at least that");
        }
        self.recorded_period = Some(period);
        Ok(())
    }

    /// Takes the next interval, and writes a report if one is due.
    fn push(&mut self, interval: Interval) -> Result<()> {
        self.rate.iter_mut().for_each(|rate| rate.push(&interval, &self.reporter));
        // Snapshots are never quite on time, so a report ends with the one nearest to its end.
        let slack_ns = interval.duration_ns / 2;
        self.absorb(interval);
        let covered = Duration::from_nanos(self.pending.duration_ns().saturating_add(slack_ns));
        let is_due =
            self.every.is_some_and(|every| covered >= every || self.recorded_period.or(self.period()) == Some(every));
        match if is_due && !self.reports_once() { self.emit(|_| {}) } else { Ok(()) } {
            Err(error) if error.is::<ReaderLeft>() && self.rate.as_ref().is_some_and(|it| it.goal.target.is_some()) => {
                anyhow::bail!("the reader left before the verdict")
            }
            emitted => emitted,
        }
    }

    /// Takes the last interval of a collection, which may be partial. It writes no report.
    pub fn push_last(&mut self, last: Interval) {
        self.rate.iter_mut().for_each(|rate| rate.push_last(&last, &self.reporter));
        self.absorb(last);
    }

    /// Ends a watch, or one run of a command.
    pub fn end_run(&mut self, exit_status: Option<u8>) {
        self.sinks.iter_mut().for_each(|sink| sink.end_run(exit_status));
        self.runs.iter_mut().for_each(|runs| runs.end(exit_status == Some(0)));
    }

    /// Writes the last report, which `amend` may add to. A closed pipe does not change the outcome.
    pub fn finish(&mut self, amend: impl FnOnce(&mut Report)) -> Result<Outcome> {
        self.emit(amend).or_else(|error| error.downcast::<ReaderLeft>().map(drop))?;
        let has_lost_intervals = self.sinks.iter().any(|sink| sink.lost_intervals() > Some(0));
        Ok(Outcome { rate: self.rate.as_ref().map(|rate| rate.rate().into()), has_lost_intervals })
    }

    /// Frees what the next report will not show. `alive` returns the tasks that may do more work.
    pub fn fold(&mut self, alive: impl FnOnce(Granularity) -> Vec<TaskIdentity>) {
        self.pending.fold(&self.reporter, alive);
    }

    /// Takes the next interval, with no report due.
    fn absorb(&mut self, interval: Interval) {
        self.sinks.iter_mut().for_each(|sink| sink.write_interval(&interval));
        self.runs.iter_mut().for_each(|runs| runs.extend(&interval));
        self.pending.add(&self.reporter, interval);
    }

    fn emit(&mut self, amend: impl FnOnce(&mut Report)) -> Result<()> {
        let Some(interval) = self.pending.take() else { return Ok(()) };
        let mut report = LazyReport::new(&self.reporter, &interval);
        report.outline.rate = self.rate.as_ref().map(RateAnalysis::rate);
        report.outline.runs = self.runs.as_ref().and_then(MetricSamples::spread);
        amend(&mut report.outline);
        self.sinks.iter_mut().try_for_each(|sink| sink.write_report(&report))
    }
}
