//! `slicestat serve`: runs the agent, which exports to Prometheus and OpenTelemetry.

mod archive;
mod args;
mod config;
mod flight;
mod otlp;

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

pub use self::args::Args;
use super::args::CollectArgs;
use super::{record, say, status};
use crate::agent::{self, Config};
use crate::collect::{CounterMode, Options, TraceOptions};
use crate::error::refuse;
use crate::host::{Cpu, cgroups};
use crate::model::{Bins, Granularity, HistogramKind};
use crate::output::export::{Columns, Series, SeriesOptions};
use crate::recording::Header;
use crate::report::View;
use crate::sys::process::{catch_signals, unblock_signals};

/// How long each event group counts before the next. It is long because scrapes are far apart, and each
/// rotation is a wake-up.
const MULTIPLEXING_INTERVAL: Duration = Duration::from_millis(250);

pub fn run(args: Args) -> Result<u8> {
    // This comes first, since only the configuration can tell whether SIGUSR1 asks for a dump.
    let signals = catch_signals(&[libc::SIGUSR1])?;
    let cpu = Cpu::detect(Path::new("/"));
    let (config, args) = match &args.config {
        Some(path) => config::load(path, |args| Ok((configure(&args, &cpu)?, args)))?,
        None => (configure(&args, &cpu)?, args),
    };
    if config.flight.is_none() {
        unblock_signals(&[libc::SIGUSR1]);
    }
    if args.check {
        say("the configuration is valid");
        return Ok(status::DONE);
    }
    let granularity = config.options.granularity;
    agent::run(config, &cpu, signals, |setup| {
        args.archive.open(|| Ok(Header { options: args.metrics.stored()?, ..record::header(setup, granularity, &cpu) }))
    })?;
    Ok(status::DONE)
}

/// Checks the options as far as they can be checked without privileges. It changes nothing.
fn configure(args: &Args, cpu: &Cpu) -> Result<Config> {
    if args.collect.bins.is_some_and(|bins| bins != Bins::Exponential) {
        refuse!("linear bins fit neither native nor exponential histograms; leave --bins out");
    }
    let (catalogue, asked) = args.metrics.catalogue(cpu, &args.collect.probe_names())?;
    let columns = Columns::new(catalogue, &asked)?;
    let view = View { by: args.by, metrics: columns.metrics(), sort: "cpu_ns".into(), top: None };
    let explains = args.collect.explain && args.archive.record_dir.is_some();
    if args.collect.explain && !explains {
        log::warn!("--explain does nothing without --record-dir, since explanations are never exported");
    }
    let collect = CollectArgs { explain: explains, ..args.collect.clone() };
    let flight = args.flight.options(args.archive.record_dir.as_deref())?;
    let triggers = flight.iter().flat_map(|flight| &flight.triggers).map(|it| (it.state, it.time)).collect();
    let mut options = Options {
        trace: collect.trace(flight.is_some()).map(|trace| TraceOptions { triggers, ..trace }),
        multiplexing_interval: Some(MULTIPLEXING_INTERVAL),
        shedding: args.shedding(),
        ..collect.options(args.scope.scope()?, &view, CounterMode::Auto)
    };
    if args.archive.record_dir.is_some() && options.granularity == Granularity::Cgroup {
        // A recording is more useful if it shows which process did the work.
        options.granularity = Granularity::Process;
    }
    if options.arguments && args.archive.record_dir.is_none() {
        log::warn!("--args does nothing without --record-dir, since arguments are never exported");
        options.arguments = false;
    }
    options.needs_slices |= args.hist.contains(&HistogramKind::SliceInstructions);
    options.check()?;
    let receiver = args.otlp.receiver(&|name| std::env::var(name).ok())?;
    let linger = receiver.as_ref().map_or(args.linger, |receiver| args.linger.max(2 * receiver.interval));
    let series_options = SeriesOptions {
        max_rows: args.max_rows as usize,
        linger,
        classic: args.hist.clone(),
        is_sidecar: cgroups::is_sidecar(),
    };
    let (series, record_dir) = (Series::new(columns, args.by, series_options), args.archive.record_dir.clone());
    Ok(Config { options, view, series, listen: args.listen, receiver, record_dir, explains, flight })
}
