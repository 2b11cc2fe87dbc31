//! Reads the intervals of a recording in any order.

use std::ops::Range;
use std::time::SystemTime;

use super::reader::changed_settings;
use super::record::{Record, Time};
use super::scan::Scanner;
use super::{Header, Recording, Window};
use crate::error::{Result, refuse};
use crate::model::{Interval, local_timestamp};

pub struct Index {
    recording: Recording,
    /// Each interval's time, and the index of its file.
    places: Vec<(Time, usize)>,
    /// What was skipped, in sentences.
    pub notes: Vec<String>,
    /// The scan of the latest read, and the interval that it comes to next.
    scan: Option<(Scanner, usize)>,
}

impl Index {
    /// Finds the intervals that a [`Reader`](super::Reader) with this `header` would read. It decompresses none.
    pub fn new(recording: Recording, window: Window, header: &Header) -> Result<Self> {
        let (mut scan, mut places, mut changed) = (Scanner::new(recording.clone()), Vec::new(), None);
        while let Some((time, agrees)) = scan.next(|record, decoder| match record {
            Record::Interval { time, .. } if window.contains(time.middle()) => {
                Some(Some((time, header.agrees_with(&decoder.header))))
            }
            _ => Some(None),
        })? {
            if !agrees {
                changed = Some(changed_settings(time.start()));
                break;
            }
            places.push((time, recording.files.len() - scan.files_left() - 1));
        }
        Ok(Self { recording, places, notes: scan.flaws.notes().into_iter().chain(changed).collect(), scan: None })
    }

    pub fn times(&self) -> impl Iterator<Item = Range<SystemTime>> {
        self.places.iter().map(|(time, _)| time.start()..time.end())
    }

    /// The interval with this index, and whether it was recorded with `--explain`.
    pub fn read(&mut self, index: usize) -> Result<(Interval, bool)> {
        let (wanted, file) = self.places[index];
        let mut scan = self.scan.take().filter(|(_, next)| *next == index).map(|(scan, _)| scan).unwrap_or_else(|| {
            let mut rest = self.recording.clone();
            rest.files.drain(..file);
            Scanner::new(rest)
        });
        let found = scan.next(|record, decoder| match record {
            Record::Interval { time, counts, .. } if time == wanted => {
                Some(Some(decoder.interval(time, counts).map(|interval| (interval, decoder.header.setup.explains))))
            }
            _ => Some(None),
        })?;
        self.scan = Some((scan, index + 1));
        let Some(found) = found.flatten() else {
            refuse!("the interval from {} is damaged, or its file has gone", local_timestamp(wanted.start()));
        };
        Ok(found)
    }
}
