//! Finds the runs that lie far from the others.

use std::collections::BTreeSet;

use serde::{Serialize, Serializer};

use super::MetricSamples;

/// An outlier is this many standard deviations from the median, as estimated from the median absolute deviation.
const DEVIATIONS: f64 = 5.0;
const DEVIATION_PER_MAD: f64 = 1.4826;
/// And it differs from the median by this share, however steady the others are.
pub const LEAST_OUTLIER_SHARE: f64 = 0.1;
/// Fewer runs say too little about their scatter. Only the first is judged then, since there is reason to suspect it.
const FEWEST_RUNS: usize = 5;

#[derive(Clone, Debug, Default)]
pub struct Outliers {
    /// Their indices.
    pub runs: BTreeSet<usize>,
    /// If the first run is among them for being slow, its length as a multiple of the median.
    pub first_run_ratio: Option<f64>,
}

impl Outliers {
    /// The outliers in wall time, in CPU time, or in any of `metrics`.
    pub fn of<'a>(samples: &MetricSamples, metrics: impl IntoIterator<Item = &'a str>) -> Self {
        let far = |name: &str| {
            let values: Vec<_> = samples.series.get(name)?.values.iter().copied().collect::<Option<_>>()?;
            let median = median(&values).filter(|median| *median > 0.0)?;
            Some((far_from_median(&values, LEAST_OUTLIER_SHARE * median), values[0] / median))
        };
        let first_run_ratio = far("duration_ns").filter(|(far, ratio)| far.contains(&0) && *ratio > 1.0).map(|it| it.1);
        let all = ["duration_ns", "cpu_ns"].into_iter().chain(metrics).filter_map(far).flat_map(|(far, _)| far);
        let runs = all.filter(|_| samples.count() >= FEWEST_RUNS).chain(first_run_ratio.map(|_| 0)).collect();
        Self { runs, first_run_ratio }
    }

    /// Those other than a slow first run.
    pub fn others(&self) -> Vec<usize> {
        self.runs.iter().copied().skip(usize::from(self.first_run_ratio.is_some())).collect()
    }
}

/// The runs' numbers, from 1.
impl Serialize for Outliers {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.runs.iter().map(|index| index + 1))
    }
}

/// The indices of the values that lie far from their median, and at least `least_distance` from it.
pub fn far_from_median(values: &[f64], least_distance: f64) -> Vec<usize> {
    let middle = median(values).unwrap_or(0.0);
    let distances = Vec::from_iter(values.iter().map(|value| (value - middle).abs()));
    let limit = least_distance.max(DEVIATIONS * DEVIATION_PER_MAD * median(&distances).unwrap_or(0.0));
    (0..values.len()).filter(|&index| distances[index] > limit).collect()
}

fn median(values: &[f64]) -> Option<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    Some((sorted.get(values.len() / 2)? + sorted[(values.len() - 1) / 2]) / 2.0)
}
