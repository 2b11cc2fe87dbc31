//! Estimates a ratio from pairs of runs that were made one after the other.
//!
//! What slows the machine for a while slows both runs of a round, and leaves their ratio alone. It spoils the rounds in
//! which it begins or ends, so the highest and the lowest quarter of the ratios are trimmed.

use super::statistics::{FEWEST_SAMPLES, student};
use crate::report::{MetricSeries, mean_and_variance};

/// The trimmed mean of the ratios' logarithms, with Tukey and McLaughlin's interval, all as ratios.
#[derive(Clone, Copy, Debug)]
pub struct PairedRatio {
    pub middle: f64,
    pub interval: [f64; 2],
}

impl PairedRatio {
    /// None with too few rounds, unless every value is above zero, and if all the ratios that are left are equal. That
    /// happens with small counts, and says nothing of their scatter.
    pub fn new(before: &MetricSeries, after: &MetricSeries, confidence: f64) -> Option<Self> {
        let logs = log_ratios(before, after).filter(|logs| logs.len() >= FEWEST_SAMPLES)?;
        let kept = Vec::from_iter(middle_rounds(&logs).into_iter().map(|round| logs[round]));
        let winsorised = Vec::from_iter(logs.iter().map(|log| log.clamp(kept[0], kept[kept.len() - 1])));
        let (count, kept_count) = (logs.len() as f64, kept.len() as f64);
        let variance = mean_and_variance(&winsorised).1? * (count - 1.0) / (kept_count * (kept_count - 1.0));
        let (mean, margin) = (mean_and_variance(&kept).0, student(confidence, kept.len() as u32 - 1) * variance.sqrt());
        (variance > 0.0).then(|| Self { middle: mean.exp(), interval: [mean - margin, mean + margin].map(f64::exp) })
    }
}

/// For each round, the logarithm of `after` over `before`.
pub fn log_ratios(before: &MetricSeries, after: &MetricSeries) -> Option<Vec<f64>> {
    let log = |value: &Option<f64>| value.filter(|value| *value > 0.0).map(f64::ln);
    before.values.iter().zip(&after.values).map(|(before, after)| Some(log(after)? - log(before)?)).collect()
}

/// The rounds that trimming leaves, from the lowest ratio to the highest.
pub fn middle_rounds(logs: &[f64]) -> Vec<usize> {
    let mut rounds = Vec::from_iter(0..logs.len());
    rounds.sort_by(|&a, &b| logs[a].total_cmp(&logs[b]));
    let trimmed = logs.len().saturating_sub(1) / 4;
    rounds[trimmed..logs.len() - trimmed].into()
}
