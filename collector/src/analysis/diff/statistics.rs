//! Computes a confidence interval for the ratio of the means of two lists of samples.

use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::report::mean_and_variance;

/// With fewer samples on either side there is no confidence interval.
pub const FEWEST_SAMPLES: usize = 3;
/// The cap on autocorrelation. A higher estimate from a short list is mostly chance.
const MOST_CORRELATION: f64 = 0.8;

#[derive(Clone, Copy, Debug)]
struct Mean {
    value: f64,
    /// The square of its standard error.
    variance: f64,
    freedom: f64,
}

impl Mean {
    /// Noise comes in bursts, so neighbouring samples are correlated. The effective sample size is reduced to match.
    fn of(samples: &[f64]) -> Option<Self> {
        let (value, variance) = (samples.len() >= FEWEST_SAMPLES).then(|| mean_and_variance(samples))?;
        let (count, variance) = (samples.len() as f64, variance?);
        let products: f64 = samples.windows(2).map(|pair| (pair[0] - value) * (pair[1] - value)).sum();
        let correlation = if variance > 0.0 { products / (variance * (count - 1.0)) } else { 0.0 };
        let correlation = correlation.clamp(0.0, MOST_CORRELATION);
        let worth = count * (1.0 - correlation) / (1.0 + correlation);
        Some(Self { value, variance: variance / worth, freedom: count - 1.0 })
    }
}

/// Fieller's interval for the ratio of two means, with Welch's degrees of freedom.
#[derive(Clone, Copy, Debug)]
pub struct Ratio {
    before: Mean,
    after: Mean,
    t: f64,
}

impl Ratio {
    pub fn new(before: &[f64], after: &[f64], confidence: f64) -> Option<Self> {
        let (before, after) = (Mean::of(before)?, Mean::of(after)?);
        let scale = if before.value > 0.0 { (after.value / before.value).powi(2) } else { 1.0 };
        let (a, b) = (scale * before.variance, after.variance);
        let freedom = (a + b).powi(2) / (a * a / before.freedom + b * b / after.freedom);
        // With zero variance `freedom` is NaN, but then its value does not matter.
        let t = student(confidence, freedom.max(before.freedom.min(after.freedom)).min(1000.0) as u32);
        Some(Self { before, after, t })
    }

    /// Whether the whole interval lies above `ratio`. This works even if the interval has no upper bound.
    pub fn is_above(&self, ratio: f64) -> bool {
        self.after.value - ratio * self.before.value > self.margin(ratio)
    }

    pub fn is_below(&self, ratio: f64) -> bool {
        self.after.value - ratio * self.before.value < -self.margin(ratio)
    }

    fn margin(&self, ratio: f64) -> f64 {
        self.t * (self.after.variance + ratio * ratio * self.before.variance).sqrt()
    }

    /// None if the earlier mean is not significantly above zero.
    pub fn interval(&self) -> Option<[f64; 2]> {
        let (a, b) = (self.before.value, self.after.value);
        let [error_a, error_b] = [self.before, self.after].map(|mean| self.t * self.t * mean.variance);
        let reach = (error_b * (a * a - error_a) + error_a * b * b).sqrt();
        let ends = [a * b - reach, a * b + reach].map(|end| end / (a * a - error_a));
        (a > 0.0 && a * a > error_a && ends.iter().all(|end| end.is_finite())).then_some(ends)
    }
}

/// The two-sided critical value of Student's t distribution for this probability.
pub fn student(probability: f64, freedom: u32) -> f64 {
    StudentsT::new(0.0, 1.0, freedom.into()).map_or(f64::INFINITY, |t| t.inverse_cdf(0.5 + probability / 2.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn t_matches_the_printed_tables() {
        let table = [(0.95, 2, 4.303), (0.95, 3, 3.182), (0.99, 9, 3.250), (0.999, 10, 4.587), (0.95, 1000, 1.962)];
        for (probability, freedom, t) in table {
            assert!((student(probability, freedom) - t).abs() < 1e-3, "{probability} with {freedom}");
        }
    }

    #[test]
    fn the_interval_holds_the_true_ratio_as_often_as_it_says() {
        let mut state = 1u64;
        let mut uniform = || {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            (state >> 11) as f64 / (1u64 << 53) as f64
        };
        let mut draw = |count, mean: f64, deviation: f64| -> Vec<f64> {
            (0..count).map(|_| mean + deviation * ((0..12).map(|_| uniform()).sum::<f64>() - 6.0)).collect()
        };
        let mut holds = || {
            let ratio = Ratio::new(&draw(6, 100.0, 5.0), &draw(9, 130.0, 20.0), 0.9).unwrap();
            let [low, high] = ratio.interval().unwrap();
            assert_eq!([ratio.is_above(1.3), ratio.is_below(1.3)], [low > 1.3, high < 1.3]);
            (low..high).contains(&1.3)
        };
        let held = (0..2000).filter(|_| holds()).count();
        assert!((1780..1900).contains(&held), "{held} of 2000");
    }

    #[test]
    fn a_rise_from_zero_has_no_ratio_and_is_above_any() {
        let ratio = Ratio::new(&[0.0; 5], &[9.0, 10.0, 11.0, 10.0, 10.0], 0.95).unwrap();
        assert!(ratio.interval().is_none() && ratio.is_above(100.0));
    }
}
