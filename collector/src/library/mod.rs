//! The library's front door: a collection that a program starts, reads and resets.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::collect::{Monitor, Options, Session};
use crate::error::Result;
use crate::formula::Catalogue;
use crate::host::Cpu;
use crate::model::DEFAULT_METRICS;
use crate::model::Interval;
use crate::report::Reporter;
use crate::report::View;
use crate::sys;
use crate::{By, CounterMode, Report, Scope};

/// A running collection. Dropping it detaches everything from the kernel.
///
/// It keeps one thread of its own, and needs no runtime from the caller.
pub struct Collector {
    monitor: Monitor,
    reporter: Reporter,
    /// Each of the caller's counters, and its value at the last snapshot.
    counters: Vec<(String, Counter, u64)>,
    /// Everything from the last reset to the last snapshot.
    held: Option<Interval>,
}

impl Collector {
    /// Starts to collect the default metrics. Loading the kernel programs takes about 0.1 s.
    pub fn start(scope: Scope) -> Result<Self> {
        Self::builder(scope).start()
    }

    /// Prepares a collection with more than the defaults.
    pub fn builder(scope: Scope) -> Builder {
        Builder {
            scope,
            by: By::default(),
            mode: CounterMode::Exact,
            user_only: false,
            max_threads: None,
            counters: Vec::new(),
            metrics: Vec::new(),
        }
    }

    /// The metrics since the start or the last reset.
    pub fn collect(&mut self) -> Result<Report> {
        let interval = self.take()?;
        Ok(self.reporter.report(self.held.insert(interval)))
    }

    /// Makes the next report count from now.
    pub fn reset(&mut self) -> Result<()> {
        self.held = None;
        self.take().map(drop)
    }

    /// Collects and resets at one instant, so that successive reports add up with nothing lost.
    pub fn collect_and_reset(&mut self) -> Result<Report> {
        self.take().map(|interval| self.reporter.report(&interval))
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

/// Adds to a catalogue, and names the metric to report.
type Addition = Box<dyn FnOnce(&mut Catalogue) -> Result<String> + Send>;

/// The choices of a [`Collector`]. Mistakes in them are reported by [`Builder::start`].
#[must_use]
pub struct Builder {
    scope: Scope,
    by: By,
    mode: CounterMode,
    user_only: bool,
    max_threads: Option<u32>,
    counters: Vec<(String, Counter)>,
    metrics: Vec<Addition>,
}

impl Builder {
    /// What the rows of a report are. By default, processes.
    pub fn by(self, by: By) -> Self {
        Self { by, ..self }
    }

    /// How hardware counters are read. By default, exactly.
    pub fn counter_mode(self, mode: CounterMode) -> Self {
        Self { mode, ..self }
    }

    /// Makes hardware counters leave out kernel mode.
    pub fn user_only(self) -> Self {
        Self { user_only: true, ..self }
    }

    /// The most threads that the kernel keeps accounts for. By default 131,072, or 32,768 on Linux 5.10.
    pub fn max_threads(self, threads: u32) -> Self {
        Self { max_threads: Some(threads), ..self }
    }

    /// Adds a built-in metric, or a set such as `cache`, to the defaults.
    pub fn metric(self, name: &str) -> Self {
        let name = name.to_owned();
        self.adding(|_| Ok(name))
    }

    /// Adds a metric given as `NAME=FORMULA`.
    pub fn define(self, definition: &str) -> Self {
        let definition = definition.to_owned();
        self.adding(move |catalogue| Ok(catalogue.define_in("Builder::define", &definition)?))
    }

    /// Adds a metric that `reducer` works out from the values of `inputs`, which are formulas.
    ///
    /// The reducer is given a row's sums, and is not called when an input has no value.
    pub fn reducer(
        self,
        name: &str,
        inputs: &[&str],
        reducer: impl Fn(&[f64]) -> Option<f64> + Send + Sync + 'static,
    ) -> Self {
        let (name, inputs): (_, Vec<_>) = (name.to_owned(), inputs.iter().map(|input| input.to_string()).collect());
        self.adding(move |catalogue| {
            catalogue.define_with(&name, &inputs.iter().map(String::as_str).collect::<Vec<_>>(), reducer)?;
            Ok(name)
        })
    }

    /// Adds the program's own counter as a metric, which formulas can use. It has a total, and no
    /// value in rows.
    pub fn counter(mut self, name: &str, counter: &Counter) -> Self {
        self.counters.push((name.into(), counter.clone()));
        self.metric(name)
    }

    fn adding(mut self, addition: impl FnOnce(&mut Catalogue) -> Result<String> + Send + 'static) -> Self {
        self.metrics.push(Box::new(addition));
        self
    }

    /// Loads the kernel programs and starts to count. It needs CAP_BPF and CAP_PERFMON.
    pub fn start(self) -> Result<Collector> {
        let mut collector = self.assemble()?;
        // The first snapshot, and the allocator's tidying after the start, must not fall in a measured region.
        sys::release_free_memory();
        collector.held = Some(collector.take()?);
        Ok(collector)
    }

    fn assemble(self) -> Result<Collector> {
        let cpu = Cpu::detect(Path::new("/"));
        let mut catalogue = Catalogue::with_inputs(&cpu, self.counters.iter().map(|(name, _)| name.as_str()))?;
        let added = self.metrics.into_iter().map(|addition| addition(&mut catalogue)).collect::<Result<Vec<_>>>()?;
        let names: Vec<_> = DEFAULT_METRICS.into_iter().chain(added.iter().map(String::as_str)).collect();
        let view = View { by: self.by, metrics: catalogue.select(&names)?, sort: "cpu_ns".into(), top: None };
        let session = Session::start(
            Options {
                scope: self.scope,
                counters: self.mode,
                user_only: self.user_only,
                max_threads: self.max_threads,
                ..view.needs()
            },
            &cpu,
        )?;
        let counters = self
            .counters
            .into_iter()
            .map(|(name, counter)| (name, counter.clone(), counter.0.load(Ordering::Relaxed)))
            .collect();
        let reporter = Reporter::new(session.setup.clone(), view)?;
        Ok(Collector { reporter, monitor: Monitor::new(session)?, counters, held: None })
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("scope", &self.scope).field("by", &self.by).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Error;

    #[test]
    fn two_counters_cannot_share_a_name() {
        let (first, second) = (Counter::default(), Counter::default());
        let started = Collector::builder(Scope::ThisThread).counter("calls", &first).counter("calls", &second).start();
        assert!(matches!(&started, Err(Error::Input(message)) if message.contains("`calls`")), "{started:?}");
    }
}
