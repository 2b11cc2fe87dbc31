//! `slicestat report`: reads a recording, and writes the reports that a live command would have written.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::args::{ReportArgs, ScopeArgs, exit_status, parse_cpus, parse_duration};
use super::outputs::{self, Standard};
use super::remembered::Given;
use super::window::WindowArgs;
use crate::error::refuse;
use crate::model::{By, Granularity, RUN_METRICS, ScopeKind};
use crate::pipeline::replay::Replay;
use crate::recording::{Header, Narrowing, Recording};
use crate::report::Reporter;

#[derive(clap::Args)]
pub struct Args {
    /// A file from --record, a directory from --record-dir, or - for standard input
    #[arg(value_name = "FILE")]
    recording: PathBuf,
    /// Cut the recording into reports of this length [default: one report of it all]
    #[arg(short, long, value_name = "TIME", value_parser = parse_duration, allow_hyphen_values = true)]
    interval: Option<Duration>,
    /// Only these CPUs, as in 0-3,8. It needs --by cpu
    #[arg(short = 'C', long, value_name = "CPUS", value_parser = parse_cpus)]
    cpus: Option<BTreeSet<u32>>,
    #[command(flatten)]
    window: WindowArgs,
    #[command(flatten)]
    scope: PartArgs,
    #[command(flatten)]
    given: Given,
    #[command(flatten)]
    report: ReportArgs,
}

/// The scope options, as they apply to a recording.
#[derive(clap::Args)]
#[command(mut_arg("pids", |arg| arg.help("These processes, without their children")))]
pub struct PartArgs {
    #[command(flatten)]
    scope: ScopeArgs,
}

impl PartArgs {
    pub fn narrowing(&self) -> Result<Narrowing> {
        let ScopeArgs { pids, cgroup, pod } = &self.scope;
        Ok(match (cgroup, pod.as_ref().map(|pod| pod.split_once('/'))) {
            (Some(path), _) => Narrowing::cgroup(path),
            (_, Some(Some((namespace, name)))) => Narrowing::Pod { namespace: namespace.into(), name: name.into() },
            (_, Some(None)) => refuse!("write --pod as NAMESPACE/NAME, as in default/web-0"),
            _ if pids.is_empty() => Narrowing::Nothing,
            _ => Narrowing::Pids(pids.clone()),
        })
    }
}

pub fn run(args: Args) -> Result<u8> {
    let recording = Recording::open(&args.recording)?;
    let window = args.window.window(&recording)?;
    let mut replay = Replay::open(recording, window)?;
    let mut options = args.given.over(&replay.header, &args.report);
    options.by = choose_rows(&args, options.by, &replay.header)?;
    let narrowing = match (args.scope.narrowing()?, &args.cpus) {
        (narrowing, None) if options.by != By::Cpu => narrowing,
        (Narrowing::Nothing, None) => Narrowing::Nothing,
        (Narrowing::Nothing, Some(cpus)) if options.by == By::Cpu => Narrowing::Cpus(cpus.clone()),
        _ => refuse!(
            "a recording does not say which task ran on which CPU; use -C only with --by cpu, and neither with -p, --cgroup or --pod"
        ),
    };
    replay.narrow(narrowing)?;

    let setup = &replay.header.setup;
    let more: &[_] = if setup.scope.kind == ScopeKind::Command { &RUN_METRICS } else { &[] };
    let (catalogue, asked) = options.metrics.catalogue(&replay.header.cpu()?, &setup.probes)?;
    args.given.drop_unknown(&mut options, &args.report, &catalogue);
    let (view, extras) = options.view_in(&catalogue, &asked, more)?;
    let claims = outputs::of_recordings(&options.metrics, &[&replay.recording]);
    let output = outputs::reports(claims, options.output.as_deref(), Standard::Output)?;
    let pipeline = options.pipeline(Reporter::new(setup.clone(), view)?, extras, output, args.interval)?;
    Ok(exit_status(&replay.report(pipeline)?))
}

/// Rows cannot be finer than the recording's granularity. A default that is too fine falls back to that granularity.
fn choose_rows(args: &Args, by: By, header: &Header) -> Result<By> {
    let (finest, name) = match header.granularity {
        Granularity::Thread => (By::Thread, "thread"),
        Granularity::Process => (By::Process, "process"),
        Granularity::Cgroup => (By::Cgroup, "cgroup"),
    };
    if by == By::Cpu || by.granularity() >= header.granularity {
        return Ok(by);
    }
    if args.given.has("by") {
        refuse!("this recording was made by {name}, and cannot be told apart more finely; use --by {name}");
    }
    Ok(finest)
}
