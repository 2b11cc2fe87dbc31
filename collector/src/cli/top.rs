//! `slicestat top`: measures what is already running, live in the terminal.

use std::io::IsTerminal;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::Instant;

use super::args::{CollectArgs, MetricArgs, ScopeArgs, parse_duration};
use super::record::{RecordArgs, Recorder};
use super::{measure, say, status, watch};
use crate::collect::CounterMode;
use crate::collect::{Monitor, Options, Session};
use crate::error::refuse;
use crate::host::Cpu;
use crate::model::By;
use crate::model::DEFAULT_METRICS;
use crate::model::{Granularity, Setup};
use crate::output::columns;
use crate::output::table::Extras;
use crate::report::Reporter;
use crate::report::View;
use crate::tui::screen::Screen;
use crate::tui::{Request, Top};

/// The first interval is short, so that the screen does not stay empty.
const FIRST_INTERVAL: Duration = Duration::from_millis(250);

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
}

pub fn run(args: Args) -> Result<u8> {
    let cpu = Cpu::detect(Path::new("/"));
    let (catalogue, asked) = args.metrics.catalogue(&cpu, &args.collect.probe_names())?;
    let asked: Vec<_> = asked.iter().chain([&args.sort]).map(String::as_str).collect();
    let extras = Extras {
        metrics: catalogue.select(&asked)?.into_iter().map(|metric| metric.name).collect(),
        ..Extras::default()
    };
    // The report has the totals. Its rows are made as they come on screen.
    let metrics = catalogue.select(&[&DEFAULT_METRICS[..], &columns::METRICS, &asked].concat())?;
    let view = View { by: By::Process, metrics, sort: args.sort.clone(), top: Some(0) };
    let options = Options {
        granularity: Granularity::Thread,
        per_cpu: true,
        delays: true,
        ..args.collect.options(args.scope.scope()?, &view, CounterMode::Auto)
    };
    let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
    if is_dumb || !std::io::stdin().is_terminal() || !std::io::stdout().is_terminal() {
        refuse!("top needs a terminal; `slicestat watch -i 1s` writes the same figures to a pipe or a file");
    }

    measure::block_on(async {
        let ending = ending()?;
        let session = Session::start(options, &cpu)?;
        // Delays are shared out only for the row whose detail is open, so the report goes without them.
        let reporter = Reporter::new(Setup { delays: false, ..session.setup.clone() }, view)?;
        let mut top = Top::new(reporter, extras, args.by, args.sort.clone());
        let mut recorder =
            args.record.open((&session.setup, &cpu), (&args.metrics, None), Some(args.interval), None)?;
        let monitor = Monitor::new(session)?;
        tokio::select! {
            () = ending => {}
            shown = show(&mut top, &monitor, &mut recorder, args.interval) => shown?,
            exited = watch::targets_exited(&args.scope.pids, &monitor) => {
                exited?;
                say("the chosen processes have gone");
            }
        }
        recorder.end(&monitor.session().snapshot()?, None);
        Ok(recorder.status(status::DONE))
    })
}

/// Draws after each snapshot and each key, until the user quits.
async fn show(top: &mut Top, monitor: &Monitor, recorder: &mut Recorder, interval: Duration) -> Result<()> {
    let mut ticks = measure::ticks_from(Instant::now() + interval.min(FIRST_INTERVAL), interval);
    let mut screen = Screen::open()?;
    loop {
        screen.draw(|frame| top.draw(frame))?;
        tokio::select! {
            _ = ticks.tick() => {
                let (interval, living) = {
                    let mut session = monitor.session();
                    (session.snapshot()?, session.alive(Granularity::Thread))
                };
                recorder.append(&interval);
                top.take(interval, &living);
            }
            keys = screen.keys() => {
                for key in keys? {
                    match top.press(key) {
                        Some(Request::Quit) => return Ok(()),
                        Some(Request::Suspend) => screen.suspend()?,
                        Some(Request::Repaint) => screen.repaint()?,
                        None => {}
                    }
                }
            }
        }
    }
}

/// Any signal that would otherwise end the process with the terminal as it is. It is caught from this call on.
fn ending() -> Result<impl Future<Output = ()>> {
    let interruption = measure::interruption()?;
    let (mut hangup, mut quit) = (signal(SignalKind::hangup())?, signal(SignalKind::quit())?);
    Ok(async move {
        tokio::select! {
            () = interruption => {}
            _ = hangup.recv() => {}
            _ = quit.recv() => {}
        }
    })
}
