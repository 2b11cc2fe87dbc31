//! The options that `run` and `watch` share.

use std::time::Duration;

use anyhow::Result;

use super::args::{CollectArgs, ReportArgs};
use super::record::{self, RecordArgs};
use crate::collect::Options;
use crate::host::Cpu;
use crate::model::{Granularity, Setup};
use crate::output::Destination;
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
    #[command(flatten)]
    pub report: ReportArgs,
}

impl LiveArgs {
    /// Adds the collection options that `--rate` and `--record` need.
    pub fn equip(&self, options: Options) -> Options {
        self.record.widen(self.report.rate.equip(options))
    }

    pub fn pipeline(
        &self,
        setup: &Setup,
        view: View,
        extras: Extras,
        output: Destination,
        every: Option<Duration>,
    ) -> Result<Pipeline> {
        Ok(self.report.pipeline(Reporter::new(self.collect.shown(setup), view)?, extras, output, every)?)
    }

    /// Adds the sink of `--record`, if that was given. `command` is that of `run`, with its number of runs.
    pub fn add_recorder(
        &self,
        pipeline: &mut Pipeline,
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
        pipeline.sinks.extend(self.record.open(pipeline.period(), self.report.output.as_deref(), header)?);
        Ok(())
    }
}
