//! Computes one metric's change, and how certain that is.

use serde::Serialize;

use super::LEAST_CHANGE;
use super::paired::PairedRatio;
use super::statistics::Ratio;
use crate::model::Unit;
use crate::report::{MetricSeries, mean_and_variance};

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
    pub(super) samples: usize,
    #[serde(skip)]
    pub(super) ratio: Option<Estimate>,
}

/// What is known of the ratio of after to before.
#[derive(Clone, Copy, Debug)]
pub enum Estimate {
    OfMeans(Ratio),
    OfPairs(PairedRatio),
}

impl Estimate {
    /// Whether the whole interval lies above `ratio`.
    pub fn is_above(&self, ratio: f64) -> bool {
        match self {
            Self::OfMeans(means) => means.is_above(ratio),
            Self::OfPairs(pairs) => pairs.interval[0] > ratio,
        }
    }

    pub fn is_below(&self, ratio: f64) -> bool {
        match self {
            Self::OfMeans(means) => means.is_below(ratio),
            Self::OfPairs(pairs) => pairs.interval[1] < ratio,
        }
    }

    fn interval(&self) -> Option<[f64; 2]> {
        match self {
            Self::OfMeans(means) => means.interval(),
            Self::OfPairs(pairs) => Some(pairs.interval).filter(|[_, high]| high.is_finite()),
        }
    }
}

impl Change {
    /// The change is `paired` if there is that, and otherwise that of the means.
    pub fn new(before: &MetricSeries, after: &MetricSeries, paired: Option<PairedRatio>, confidence: f64) -> Self {
        let (old, new) = (before.present(), after.present());
        let (old_mean, new_mean) = (mean_and_variance(&old).0, mean_and_variance(&new).0);
        let ratio = paired.map(Estimate::OfPairs).or_else(|| Ratio::new(&old, &new, confidence).map(Estimate::OfMeans));
        let middle = paired.map(|paired| paired.middle).or((old_mean > 0.0).then(|| new_mean / old_mean));
        let percent = |ratio: f64| 100.0 * (ratio - 1.0);
        let lowest = if after.may_be_negative { f64::NEG_INFINITY } else { 0.0 };
        let least = LEAST_CHANGE.copysign(old_mean);
        Self {
            unit: after.unit.clone(),
            per_second: after.is_per_second,
            before: old_mean,
            after: new_mean,
            percent: middle.map(percent),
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
