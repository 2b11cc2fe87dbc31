//! The options that `run` and `watch` share in; what to collect, and the pipeline and recorder that take it, out.

use std::time::Duration;

use anyhow::Result;

use super::args::{CollectArgs, ReportArgs};
use super::measure::Cadence;
use super::output::Output;
use super::pipeline::Pipeline;
use super::record::{RecordArgs, Recorder};
use crate::collect::{Monitor, Options, Session};
use crate::host::Cpu;
use crate::model::Setup;
use crate::output::table::Extras;
use crate::report::Reporter;
use crate::report::View;

#[derive(clap::Args)]
pub struct LiveArgs {
    #[command(flatten)]
    pub collect: CollectArgs,
    #[command(flatten)]
    record: RecordArgs,
    #[command(flatten)]
    pub report: ReportArgs,
}

impl LiveArgs {
    /// Adds what `--rate` and `--record` need to have collected.
    pub fn equip(&self, options: Options) -> Options {
        self.record.widen(self.report.rate.equip(options))
    }

    pub fn pipeline(
        &self,
        setup: &Setup,
        view: View,
        extras: Extras,
        output: Output,
        every: Option<Duration>,
    ) -> Result<Pipeline> {
        Pipeline::new(Reporter::new(self.collect.shown(setup), view)?, &self.report, extras, output, every)
    }

    /// `command` is that of `run`, with its number of runs.
    pub fn recorder(
        &self,
        setup: &Setup,
        cpu: &Cpu,
        pipeline: &Pipeline,
        command: Option<(&[String], u16)>,
    ) -> Result<Recorder> {
        let ReportArgs { metrics, output, .. } = &self.report;
        self.record.open((&self.collect.shown(setup), cpu), (metrics, output.as_deref()), pipeline.period(), command)
    }

    /// Starts the session's upkeep. Intervals end early when many tasks have ended, unless they must be of one length.
    pub fn monitor(&self, mut session: Session) -> Result<Monitor> {
        if self.record.period(None).is_none() && self.report.rate.metric.is_none() {
            session.expect_early_snapshots();
        }
        Monitor::new(session)
    }

    /// When to take snapshots, for the reports and the recording alike.
    pub fn cadence(&self, pipeline: &Pipeline) -> Option<Cadence> {
        pipeline.cadence(self.record.period(pipeline.period()))
    }
}
