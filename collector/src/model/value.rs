//! The value of a metric, and its unit.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The value of a metric.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Value {
    /// A whole number that is not negative, with all its 64 bits.
    Count(u64),
    /// Any other finite number.
    Real(f64),
}

impl Value {
    /// The value as a float, which rounds counts above 2^53.
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Count(count) => count as f64,
            Self::Real(real) => real,
        }
    }

    /// The value, unless it is NaN or infinite.
    pub(crate) fn finite(self) -> Option<Self> {
        match self {
            Self::Count(_) => Some(self),
            // Adding zero turns -0 into 0.
            Self::Real(real) => real.is_finite().then_some(Self::Real(real + 0.0)),
        }
    }
}

/// Writes the number alone. Width and precision apply as to any number.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => count.fmt(f),
            Self::Real(real) => real.fmt(f),
        }
    }
}

/// What a metric is measured in.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Unit {
    /// A number of things: `count`.
    Count,
    /// A time: `ns`.
    Nanoseconds,
    /// A size: `bytes`.
    Bytes,
    /// A plain number, such as one count over another: `ratio`.
    Ratio,
    /// A share out of 100: `percent`.
    Percent,
    /// Any other text.
    Other(String),
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Count => "count",
            Self::Nanoseconds => "ns",
            Self::Bytes => "bytes",
            Self::Ratio => "ratio",
            Self::Percent => "percent",
            Self::Other(text) => text,
        })
    }
}

impl From<String> for Unit {
    fn from(text: String) -> Self {
        [Self::Count, Self::Nanoseconds, Self::Bytes, Self::Ratio, Self::Percent]
            .into_iter()
            .find(|unit| unit.to_string().eq_ignore_ascii_case(text.trim()))
            .unwrap_or(Self::Other(text))
    }
}

impl From<Unit> for String {
    fn from(unit: Unit) -> Self {
        unit.to_string()
    }
}
