//! Plays a recording: into a pipeline for `report`, into samples for `diff`, or into frames for `top`.

use std::time::Duration;

use anyhow::Result;

use super::explanations::{Explanations, Provenance};
use super::{Outcome, Pipeline, Playback};
use crate::analysis::diff::Recorded;
use crate::error::refuse;
use crate::formula::Metric;
use crate::model::{Explanation, Interval, local_timestamp};
use crate::recording::{Header, Index, Item, Narrowing, Reader, Recording, Window};
use crate::report::MetricSamples;

/// Recorded intervals are joined until the shorter recording has about this many samples. Long samples depend less on
/// their neighbours.
const SAMPLES: u64 = 20;

/// A recording that is open for reading, cut to a window of time and a part of its scope.
pub struct Replay {
    pub recording: Recording,
    pub window: Window,
    /// It describes what is left after narrowing.
    pub header: Header,
    reader: Reader,
    narrowing: Narrowing,
}

impl Replay {
    pub fn open(recording: Recording, window: Window) -> Result<Self> {
        let reader = Reader::open(&recording, window)?;
        Ok(Self { recording, window, header: reader.header.clone(), reader, narrowing: Narrowing::Nothing })
    }

    pub fn narrow(&mut self, narrowing: Narrowing) -> Result<()> {
        narrowing.describe(&mut self.header)?;
        self.narrowing = narrowing;
        Ok(())
    }

    /// Makes the header say that the recording explains if any part of the window does, and not only its start.
    pub fn look_for_explanation(&mut self) -> Result<()> {
        match self.reader.first_explained(&self.recording)? {
            Some((time, false)) => refuse!(
                "this recording was made with --explain only from {0} on, and with other settings before; add --from {0}",
                local_timestamp(time)
            ),
            found => self.header.setup.explains = found.is_some(),
        }
        Ok(())
    }

    /// Writes every report. The notes on what was skipped go into the last one.
    pub fn report(mut self, mut pipeline: Pipeline) -> Result<Outcome> {
        let command = self.header.command.clone().filter(|_| pipeline.reports_once());
        if command.is_some() && self.header.is_repeated() {
            pipeline.compare_runs()?;
        }
        pipeline.expect_recorded(self.header.interval_ns.map(Duration::from_nanos))?;
        // Each interval is held back, with any end record after it, until the next arrives, since the last one is
        // treated differently.
        let (mut held, mut end, mut is_found) = (None::<(Interval, Provenance)>, None, false);
        let (mut longest, mut explanations) = (Duration::ZERO, Explanations::default());
        while let Some(item) = self.reader.next()? {
            match item {
                Item::Interval(mut interval) => {
                    let is_explained = self.reader.explains;
                    let is_narrowed = is_explained && self.narrowing.removes_work(&interval);
                    let provenance = Provenance { is_explained, is_narrowed, ends_whole_run: false };
                    is_found |= self.narrowing.apply(&mut interval);
                    longest = longest.max(Duration::from_nanos(interval.duration_ns));
                    if let Some((mut interval, provenance)) = held.replace((*interval, provenance)) {
                        explanations.admit(&mut interval, provenance, &mut pipeline.reporter.setup);
                        pipeline.push(interval)?;
                    }
                    end.take().into_iter().for_each(|exit_status| pipeline.end_run(exit_status));
                    self.reader.last_gap().map(|gap| pipeline.skip(gap)).transpose()?;
                    // A recording does not say which tasks have exited. Those in the next interval have not.
                    pipeline.fold(|_| {
                        held.iter().flat_map(|(next, _)| next.entries.values()).map(|it| it.task.clone()).collect()
                    });
                }
                Item::End { exit_status, is_whole } => {
                    let is_whole = is_whole && command.is_some();
                    held.iter_mut().for_each(|(_, provenance)| provenance.ends_whole_run = is_whole);
                    end = Some(exit_status.filter(|_| is_whole));
                }
            }
        }
        let mut notes = self.reader.notes();
        if self.header.interval_ns.is_none() && pipeline.every.is_some_and(|every| longest > every + every / 2) {
            notes.push(format!("Recorded intervals are up to {longest:.1?} long, so some reports cover more than -i."));
        }
        let Some((mut last, provenance)) = held.filter(|_| is_found) else {
            notes.iter().for_each(|note| log::warn!("{note}"));
            refuse!("nothing in the recording lies in that scope; report without it to see what there is");
        };
        let exit_status = end.flatten();
        explanations.admit(&mut last, provenance, &mut pipeline.reporter.setup);
        notes.extend(explanations.notes());
        pipeline.push_last(last);
        pipeline.end_run(exit_status);
        pipeline.finish(|report| {
            (report.command, report.exit_status) = (command, exit_status);
            report.notes.extend(notes);
        })
    }

