//! `slicestat run`: measures a command and all its descendants, from its exec to its exit.

use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;

use super::args::{More, exit_status as own_exit_status};
use super::live::{LiveArgs, Outputs};
use super::outputs::Standard;
use super::{say, status};
use crate::collect::{CounterMode, Options, Scope};
use crate::host::Cpu;
use crate::launch::{Ending, Launch};
use crate::model::Granularity;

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
    let program = Some(Path::new(&args.command[0])).filter(|program| program.components().count() > 1);
    let Outputs { reports, extra } = live.open(Standard::Error, program)?;
    let launch = Launch::fork(&args.command, args.user.as_deref(), args.repeat, extra.has_stdout())?;
    let cpu = Cpu::detect(Path::new("/"));
    let (view, extras) = live.report.view(&cpu, &live.collect.probe_names(), More { of_run: true, sleeps: true })?;
    // Thread granularity is needed to tell whether the command had one thread.
    let options =
        Options { granularity: Granularity::Thread, ..live.collect.options(Scope::Host, &view, CounterMode::Exact) };
    let command = launch.command();
    let ending = launch.measure(&live.equip(options), &cpu, |setup| {
        let mut pipeline = live.pipeline(setup, view, extras, reports, None)?;
        live.add_sinks(&mut pipeline, extra, setup, &cpu, Some((&command, args.repeat)))?;
        if let (None, true, Ok(name)) = (&args.user, rustix::process::geteuid().is_root(), std::env::var("SUDO_USER")) {
            say(&format!("the command runs as root; --user {name} would run it as you"));
        }
        Ok(pipeline)
    })?;
    Ok(match ending {
        Ending::NotStarted(failure) => {
            say(&failure.message);
            failure.status
        }
        Ending::Exited { exit_status, outcome, is_cut_short } => {
            let own_status =
                outcome.inspect_err(|error| say(&format!("{error:#}"))).map(|outcome| own_exit_status(&outcome));
            let own_status = own_status.ok().filter(|_| !is_cut_short).unwrap_or(status::NOT_MEASURED);
            if exit_status == 0 { own_status } else { exit_status }
        }
    })
}
