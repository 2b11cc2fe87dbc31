//! Intervals in, rendered reports out. Live collections and recordings both end here.

use std::time::Duration;

use anyhow::Result;

use super::args::{Format, ReportArgs};
use super::measure::Cadence;
use super::output::{Output, ReaderLeft};
use super::{rate, say, status};
use crate::analysis::rate::RateAnalysis;
use crate::collect::Session;
use crate::error::refuse;
use crate::model::{Granularity, Interval, ScopeKind, TaskIdentity};
use crate::output::html::{self, Timeline};
use crate::output::table::{self, Extras};
use crate::output::{self, csv};
use crate::report::{Pending, Report, Reporter};

pub struct Pipeline {
    reporter: Reporter,
    format: Format,
    extras: Extras,
    output: Output,
    /// How much time a report covers. None for one report at the end.
    every: Option<Duration>,
    /// The length of the intervals, where that is a recording's and not ours to choose.
    recorded_period: Option<Duration>,
    /// What the next report will cover.
    pending: Pending,
    is_first: bool,
    /// A page is one report at the end, and `every` is the step of its time line.
    timeline: Timeline,
    judge: Option<RateAnalysis>,
    /// Reports go to a file, so nobody would see why the exit status is what it is.
    says_verdict: bool,
}

impl Pipeline {
    pub fn new(
        reporter: Reporter,
        args: &ReportArgs,
        extras: Extras,
        output: Output,
        every: Option<Duration>,
    ) -> Result<Self> {
        args.rate.check_interval(every)?;
        let (judge, says_verdict) = (args.rate.goal(&reporter.metrics)?.map(RateAnalysis::new), args.output.is_some());
        Ok(Self {
            reporter,
            format: args.format,
            extras,
            output,
            every,
            recorded_period: None,
            pending: Pending::default(),
            is_first: true,
            timeline: Timeline::new(every.unwrap_or_default()),
            judge,
            says_verdict,
        })
    }

    /// Fails if a live collection cannot give what is to be judged.
    pub fn check(&self, session: &mut Session) -> Result<()> {
        Ok(self.judge.iter().try_for_each(|judge| rate::check_measurable(&judge.goal.metric, session))?)
    }

    /// How often a live collection must take a snapshot. None if only at the end.
    pub fn period(&self) -> Option<Duration> {
        let window = self.judge.as_ref().map(|judge| Duration::from_nanos(judge.goal.window_ns));
        self.every.into_iter().chain(window).min()
    }

    /// The intervals will be those of a recording, of this length.
    pub fn replay(&mut self, period: Duration) -> Result<()> {
        if self.period().is_some_and(|needed| needed < period) {
            refuse!("the recorded intervals are {period:?} long; -i and --rate-window must be at least that");
        }
        self.recorded_period = Some(period);
        Ok(())
    }

    /// When to take snapshots, if others need them every `period`. A page's time line needs some in any case.
    pub fn cadence(&self, period: Option<Duration>) -> Option<Cadence> {
        let halvings = if self.reporter.setup.scope.kind == ScopeKind::Command { 4 } else { 2 };
        let for_page = (self.format == Format::Html).then_some(Cadence { period: Duration::from_secs(1), halvings });
        period.map(|period| Cadence { period, halvings: 0 }).or(for_page)
    }

    /// Takes the next interval, and writes a report if one is due.
    pub fn push(&mut self, interval: Interval) -> Result<()> {
        self.judge.iter_mut().for_each(|judge| judge.push(&interval, &self.reporter));
        // Snapshots are never quite on time, so a report ends with the one nearest to its end.
        let slack_ns = interval.duration_ns / 2;
        self.absorb(interval);
        let covered = Duration::from_nanos(self.pending.duration_ns().saturating_add(slack_ns));
        let is_due =
            self.every.is_some_and(|every| covered >= every || self.recorded_period.or(self.period()) == Some(every));
        match if is_due && self.format != Format::Html { self.emit(|_| {}) } else { Ok(()) } {
            Err(error)
                if error.is::<ReaderLeft>() && self.judge.as_ref().is_some_and(|it| it.goal.target.is_some()) =>
            {
                anyhow::bail!("the reader left before the verdict")
            }
            emitted => emitted,
        }
    }

    /// Takes the last interval, which may be partial, and writes the last report. `amend` may add to it.
    /// Gives the exit status, which a reader who has left makes no difference to.
    pub fn finish(&mut self, last: Interval, amend: impl FnOnce(&mut Report)) -> Result<u8> {
        self.judge.iter_mut().for_each(|judge| judge.push_last(&last, &self.reporter));
        self.absorb(last);
        self.emit(amend).or_else(|error| error.downcast::<ReaderLeft>().map(drop))?;
        let Some(rate) = self.judge.as_ref().map(RateAnalysis::rate) else { return Ok(status::DONE) };
        if let Some(verdict) = output::rate::verdict(&rate).filter(|_| self.says_verdict) {
            say(&verdict);
        }
        Ok(rate::exit_status(&rate))
    }

    /// Takes the next interval, with no report due.
    pub fn absorb(&mut self, interval: Interval) {
        if self.format == Format::Html {
            self.timeline.push(&interval, self.reporter.by);
        }
        self.pending.add(&self.reporter, interval);
    }

    /// Lets go of what the next report will not show. `alive` gives those who may do more work.
    pub fn fold(&mut self, alive: impl FnOnce(Granularity) -> Vec<TaskIdentity>) {
        self.pending.fold(&self.reporter, alive);
    }

    fn emit(&mut self, amend: impl FnOnce(&mut Report)) -> Result<()> {
        let (reporter, Some(interval)) = (&self.reporter, self.pending.take()) else { return Ok(()) };
        let is_streamed = matches!(self.format, Format::Json | Format::Csv);
        let mut report = if is_streamed { reporter.outline(&interval) } else { reporter.report(&interval) };
        report.rate = self.judge.as_ref().map(RateAnalysis::rate);
        amend(&mut report);
        let is_first = std::mem::take(&mut self.is_first);
        let (output, rows) = (&mut self.output, || reporter.rows(&report, &interval));
        match self.format {
            Format::Table if is_first && report.command.is_none() => {
                output.write(&table::render(&report, &self.extras))
            }
            Format::Table => output.write(&format!("\n{}", table::render(&report, &self.extras))),
            Format::Json => {
                output.stream(|out| output::write_json(&report.document(rows(), reporter.delays(&interval)), out))
            }
            Format::Csv => output.stream(|out| csv::write(&report, rows(), is_first, out)),
            Format::Html => output.write(&html::render(&report, &self.extras, &self.timeline, reporter)),
        }
    }
}
