//! Carries intervals to the sinks, and sums them into reports. Live collections and recordings both pass through here.

mod cuts;
mod explanations;
pub mod live;
mod playback;
mod progress;
pub mod replay;
#[cfg(test)]
mod tests;
mod tracer;
pub mod watch;

use std::time::Duration;

use anyhow::Result;

use self::cuts::Cuts;
pub use self::playback::Playback;
pub use self::tracer::Tracer;
use crate::analysis::rate::{Goal, RateAnalysis};
use crate::error::refuse;
use crate::model::{Granularity, Interval, TaskIdentity};
use crate::output::{Cadence, LazyReport, ReaderLeft, Sinks};
use crate::report::rate::Rate;
use crate::report::{MetricSamples, Pending, Report, Reporter, View};

/// While a reader holds reports up, the next one keeps about this many rows of tasks that have ended.
const MOST_WAITING_ROWS: usize = 10_000;

pub struct Pipeline {
    reporter: Reporter,
    pub sinks: Sinks,
    /// How much time a report covers. None for one report at the end.
    every: Option<Duration>,
    cuts: Option<Cuts>,
    /// The length of the intervals, if they are all meant to have the same.
    interval_length: Option<Duration>,
    /// Whether a report is due, but the reader has yet to take the previous one.
    is_held_up: bool,
    /// What the next report will cover.
    pending: Pending,
    rate: Option<RateAnalysis>,
    /// The totals of each run, if the command is repeated.
    runs: Option<MetricSamples>,
    /// That of the session under way, if it has a trace.
    tracer: Option<Tracer>,
}

/// What decides the exit status once the last report is written.
pub struct Outcome {
    pub rate: Option<Box<Rate>>,
    pub has_lost_intervals: bool,
}

impl Pipeline {
    pub fn new(reporter: Reporter, sinks: Sinks, every: Option<Duration>, goal: Option<Goal>) -> Self {
        let mut pipeline = Self {
            reporter,
            sinks,
            every,
            cuts: every.map(Cuts::new),
            interval_length: None,
            is_held_up: false,
            pending: Pending::default(),
            rate: goal.map(RateAnalysis::new),
            runs: None,
            tracer: None,
        };
        pipeline.interval_length = pipeline.period();
        pipeline
    }

    /// Makes the last report show how the metrics varied from run to run.
    pub fn compare_runs(&mut self) -> Result<()> {
        self.runs = Some(MetricSamples::new(self.reporter.setup.clone(), &self.reporter.metrics)?);
        Ok(())
    }

    /// The totals of each run so far, if runs are compared.
    pub fn take_runs(&mut self) -> Option<MetricSamples> {
        self.runs.take()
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

    /// Declares that the intervals come from a recording, and have this length. An agent's have no fixed length.
    fn expect_recorded(&mut self, length: Option<Duration>) -> Result<()> {
        if let Some(length) = length.filter(|&length| self.period().is_some_and(|needed| needed < length)) {
            refuse!("the recorded intervals are {length:?} long; -i and --rate-window must be at least that");
        }
        self.interval_length = length;
        Ok(())
    }

    /// Takes the next interval, and writes a report if one is due.
    fn push(&mut self, interval: Interval) -> Result<()> {
        self.rate.iter_mut().for_each(|rate| rate.push(&interval, &self.reporter));
        let duration = Duration::from_nanos(interval.duration_ns);
        self.absorb(interval);
        let is_due = self.cuts.as_mut().is_some_and(|cuts| cuts.take(duration) || self.interval_length == self.every);
        if is_due || self.is_held_up { self.report() } else { Ok(()) }
    }

    /// Passes over time in which nothing was recorded. No report reaches across a cut that lies in it.
    fn skip(&mut self, gap: Duration) -> Result<()> {
        let Some(cuts) = &mut self.cuts else { return Ok(()) };
        cuts.pass(gap);
        if cuts.take(Duration::ZERO) { self.report() } else { Ok(()) }
    }

    /// Writes a report other than the last. If the reader is behind, its time goes to the next report instead.
    fn report(&mut self) -> Result<()> {
        self.is_held_up = self.sinks.iter().any(|sink| sink.is_backed_up());
        match if self.is_held_up || self.reports_once() { Ok(()) } else { self.emit(|_| {}) } {
            Err(error) if error.is::<ReaderLeft>() && self.rate.as_ref().is_some_and(|it| it.goal.target.is_some()) => {
                anyhow::bail!("the reader left before the verdict")
            }
            emitted => emitted,
        }
    }

    /// Takes the last interval of a collection, which may be partial. It writes no report.
    pub fn push_last(&mut self, last: Interval) {
        // Only intervals of a fixed length keep in step with the windows, so that the last one can fall short.
        let push = if self.interval_length.is_some() { RateAnalysis::push_last } else { RateAnalysis::push };
        if let Some(rate) = &mut self.rate {
            push(rate, &last, &self.reporter);
            rate.finish(&self.reporter);
        }
        self.absorb(last);
    }

    /// Ends a watch, or one run of a command.
    pub fn end_run(&mut self, exit_status: Option<u8>) {
        self.sinks.iter_mut().for_each(|sink| sink.end_run(exit_status));
        self.runs.iter_mut().for_each(|runs| runs.end(exit_status == Some(0)));
    }

    /// Completes the recording, if there is one.
    fn close(&mut self) {
        self.sinks.iter_mut().for_each(|sink| sink.close());
    }

    /// Writes the last report, which `amend` may add to. A closed pipe does not change the outcome.
    pub fn finish(&mut self, amend: impl FnOnce(&mut Report)) -> Result<Outcome> {
        self.close();
        self.emit(amend).or_else(|error| error.downcast::<ReaderLeft>().map(drop))?;
        let has_lost_intervals = self.sinks.iter().any(|sink| sink.lost_intervals() > Some(0));
        Ok(Outcome { rate: self.rate.as_ref().map(|rate| rate.rate().into()), has_lost_intervals })
    }

    /// Frees what the next report will not show. `alive` returns the tasks that may do more work.
    pub fn fold(&mut self, alive: impl FnOnce(Granularity) -> Vec<TaskIdentity>) {
        // A report of every row would grow for as long as its reader stalls.
        let bounded = (self.is_held_up && self.reporter.top.is_none()).then(|| {
            let Reporter { setup, by, metrics, .. } = &self.reporter;
            let view = View { by: *by, metrics: metrics.to_vec(), sort: "cpu_ns".into(), top: Some(MOST_WAITING_ROWS) };
            Reporter::new(setup.clone(), view).ok()
        });
        self.pending.fold(bounded.flatten().as_ref().unwrap_or(&self.reporter), alive);
    }

    /// Takes the next interval, with no report due.
    fn absorb(&mut self, interval: Interval) {
        self.sinks.iter_mut().for_each(|sink| sink.write_interval(&interval));
        self.runs.iter_mut().for_each(|runs| runs.extend(&interval));
        self.cuts.iter_mut().for_each(|cuts| cuts.pass(Duration::from_nanos(interval.duration_ns)));
        self.pending.add(&self.reporter, interval);
    }

    fn emit(&mut self, amend: impl FnOnce(&mut Report)) -> Result<()> {
        let Some(interval) = self.pending.take(&self.reporter) else { return Ok(()) };
        let mut report = LazyReport::new(&self.reporter, &interval);
        report.outline.rate = self.rate.as_ref().map(RateAnalysis::rate);
        report.outline.runs = self.runs.as_ref().and_then(MetricSamples::spread);
        amend(&mut report.outline);
        self.sinks.iter_mut().try_for_each(|sink| sink.write_report(&report))
    }
}
