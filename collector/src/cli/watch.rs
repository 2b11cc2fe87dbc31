//! `slicestat watch`: measures what is already running.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::args::{More, exit_status, parse_duration};
use super::live::{LiveArgs, Outputs};
use super::outputs::Standard;
use super::scope::ScopeArgs;
use crate::collect::CounterMode;
use crate::host::Cpu;
use crate::pipeline::watch;

#[derive(clap::Args)]
pub struct Args {
    /// Stop after this long, as in 10s [default: on Ctrl-C, or when the chosen processes have gone]
    #[arg(short, long, value_name = "TIME", value_parser = parse_duration, allow_hyphen_values = true)]
    duration: Option<Duration>,
    /// Report at this interval [default: once, at the end]
    #[arg(short, long, value_name = "TIME", value_parser = parse_duration, allow_hyphen_values = true)]
    interval: Option<Duration>,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    live: LiveArgs,
}

pub fn run(args: Args) -> Result<u8> {
    let live = &args.live;
    live.check_rate(false)?;
    let cpu = Cpu::detect(Path::new("/"));
    let (view, extras) =
        live.report.view(&cpu, &live.collect.probe_names(), More { of_run: false, sleeps: live.collect.explain })?;
    let Outputs { reports, extra } = live.open(live.claims(), Standard::Output)?;
    let options = live.collect.options(args.scope.scope()?, &view, CounterMode::Auto);
    let outcome = watch::run(live.equip(options), &cpu, args.duration, &args.scope.pids, |setup| {
        let mut pipeline = live.pipeline(setup, view, extras, reports, args.interval)?;
        live.add_sinks(&mut pipeline, extra, setup, &cpu, None)?;
        Ok(pipeline)
    })?;
    Ok(exit_status(&outcome))
}
