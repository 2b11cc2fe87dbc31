//! Gathers the choices of a collection, and starts it.

use std::fmt;
use std::path::Path;
use std::sync::atomic::Ordering;

use super::{Collector, Counter};
use crate::collect::{CounterMode, Monitor, Options, Probe, Scope, Session};
use crate::error::{Error, ErrorKind, Failure, Result};
use crate::formula::Catalogue;
use crate::host::Cpu;
use crate::model::{By, DEFAULT_METRICS};
use crate::report::{Reporter, View};
use crate::sys;

/// Adds a definition to a catalogue, and returns the name of the metric to report.
type Addition = Box<dyn FnOnce(&mut Catalogue) -> Result<String> + Send>;

/// The choices of a [`Collector`]. Mistakes in them are reported by [`Builder::start`].
#[must_use]
pub struct Builder {
    scope: Scope,
    by: By,
    mode: CounterMode,
    user_only: bool,
    max_threads: Option<u32>,
    delays: bool,
    arguments: bool,
    probes: Vec<String>,
    counters: Vec<(String, Counter)>,
    metrics: Vec<Addition>,
}

impl Builder {
    pub(super) fn new(scope: Scope) -> Self {
        Self {
            scope,
            by: By::default(),
            mode: CounterMode::Exact,
            user_only: false,
            max_threads: None,
            delays: false,
            arguments: false,
            probes: Vec::new(),
            counters: Vec::new(),
            metrics: Vec::new(),
        }
    }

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

    /// Counts the hits of a probe as a metric. It is written as for `--probe`: `NAME=uprobe:PATH:SYMBOL`,
    /// `NAME=usdt:PATH:PROVIDER:PROBE` or `NAME=tracepoint:CATEGORY:EVENT`. Probes need CAP_SYS_ADMIN and Linux 5.15.
    pub fn probe(mut self, probe: &str) -> Self {
        self.probes.push(probe.into());
        self
    }

    /// Finds out who kept whom waiting, for [`Report::delays`](crate::Report::delays).
    pub fn delays(self) -> Self {
        Self { delays: true, ..self }
    }

    /// Keeps the arguments of processes, for [`Row::process`](crate::Row::process). They can hold secrets.
    pub fn args(self) -> Self {
        Self { arguments: true, ..self }
    }

    fn adding(mut self, addition: impl FnOnce(&mut Catalogue) -> Result<String> + Send + 'static) -> Self {
        self.metrics.push(Box::new(addition));
        self
    }

    /// Loads the kernel programs and starts to count. It needs CAP_BPF and CAP_PERFMON.
    pub fn start(self) -> Result<Collector, Error> {
        Ok(self.try_start()?)
    }

    /// The same as [`Builder::start`], with an error whose [kind](Failure::kind) says what was in the way.
    pub fn try_start(self) -> Result<Collector, Failure> {
        let mut collector = self.assemble()?;
        // Take the first snapshot and trim the heap now, so that neither falls in a measured region.
        sys::release_free_memory();
        collector.held = Some(collector.take()?);
        Ok(collector)
    }

    fn assemble(self) -> Result<Collector> {
        let cpu = Cpu::detect(Path::new("/"));
        let parse = |text: &String| {
            text.parse::<Probe>()
                .map_err(|error| Failure::new(ErrorKind::InvalidInput, format!("the probe {text:?}: {error}")))
        };
        let probes = self.probes.iter().map(parse).collect::<Result<Vec<_>>>()?;
        let probe_names = || probes.iter().map(|probe| probe.name.as_str());
        let mut catalogue =
            Catalogue::with_inputs(&cpu, self.counters.iter().map(|(name, _)| name.as_str()).chain(probe_names()))?;
        let added = self.metrics.into_iter().map(|addition| addition(&mut catalogue)).collect::<Result<Vec<_>>>()?;
        let names: Vec<_> = DEFAULT_METRICS
            .iter()
            .chain(self.by.metrics())
            .copied()
            .chain(added.iter().map(String::as_str))
            .chain(probe_names())
            .collect();
        let view = View { by: self.by, metrics: catalogue.select(&names)?, sort: "cpu_ns".into(), top: None };
        let session = Session::start(
            Options {
                scope: self.scope,
                counters: self.mode,
                user_only: self.user_only,
                max_threads: self.max_threads,
                delays: self.delays,
                arguments: self.arguments,
                probes,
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
        Ok(Collector {
            reporter,
            known_metrics: catalogue.names().collect(),
            monitor: Monitor::new(session)?,
            counters,
            held: None,
        })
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

    #[test]
    fn two_counters_cannot_share_a_name() {
        let (first, second) = (Counter::default(), Counter::default());
        let started = Collector::builder(Scope::ThisThread).counter("calls", &first).counter("calls", &second).start();
        assert!(matches!(&started, Err(Error::Input(message)) if message.contains("`calls`")), "{started:?}");
    }
}
