//! Reads a time window of a recording: one header, and then its intervals and the ends of its runs.

use std::time::{Duration, SystemTime};

use super::continuity::Continuity;
use super::limits::MAX_STEPS;
use super::record::Record;
use super::scan::Scanner;
use super::{Header, Recording};
use crate::error::{Result, refuse};
use crate::model::{Interval, Step, local_timestamp};

/// A range of time. An interval is within it if its midpoint is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Window {
    pub from: Option<SystemTime>,
    pub to: Option<SystemTime>,
}

impl Window {
    pub(super) fn contains(self, time: SystemTime) -> bool {
        self.from.is_none_or(|from| from <= time) && self.to.is_none_or(|to| time < to)
    }
}

#[derive(Debug, PartialEq)]
pub enum Item {
    Interval(Box<Interval>),
    /// The end of a run. Every run with an interval in the window gets one, even if its end record was
    /// lost. A watch is one run.
    End {
        exit_status: Option<u8>,
        is_whole: bool,
    },
}

pub struct Reader {
    pub header: Header,
    scan: Scanner,
    window: Window,
    /// An item that has been read, but not yet returned.
    held: Option<Found>,
    run: Option<Run>,
    continuity: Continuity,
    /// The time from which the intervals have a header that is incompatible with the first.
    changed: Option<SystemTime>,
    /// Whether the latest interval was recorded with `--explain`. Files that were joined may differ in that.
    pub explains: bool,
    /// The steps of critical paths so far. A name that is longer than any thread's counts as several.
    steps: usize,
}

enum Found {
    /// With its header, if that is the first or disagrees with the first.
    Interval(u32, Box<Interval>, Option<Box<Header>>),
    End {
        run: u32,
        intervals: u64,
        exit_status: Option<u8>,
    },
}

struct Run {
    number: u32,
    intervals: u64,
}

impl Reader {
    pub fn open(recording: &Recording, window: Window) -> Result<Self> {
        let (mut scan, mut explains) = (Scanner::new(recording.clone()), false);
        while let Some(found) = find(&mut scan, window, None, &mut explains)? {
            if let Found::Interval(run, interval, Some(header)) = found {
                let held = Some(Found::Interval(run, interval, None));
                return Ok(Self {
                    header: *header,
                    scan,
                    window,
                    held,
                    run: None,
                    continuity: Continuity::default(),
                    changed: None,
                    explains,
                    steps: 0,
                });
            }
        }
        let (path, time) = (recording.name(), recording.extent(Window::default())?.time);
        if window == Window::default() {
            refuse!("{path} holds no intact interval. {}", scan.flaws.notes().join(" "));
        }
        let (start, end) = (local_timestamp(time.start), local_timestamp(time.end));
        refuse!("no interval of {path} lies in that stretch of time; it runs from {start} to {end}")
    }

    pub fn next(&mut self) -> Result<Option<Item>> {
        const LOST_END: Item = Item::End { exit_status: None, is_whole: false };
        loop {
            let found = match self.held.take() {
                None if self.changed.is_none() => {
                    find(&mut self.scan, self.window, Some(&self.header), &mut self.explains)?
                }
                held => held,
            };
            match found {
                None => return Ok(self.run.take().map(|_| LOST_END)),
                Some(Found::Interval(_, interval, Some(_))) => self.changed = Some(interval.start),
                Some(Found::Interval(number, ..)) if self.run.take_if(|run| run.number != number).is_some() => {
                    self.held = found;
                    return Ok(Some(LOST_END));
                }
                Some(Found::Interval(number, mut interval, None)) => {
                    self.limit_steps(&mut interval.explanation.critical_path);
                    if self.run.is_none() && self.header.command.is_some() {
                        self.continuity.pause();
                    }
                    self.continuity.add(&interval);
                    self.run.get_or_insert(Run { number, intervals: 0 }).intervals += 1;
                    return Ok(Some(Item::Interval(interval)));
                }
                Some(Found::End { run: number, intervals, exit_status }) => {
                    if let Some(run) = self.run.take_if(|run| run.number == number) {
                        return Ok(Some(Item::End { exit_status, is_whole: run.intervals == intervals }));
                    }
                }
            }
        }
    }

    fn limit_steps(&mut self, path: &mut Vec<Step>) {
        let size = |Step { group, .. }: &Step| 1 + (group.name.len() + group.process.len()) / 128;
        self.steps = self.steps.saturating_add(path.iter().map(size).sum());
        if self.steps > MAX_STEPS {
            *path = Vec::new();
        }
    }

    /// The start of the window's first interval that has an explanation, and whether its other settings are those of the
    /// first interval. It takes a pass over the files, but decompresses no interval.
    pub fn first_explained(&self, recording: &Recording) -> Result<Option<(SystemTime, bool)>> {
        let mut agrees = true;
        Scanner::new(recording.clone()).next(|record, decoder| match record {
            Record::Interval { time, .. } if self.window.contains(time.middle()) => {
                agrees &= self.header.agrees_with(&decoder.header);
                Some(decoder.header.setup.explains.then(|| (time.start(), agrees)))
            }
            _ => Some(None),
        })
    }

    /// The time that nothing was recorded before the latest interval, if there was such a gap.
    pub fn last_gap(&self) -> Option<Duration> {
        self.continuity.last_gap
    }

    /// What has been skipped so far, in sentences.
    pub fn notes(&self) -> Vec<String> {
        let changed = self.changed.map(changed_settings);
        let steps = (self.steps > MAX_STEPS)
            .then(|| "The critical paths are too long to join; choose fewer runs with --from and --to.".into());
        self.scan.flaws.notes().into_iter().chain(self.continuity.notes()).chain(changed).chain(steps).collect()
    }
}

pub(super) fn changed_settings(time: SystemTime) -> String {
    let time = local_timestamp(time);
    format!("Stopped at {time}, where the recording goes on with other settings; --from {time} reads the rest.")
}

/// Sets `explains` if it finds an interval.
fn find(scan: &mut Scanner, window: Window, first: Option<&Header>, explains: &mut bool) -> Result<Option<Found>> {
    scan.next(|record, decoder| {
        Some(match record {
            Record::Interval { run, time, counts } if window.contains(time.middle()) => {
                let (interval, header) = (decoder.interval(time, counts)?, &decoder.header);
                *explains = header.setup.explains;
                let is_new = first.is_none_or(|first| !first.agrees_with(header));
                Some(Found::Interval(run, interval.into(), is_new.then(|| header.clone().into())))
            }
            Record::End { run, intervals, exit_status } => Some(Found::End { run, intervals, exit_status }),
            _ => None,
        })
    })
}
