//! `slicestat top`: measures what is already running, live in the terminal.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use super::args::{CollectArgs, MetricArgs, extra_columns, parse_duration};
use super::record::{self, RecordArgs};
use super::scope::ScopeArgs;
use super::{outputs, status};
use crate::collect::{CounterMode, Options};
use crate::error::refuse;
use crate::host::Cpu;
use crate::model::{By, DEFAULT_METRICS, Granularity, Setup};
use crate::output::columns;
use crate::output::file::Role;
use crate::output::perfetto::PerfettoSink;
use crate::output::table::Extras;
use crate::recording::Header;
use crate::report::{Reporter, View};
use crate::tui::{self, Top};

#[derive(clap::Args)]
pub struct Args {
    /// Take a snapshot at this interval
    #[arg(short, long, value_name = "TIME", default_value = "1s", value_parser = parse_duration, allow_hyphen_values = true)]
    interval: Duration,
    /// What a row is, at first
    #[arg(long, value_name = "ROW", default_value = "process")]
    by: By,
    /// Sort rows by this metric, at first
    #[arg(long, value_name = "METRIC", default_value = "cpu_percent")]
    sort: String,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    collect: CollectArgs,
    #[command(flatten)]
    metrics: MetricArgs,
    #[command(flatten)]
    record: RecordArgs,
    /// Also write the switches and wake-ups as a Perfetto trace
    #[arg(long, value_name = "FILE", conflicts_with = "cpus", help_heading = "Recording")]
    trace: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<u8> {
    let cpu = Cpu::detect(Path::new("/"));
    let (catalogue, asked) = args.metrics.catalogue(&cpu, &args.collect.probe_names())?;
    let asked: Vec<_> = asked.iter().chain([&args.sort]).map(String::as_str).collect();
    let extras = Extras { metrics: extra_columns(&catalogue, &asked)?, ..Extras::default() };
    let sleeps: Vec<_> = catalogue.sleep_set().collect();
    // The report holds only the totals. Rows are computed as they come on screen.
    let metrics =
        catalogue.select(&[&DEFAULT_METRICS[..], &columns::METRICS, By::Name.metrics(), &asked, &sleeps].concat())?;
    let view = View { by: By::Process, metrics, sort: args.sort.clone(), top: Some(0) };
    let options = Options {
        granularity: Granularity::Thread,
        per_cpu: true,
        delays: true,
        trace: args.collect.trace(args.trace.is_some()),
        ..args.collect.options(args.scope.scope()?, &view, CounterMode::Auto)
    };
    let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
    if is_dumb || !std::io::stdin().is_terminal() || !std::io::stdout().is_terminal() {
        refuse!("top needs a terminal; `slicestat watch -i 1s` writes the same figures to a pipe or a file");
    }
    let mut claims = outputs::of_collection(&args.metrics, &args.collect);
    let recording = args.record.open(&mut claims)?;
    let trace = args.trace.as_ref().map(|path| claims.open(path, Role::Trace)).transpose()?;
    let trace_sink = trace.map(|file| Box::new(PerfettoSink::new(file)) as _);

    let has_lost = tui::run(options, &cpu, args.interval, &args.scope.pids, trace_sink, |setup| {
        let setup = &Setup { explains: args.collect.explain, ..setup.clone() };
        // Delays are attributed only for the row whose detail pane is open, so the report omits them.
        let reporter = Reporter::new(Setup { delays: false, ..setup.clone() }, view)?;
        let header = || {
            let options = args.record.given.typed_rows(args.by, &args.sort, &args.metrics)?;
            Ok(Header { options, ..record::header(setup, Granularity::Thread, &cpu) })
        };
        Ok((
            Top::new(reporter, extras, args.by, args.sort.clone()),
            record::sinks(recording, Some(args.interval), header)?,
        ))
    })?;
    Ok(if has_lost { status::NOT_MEASURED } else { status::DONE })
}
