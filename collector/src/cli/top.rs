//! `slicestat top`: shows what is running, or a recording, in the terminal.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use jiff::tz::TimeZone;

use super::args::{CollectArgs, MetricArgs, extra_columns, parse_duration};
use super::moment::Moment;
use super::record::{self, RecordArgs};
use super::remembered::{Given, with_recorded};
use super::repeated::RepeatedArgs;
use super::report::{PartArgs, choose_part, choose_rows};
use super::scope::ScopeArgs;
use super::window::WindowArgs;
use super::{outputs, status};
use crate::collect::{CounterMode, Options};
use crate::error::refuse;
use crate::host::Cpu;
use crate::model::{By, DEFAULT_METRICS, Granularity, Need, Setup};
use crate::output::columns;
use crate::output::file::Role;
use crate::output::perfetto::PerfettoSink;
use crate::output::table::Extras;
use crate::pipeline::replay::Replay;
use crate::recording::{Header, Narrowing, Recording};
use crate::report::{Reporter, View};
use crate::tui::{self, Top};

const LIVE_INTERVAL: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(mut_arg("from", |arg| arg.requires("recording")), mut_arg("to", |arg| arg.requires("recording")))]
pub struct Args {
    #[command(flatten)]
    given: Given,
    /// Step through this recording or directory, instead of measuring
    #[arg(value_name = "FILE", conflicts_with_all = ["record", "trace"])]
    recording: Option<PathBuf>,
    /// Take a snapshot at this interval [default: 1s; for a recording, its own]
    #[arg(short, long, value_name = "TIME", value_parser = parse_duration, allow_hyphen_values = true)]
    interval: Option<Duration>,
    /// What a row is, at first
    #[arg(long, value_name = "ROW", default_value = "process")]
    by: By,
    /// Sort rows by this metric, at first
    #[arg(long, value_name = "METRIC", default_value = "cpu_percent")]
    sort: String,
    #[command(flatten)]
    window: WindowArgs,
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
    match &args.recording {
        Some(path) => replay(&args, path).map(|()| status::DONE),
        None => live(&args),
    }
}

fn live(args: &Args) -> Result<u8> {
    let (cpu, interval) = (Cpu::detect(Path::new("/")), args.interval.unwrap_or(LIVE_INTERVAL));
    let (view, extras) = view(args, &args.metrics, &cpu, &args.collect.probe_names(), true)?;
    let options = Options {
        granularity: Granularity::Thread,
        per_cpu: true,
        delays: true,
        trace: args.collect.trace(args.trace.is_some()),
        ..args.collect.options(args.scope.scope()?, &view, CounterMode::Auto)
    };
    if !has_terminal() || !std::io::stdin().is_terminal() {
        refuse!("top needs a terminal; `slicestat watch -i 1s` writes the same figures to a pipe or a file");
    }
    let mut claims = outputs::of_collection(&args.metrics, &args.collect);
    let recording = args.record.open(&mut claims)?;
    let trace = args.trace.as_ref().map(|path| claims.open(path, Role::Trace)).transpose()?;
    let trace_sink = trace.map(|file| Box::new(PerfettoSink::new(file)) as _);

    let has_lost = tui::run(options, &cpu, interval, &args.scope.pids, trace_sink, |setup| {
        let setup = &Setup { explains: args.collect.explain, ..setup.clone() };
        let header = || {
            let options = args.given.typed_rows(args.by, &args.sort, &args.metrics)?;
            Ok(Header { options, ..record::header(setup, Granularity::Thread, &cpu) })
        };
        Ok((
            Top::new(Reporter::new(setup.clone(), view)?, extras, args.by, args.sort.clone()),
            record::sinks(recording, Some(interval), header)?,
        ))
    })?;
    Ok(if has_lost { status::NOT_MEASURED } else { status::DONE })
}

fn replay(args: &Args, path: &Path) -> Result<()> {
    if !has_terminal() {
        refuse!("top needs a terminal; `slicestat report FILE -i 1s` writes the same figures to a pipe or a file");
    }
    let recording = Recording::open(path)?;
    let window = args.window.window(&recording)?;
    let mut replay = Replay::open(recording, window)?;
    let ScopeArgs { pids, children, cgroup, pod } = args.scope.clone();
    let repeated = RepeatedArgs { collect: args.collect.clone(), children };
    if repeated.collect.explain {
        replay.look_for_explanation()?;
    }
    repeated.check(&replay.header.setup)?;
    let by = choose_rows(&args.given, args.by, &replay.header)?;
    let part = choose_part(&PartArgs { pids, cgroup, pod }, &repeated, By::Process, &replay.header.setup.scope)?;
    // A recording does not say which task ran on which CPU.
    replay.header.setup.per_cpu &= matches!(part, Narrowing::Nothing);
    replay.narrow(part)?;

    let header @ Header { setup, .. } = &replay.header;
    let (metrics, has_sleeps) = (with_recorded(&args.metrics, &[header]), setup.unmet(Need::SleepReasons).is_none());
    let (view, extras) = view(args, &metrics, &header.cpu()?, &setup.probes, has_sleeps)?;
    let view = View { by: choose_rows(&Given::default(), view.by, header)?, ..view };
    let top = Top::new(Reporter::new(setup.clone(), view)?, extras, by, args.sort.clone());
    let playback = replay.playback(args.interval)?;
    let extent = playback.extent();
    tui::replay(top, playback, |text| {
        Ok(text.parse::<Moment>().map_err(anyhow::Error::msg)?.resolve(&extent, None, &TimeZone::system())?)
    })
}

/// The report holds only the totals. Rows are computed as they come on screen.
fn view(args: &Args, metrics: &MetricArgs, cpu: &Cpu, probes: &[String], has_sleeps: bool) -> Result<(View, Extras)> {
    let (catalogue, asked) = metrics.catalogue(cpu, probes)?;
    let asked: Vec<_> = asked.iter().chain([&args.sort]).map(String::as_str).collect();
    let extras = Extras { metrics: extra_columns(&catalogue, &asked)?, ..Extras::default() };
    let sleeps: Vec<_> = catalogue.sleep_set().filter(|_| has_sleeps).collect();
    let metrics =
        catalogue.select(&[&DEFAULT_METRICS[..], &columns::METRICS, By::Name.metrics(), &asked, &sleeps].concat())?;
    Ok((View { by: By::Process, metrics, sort: args.sort.clone(), top: Some(0) }, extras))
}

fn has_terminal() -> bool {
    std::io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}
