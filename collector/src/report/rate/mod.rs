//! The result of a rate analysis, as a report shows it. Every rate is per second, and absent if there was
//! no complete window.

mod evidence;
mod missed;

use serde::Serialize;

pub use self::evidence::{Activity, Cause, Evidence, TimeBreakdown, TopCulprit, WindowSummary};
pub use self::missed::{MissedStretch, MissedWindows};
use crate::model::Unit;

#[derive(Clone, Debug, Serialize)]
pub struct Rate {
    pub metric: String,
    #[serde(skip)]
    pub unit: Unit,
    pub target: Option<f64>,
    pub window_ns: u64,
    pub samples: u64,
    /// Windows in which the metric had no value. They are not among the samples.
    pub unmeasured: u64,
    pub mean: Option<f64>,
    pub min: Option<f64>,
    pub p1: Option<f64>,
    pub p10: Option<f64>,
    pub p50: Option<f64>,
    pub p90: Option<f64>,
    pub p99: Option<f64>,
    pub max: Option<f64>,
    pub guarantee: Guarantee,
    /// None without a target, and when unmeasured windows leave it open.
    pub verdict: Option<Verdict>,
    /// The cause and the evidence are present only if the target was missed.
    pub cause: Option<Cause>,
    pub evidence: Option<Evidence>,
    /// None without a target.
    #[serde(flatten)]
    pub missed: Option<MissedWindows>,
    pub notes: Vec<String>,
    /// Bins of equal width, from the lowest rate to the highest.
    #[serde(skip)]
    pub bins: Vec<RateBin>,
    /// The rate over time: a point per window or, in a long run, per several.
    #[serde(skip)]
    pub series: Vec<Point>,
}

/// The rate that was reached in `percent` of the windows.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Guarantee {
    pub percent: f64,
    pub value: Option<f64>,
}

impl Guarantee {
    /// How many of the slowest windows a guarantee leaves out. With none, it is the minimum.
    pub fn spared_windows(percent: f64, windows: u64) -> u64 {
        // 100 - 99.9 is a little under 0.1.
        (windows as f64 * (100.0 - percent) / 100.0 + 1e-6) as u64
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Met,
    Bottleneck,
    Severe,
    TooShort,
}

impl Verdict {
    /// The share of the target that counts as meeting it.
    pub const MET: f64 = 0.95;
    const SEVERE: f64 = 0.75;
    pub const FEWEST_SAMPLES: u64 = 3;

    pub fn of(rate: f64, target: f64) -> Self {
        match rate / target {
            Self::MET.. => Self::Met,
            Self::SEVERE.. => Self::Bottleneck,
            _ => Self::Severe,
        }
    }

    pub fn is_miss(self) -> bool {
        matches!(self, Self::Bottleneck | Self::Severe)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct RateBin {
    pub lo: f64,
    pub hi: f64,
    pub windows: u64,
}

/// One window, or several in a row.
#[derive(Clone, Copy, Debug)]
pub struct Point {
    pub start: std::time::SystemTime,
    /// From the start of the first interval, warm-up included.
    pub start_ns: u64,
    pub duration_ns: u64,
    pub count: f64,
    /// The rate of its slowest window.
    pub min: f64,
}

impl Point {
    pub fn mean(self) -> f64 {
        1e9 * self.count / self.duration_ns as f64
    }

    pub fn join(self, next: Self) -> Self {
        Self {
            start: self.start,
            start_ns: self.start_ns,
            duration_ns: self.duration_ns.saturating_add(next.duration_ns),
            count: self.count + next.count,
            min: self.min.min(next.min),
        }
    }
}
