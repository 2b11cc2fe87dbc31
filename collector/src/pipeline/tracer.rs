//! Reads a session's trace before its rings wrap, hands it to the sinks, and explains it.
//!
//! That work is bounded. Where events come faster, the rings wrap, and the explanation covers part of the time.

use std::time::{Duration, Instant};

use rustix::time::ClockId;

use crate::analysis::explain::Explainer;
use crate::collect::TraceReader;
use crate::host::{clock_ns, monotonic_ns};
use crate::model::Interval;
use crate::output::Sinks;

/// How often it looks at the rings.
const PERIOD: Duration = Duration::from_millis(25);
/// After a read it rests for this many times the CPU time that the read took.
const REST: u32 = 9;

pub struct Tracer {
    reader: TraceReader,
    explainer: Option<Explainer>,
    due: Instant,
    /// When the command was released, if there is one.
    launched_ns: Option<u64>,
}

impl Tracer {
    pub fn new(reader: TraceReader, explains: bool) -> Self {
        let explainer = explains.then(|| Explainer::since(reader.began_ns));
        Self { reader, explainer, due: Instant::now() + PERIOD, launched_ns: None }
    }

    /// For one run of a command, whose process is `pid`, and which is released as the reader begins.
    pub fn of_command(reader: TraceReader, explains: bool, pid: u32) -> Self {
        let explainer = explains.then(|| Explainer::of_command(pid, reader.began_ns));
        Self { explainer, launched_ns: Some(reader.began_ns), ..Self::new(reader, false) }
    }

    /// When to call [`Self::read`] next.
    pub fn due(&self) -> Instant {
        self.due
    }

    /// Reads the rings, if they are filling up.
    pub fn read(&mut self, sinks: &mut Sinks) {
        self.due = Instant::now() + PERIOD;
        if self.reader.is_filling() {
            self.read_until(monotonic_ns(), sinks);
        }
    }

    /// Reads up to the end of the interval, and fills in its explanation.
    pub fn complete(&mut self, interval: &mut Interval, sinks: &mut Sinks) {
        self.read_until(interval.clock_ns + interval.duration_ns, sinks);
        if let Some(explainer) = &mut self.explainer {
            interval.explanation = explainer.take();
            interval.explanation.covered_ns = interval.explanation.covered_ns.min(interval.duration_ns);
        }
    }

    /// The same for the last interval of a collection. That of a command ends just before the command's last switch.
    pub fn complete_last(&mut self, interval: &mut Interval, sinks: &mut Sinks) {
        if self.launched_ns.is_some() {
            self.read_until(monotonic_ns(), sinks);
        }
        self.complete(interval, sinks);
        if let Some((explainer, launched_ns)) = self.explainer.as_mut().zip(self.launched_ns) {
            let duration_ns = (interval.clock_ns + interval.duration_ns).saturating_sub(launched_ns);
            interval.explanation.critical_path = explainer.take_critical_path(duration_ns);
        }
    }

    fn read_until(&mut self, until_ns: u64, sinks: &mut Sinks) {
        let before_ns = clock_ns(ClockId::ThreadCPUTime);
        let trace = self.reader.read(until_ns);
        if trace.to_ns > trace.from_ns {
            sinks.iter_mut().for_each(|sink| sink.write_trace(&trace));
            self.explainer.iter_mut().for_each(|explainer| explainer.push(&trace));
        }
        let cost = Duration::from_nanos(clock_ns(ClockId::ThreadCPUTime) - before_ns);
        self.due = Instant::now() + PERIOD.max(REST * cost);
    }
}
