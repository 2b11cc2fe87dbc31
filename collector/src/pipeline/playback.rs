//! Cuts a recording into the frames that `top` steps through, and reads any of them.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::cuts::Cuts;
use super::explanations::{Explanations, Provenance};
use crate::model::{Interval, Setup};
use crate::recording::{Index, Narrowing, SHORTEST_GAP};

pub struct Playback {
    index: Index,
    narrowing: Narrowing,
    /// There is at least one.
    pub frames: Vec<Frame>,
}

/// Recorded intervals in a row.
pub struct Frame {
    pub intervals: Range<usize>,
    pub time: Range<SystemTime>,
}

impl Playback {
    /// A frame is one interval, or with `every` what one report of that length covers.
    pub(super) fn new(index: Index, narrowing: Narrowing, every: Option<Duration>) -> Self {
        let (mut frames, mut cuts, mut is_open) = (Vec::<Frame>::new(), every.map(Cuts::new), false);
        for (number, time) in index.times().enumerate() {
            let length = time.end.duration_since(time.start).unwrap_or_default();
            let gap = frames.last().and_then(|last| time.start.duration_since(last.time.end).ok());
            if let Some((cuts, gap)) = cuts.as_mut().zip(gap.filter(|&gap| gap >= SHORTEST_GAP)) {
                cuts.pass(gap);
                is_open &= !cuts.take(Duration::ZERO);
            }
            match frames.last_mut().filter(|_| is_open) {
                Some(last) => (last.intervals.end, last.time.end) = (number + 1, time.end),
                None => frames.push(Frame { intervals: number..number + 1, time }),
            }
            is_open = cuts.as_mut().is_some_and(|cuts| {
                cuts.pass(length);
                !cuts.take(length)
            });
        }
        Self { index, narrowing, frames }
    }

    pub fn notes(&self) -> &[String] {
        &self.index.notes
    }

    /// From the start of the first frame to the end of the last.
    pub fn extent(&self) -> Range<SystemTime> {
        self.frames[0].time.start..self.frames[self.frames.len() - 1].time.end
    }

    /// The frame that holds `time`, or else the next one, or the last.
    pub fn frame_at(&self, time: SystemTime) -> usize {
        // Times are shown to the millisecond, and one that is typed as shown must find its frame.
        let found = self.frames.iter().position(|frame| frame.time.end > time + Duration::from_millis(1));
        found.unwrap_or(self.frames.len() - 1)
    }

    /// Reads a frame, and makes `setup` say whether it can be explained.
    pub fn read(&mut self, frame: usize, setup: &mut Setup) -> Result<Interval> {
        let (mut sum, mut explanations) = (None::<Interval>, Explanations::default());
        for number in self.frames[frame].intervals.clone() {
            let (mut interval, is_explained) = self.index.read(number)?;
            let is_narrowed = is_explained && self.narrowing.removes_work(&interval);
            self.narrowing.apply(&mut interval);
            explanations.admit(&mut interval, Provenance { is_explained, is_narrowed, ends_whole_run: false }, setup);
            match &mut sum {
                Some(sum) => sum.extend(interval),
                None => sum = Some(interval),
            }
        }
        Ok(sum.expect("a frame has an interval"))
    }
}
