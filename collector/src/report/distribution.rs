//! A histogram as a report shows it.

use serde::Serialize;
use slicestat_common::bins::Scheme;

use crate::model::{Bins, Histogram, PERCENTILES};

/// A histogram with its percentiles. Values are in the unit that its name ends with, or are counts.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Distribution {
    #[serde(serialize_with = "scheme_name")]
    pub(crate) scheme: Bins,
    /// The number of samples.
    pub count: u64,
    /// Their sum.
    pub sum: u64,
    /// The largest sample if `max_exact`, and otherwise the upper edge of its bin. None without samples.
    pub max: Option<u64>,
    /// Whether `max` is a sample's own value.
    pub max_exact: bool,
    pub(crate) p50: Option<u64>,
    pub(crate) p90: Option<u64>,
    pub(crate) p99: Option<u64>,
    pub(crate) p999: Option<u64>,
    /// The share of the context switches that gave a sample, if some did not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub coverage: Option<f64>,
    /// The bins that hold a sample, in ascending order.
    pub bins: Vec<Bin>,
}

/// The samples between two edges. An exponential bin includes its upper edge, and a linear one its lower.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Bin {
    #[serde(skip)]
    pub(crate) index: u8,
    /// The lower edge.
    pub lo: u64,
    /// The upper edge. The overflow bin has none.
    pub hi: Option<u64>,
    /// The number of samples.
    pub count: u64,
}

impl Distribution {
    pub(crate) fn new(histogram: &Histogram, scheme: Bins, coverage: Option<f64>) -> Self {
        let [p50, p90, p99, p999] = PERCENTILES.map(|(_, share)| histogram.quantile(share, scheme));
        let bin = |&(index, count): &(u8, u64)| Bin {
            index,
            lo: scheme.lower_edge(index.into()),
            hi: scheme.upper_edge(index.into()),
            count,
        };
        Self {
            scheme,
            count: histogram.count(),
            sum: histogram.sum,
            max: Some(histogram.max).filter(|_| !histogram.bins.is_empty()),
            max_exact: histogram.max_exact,
            p50,
            p90,
            p99,
            p999,
            coverage,
            bins: histogram.bins.iter().map(bin).collect(),
        }
    }

    /// The value below which `percent` of the samples lie, as the middle of its bin: within 9% of the truth.
    ///
    /// None without samples, in the overflow bin, and for a `percent` that is not from 0 to 100.
    pub fn percentile(&self, percent: f64) -> Option<u64> {
        let bins = self.bins.iter().map(|bin| (bin.index, bin.count)).collect();
        let histogram = Histogram { sum: self.sum, max: self.max?, max_exact: self.max_exact, bins };
        // 99.9 / 100 is a little over 0.999, which would move an exact rank up by one.
        let share = (percent * 1e7).round() / 1e9;
        (0.0..=1.0).contains(&share).then(|| histogram.quantile(share, self.scheme))?
    }
}

fn scheme_name<S: serde::Serializer>(scheme: &Bins, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(if *scheme == Bins::Exponential { "exp" } else { "linear" })
}
