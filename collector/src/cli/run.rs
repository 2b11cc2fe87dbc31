//! `slicestat run`: measures a command and all its descendants, from its exec to its exit.

use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;

use super::args::{More, exit_status as own_exit_status};
use super::live::{LiveArgs, Outputs};
use super::outputs::Standard;
use super::remembered::Given;
use super::runs::{RunsArgs, count_parser};
use super::{say, status};
use crate::collect::{CounterMode, Options, Scope};
use crate::error::refuse;
use crate::host::Cpu;
use crate::launch::{Ending, Launch, Output, Program};
use crate::model::Granularity;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    given: Given,
    /// The command and its arguments
    #[arg(value_name = "CMD", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    /// Run it this many times, or until it fails, and show how the metrics vary
    #[arg(long, value_name = "N", default_value = "1", conflicts_with = "metric", value_parser = count_parser(1))]
    repeat: u16,
    #[command(flatten)]
    runs: RunsArgs,
    #[command(flatten)]
    live: LiveArgs,
}

pub fn run(Args { given, command, repeat, runs, live }: Args) -> Result<u8> {
    live.check_rate(given.has("repeat"))?;
    if runs.prepare.len() > 1 {
        refuse!("--prepare is given twice; join the lines with &&");
    }
    let mut claims = live.claims();
    claims.read("command", Some(Path::new(&command[0])).filter(|program| program.components().count() > 1));
    runs.claim(&mut claims);
    let Outputs { reports, extra } = live.open(claims, Standard::Error)?;
    let program = Program { words: command, prepare: runs.prepare.first().cloned() };
    let (command, output) = (program.shown(), if extra.has_stdout() { Output::ToStderr } else { Output::Inherited });
    let launch = Launch::fork([program], runs.conditions(Some(repeat), output))?;
    let cpu = Cpu::detect(Path::new("/"));
    let (view, extras) = live.report.view(&cpu, &live.collect.probe_names(), More { of_run: true, sleeps: true })?;
    // Thread granularity is needed to tell whether the command had one thread.
    let options =
        Options { granularity: Granularity::Thread, ..live.collect.options(Scope::Host, &view, CounterMode::Exact) };
    let ([mut pipeline], Ending { last, stop, notes }) = launch.measure(live.equip(options), &cpu, |setup| {
        let mut pipeline = live.pipeline(setup, view, extras, reports, None)?;
        live.add_sinks(&mut pipeline, extra, setup, &cpu, Some((&command, repeat)))?;
        if repeat > 1 {
            pipeline.compare_runs()?;
        }
        runs.warn_of_root();
        Ok([pipeline])
    })?;

    // The runs before a stop still get their report.
    let reported = last.map(|(_, exit_status)| {
        let outcome = pipeline.finish(|report| {
            (report.command, report.exit_status) = (Some(command), Some(exit_status));
            report.notes.extend(notes);
        });
        let own = outcome.inspect_err(|error| say(&format!("{error:#}"))).map(|outcome| own_exit_status(&outcome));
        if exit_status == 0 { own.unwrap_or(status::NOT_MEASURED) } else { exit_status }
    });
    let stopped = stop.inspect(|stop| say(&stop.message)).map(|stop| stop.status);
    Ok(stopped.unwrap_or(reported).unwrap_or(status::NOT_MEASURED))
}
