//! Turns an interval into the report that every front end renders. This is a pure function, the same for live data and
//! for a recording.

mod culprits;
mod delays;
mod distribution;
mod document;
mod evaluator;
mod explanation;
mod extrapolation;
mod forks;
mod label;
pub mod names;
mod notes;
mod outliers;
mod outsiders;
mod pending;
mod probes;
mod process;
pub mod rate;
mod reporter;
pub mod rollup;
mod samples;
mod time_shares;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use indexmap::IndexMap;
use serde::Serialize;

pub use self::culprits::{Blame, Culprits};
pub use self::delays::{DelayRow, Relation, share_out};
pub use self::distribution::{Bin, Distribution};
pub use self::evaluator::Evaluator;
pub use self::explanation::{ChainRow, Explained, StepRow};
pub use self::extrapolation::{Basis, Observed};
pub use self::forks::join_forks;
pub use self::label::{Label, RowKind};
pub use self::notes::is_on_throttling;
pub use self::outliers::{LEAST_OUTLIER_SHARE, Outliers, far_from_median};
pub use self::pending::Pending;
pub use self::probes::cost_ns as probe_cost_ns;
pub use self::process::ProcessDetails;
pub use self::reporter::{Reporter, View};
pub use self::samples::{MetricSamples, MetricSeries, Runs, Spread, mean_and_variance};
pub use self::time_shares::{State, TimeShares};
use crate::formula::Metric;
use crate::model::{By, Counting, Host, LossCounts, ScopeInfo, Value};
use crate::report::rate::Rate;

/// The metrics of one stretch of time. It serialises to the JSON that the command prints, without `findings`.
#[derive(Clone, Debug)]
pub struct Report {
    pub(crate) host: Host,
    pub(crate) scope: ScopeInfo,
    pub(crate) by: By,
    pub(crate) counters: Counting,
    pub(crate) user_only: bool,
    pub(crate) start: SystemTime,
    pub(crate) duration_ns: u64,
    pub(crate) command: Option<Vec<String>>,
    pub(crate) exit_status: Option<u8>,
    pub(crate) runs: Option<Runs>,
    pub(crate) total: Figures,
    pub(crate) rows: Vec<Row>,
    pub(crate) delays: Option<Vec<DelayRow>>,
    pub(crate) explanation: Option<Explained>,
    pub(crate) rate: Option<Rate>,
    pub(crate) unavailable: BTreeMap<String, String>,
    pub(crate) lost: LossCounts,
    /// Whether some figure may be low because accounts or tasks were lost.
    pub(crate) has_lost_work: bool,
    /// Whether wait times may be low because the kernel ran some waits together with sleeps.
    pub(crate) has_untimed_waits: bool,
    pub(crate) notes: Vec<String>,
    /// The name, unit and help of each metric, in order.
    pub(crate) metrics: Arc<[Metric]>,
    /// The name of every metric that could have been asked for. Only the library keeps them.
    pub(crate) known_metrics: Option<Arc<[String]>>,
}

/// The work of one thread, process, cgroup or CPU, or of all that no other row shows.
#[derive(Clone, Debug, Serialize)]
pub struct Row {
    #[serde(flatten)]
    pub(crate) label: Label,
    #[serde(flatten)]
    pub(crate) process: ProcessDetails,
    #[serde(flatten)]
    pub(crate) figures: Figures,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Figures {
    pub metrics: IndexMap<Arc<str>, Option<Value>>,
    pub estimated: IndexMap<Arc<str>, Estimate>,
    pub histograms: IndexMap<&'static str, Distribution>,
    /// Why a metric that other rows have is absent from this one.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub unavailable: IndexMap<Arc<str>, String>,
    /// Present if the report has some of the set `sleep`.
    #[serde(skip)]
    pub time: Option<TimeShares>,
}

/// Why a figure is not an exact count.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Estimate {
    /// How it was estimated.
    pub how: EstimateKind,
    /// The share of the time on a CPU, the switches or the wait time that was measured, where that is known.
    pub coverage: Option<f64>,
}

/// How a figure was estimated, from the most reliable way to the least. If several apply, the least reliable is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EstimateKind {
    /// Credited at overflows or timer ticks.
    Sampled,
    /// Counted for part of the time, and scaled up.
    Scaled,
    /// Its events were counted at different times.
    Split,
    /// Some processes ran without the probes, some work was lost, or some waits could not be timed, so it may be too low.
    Partial,
    /// It is no larger than the error in the kernel's own count.
    Approximate,
}

impl Figures {
    pub fn get(&self, metric: &str) -> Option<Value> {
        *self.metrics.get(metric)?
    }
}

impl Report {
    /// A metric's total. It has none if it was not asked for, is [unavailable](Self::unavailable),
    /// or divides by zero.
    pub fn get(&self, metric: &str) -> Option<Value> {
        self.total.get(metric)
    }

    /// Whether a metric's total was sampled or scaled rather than counted, or may be too low because
    /// some processes ran without its probes or some work was lost.
    pub fn is_estimated(&self, metric: &str) -> bool {
        self.total.estimated.contains_key(metric)
    }

    /// Why a metric could not be measured.
    pub fn unavailable(&self, metric: &str) -> Option<&str> {
        self.unavailable.get(metric).map(String::as_str)
    }

    /// The wall time that the report covers.
    pub fn duration(&self) -> Duration {
        Duration::from_nanos(self.duration_ns)
    }

    /// The rows, with the most CPU time first. Work that is known to no row comes last, as `(other)`.
    pub fn rows(&self) -> &[Row] {
        &self.rows
    }
}

impl Row {
    /// The name of the thread, process, cgroup or CPU.
    pub fn name(&self) -> &str {
        &self.label.name
    }

    /// The thread's id, the process's id or the CPU's number, whichever the row is for. A cgroup
    /// and `(other)` have none.
    pub fn id(&self) -> Option<u32> {
        self.label.id()
    }

    /// A metric's value for this row.
    pub fn get(&self, metric: &str) -> Option<Value> {
        self.figures.get(metric)
    }
}
