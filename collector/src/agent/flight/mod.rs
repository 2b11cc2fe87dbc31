//! The flight recorder, which dumps the recent trace and its explanation when a trigger fires, and on SIGUSR1.
//!
//! It has a thread of its own, so that neither a large dump nor a slow disk holds up a scrape.

mod allowance;
mod counts;
mod directory;
mod dump;
mod pieces;
mod screen;
mod trigger;
mod worker;

use std::io::PipeWriter;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Context, Result};

pub use self::counts::{DumpCounts, DumpOutcome};
pub use self::directory::DumpDirectory;
pub use self::trigger::{Trigger, may_be_idle};
use self::worker::{Inputs, Worker};
use crate::collect::{Monitor, Shedding, TraceReader};
use crate::model::Interval;

/// How long a dump that is under way may delay the agent's exit.
const EXIT_PATIENCE: Duration = Duration::from_millis(700);

pub struct FlightOptions {
    pub directory: PathBuf,
    pub max_bytes: u64,
    pub triggers: Vec<Trigger>,
    /// The least time between two dumps that triggers set off.
    pub cooldown: Duration,
}

pub struct FlightRecorder {
    pub counts: Arc<DumpCounts>,
    /// The thread ends when this is closed.
    stop: PipeWriter,
    /// Disconnects when the thread has ended.
    ended: mpsc::Receiver<()>,
    /// None once the user has been told.
    fix_for_gaps: Option<&'static str>,
}

impl FlightRecorder {
    /// `signals` is a signalfd for SIGUSR1. The new thread has the capabilities of the calling one.
    pub fn start(
        (options, directory): (FlightOptions, DumpDirectory),
        signals: OwnedFd,
        reader: TraceReader,
        monitor: &Monitor,
        shedding: Option<Shedding>,
    ) -> Result<Self> {
        let counts = Arc::new(DumpCounts::new(&options.triggers));
        let ((stopped, stop), (running, ended)) = (std::io::pipe()?, mpsc::channel());
        let (triggers, cpus) = {
            let mut session = monitor.session();
            (session.take_triggers(), session.setup.host.cpus)
        };
        let inputs = Inputs { triggers, signals, stopped, reader, cost: Box::new(monitor.cost_reader()) };
        let worker = Worker::new(options, directory, inputs, allowance::Allowance::new(shedding, cpus), counts.clone());
        let work = move || {
            worker.work().unwrap_or_else(|error| log::error!("the flight recorder has stopped: {error}"));
            drop(running);
        };
        std::thread::Builder::new().name("slicestat-dump".into()).spawn(work).context("cannot start a thread")?;
        let fix = if matches!(shedding, Some(Shedding::Duty { .. })) { "leave out --duty" } else { "raise --budget" };
        Ok(Self { counts, stop, ended, fix_for_gaps: Some(fix) })
    }

    /// Warns at the first interval in which the hooks were detached.
    pub fn note(&mut self, interval: &Interval) {
        if let Some(fix) = self.fix_for_gaps.take_if(|_| interval.unhooked_ns > 0) {
            log::warn!(
                "the trace is kept only in windows, so the flight recorder can miss stalls; \
                 slicestat_agent_coverage_ratio says how much it sees. To see all, {fix}"
            );
        }
    }

    /// Gives it a moment to finish the dump that is under way, or has been asked for.
    pub fn finish(self) {
        drop(self.stop);
        let _ = self.ended.recv_timeout(EXIT_PATIENCE);
    }
}
