//! `slicestat run`: measures a command and all its descendants, from its exec to its exit.

use std::ffi::OsString;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use tokio::time::Instant;

use super::launch::{Child, Signals};
use super::live::LiveArgs;
use super::output::Output;
use super::{measure, say, status};
use crate::collect::CounterMode;
use crate::collect::{Options, Scope, Session};
use crate::error::refuse;
use crate::host::Cpu;
use crate::model::Granularity;
use crate::model::RUN_METRICS;
use crate::report::MetricSamples;
use crate::sys::process::User;
use crate::text;

/// Each run's process is forked at the start, and takes two of the usual 1,024 descriptors while it waits.
const MOST_RUNS: i64 = 400;

#[derive(clap::Args)]
pub struct Args {
    /// The command and its arguments
    #[arg(value_name = "CMD", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    /// Run the command as this user
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Run it this many times, or until it fails, and show how the metrics vary
    #[arg(long, value_name = "N", default_value = "1", conflicts_with = "metric")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=MOST_RUNS))]
    repeat: u16,
    #[command(flatten)]
    live: LiveArgs,
}

pub fn run(args: Args) -> Result<u8> {
    let live = &args.live;
    let user = args.user.as_deref().map(find_user).transpose()?;
    let fork = || Child::fork(&args.command, user.as_ref());
    let first = fork()?;
    let mut later = (1..args.repeat).map(|_| fork()).collect::<Result<Vec<_>>>()?.into_iter();
    let signals = Signals::catch()?;
    let cpu = Cpu::detect(Path::new("/"));
    let (view, extras) = live.report.view(&cpu, &live.collect.probe_names(), &RUN_METRICS)?;
    let output = Output::open(live.report.output.as_deref(), std::io::stderr().as_fd())?;
    // Whether the command had one thread is known only at the finest grain.
    let options =
        Options { granularity: Granularity::Thread, ..live.collect.options(Scope::Host, &view, CounterMode::Exact) };
    let options = live.equip(options);
    let start = |child: &Child| Session::start(Options { launch_pid: Some(child.pid()), ..options.clone() }, &cpu);
    let session = start(&first)?;
    let setup = session.setup.clone();
    let restart = |child: &Child| {
        let session = start(child)?;
        anyhow::ensure!(session.setup.plan == setup.plan, "another tool took or freed counters between two runs");
        live.monitor(session)
    };
    let mut runs = (args.repeat > 1).then(|| MetricSamples::new(setup.clone(), &view.metrics)).transpose()?;
    let mut pipeline = live.pipeline(&setup, view, extras, output, None)?;
    let monitor = live.monitor(session)?;
    pipeline.check(&mut monitor.session())?;
    let command: Vec<_> = args.command.iter().map(|word| text::from_bytes(word.as_bytes())).collect();
    let mut recorder = live.recorder(&setup, &cpu, &pipeline, Some((&command[..], args.repeat)))?;
    if let (None, true, Ok(name)) = (user, rustix::process::geteuid().is_root(), std::env::var("SUDO_USER")) {
        say(&format!("the command runs as root; --user {name} would run it as you"));
    }

    measure::block_on(async {
        let (mut child, mut monitor, mut is_cut_short) = (first, monitor, false);
        monitor.session().note_launch();
        child.release()?;
        let (last, exit_status) = loop {
            let ticks = (Instant::now(), live.cadence(&pipeline));
            let exit_status = measure::until(child.wait(&signals), &monitor, ticks, &mut pipeline, |interval| {
                recorder.append(interval);
                runs.iter_mut().for_each(|runs| runs.extend(interval));
            })
            .await?;
            if let Some(failure) = child.failure(&args.command[0]) {
                say(&failure.message);
                return Ok(failure.status);
            }
            measure::wait_for_exits(&monitor).await?;
            let last = monitor.session().last_snapshot()?;
            recorder.end(&last, Some(exit_status));
            if let Some(runs) = &mut runs {
                runs.extend(&last);
                runs.end(exit_status == 0);
            }
            let Some(next) = later.next().filter(|_| exit_status == 0) else { break (last, exit_status) };
            // The next session needs the counters that this one holds.
            drop(monitor);
            (child, monitor) = match restart(&next) {
                Ok(monitor) => (next, monitor),
                Err(error) => {
                    say(&format!("the next run cannot be measured, so the report ends here: {error:#}"));
                    is_cut_short = true;
                    break (last, exit_status);
                }
            };
            monitor.session().note_launch();
            // Ctrl-C between two runs ends the children that are waiting.
            if child.release().is_err() {
                break (last, child.wait(&signals).await?);
            }
            pipeline.push(last)?;
            pipeline.fold(|_| Vec::new());
        };
        let reported = pipeline.finish(last, |report| {
            (report.command, report.exit_status) = (Some(command), Some(exit_status));
            report.runs = runs.and_then(|runs| runs.spread());
        });
        let own_status = reported.inspect_err(|error| say(&format!("{error:#}"))).unwrap_or(status::NOT_MEASURED);
        let own_status = if is_cut_short { status::NOT_MEASURED } else { own_status };
        Ok(recorder.status(if exit_status == 0 { own_status } else { exit_status }))
    })
}

fn find_user(name: &str) -> Result<User> {
    let Some(user) = User::find(name) else { refuse!("there is no user {name:?}; `getent passwd` lists them") };
    Ok(user)
}
