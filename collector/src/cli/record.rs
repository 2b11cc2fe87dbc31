//! `--record`: a live command's options and intervals in, a recording out.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use super::args::MetricArgs;
use super::remembered::{self, Given};
use super::{say, status};
use crate::collect::Options;
use crate::error::refuse;
use crate::host::Cpu;
use crate::model::{Granularity, Interval, Setup};
use crate::recording::{Header, Writer};

/// How much a recorder that is killed may lose, unless the user chooses the interval.
const PERIOD: Duration = Duration::from_secs(1);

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
    given: Given,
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

    /// How often to take a snapshot, given how often reports need one.
    pub fn period(&self, needed: Option<Duration>) -> Option<Duration> {
        needed.or(self.record.as_ref().map(|_| PERIOD))
    }

    /// Call it once `-o` is open. `command` and its `runs` are those of `run`. Without `--record`, the recorder does
    /// nothing.
    pub fn open(
        &self,
        (setup, cpu): (&Setup, &Cpu),
        (metrics, output): (&MetricArgs, Option<&Path>),
        period: Option<Duration>,
        command: Option<(&[String], u16)>,
    ) -> Result<Recorder> {
        let Some(path) = &self.record else { return Ok(Recorder::default()) };
        let mut header = header(setup, Granularity::Thread, cpu, metrics, self.period(period))?;
        header.options.extend(self.given.report_options());
        if let Some((command, runs)) = command {
            header.command = Some(command.into());
            header.options.push((remembered::REPEAT.into(), runs.to_string()));
        }
        let shown = path.display();
        if output.is_some_and(|output| is_same_file(output, path)) {
            refuse!("--record and -o both name {shown}; give each its own file");
        }
        let existed = path.symlink_metadata().is_ok();
        let file = match OpenOptions::new().write(true).create_new(!self.force).create(true).truncate(false).open(path)
        {
            Ok(file) => file,
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                refuse!("{shown} exists; choose another path for --record, or add --force to replace it")
            }
            Err(error) => refuse!("cannot write to {shown}: {error}; choose another path for --record"),
        };
        Ok(Recorder {
            writer: Some(Writer::new(file, &header)?),
            path: path.clone(),
            untouched: Some(existed),
            failed: false,
        })
    }
}

/// The header for a collection of this grain, with a snapshot every `period`.
pub fn header(
    setup: &Setup,
    granularity: Granularity,
    cpu: &Cpu,
    metrics: &MetricArgs,
    period: Option<Duration>,
) -> Result<Header> {
    let mut header = Header { setup: setup.clone(), granularity, events: cpu.events().into(), ..Header::default() };
    let period = period.map(|period| humantime::format_duration(period).to_string());
    header.options.extend(period.map(|period| (remembered::INTERVAL.into(), period)));
    remembered::store_metrics(metrics, &mut header)?;
    Ok(header)
}

pub fn is_same_file(a: &Path, b: &Path) -> bool {
    let identity =
        |path: &Path| path.metadata().ok().filter(fs::Metadata::is_file).map(|file| (file.dev(), file.ino()));
    identity(a).is_some() && identity(a) == identity(b)
}

/// A failure to write ends the recording and is told at once, but the measurement goes on.
#[derive(Default)]
pub struct Recorder {
    writer: Option<Writer<File>>,
    path: PathBuf,
    /// Until the first interval, whether the file existed. It is left as it was, so that a run which fails loses nothing.
    untouched: Option<bool>,
    failed: bool,
}

impl Recorder {
    pub fn append(&mut self, interval: &Interval) {
        let replaces = self.untouched.take() == Some(true);
        self.write(|writer| {
            if replaces && writer.sink().metadata()?.is_file() {
                writer.sink().set_len(0)?;
            }
            writer.append(interval)
        });
    }

    /// Takes the last interval of a watch or of one run.
    pub fn end(&mut self, last: &Interval, exit_status: Option<u8>) {
        self.append(last);
        self.write(|writer| writer.end(exit_status));
    }

    /// The status to exit with, given what it would be otherwise.
    pub fn status(&self, otherwise: u8) -> u8 {
        if self.failed && otherwise == status::DONE { status::NOT_MEASURED } else { otherwise }
    }

    fn write(&mut self, write: impl FnOnce(&mut Writer<File>) -> io::Result<()>) {
        if let Some(Err(error)) = self.writer.as_mut().map(write) {
            (self.writer, self.failed) = (None, true);
            let path = self.path.display();
            say(&format!("cannot write to {path}: {error}. The recording ends here, and what it holds can be read"));
        }
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        if self.untouched == Some(false) {
            let _ = fs::remove_file(&self.path);
        }
    }
}
