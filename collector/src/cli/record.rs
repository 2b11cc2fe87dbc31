//! The options of `--record`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use super::remembered::Given;
use crate::collect::Options;
use crate::error::refuse;
use crate::host::Cpu;
use crate::model::{Granularity, Setup};
use crate::output::{Recorder, Sinks, is_same_file};
use crate::recording::Header;

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Recording")]
pub struct RecordArgs {
    /// Also write a recording, for `slicestat report` and `slicestat diff`
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// Replace that file if it exists
    #[arg(long, requires = "record")]
    force: bool,
    #[command(flatten)]
    pub given: Given,
}

impl RecordArgs {
    /// A recording keeps threads and CPUs apart, so that it can be regrouped.
    pub fn widen(&self, options: Options) -> Options {
        if self.record.is_some() {
            Options { granularity: Granularity::Thread, per_cpu: true, ..options }
        } else {
            options
        }
    }

    /// Opens the recording, if one was asked for. `period` is how often others need a snapshot, and `output` is the
    /// file of `-o`, which must be open already.
    pub fn open(
        &self,
        period: Option<Duration>,
        output: Option<&Path>,
        header: impl FnOnce() -> Result<Header>,
    ) -> Result<Sinks> {
        let Some(path) = &self.record else { return Ok(Vec::new()) };
        let header = Header { interval_ns: Some(period.unwrap_or(Recorder::PERIOD).as_nanos() as u64), ..header()? };
        if output.is_some_and(|output| is_same_file(output, path)) {
            refuse!("--record and -o both name {}; give each its own file", path.display());
        }
        Ok(vec![Box::new(Recorder::create(path, self.force, &header)?)])
    }
}

/// The header of a collection on this machine, without any options.
pub fn header(setup: &Setup, granularity: Granularity, cpu: &Cpu) -> Header {
    Header { setup: setup.clone(), granularity, events: cpu.events().into(), ..Header::default() }
}
