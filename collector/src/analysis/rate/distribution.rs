//! Keeps the distribution of the windows' rates, and their time line.

use std::time::SystemTime;

use hdrhistogram::Histogram;

use crate::report::rate::{Guarantee, Point, RateBin};

/// The histogram holds whole numbers, and a rate can be below one a second.
const STEPS_PER_UNIT: f64 = 1000.0;
const MOST_POINTS: usize = 1024;
const BINS: u64 = 10;

pub struct WindowRates {
    histogram: Histogram<u64>,
    /// The extremes are kept exactly, and everything between them to three digits.
    min: f64,
    max: f64,
    pub series: Vec<Point>,
    windows_per_point: u64,
}

impl WindowRates {
    pub fn new() -> Self {
        let histogram = Histogram::new(3).expect("three digits are allowed");
        Self { histogram, min: f64::INFINITY, max: 0.0, series: Vec::new(), windows_per_point: 1 }
    }

    /// Adds a window. Returns its rate, rounded down in the same way as the percentiles.
    pub fn add(&mut self, start: SystemTime, start_ns: u64, duration_ns: u64, count: f64) -> f64 {
        let rate = 1e9 * count / duration_ns as f64;
        (self.min, self.max) = (self.min.min(rate), self.max.max(rate));
        self.plot(Point { start, start_ns, duration_ns, count, min: rate });
        let steps = ((rate * STEPS_PER_UNIT) as u64).min(u64::MAX / 4);
        self.histogram.record(steps).expect("the histogram grows to hold such a value");
        self.rate_of(steps)
    }

    fn plot(&mut self, point: Point) {
        if self.len() == MOST_POINTS as u64 * self.windows_per_point {
            self.series = self.series.as_chunks().0.iter().map(|&[first, second]| first.join(second)).collect();
            self.windows_per_point *= 2;
        }
        let is_last_full = self.len().is_multiple_of(self.windows_per_point);
        match self.series.last_mut() {
            Some(last) if !is_last_full => *last = last.join(point),
            _ => self.series.push(point),
        }
    }

    fn rate_of(&self, steps: u64) -> f64 {
        self.histogram.lowest_equivalent(steps) as f64 / STEPS_PER_UNIT
    }

    /// Each rate, ascending, with its number of windows.
    fn rates(&self) -> impl Iterator<Item = (f64, u64)> {
        let recorded = self.histogram.iter_recorded();
        recorded.map(|step| (self.rate_of(step.value_iterated_to()).max(self.min), step.count_at_value()))
    }

    pub fn len(&self) -> u64 {
        self.histogram.len()
    }

    fn whole(&self) -> Option<Point> {
        self.series.iter().copied().reduce(Point::join)
    }

    pub fn mean(&self) -> Option<f64> {
        self.whole().map(Point::mean)
    }

    pub fn mean_window_ns(&self) -> Option<u64> {
        self.whole().map(|whole| whole.duration_ns / self.len())
    }

    /// The highest rate that `percent` of the windows reached.
    pub fn held_in(&self, percent: f64) -> Option<f64> {
        self.slowest_but(Guarantee::spared_windows(percent, self.len()))
    }

    /// Like `held_in`, but assumes that `unseen` more windows were infinitely fast. None if those alone
    /// decide the result.
    pub fn held_at_best(&self, percent: f64, unseen: u64) -> Option<f64> {
        let spared = Guarantee::spared_windows(percent, self.len() + unseen);
        self.slowest_but(spared).filter(|_| spared < self.len())
    }

    fn slowest_but(&self, spared: u64) -> Option<f64> {
        if spared >= self.len().checked_sub(1)? {
            return Some(self.max);
        }
        let mut seen = 0;
        let found = self.rates().find(|(_, windows)| {
            seen += windows;
            seen > spared
        });
        found.map(|(rate, _)| rate)
    }

    /// Bins for display. None is narrower than the histogram's resolution.
    pub fn bins(&self) -> Vec<RateBin> {
        let span = self.max - self.min;
        let number = ((500.0 * span / self.max) as u64).clamp(1, BINS).min(self.len()) as usize;
        let edge = |index: usize| self.min + span * index as f64 / number as f64;
        let mut bins: Vec<_> = (0..number).map(|at| RateBin { lo: edge(at), hi: edge(at + 1), windows: 0 }).collect();
        for (rate, windows) in self.rates() {
            let index = bins.partition_point(|bin| bin.hi <= rate).min(number - 1);
            bins[index].windows += windows;
        }
        bins
    }
}
