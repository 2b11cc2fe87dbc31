//! The measured values that formulas are made of.

use super::{Aggregation, HistogramKind, Need, Quantity};

/// The percentiles that every histogram has as metrics, with the share of the samples below each.
pub const PERCENTILES: [(&str, f64); 4] = [("p50", 0.5), ("p90", 0.9), ("p99", 0.99), ("p999", 0.999)];

/// A metric that is measured, and not computed.
#[derive(Clone, Debug)]
pub struct Input {
    pub name: String,
    pub kind: InputKind,
}

#[derive(Clone, Copy, Debug)]
pub enum InputKind {
    Quantity(&'static Quantity),
    /// The percentile with this share of the samples below it or, without a share, the maximum.
    Statistic(HistogramKind, Option<f64>),
    /// The hits of a user's probe, or an embedding program's own counter.
    Custom,
}

impl Input {
    pub fn quantity(&self) -> Option<&'static Quantity> {
        if let InputKind::Quantity(quantity) = self.kind { Some(quantity) } else { None }
    }

    pub fn aggregation(&self) -> Aggregation {
        match self.kind {
            InputKind::Quantity(quantity) => quantity.aggregation,
            InputKind::Statistic(..) => Aggregation::Level,
            InputKind::Custom => Aggregation::Sum,
        }
    }

    pub fn needs(&self) -> Need {
        match self.kind {
            InputKind::Quantity(quantity) => quantity.needs,
            InputKind::Statistic(histogram, _) => histogram.needs(),
            InputKind::Custom => Need::Nothing,
        }
    }
}
