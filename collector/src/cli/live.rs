//! The options that `run` and `watch` share.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::args::{CollectArgs, ReportArgs};
use super::outputs::{self, Standard};
use super::record::{self, RecordArgs};
use crate::collect::Options;
use crate::host::Cpu;
use crate::model::{Granularity, HistogramKind, Setup};
use crate::output::Destination;
use crate::output::file::{Claims, OutputFile, Role};
use crate::output::perfetto::PerfettoSink;
use crate::output::table::Extras;
use crate::pipeline::Pipeline;
use crate::recording::Header;
use crate::report::{Reporter, View};

#[derive(clap::Args)]
pub struct LiveArgs {
    #[command(flatten)]
    pub collect: CollectArgs,
    #[command(flatten)]
    record: RecordArgs,
    /// Also write the switches and wake-ups as a Perfetto trace; - is standard output
    #[arg(long, value_name = "FILE", help_heading = "Recording")]
    trace: Option<PathBuf>,
    #[command(flatten)]
    pub report: ReportArgs,
}

pub struct Outputs {
    pub reports: Destination,
    pub extra: ExtraFiles,
}

/// What is written beside the reports.
pub struct ExtraFiles {
    recording: Option<OutputFile>,
    trace: Option<OutputFile>,
}

impl ExtraFiles {
    pub fn has_stdout(&self) -> bool {
        self.recording.iter().chain(&self.trace).any(|file| file.is_stdout)
    }
}

impl LiveArgs {
    /// Call it first. `is_repeated` says whether `--repeat` was typed.
    pub fn check_rate(&self, is_repeated: bool) -> Result<()> {
        Ok(self.report.rate.check(&self.record.given, is_repeated)?)
    }

    /// The files that these options read.
    pub fn claims(&self) -> Claims {
        outputs::of_collection(&self.report.metrics, &self.collect)
    }

    /// Opens the outputs. Reports go to `default`, unless another output goes there. Call it before any signal is
    /// caught, since a FIFO waits for its reader.
    pub fn open(&self, mut claims: Claims, default: Standard) -> Result<Outputs> {
        let recording = self.record.open(&mut claims)?;
        let trace = self.trace.as_ref().map(|path| claims.open(path, Role::Trace)).transpose()?;
        let extra = ExtraFiles { recording, trace };
        let default = if extra.has_stdout() { Standard::Error } else { default };
        Ok(Outputs { reports: outputs::reports(claims, self.report.output.as_deref(), default)?, extra })
    }

    /// Adds the collection options that `--rate`, `--record`, `--explain` and `--trace` need.
    pub fn equip(&self, options: Options) -> Options {
        let needs_slices = options.needs_slices || self.report.hist.contains(&HistogramKind::SliceInstructions);
        let trace = self.collect.trace(self.trace.is_some());
        self.record.widen(self.report.rate.equip(Options { needs_slices, trace, ..options }))
    }

    pub fn pipeline(
        &self,
        setup: &Setup,
        view: View,
        extras: Extras,
        output: Destination,
        every: Option<Duration>,
    ) -> Result<Pipeline> {
        // Nothing waits for a reader while tasks are measured.
        output.file.stream().inspect(|stream| stream.defer(true));
        Ok(self.report.pipeline(Reporter::new(self.collect.shown(setup), view)?, extras, output, every)?)
    }

    /// Adds the sinks of `--record` and `--trace`, if given. `command` is that of `run`, with its number of runs.
    pub fn add_sinks(
        &self,
        pipeline: &mut Pipeline,
        files: ExtraFiles,
        setup: &Setup,
        cpu: &Cpu,
        command: Option<(&[String], u16)>,
    ) -> Result<()> {
        let header = || {
            Ok(Header {
                command: command.map(|(words, _)| words.into()),
                runs: command.map(|(_, runs)| runs.into()),
                options: self.record.given.typed(&self.report)?,
                ..record::header(&self.collect.shown(setup), Granularity::Thread, cpu)
            })
        };
        pipeline.sinks.extend(record::sinks(files.recording, pipeline.period(), header)?);
        pipeline.sinks.extend(files.trace.map(|file| Box::new(PerfettoSink::new(file)) as _));
        Ok(())
    }
}
