//! Makes sure that what a report has to say reaches the user, whatever its format and destination: the verdict, the
//! explanation, losses, notes, and why something that was asked for is absent. Each goes to stderr once, unless the user
//! sees it in the report.

use std::collections::HashSet;

use anyhow::Result;

use super::caveats::absences;
use super::file::Stream;
use super::table::Extras;
use super::{Destination, Format, LazyReport, Schedule, Sink, explanation, rate};
use crate::model::{Explanation, Interval, LossCounts, Trace};
use crate::report::{Explained, Report};

/// Wraps the sink of a format.
pub struct WithMessages {
    sink: Box<dyn Sink>,
    stream: Option<Stream>,
    format: Format,
    /// The metrics and histograms that the user asked for.
    asked: Extras,
    /// Whether the user meets the messages in the report itself.
    are_seen: bool,
    /// The messages so far, without their digits, so that one whose figures change is not said at every interval.
    said: HashSet<String>,
    lost: LossCounts,
    reports_with_losses: u64,
    /// Of all the reports, and how long they are in all. With `-i`, the last one alone would say little.
    explanation: Explanation,
    duration_ns: u64,
    is_closed: bool,
}

impl WithMessages {
    pub fn new(
        format: Format,
        out: Destination,
        extras: Extras,
        sink: impl FnOnce(Destination, Extras) -> Box<dyn Sink>,
    ) -> Self {
        let are_seen = match format {
            Format::Table | Format::Markdown => out.is_shown(),
            // These hold every message, and a line beside them would spoil the document.
            Format::Json | Format::Html => out.file.is_stderr,
            Format::Csv => false,
        };
        Self {
            stream: out.file.stream().cloned(),
            asked: extras.clone(),
            sink: sink(out, extras),
            format,
            are_seen,
            said: HashSet::new(),
            lost: LossCounts::default(),
            reports_with_losses: 0,
            explanation: Explanation::default(),
            duration_ns: 0,
            is_closed: false,
        }
    }

    /// What holds only once everything is measured.
    fn conclusions(&self, report: &Report) -> Vec<String> {
        let (mut lines, is_csv) = (Vec::new(), self.format == Format::Csv);
        if self.reports_with_losses > 1 {
            let (LossCounts { accounts, tasks, counter_reads }, reports) = (self.lost, self.reports_with_losses);
            lines.push(format!(
                "In all, {reports} reports lost {accounts} accounts, {tasks} tasks and {counter_reads} counter reads."
            ));
        }
        if is_csv && report.runs.is_some() {
            lines.push("CSV holds the sum of the runs; the other formats also show how they varied.".into());
        }
        if report.explanation.is_some() {
            lines.extend(explanation::sentences(&Explained::of(&self.explanation, self.duration_ns)));
            lines.extend(
                is_csv.then(|| "CSV has no place for the explanation; the other formats have all of it.".into()),
            );
        }
        if let Some(found) = &report.rate {
            if let (true, Some(mean), Some(min), Some(max)) = (is_csv, found.mean, found.min, found.max) {
                let [mean, min, max] = [mean, min, max].map(|value| rate::per_second(found, value));
                lines.push(format!("Rate of {}: mean {mean}, min {min}, max {max}.", found.metric));
            }
            lines.extend(found.notes.iter().cloned().chain(rate::verdict(found)));
            lines.extend(found.evidence.as_ref().map(|evidence| evidence.summary.clone()));
        }
        lines
    }
}

impl Sink for WithMessages {
    fn schedule(&self) -> Schedule {
        self.sink.schedule()
    }

    fn write_interval(&mut self, interval: &Interval) {
        self.explanation.extend(interval.explanation.clone());
        self.duration_ns = self.duration_ns.saturating_add(interval.duration_ns);
        self.sink.write_interval(interval);
    }

    fn write_trace(&mut self, trace: &Trace) {
        self.sink.write_trace(trace);
    }

    fn end_run(&mut self, exit_status: Option<u8>) {
        self.sink.end_run(exit_status);
    }

    fn is_backed_up(&self) -> bool {
        self.stream.as_ref().is_some_and(|stream| stream.backlog() > 0)
    }

    /// The last report may wait for its reader, and so need not be held in memory.
    fn close(&mut self) {
        self.is_closed = true;
        self.stream.iter().for_each(|stream| stream.defer(false));
        self.sink.close();
    }

    fn write_report(&mut self, report: &LazyReport) -> Result<()> {
        let (written, report) = (self.sink.write_report(report), &report.outline);
        self.lost.add(report.lost);
        self.reports_with_losses += u64::from(report.lost != LossCounts::default());
        let mut messages = [absences(report, &self.asked, &[]), report.notes.clone()].concat();
        let wording = |message: &String| message.replace(|c: char| c.is_ascii_digit(), "");
        messages.retain(|message| !self.said.contains(&wording(message)));
        self.said.extend(messages.iter().map(wording));
        if self.is_closed {
            messages.extend(self.conclusions(report));
        }
        if !self.are_seen || written.is_err() {
            messages.iter().for_each(|message| log::warn!("{}", super::human::printable(message)));
        }
        written
    }
}
