//! The library's API: a collection that a program starts, reads and resets.

mod builder;
mod results;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

pub use self::builder::Builder;
pub use self::results::{Absence, Measurement};
use crate::collect::{Monitor, Scope};
use crate::error::{Error, Result};
use crate::model::Interval;
use crate::report::{Report, Reporter};

/// A running collection. Dropping it detaches everything from the kernel.
///
/// It keeps one thread of its own, and needs no runtime from the caller.
pub struct Collector {
    monitor: Monitor,
    reporter: Reporter,
    /// The name of every metric that could have been asked for.
    known_metrics: Arc<[String]>,
    /// Each of the caller's counters, and its value at the last snapshot.
    counters: Vec<(String, Counter, u64)>,
    /// Everything from the last reset to the last snapshot.
    held: Option<Interval>,
}

impl Collector {
    /// Starts to collect the default metrics. Loading the kernel programs takes about 0.1 s.
    pub fn start(scope: Scope) -> Result<Self, Error> {
        Self::builder(scope).start()
    }

    /// Prepares a collection with more than the defaults.
    pub fn builder(scope: Scope) -> Builder {
        Builder::new(scope)
    }

    /// The metrics since the start or the last reset.
    pub fn collect(&mut self) -> Result<Report, Error> {
        let interval = self.take()?;
        let report = self.report(&interval);
        self.held = Some(interval);
        Ok(report)
    }

    /// Makes the next report count from now.
    pub fn reset(&mut self) -> Result<(), Error> {
        self.held = None;
        Ok(self.take().map(drop)?)
    }

    /// Collects and resets at one instant, so that successive reports add up with nothing lost.
    pub fn collect_and_reset(&mut self) -> Result<Report, Error> {
        let interval = self.take()?;
        Ok(self.report(&interval))
    }

    fn report(&self, interval: &Interval) -> Report {
        Report { known_metrics: Some(self.known_metrics.clone()), ..self.reporter.report(interval) }
    }

    fn take(&mut self) -> Result<Interval> {
        let mut latest = self.monitor.session().snapshot()?;
        for (name, counter, seen) in &mut self.counters {
            let now = counter.0.load(Ordering::Relaxed);
            latest.own_counts.insert(name.clone(), now.wrapping_sub(std::mem::replace(seen, now)));
        }
        let Some(mut held) = self.held.take() else { return Ok(latest) };
        held.extend(latest);
        Ok(held)
    }
}

impl fmt::Debug for Collector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Collector").field("by", &self.reporter.by).finish_non_exhaustive()
    }
}

/// A count that the program keeps itself, such as bytecodes or collections. Its clones share it.
#[derive(Clone, Debug, Default)]
pub struct Counter(Arc<AtomicU64>);

impl Counter {
    /// Adds to the count, from any thread.
    pub fn add(&self, count: u64) {
        self.0.fetch_add(count, Ordering::Relaxed);
    }
}
