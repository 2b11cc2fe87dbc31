//! The sink of `--record`, which writes intervals to one file.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use super::{Cadence, Schedule, Sink};
use crate::error::refuse;
use crate::model::Interval;
use crate::recording::{Header, Writer};

/// A failure to write ends the recording and is reported at once, but the measurement goes on.
pub struct Recorder {
    /// None after a failure.
    writer: Option<Writer<File>>,
    path: PathBuf,
    /// Whether the file already existed, until the first interval is written. The file is left unchanged until then, so
    /// that a failed run does not destroy it.
    untouched: Option<bool>,
    lost_intervals: u64,
}

impl Recorder {
    /// How often it asks for a snapshot, and so the most that is lost if the process is killed.
    pub const PERIOD: Duration = Duration::from_secs(1);

    pub fn create(path: &Path, may_replace: bool, header: &Header) -> Result<Self> {
        let (shown, existed) = (path.display(), path.symlink_metadata().is_ok());
        let file = match OpenOptions::new().write(true).create_new(!may_replace).create(true).truncate(false).open(path)
        {
            Ok(file) => file,
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                refuse!("{shown} exists; choose another path for --record, or add --force to replace it")
            }
            Err(error) => refuse!("cannot write to {shown}: {error}; choose another path for --record"),
        };
        Ok(Self {
            writer: Some(Writer::new(file, header)?),
            path: path.into(),
            untouched: Some(existed),
            lost_intervals: 0,
        })
    }

    fn write(&mut self, write: impl FnOnce(&mut Writer<File>) -> io::Result<()>) {
        if let Some(Err(error)) = self.writer.as_mut().map(write) {
            (self.writer, self.lost_intervals) = (None, 1);
            let path = self.path.display();
            log::warn!("cannot write to {path}: {error}. The recording ends here, and what it holds can be read");
        }
    }
}

impl Sink for Recorder {
    fn schedule(&self) -> Schedule {
        Schedule { cadence: Some(Cadence::every(Self::PERIOD)), needs_equal_intervals: true, ..Schedule::default() }
    }

    fn write_interval(&mut self, interval: &Interval) {
        self.lost_intervals += u64::from(self.writer.is_none());
        let replaces = self.untouched.take() == Some(true);
        self.write(|writer| {
            if replaces && writer.file().metadata()?.is_file() {
                writer.file().set_len(0)?;
            }
            writer.append(interval)
        });
    }

    fn end_run(&mut self, exit_status: Option<u8>) {
        self.write(|writer| writer.end(exit_status));
    }

    fn lost_intervals(&self) -> Option<u64> {
        Some(self.lost_intervals)
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        if self.untouched == Some(false) {
            let _ = fs::remove_file(&self.path);
        }
    }
}
