//! When a rate missed its target.

use std::time::SystemTime;

use serde::ser::SerializeStruct as _;
use serde::{Serialize, Serializer};

use crate::model::timestamp;

#[derive(Clone, Debug, Serialize)]
pub struct MissedWindows {
    /// In the order in which they were measured.
    #[serde(rename = "missed_windows")]
    pub stretches: Vec<MissedStretch>,
    /// The windows of the stretches that were dropped to keep the list short, which were the mildest.
    #[serde(rename = "missed_windows_unlisted")]
    pub unlisted: u64,
}

/// One window that missed, or several in a row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MissedStretch {
    pub start: SystemTime,
    pub end: SystemTime,
    /// The time that was measured. It is less than that from start to end if a window lies across a recording's gap.
    pub duration_ns: u64,
    pub windows: u64,
    pub count: f64,
}

impl MissedWindows {
    /// The `most` stretches that fell shortest of the target, in order, and how many other windows missed.
    pub fn worst(&self, most: usize, target: f64) -> (Vec<MissedStretch>, u64) {
        let mut worst = self.stretches.clone();
        worst.sort_by(|a, b| b.shortfall(target).total_cmp(&a.shortfall(target)));
        let others: u64 = worst.drain(most.min(worst.len())..).map(|stretch| stretch.windows).sum();
        worst.sort_by_key(|stretch| stretch.start);
        (worst, self.unlisted + others)
    }
}

impl MissedStretch {
    pub fn rate(&self) -> f64 {
        1e9 * self.count / self.duration_ns as f64
    }

    /// By how much its count fell short.
    pub fn shortfall(&self, target: f64) -> f64 {
        target * self.duration_ns as f64 / 1e9 - self.count
    }
}

impl Serialize for MissedStretch {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_struct("MissedStretch", 5)?;
        object.serialize_field("start", &timestamp(self.start))?;
        object.serialize_field("end", &timestamp(self.end))?;
        object.serialize_field("duration_ns", &self.duration_ns)?;
        object.serialize_field("windows", &self.windows)?;
        object.serialize_field("rate", &self.rate())?;
        object.end()
    }
}
