//! Compares the samples of two recordings. It finds each metric's change, where the time went and each gate's verdict,
//! and has no side effects.

mod blocking;
mod causes;
mod gate;
mod statistics;
#[cfg(test)]
mod tests;

use indexmap::IndexMap;
use serde::Serialize;

pub use self::blocking::Blocking;
use self::blocking::BlockingTimes;
pub use self::causes::{TimePart, TimeSplit};
pub use self::gate::{Gate, GateOutcome, Threshold};
pub use self::statistics::FEWEST_SAMPLES;
use self::statistics::Ratio;
use crate::model::{Counting, Host, Setup, Unit};
use crate::report::{MetricSamples, MetricSeries, mean_and_variance};

/// The probability that all of a diff's confidence intervals hold at once. If each of twenty had 95%, one
/// would usually be wrong.
pub const CONFIDENCE: f64 = 0.95;
/// A change is significant if its whole confidence interval lies beyond this. Machines drift by as much
/// between two recordings.
pub const LEAST_CHANGE: f64 = 0.01;

/// What a sample is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    Runs,
    /// Counts and times are per second.
    Intervals,
}

/// One of the two recordings.
pub struct Recorded {
    pub path: String,
    pub setup: Setup,
    pub command: Option<Vec<String>>,
    /// There is at least one sample.
    pub samples: MetricSamples,
    /// Whether a run of its command ended with a failure.
    pub has_failure: bool,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Diff {
    schema: u32,
    version: &'static str,
    pub before: Summary,
    pub after: Summary,
    pub basis: Basis,
    pub confidence: f64,
    pub metrics: IndexMap<String, Change>,
    pub time: Option<TimeSplit>,
    pub gates: Vec<Gate>,
    pub unavailable: IndexMap<String, String>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Summary {
    pub path: String,
    host: Host,
    pub command: Option<Vec<String>>,
    counters: Counting,
    user_only: bool,
    pub samples: usize,
}

#[derive(Debug, Serialize)]
pub struct Change {
    pub unit: Unit,
    pub per_second: bool,
    pub before: f64,
    pub after: f64,
    pub percent: Option<f64>,
    pub interval_percent: Option<[f64; 2]>,
    /// None with too few samples.
    pub significant: Option<bool>,
    pub estimated: bool,
    /// The number of samples on the side that has fewer.
    #[serde(skip)]
    samples: usize,
    #[serde(skip)]
    ratio: Option<Ratio>,
}

impl Change {
    fn new(before: &MetricSeries, after: &MetricSeries, confidence: f64) -> Self {
        let (old, new) = (before.present(), after.present());
        let (old_mean, new_mean) = (mean_and_variance(&old).0, mean_and_variance(&new).0);
        let ratio = Ratio::new(&old, &new, confidence);
        let percent = |ratio: f64| 100.0 * (ratio - 1.0);
        let lowest = if after.may_be_negative { f64::NEG_INFINITY } else { 0.0 };
        let least = LEAST_CHANGE.copysign(old_mean);
        Self {
            unit: after.unit.clone(),
            per_second: after.is_per_second,
            before: old_mean,
            after: new_mean,
            percent: (old_mean > 0.0).then(|| percent(new_mean / old_mean)),
            interval_percent: ratio
                .and_then(|ratio| ratio.interval())
                .map(|ends| ends.map(|end| percent(end.max(lowest)))),
            significant: ratio.map(|ratio| ratio.is_above(1.0 + least) || ratio.is_below(1.0 - least)),
            estimated: before.is_estimated || after.is_estimated,
            samples: old.len().min(new.len()),
            ratio,
        }
    }
}

pub fn compare(before: &Recorded, after: &Recorded, basis: Basis, limits: &[Threshold]) -> Diff {
    let (mut pairs, mut unavailable) = (Vec::new(), IndexMap::new());
    for name in before.samples.series.keys() {
        match (before.series(name), after.series(name)) {
            (Ok(old), Ok(new)) => pairs.push((name, old, new)),
            (Err(reason), Err(_)) => drop(unavailable.insert(name.clone(), reason.into())),
            (Err(reason), _) => drop(unavailable.insert(name.clone(), format!("before, {reason}"))),
            (_, Err(reason)) => drop(unavailable.insert(name.clone(), format!("after, {reason}"))),
        }
    }
    // Bonferroni's correction.
    let confidence = 1.0 - (1.0 - CONFIDENCE) / pairs.len() as f64;
    let metrics = pairs.into_iter().map(|(name, old, new)| (name.clone(), Change::new(old, new, confidence))).collect();
    let has_failure = before.has_failure || after.has_failure;
    let blocking = BlockingTimes::of(&before.samples, &after.samples);
    Diff {
        schema: 1,
        version: env!("CARGO_PKG_VERSION"),
        before: before.summary(),
        after: after.summary(),
        basis,
        confidence: CONFIDENCE,
        time: causes::split(&metrics, basis, before.setup.user_only || after.setup.user_only, blocking.as_ref()),
        gates: limits.iter().map(|limit| gate::check(limit, &metrics, &unavailable, has_failure)).collect(),
        metrics,
        unavailable,
        warnings: [mismatches(before, after), before.notes.clone(), after.notes.clone()].concat(),
    }
}

impl Recorded {
    /// A metric's values, or why it has none.
    fn series(&self, name: &str) -> Result<&MetricSeries, &str> {
        let series = self.samples.series.get(name).filter(|series| series.values.iter().any(Option::is_some));
        series.ok_or_else(|| self.samples.unavailable.get(name).map_or("no sample has a value", String::as_str))
    }

    fn summary(&self) -> Summary {
        Summary {
            path: self.path.clone(),
            host: self.setup.host.clone(),
            command: self.command.clone(),
            counters: self.samples.counting,
            user_only: self.setup.user_only,
            samples: self.samples.count(),
        }
    }
}

/// What differs between the recordings, other than what was measured.
fn mismatches(before: &Recorded, after: &Recorded) -> Vec<String> {
    let facts = |Recorded { setup, samples, .. }: &Recorded| {
        let mode = if setup.user_only { "user mode only" } else { "user and kernel mode" };
        [
            ("CPUs", setup.host.cpu_model.clone()),
            ("numbers of CPUs", setup.host.cpus.to_string()),
            ("kernels", setup.host.kernel.clone()),
            ("counter modes", format!("{:?}", samples.counting).to_lowercase()),
            ("counted modes", mode.into()),
            ("scopes", crate::text::word(&setup.scope.kind)),
            ("choices of -C", format!("{:?}", setup.scope.cpus)),
            ("probes", format!("{:?}", setup.probes)),
        ]
    };
    let differing = facts(before).into_iter().zip(facts(after)).filter(|(old, new)| old != new);
    let warning = |((what, old), (_, new))| {
        format!("The recordings come from different {what}, {old} before and {new} after, which may explain a change.")
    };
    differing.map(warning).collect()
}
