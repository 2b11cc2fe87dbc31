//! The sink of `serve --record-dir`, which keeps the latest intervals in a directory.

use std::time::Duration;

use super::{Cadence, Schedule, Sink};
use crate::model::Interval;
use crate::recording::Store;

pub struct Archive {
    store: Store,
    period: Duration,
    lost_intervals: u64,
    is_failing: bool,
}

impl Archive {
    /// `period` is the longest time between two snapshots.
    pub fn new(store: Store, period: Duration) -> Self {
        Self { store, period, lost_intervals: 0, is_failing: false }
    }
}

impl Sink for Archive {
    fn schedule(&self) -> Schedule {
        Schedule { cadence: Some(Cadence::every(self.period)), ..Schedule::default() }
    }

    /// If the disk is full, the intervals that do not fit are lost, and one warning is logged.
    fn write_interval(&mut self, interval: &Interval) {
        let error = self.store.append(interval).err();
        self.lost_intervals += u64::from(error.is_some());
        if let (false, Some(error)) = (std::mem::replace(&mut self.is_failing, error.is_some()), error) {
            log::warn!("cannot record in {}: {error}; each snapshot tries again", self.store.directory.display());
        }
    }

    fn end_run(&mut self, _exit_status: Option<u8>) {
        self.store.end_file();
    }

    fn lost_intervals(&self) -> Option<u64> {
        Some(self.lost_intervals)
    }
}
