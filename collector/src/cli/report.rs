//! `slicestat report`: a recording in, and the reports that a live command would have written out.

use std::collections::BTreeSet;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::args::{Format, ReportArgs, ScopeArgs, parse_cpus, parse_duration};
use super::output::Output;
use super::pipeline::Pipeline;
use super::record::is_same_file;
use super::remembered::{self, Given};
use super::say;
use super::window::WindowArgs;
use crate::error::refuse;
use crate::model::{By, Granularity, RUN_METRICS, ScopeKind};
use crate::recording::{Header, Item, Narrowing, Reader, Recording};
use crate::report::{MetricSamples, Reporter};

#[derive(clap::Args)]
pub struct Args {
    /// A file from --record, or a directory from --record-dir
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
    let mut reader = Reader::open(&recording, window)?;
    let mut header = reader.header.clone();
    let mut options = args.given.over(&header, &args.report);
    options.by = choose_rows(&args, options.by, &header)?;
    let narrowing = match (args.scope.narrowing()?, &args.cpus) {
        (narrowing, None) if options.by != By::Cpu => narrowing,
        (Narrowing::Nothing, None) => Narrowing::Nothing,
        (Narrowing::Nothing, Some(cpus)) if options.by == By::Cpu => Narrowing::Cpus(cpus.clone()),
        _ => refuse!(
            "a recording does not say which task ran on which CPU; use -C only with --by cpu, and neither with -p, --cgroup or --pod"
        ),
    };
    narrowing.describe(&mut header)?;

    let more: &[_] = if header.setup.scope.kind == ScopeKind::Command { &RUN_METRICS } else { &[] };
    let (view, extras) = options.view(&remembered::cpu(&header)?, &header.setup.probes, more)?;
    let command = header.command.clone().filter(|_| args.interval.is_none() || options.format == Format::Html);
    let is_repeated = command.is_some() && remembered::is_repeated(&header);
    let mut runs = is_repeated.then(|| MetricSamples::new(header.setup.clone(), &view.metrics)).transpose()?;
    let output = open_output(options.output.as_deref(), &[&recording])?;
    let mut pipeline =
        Pipeline::new(Reporter::new(header.setup.clone(), view)?, &options, extras, output, args.interval)?;
    let period = header.option(remembered::INTERVAL).find_map(|period| parse_duration(period).ok());
    period.into_iter().try_for_each(|period| pipeline.replay(period))?;

    let (mut last, mut exit_status, mut is_found) = (None, None, false);
    while let Some(item) = reader.next()? {
        match item {
            Item::Interval(mut interval) => {
                is_found |= narrowing.apply(&mut interval);
                runs.iter_mut().for_each(|runs| runs.extend(&interval));
                last.replace(*interval).map(|interval| pipeline.push(interval)).transpose()?;
                // A recording does not say who has ended. Those who go on in the next interval have not.
                pipeline
                    .fold(|_| last.iter().flat_map(|next| next.entries.values()).map(|it| it.task.clone()).collect());
            }
            Item::End { exit_status: status, is_whole } => {
                exit_status = status.filter(|_| is_whole && command.is_some());
                runs.iter_mut().for_each(|runs| runs.end(exit_status == Some(0)));
            }
        }
    }
    let notes = reader.notes();
    if options.format != Format::Table || options.output.is_some() {
        notes.iter().for_each(|note| say(note));
    }
    let Some(last) = last.filter(|_| is_found) else {
        refuse!("nothing in the recording lies in that scope; report without it to see what there is");
    };
    pipeline.finish(last, |report| {
        (report.command, report.exit_status) = (command, exit_status);
        report.runs = runs.and_then(|runs| runs.spread());
        report.notes.extend(notes);
    })
}

/// Rows can be no finer than what was recorded, and by default are as fine as that.
fn choose_rows(args: &Args, by: By, header: &Header) -> Result<By> {
    let (finest, name) = match header.granularity {
        Granularity::Thread => (By::Thread, "thread"),
        Granularity::Process => (By::Process, "process"),
        Granularity::Cgroup => (By::Cgroup, "cgroup"),
    };
    if by == By::Cpu || by.granularity() >= header.granularity {
        return Ok(by);
    }
    if args.given.report_options().iter().any(|(option, _)| option == "by") {
        refuse!("this recording was made by {name}, and cannot be told apart more finely; use --by {name}");
    }
    Ok(finest)
}

/// Stdout, or a file that is no part of the recordings.
pub fn open_output(path: Option<&std::path::Path>, recordings: &[&Recording]) -> Result<Output> {
    let mut files = recordings.iter().flat_map(|recording| &recording.files);
    if let Some(path) = path.filter(|path| files.any(|file| is_same_file(file, path))) {
        refuse!("{} is the recording itself; choose another path for -o", path.display());
    }
    Output::open(path, std::io::stdout().as_fd())
}
