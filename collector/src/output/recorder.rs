//! The sink of `--record`, which writes intervals to one file.

use std::io;
use std::time::Duration;

use super::file::OutputFile;
use super::{Cadence, Schedule, Sink};
use crate::model::Interval;
use crate::recording::{Header, Writer};

/// A failure to write ends the recording and is reported at once, but the measurement goes on.
pub struct Recorder {
    writer: Writer<OutputFile>,
    /// Not zero after a failure.
    lost_intervals: u64,
}

impl Recorder {
    /// How often it asks for a snapshot, and so the most that is lost if the process is killed.
    pub const PERIOD: Duration = Duration::from_secs(1);

    pub fn new(file: OutputFile, header: &Header) -> io::Result<Self> {
        file.stream().inspect(|stream| stream.defer(true));
        Ok(Self { writer: Writer::new(file, header)?, lost_intervals: 0 })
    }

    fn write(&mut self, write: impl FnOnce(&mut Writer<OutputFile>) -> io::Result<()>) {
        if self.lost_intervals > 0 {
            return;
        }
        let written = self.writer.file().check_appendable().and_then(|()| {
            let written = write(&mut self.writer);
            self.writer.file().settle(written)
        });
        written.unwrap_or_else(|error| self.fail(&error, "The recording ends here"));
    }

    fn fail(&mut self, error: &io::Error, consequence: &str) {
        self.lost_intervals += 1;
        log::warn!("cannot write to {}: {error}. {consequence}", self.writer.file().name);
    }
}

impl Sink for Recorder {
    fn schedule(&self) -> Schedule {
        Schedule { cadence: Some(Cadence::every(Self::PERIOD)), needs_equal_intervals: true, ..Schedule::default() }
    }

    fn write_interval(&mut self, interval: &Interval) {
        self.lost_intervals += u64::from(self.lost_intervals > 0);
        self.write(|writer| writer.append(interval));
    }

    fn end_run(&mut self, exit_status: Option<u8>) {
        self.write(|writer| writer.end(exit_status));
    }

    /// A file that has gone is made again only now, since a measured command may count on its folder's absence.
    fn close(&mut self) {
        let file = self.writer.file();
        if let Some(Err(error)) = file.regular().map(|file| file.restore()) {
            self.fail(&error, "The recording is not there");
        } else if let Some(Err(error)) = self.writer.file().stream().map(|stream| stream.drain())
            && self.lost_intervals == 0
        {
            self.fail(&error, "The recording has no end");
        }
    }

    fn lost_intervals(&self) -> Option<u64> {
        Some(self.lost_intervals)
    }
}
