//! Groups intervals into samples, such as runs, and computes each metric's total per sample and its spread.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::Serialize;

use super::{Outliers, Pending, Reporter, View};
use crate::error::Result;
use crate::formula::Metric;
use crate::model::{By, Counting, Interval, Setup, Unit};

/// The steps into which a histogram cuts the range from the least value to the greatest.
const STEPS: f64 = 100_000.0;

pub struct MetricSamples {
    reporter: Reporter,
    /// The sample under way.
    pending: Pending,
    /// `duration_ns` comes first.
    pub series: IndexMap<String, MetricSeries>,
    /// The series that explain others, and are not to be shown or judged themselves.
    aside: IndexMap<String, MetricSeries>,
    pub unavailable: BTreeMap<String, String>,
    pub counting: Counting,
}

pub struct MetricSeries {
    pub unit: Unit,
    /// One for each sample.
    pub values: Vec<Option<f64>>,
    pub is_estimated: bool,
    pub is_per_second: bool,
    pub may_be_negative: bool,
}

/// How the metrics varied over the runs of a command.
#[derive(Clone, Debug, Serialize)]
pub struct Runs {
    pub count: usize,
    pub metrics: IndexMap<String, Spread>,
    pub outliers: Outliers,
}

#[derive(Clone, Debug, Serialize)]
pub struct Spread {
    #[serde(skip)]
    pub unit: Unit,
    /// The runs in which the metric had a value.
    pub count: usize,
    pub mean: f64,
    pub stddev: Option<f64>,
    pub min: f64,
    pub p50: f64,
    pub p90: f64,
    pub max: f64,
    pub estimated: bool,
}

impl MetricSamples {
    /// `metrics` must include `cpu_ns`.
    pub fn new(setup: Setup, metrics: &[Metric]) -> Result<Self> {
        let units = metrics.iter().map(|metric| (metric.name.clone(), metric.unit.clone(), metric.may_be_negative()));
        let series = [("duration_ns".into(), Unit::Nanoseconds, false)].into_iter().chain(units);
        let view = View { by: By::Process, metrics: metrics.into(), sort: "cpu_ns".into(), top: Some(0) };
        Ok(Self {
            reporter: Reporter::new(Setup { delays: false, ..setup }, view)?,
            pending: Pending::default(),
            series: series
                .map(|(name, unit, may_be_negative)| {
                    (
                        name,
                        MetricSeries {
                            unit,
                            values: Vec::new(),
                            is_estimated: false,
                            is_per_second: false,
                            may_be_negative,
                        },
                    )
                })
                .collect(),
            aside: IndexMap::new(),
            unavailable: BTreeMap::new(),
            counting: Counting::Off,
        })
    }

    pub fn count(&self) -> usize {
        self.series[0].values.len()
    }

    /// How long the sample under way is so far.
    pub fn pending_ns(&self) -> u64 {
        self.pending.duration_ns()
    }

    pub fn extend(&mut self, interval: &Interval) {
        self.pending.add(&self.reporter, interval.clone());
        self.pending.fold(&self.reporter, |_| Vec::new());
    }

    /// Ends the sample under way, and keeps it if it `is_sound`.
    pub fn end(&mut self, is_sound: bool) {
        let Some(interval) = self.pending.take(&self.reporter).filter(|_| is_sound) else { return };
        let report = self.reporter.outline(&interval);
        self.series[0].values.push(Some(interval.duration_ns as f64));
        for (name, series) in &mut self.series[1..] {
            series.values.push(report.get(name).map(|value| value.as_f64()));
            series.is_estimated |= report.is_estimated(name);
        }
        self.counting = self.counting.max(report.counters);
        self.unavailable.extend(report.unavailable);
    }

    /// Divides these metrics by each sample's duration, and drops the durations. Call it last.
    pub fn make_per_second<'a>(&mut self, counters: impl Iterator<Item = &'a Metric>) {
        let Some((_, durations)) = self.series.shift_remove_index(0) else { return };
        for metric in counters {
            let Some(series) = self.series.get_mut(&metric.name) else { continue };
            series.is_per_second = true;
            for (value, duration_ns) in series.values.iter_mut().zip(&durations.values) {
                *value = value.zip(*duration_ns).map(|(value, ns)| 1e9 * value / ns).filter(|rate| rate.is_finite());
            }
        }
    }

    /// Takes these metrics out of `series`. They keep their [means](Self::mean). Call it last.
    pub fn set_aside(&mut self, names: &[&str]) {
        self.aside.extend(names.iter().filter_map(|name| self.series.shift_remove_entry(*name)));
    }

    /// Keeps the samples whose indices `is_kept` accepts.
    pub fn retain(&mut self, is_kept: impl Fn(usize) -> bool) {
        for MetricSeries { values, .. } in self.series.values_mut().chain(self.aside.values_mut()) {
            *values = (0..values.len()).filter(|&index| is_kept(index)).map(|index| values[index]).collect();
        }
    }

    /// A metric's mean over the samples in which it has a value.
    pub fn mean(&self, name: &str) -> Option<f64> {
        let values = self.series.get(name).or(self.aside.get(name))?.present();
        (!values.is_empty()).then(|| mean_and_variance(&values).0)
    }

    /// None without samples.
    pub fn spread(&self) -> Option<Runs> {
        let metrics = self.series.iter().filter_map(|(name, series)| Some((name.clone(), series.spread()?)));
        (self.count() > 0).then(|| Runs {
            count: self.count(),
            metrics: metrics.collect(),
            outliers: Outliers::of(self, []),
        })
    }
}

impl MetricSeries {
    pub fn present(&self) -> Vec<f64> {
        self.values.iter().flatten().copied().collect()
    }

    fn spread(&self) -> Option<Spread> {
        let values = self.present();
        let (min, max) = (values.iter().copied().reduce(f64::min)?, values.iter().copied().reduce(f64::max)?);
        let step = ((max - min) / STEPS).max(f64::MIN_POSITIVE);
        let mut histogram = hdrhistogram::Histogram::<u32>::new_with_max(STEPS as u64, 4).ok()?;
        values.iter().for_each(|value| histogram.saturating_record(((value - min) / step).round() as u64));
        // A run's own value, rather than the step that it was rounded to.
        let quantile = |share| {
            let rounded = min + step * histogram.value_at_quantile(share) as f64;
            values.iter().copied().min_by(|a, b| (a - rounded).abs().total_cmp(&(b - rounded).abs()))
        };
        let (mean, variance) = mean_and_variance(&values);
        Some(Spread {
            unit: self.unit.clone(),
            count: values.len(),
            mean,
            stddev: variance.map(f64::sqrt),
            min,
            p50: quantile(0.5)?,
            p90: quantile(0.9)?,
            max,
            estimated: self.is_estimated,
        })
    }
}

/// `values` must not be empty, and the variance needs two. If all are equal, the mean is exactly that value and the
/// variance is zero.
pub fn mean_and_variance(values: &[f64]) -> (f64, Option<f64>) {
    let count = values.len() as f64;
    let mean = values[0] + values.iter().map(|value| value - values[0]).sum::<f64>() / count;
    (mean, (count > 1.0).then(|| values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0)))
}
