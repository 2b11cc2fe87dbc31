//! `slicestat compare`: runs two commands in turns, and compares them as `diff` does.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::args::{CollectArgs, MetricArgs};
use super::runs::{RunsArgs, count_parser};
use super::verdict::{Compared, VerdictArgs};
use super::{outputs, record, say, status};
use crate::analysis::diff::{Basis, Recorded};
use crate::collect::{CounterMode, Options, Scope};
use crate::error::refuse;
use crate::host::Cpu;
use crate::launch::{Ending, Launch, Output, Program, in_shell};
use crate::model::{By, Granularity, Setup};
use crate::output::file::Role;
use crate::pipeline::Pipeline;
use crate::recording::Header;
use crate::report::{Reporter, View};
use crate::text;

#[derive(clap::Args)]
pub struct Args {
    /// The command before the change, as one argument. Its standard output is discarded
    before: OsString,
    /// The command after it
    after: OsString,
    /// Run each this many times [default: as many as fit in 10 s, from 10 to 200]
    #[arg(long, value_name = "N", value_parser = count_parser(1))]
    repeat: Option<u16>,
    /// Never use sh. Otherwise it runs both commands if either needs it, and is measured with them
    #[arg(short = 'N', long)]
    no_shell: bool,
    #[command(flatten)]
    runs: RunsArgs,
    #[command(flatten)]
    verdict: VerdictArgs,
    /// Also record the runs, for `slicestat report`. Give it twice, with a file for each command
    #[arg(long, value_name = "FILE")]
    record: Vec<PathBuf>,
    /// Replace those files if they exist
    #[arg(long, requires = "record")]
    force: bool,
    #[command(flatten)]
    collect: CollectArgs,
    #[command(flatten)]
    metrics: MetricArgs,
}

pub fn run(args: Args) -> Result<u8> {
    args.check()?;
    let programs = [args.program(0)?, args.program(1)?];
    let commands = programs.each_ref().map(Program::shown);
    let cpu = Cpu::detect(Path::new("/"));
    let (catalogue, asked) = args.metrics.catalogue(&cpu, &args.collect.probe_names())?;
    let Compared { metrics, aside } = args.verdict.compared(&catalogue, &asked, Basis::Runs)?;
    let view = View { by: By::Process, metrics, sort: "cpu_ns".into(), top: Some(0) };

    let mut claims = outputs::of_collection(&args.metrics, &args.collect);
    args.runs.claim(&mut claims);
    let open = |path: &PathBuf| claims.open(path, Role::Recording { may_replace: args.force });
    let mut files = args.record.iter().map(open).collect::<Result<Vec<_>>>()?.into_iter();
    let output = args.verdict.open(claims)?;
    let launch = Launch::fork(programs, args.runs.conditions(args.repeat, Output::Discarded))?;
    let options = args.collect.options(Scope::Host, &view, CounterMode::Exact);
    let per_cpu = options.per_cpu || !args.record.is_empty();
    let options = Options { granularity: Granularity::Thread, per_cpu, trace: args.collect.trace(false), ..options };
    let mut setup = Setup::default();
    let (mut pipelines, Ending { last, stop, mut notes }) = launch.measure(options, &cpu, |started| {
        setup = args.collect.shown(started);
        args.runs.warn_of_root();
        let mut pipeline = |side: usize| -> Result<_> {
            // Zero says that there are several runs, whose number is not known beforehand.
            let (command, runs) = (Some(commands[side].clone()), Some(args.repeat.unwrap_or(0).into()));
            let header = record::header(&setup, Granularity::Thread, &cpu);
            let header = || Ok(Header { command, runs, options: args.metrics.stored()?, ..header });
            let sinks = record::sinks(files.next(), None, header)?;
            let mut pipeline = Pipeline::new(Reporter::new(setup.clone(), view.clone())?, sinks, None, None);
            pipeline.compare_runs().map(|()| pipeline)
        };
        Ok([pipeline(0)?, pipeline(1)?])
    })?;

    // A command that fails ends the runs. The rounds before that are still reported.
    let failure = last.filter(|&(_, status)| status != 0).map(|(side, status)| {
        (format!("`{}` ended with exit status {status}", text::from_bytes(args.line(side).as_bytes())), Some(status))
    });
    let failure = stop.map(|stop| (stop.message, stop.status)).or(failure);
    let early_status = failure.inspect(|(message, _)| say(message)).map(|it| it.1.unwrap_or(status::NOT_MEASURED));
    let [before, after] = pipelines.each_mut().map(|pipeline| pipeline.take_runs().context("runs are compared"));
    let samples = [before?, after?];
    let (rounds, mut has_lost) = (samples[0].count().min(samples[1].count()), false);
    for pipeline in pipelines.iter_mut().filter(|_| last.is_some()) {
        has_lost |= pipeline.finish(|_| {})?.has_lost_intervals;
    }
    if rounds == 0 {
        return Ok(early_status.unwrap_or(status::NOT_MEASURED));
    }
    notes.extend(setup.notes.iter().cloned());
    let mut side = 0..;
    let sides = samples.map(|mut samples| {
        let side = side.next().unwrap_or(0);
        samples.retain(|round| round < rounds);
        samples.set_aside(&aside);
        Recorded {
            path: args.record.get(side).map(|path| path.display().to_string()),
            stretch: None,
            setup: setup.clone(),
            command: Some(vec![text::from_bytes(args.line(side).as_bytes())]),
            samples,
            has_failure: early_status.is_some(),
            notes: notes.clone(),
        }
    });
    Ok(match args.verdict.judge(sides, Basis::Runs, true, output)? {
        status::DONE if has_lost => early_status.unwrap_or(status::NOT_MEASURED),
        status => early_status.unwrap_or(status),
    })
}

impl Args {
    fn check(&self) -> Result<()> {
        if self.runs.prepare.len() > 2 {
            refuse!("give --prepare once for both commands, or twice, with a line for each");
        }
        if !matches!(self.record.len(), 0 | 2) {
            refuse!("give --record twice, with a file for each command");
        }
        let CollectArgs { delays, explain, arguments, .. } = self.collect;
        if (delays || explain || arguments) && self.record.is_empty() {
            refuse!(
                "a comparison does not show --delays, --explain or --args; add --record, and see them with `report`"
            );
        }
        Ok(())
    }

    fn line(&self, side: usize) -> &OsString {
        [&self.before, &self.after][side]
    }

    fn program(&self, side: usize) -> Result<Program> {
        let has_shell = !self.no_shell && (needs_shell(&self.before) || needs_shell(&self.after));
        let line = self.line(side);
        let split = || Some(shlex::bytes::split(line.as_bytes())?.into_iter().map(OsString::from_vec).collect());
        let words: Option<Vec<_>> = if has_shell { Some(in_shell(line.clone())) } else { split() };
        let Some(words) = words.filter(|words| !words.is_empty() && !line.as_bytes().trim_ascii().is_empty()) else {
            refuse!(
                "{line:?} is empty or lacks a closing quote; write each command as one argument, as in 'gzip -k f'"
            );
        };
        Ok(Program { words, prepare: self.runs.prepare.get(side).or(self.runs.prepare.first()).cloned() })
    }
}

/// Whether a line is more than a program with its arguments. A shell would add its own time, and a second process.
fn needs_shell(line: &OsStr) -> bool {
    let sets_variable =
        line.as_bytes().trim_ascii().split(u8::is_ascii_whitespace).next().is_some_and(|it| it.contains(&b'='));
    sets_variable || line.as_bytes().iter().any(|byte| b"|&;<>()$`*?[{~!\n".contains(byte))
}
