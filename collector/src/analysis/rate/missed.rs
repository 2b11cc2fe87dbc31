//! Keeps the clock times of the windows that missed the target, in a fixed amount of memory.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use crate::report::rate::{MissedStretch, MissedWindows};

pub const MOST_STRETCHES: usize = 100;

#[derive(Default)]
pub struct Misses {
    /// In the order in which they were measured.
    stretches: Vec<MissedStretch>,
    unlisted: u64,
    /// Whether the latest window missed.
    is_open: bool,
}

impl Misses {
    /// Takes a window that held the target, or was not measured.
    pub fn interrupt(&mut self) {
        self.is_open = false;
    }

    /// Takes a window that missed. It extends the previous stretch, unless a recording has a gap between the two.
    pub fn add(&mut self, time: Range<SystemTime>, duration_ns: u64, count: f64, target: f64) {
        let is_adjacent = |last: &&mut MissedStretch| {
            let apart = time.start.duration_since(last.end).unwrap_or_else(|error| error.duration());
            self.is_open && apart < Duration::from_nanos(duration_ns / 2)
        };
        if let Some(last) = self.stretches.last_mut().filter(is_adjacent) {
            (last.end, last.duration_ns) = (time.end, last.duration_ns.saturating_add(duration_ns));
            (last.windows, last.count) = (last.windows + 1, last.count + count);
            return;
        }
        if self.stretches.len() == MOST_STRETCHES {
            let shortfall = |at: &usize| self.stretches[*at].shortfall(target);
            let mildest = (0..MOST_STRETCHES).min_by(|a, b| shortfall(a).total_cmp(&shortfall(b))).unwrap_or(0);
            self.unlisted += self.stretches.remove(mildest).windows;
        }
        self.stretches.push(MissedStretch { start: time.start, end: time.end, duration_ns, windows: 1, count });
        self.is_open = true;
    }

    pub fn so_far(&self) -> MissedWindows {
        MissedWindows { stretches: self.stretches.clone(), unlisted: self.unlisted }
    }
}
