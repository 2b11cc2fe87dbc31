//! Metric families with labelled points, from which every export format is encoded.

use std::borrow::Cow;
use std::time::SystemTime;

use super::estimate::BinCounts;
use crate::model::Unit;

pub type Pair = (&'static str, String);

pub struct Family<'a> {
    /// The name, with no prefix, unit or suffix.
    pub stem: String,
    /// Times are in nanoseconds here.
    pub unit: Unit,
    pub help: String,
    pub kind: Kind<'a>,
    pub points: Vec<Point<'a>>,
}

pub enum Kind<'a> {
    Counter,
    Gauge,
    Histogram {
        /// The sum of all rows. It is exported with classic buckets when buckets for every row would be
        /// too many series.
        classic_total: Option<&'a BinCounts>,
    },
}

pub struct Point<'a> {
    pub labels: Cow<'a, [Pair]>,
    /// When the series started from zero. None means the agent's start.
    pub start: Option<SystemTime>,
    pub datum: Datum<'a>,
}

#[derive(Clone, Copy)]
pub enum Datum<'a> {
    Number(f64),
    Histogram(&'a BinCounts),
}

impl<'a> Family<'a> {
    pub fn new(kind: Kind<'a>, stem: &str, unit: Unit, help: &str) -> Self {
        Self { stem: stem.into(), unit, help: help.into(), kind, points: Vec::new() }
    }

    /// Adds a point that belongs to no row.
    pub fn with(mut self, labels: &[(&'static str, &str)], number: f64) -> Self {
        let labels = labels.iter().map(|&(name, value)| (name, value.to_owned())).collect();
        self.points.push(Point { labels, start: None, datum: Datum::Number(number) });
        self
    }

    /// Converts a number for export: times become seconds, and totals are rounded, since estimates can be fractional.
    pub(super) fn exported(&self, number: f64) -> f64 {
        let is_whole = !matches!(self.kind, Kind::Gauge) && matches!(self.unit, Unit::Count | Unit::Nanoseconds);
        let number = if is_whole { number.round() } else { number };
        if self.unit == Unit::Nanoseconds { number / 1e9 } else { number }
    }
}
