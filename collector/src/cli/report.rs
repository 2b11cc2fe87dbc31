//! `slicestat report`: reads a recording, and writes the reports that a live command would have written.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::args::{More, ReportArgs, exit_status, parse_duration};
use super::outputs::{self, Standard};
use super::remembered::Given;
use super::repeated::RepeatedArgs;
use super::window::WindowArgs;
use crate::error::refuse;
use crate::model::{By, Granularity, Need, ScopeInfo, ScopeKind};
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
    #[command(flatten)]
    window: WindowArgs,
    #[command(flatten)]
    scope: PartArgs,
    #[command(flatten)]
    given: Given,
    #[command(flatten)]
    report: ReportArgs,
    #[command(flatten)]
    repeated: RepeatedArgs,
    #[arg(long, value_name = "FILE", hide = true)]
    trace: Option<PathBuf>,
}

/// The scope options, as they apply to a recording.
#[derive(clap::Args)]
#[command(next_help_heading = "Scope (default: the host)")]
pub struct PartArgs {
    /// These processes, without their children
    #[arg(short, long = "pid", value_name = "PID,...", value_delimiter = ',', group = "scope")]
    pub pids: Vec<u32>,
    /// A cgroup of the v2 tree and its descendants, with or without the mount point
    #[arg(long, value_name = "PATH", group = "scope")]
    pub cgroup: Option<PathBuf>,
    /// A Kubernetes pod on this node
    #[arg(long, value_name = "NAMESPACE/NAME", group = "scope")]
    pub pod: Option<String>,
}

impl PartArgs {
    pub fn narrowing(&self) -> Result<Narrowing> {
        let Self { pids, cgroup, pod } = self;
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
    if args.trace.is_some() {
        refuse!("a recording keeps the explanation, but not the trace; give --trace to run, watch or top");
    }
    let recording = Recording::open(&args.recording)?;
    let window = args.window.window(&recording)?;
    let mut replay = Replay::open(recording, window)?;
    if args.repeated.collect.explain {
        replay.look_for_explanation()?;
    }
    args.repeated.check(&replay.header.setup)?;
    let mut options = args.given.over(&replay.header, &args.report);
    options.rate.check(&args.given, false)?;
    options.by = choose_rows(&args.given, options.by, &replay.header)?;
    replay.narrow(choose_part(&args.scope, &args.repeated, options.by, &replay.header.setup.scope)?)?;

    let setup = &replay.header.setup;
    let more =
        More { of_run: setup.scope.kind == ScopeKind::Command, sleeps: setup.unmet(Need::SleepReasons).is_none() };
    let (catalogue, asked) = options.metrics.catalogue(&replay.header.cpu()?, &setup.probes)?;
    args.given.drop_unknown(&mut options, &args.report, &catalogue);
    let (view, extras) = options.view_in(&catalogue, &asked, more)?;
    let claims = outputs::of_recordings(&options.metrics, &[&replay.recording]);
    let output = outputs::reports(claims, options.output.as_deref(), Standard::Output)?;
    let pipeline = options.pipeline(Reporter::new(setup.clone(), view)?, extras, output, args.interval)?;
    Ok(exit_status(&replay.report(pipeline)?))
}

/// What to cut the recording down to. Options that only repeat the `recorded` scope cut nothing.
pub fn choose_part(scope: &PartArgs, repeated: &RepeatedArgs, by: By, recorded: &ScopeInfo) -> Result<Narrowing> {
    let is_recorded = |pids: &[u32]| BTreeSet::from_iter(pids) == BTreeSet::from_iter(&recorded.pids);
    let tasks = match scope.narrowing()? {
        Narrowing::Pids(pids) if repeated.children && is_recorded(&pids) => Narrowing::Nothing,
        Narrowing::Pids(_) if repeated.children => {
            refuse!("--children takes all the processes that were recorded; leave out -p, or else --children")
        }
        tasks => tasks,
    };
    let cpus = repeated.collect.cpus.as_ref().filter(|cpus| by == By::Cpu || !cpus.iter().eq(&recorded.cpus));
    Ok(match (tasks, cpus) {
        (tasks, None) if by != By::Cpu => tasks,
        (Narrowing::Nothing, None) => Narrowing::Nothing,
        (Narrowing::Nothing, Some(cpus)) if by == By::Cpu => Narrowing::Cpus(cpus.clone()),
        _ => refuse!(
            "a recording does not say which task ran on which CPU; use -C only with --by cpu, and neither with -p, --cgroup or --pod"
        ),
    })
}

/// Rows cannot be finer than the recording's granularity. A default that is too fine falls back to that granularity.
pub fn choose_rows(given: &Given, by: By, header: &Header) -> Result<By> {
    let (finest, name) = match header.granularity {
        Granularity::Thread => (By::Thread, "thread"),
        Granularity::Process => (By::Process, "process"),
        Granularity::Cgroup => (By::Cgroup, "cgroup"),
    };
    if by == By::Cpu || by.granularity() >= header.granularity {
        return Ok(by);
    }
    if given.has("by") {
        refuse!("this recording was made by {name}, and cannot be told apart more finely; use --by {name}");
    }
    Ok(finest)
}
