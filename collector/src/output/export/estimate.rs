//! Estimates totals for all of the work when only part of it was measured.
//!
//! The weight of some work is its [`Basis`], which is always exact. Weight that was not measured is filled in at the most
//! recently measured rate, so that a total neither stalls nor jumps between measuring windows. Until there is such a
//! rate, the weight is carried forward.

use crate::report::Basis;

/// Something that accumulates.
pub trait Amount: Clone + Default {
    fn add(&mut self, other: &Self, factor: f64);
}

impl Amount for f64 {
    fn add(&mut self, other: &Self, factor: f64) {
        *self += other * factor;
    }
}

/// A histogram, whose weight is switches. Counts are fractional, because filling in adds fractions of samples.
#[derive(Clone, Debug, Default)]
pub struct BinCounts {
    pub sum: f64,
    /// Exponential bin and count, in ascending order.
    pub counts: Vec<(u8, f64)>,
}

impl BinCounts {
    /// The bins that hold a whole sample, in ascending order.
    pub fn bins(&self) -> impl Iterator<Item = (u8, u64)> + Clone {
        self.counts.iter().map(|&(bin, count)| (bin, count as u64)).filter(|&(_, count)| count > 0)
    }

    pub fn count(&self) -> u64 {
        self.bins().map(|(_, count)| count).sum()
    }
}

impl Amount for BinCounts {
    fn add(&mut self, other: &Self, factor: f64) {
        self.sum += other.sum * factor;
        for &(bin, count) in other.counts.iter().filter(|_| factor > 0.0) {
            match self.counts.binary_search_by_key(&bin, |&(bin, _)| bin) {
                Ok(at) => self.counts[at].1 += count * factor,
                Err(at) => self.counts.insert(at, (bin, count * factor)),
            }
        }
    }
}

/// What was measured in one interval, with the weight of the work that was and was not.
#[derive(Clone, Default)]
pub struct Growth<T> {
    pub amount: T,
    pub measured: f64,
    pub unmeasured: f64,
}

impl<T: Amount> Growth<T> {
    /// Undoes a report's scaling, which is based on a single interval. `coverage` of the `weight` was measured.
    pub fn of_scaled(scaled: &T, weight: f64, coverage: f64) -> Self {
        let mut amount = T::default();
        amount.add(scaled, coverage);
        Self { amount, measured: weight * coverage, unmeasured: weight * (1.0 - coverage) }
    }

    pub fn add(&mut self, other: &Self, factor: f64) {
        self.amount.add(&other.amount, factor);
        self.measured += other.measured * factor;
        self.unmeasured += other.unmeasured * factor;
    }
}

#[derive(Clone)]
pub struct FilledTotal<T> {
    pub basis: Basis,
    total: T,
    /// The latest measurements, which give the rate, and the weight that is still to be filled in.
    recent: Growth<T>,
    /// All the weight that was ever not measured.
    pub unmeasured: f64,
}

impl<T: Amount> FilledTotal<T> {
    pub fn new(basis: Basis) -> Self {
        Self { basis, total: T::default(), recent: Growth::default(), unmeasured: 0.0 }
    }

    /// The weight from which a rate is trusted without the help of earlier measurements.
    fn enough(&self) -> f64 {
        match self.basis {
            Basis::CpuTime => 20e6,
            Basis::Switches => 1000.0,
            Basis::WaitTime => 200e6,
        }
    }

    pub fn push(&mut self, growth: Growth<T>) {
        self.total.add(&growth.amount, 1.0);
        self.unmeasured += growth.unmeasured;
        let owed = self.recent.unmeasured + growth.unmeasured;
        if growth.measured > 0.0 {
            let earlier = std::mem::replace(&mut self.recent, growth);
            // A very short measurement gives a noisy rate, so it is topped up with earlier ones.
            let lacking = self.enough() - self.recent.measured;
            if lacking > 0.0 && earlier.measured > 0.0 {
                self.recent.add(&earlier, (lacking / earlier.measured).min(1.0));
            }
        }
        self.recent.unmeasured = owed;
        if self.recent.measured > 0.0 {
            self.total.add(&self.recent.amount, std::mem::take(&mut self.recent.unmeasured) / self.recent.measured);
        }
    }

    /// Takes what has been added since the last call.
    pub fn take(&mut self) -> T {
        std::mem::take(&mut self.total)
    }

    /// The latest measurements, by which further work is filled in.
    pub fn recent_mut(&mut self) -> &mut T {
        &mut self.recent.amount
    }

    /// None while there has been work, and none of it was measured.
    pub fn total(&self) -> Option<&T> {
        (self.recent.unmeasured == 0.0).then_some(&self.total)
    }
}