    /// Cuts the recording into frames of `every`, or else of one interval.
    pub fn playback(self, every: Option<Duration>) -> Result<Playback> {
        let (name, index) = (self.recording.name(), Index::new(self.recording, self.window, &self.reader.header)?);
        let playback = Playback::new(index, self.narrowing, every);
        if playback.frames.is_empty() {
            refuse!("{name} was changed while it was read; try again");
        }
        Ok(playback)
    }

    /// Cuts the recording into samples of `sample_ns`, or else takes each run as a sample.
    pub fn sample(mut self, metrics: &[Metric], sample_ns: Option<u64>) -> Result<Recorded> {
        let (path, header) = (self.recording.name(), self.header);
        let mut samples = MetricSamples::new(header.setup.clone(), metrics)?;
        let (mut is_found, mut has_failure, mut left_out) = (false, false, 0);
        while let Some(item) = self.reader.next()? {
            match (item, sample_ns) {
                (Item::Interval(mut interval), sample_ns) => {
                    is_found |= self.narrowing.apply(&mut interval);
                    interval.explanation = Explanation::default();
                    samples.extend(&interval);
                    if sample_ns.is_some_and(|ns| samples.pending_ns().saturating_add(interval.duration_ns / 2) >= ns) {
                        samples.end(true);
                    }
                }
                (Item::End { .. }, Some(sample_ns)) => samples.end(samples.pending_ns() > sample_ns / 2),
                (Item::End { exit_status, is_whole }, None) => {
                    let has_failed = exit_status.is_some_and(|status| status != 0);
                    let is_sound = is_whole && !(has_failed && header.is_repeated());
                    samples.end(is_sound);
                    (has_failure, left_out) = (has_failure || has_failed, left_out + usize::from(!is_sound));
                }
            }
        }
        match sample_ns {
            _ if !is_found => refuse!("nothing in {path} lies in that scope; `slicestat report` shows what there is"),
            None if samples.count() == 0 => refuse!("{path} holds no whole run that succeeded; record it again"),
            Some(_) if samples.count() == 0 => {
                refuse!("{path} is shorter than the other's intervals; record for longer")
            }
            Some(_) => samples.make_per_second(metrics.iter().filter(|metric| metric.is_counter())),
            None => {}
        }
        let mut notes = self.reader.notes();
        notes.extend(has_failure.then(|| format!("The command failed in {path}.")));
        notes.extend(
            (left_out > 0).then(|| format!("Runs of {path} that failed or are not whole are left out: {left_out}.")),
        );
        let stretch = (self.window != Window::default()).then(|| self.recording.extent(self.window)).transpose()?;
        let (path, stretch) = (Some(path), stretch.map(|extent| extent.time));
        Ok(Recorded { path, stretch, setup: header.setup, command: header.command, samples, has_failure, notes })
    }
}

/// Chooses one length of sample for both recordings, since a peak or a percentile depends on it.
pub fn sample_ns(sources: [&Replay; 2]) -> Result<u64> {
    let (mut longest_interval_ns, mut shortest_ns) = (0, u64::MAX);
    for source in sources {
        let extent = source.recording.extent(source.window)?;
        longest_interval_ns = longest_interval_ns.max(extent.duration_ns / extent.intervals);
        shortest_ns = shortest_ns.min(extent.duration_ns);
    }
    Ok(longest_interval_ns.max(shortest_ns / SAMPLES))
}
