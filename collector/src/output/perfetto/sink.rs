//! The sink of `--trace`, which writes each piece of the trace to one file as it comes.

use std::io::{self, BufWriter, Write};
use std::ops::Range;

use super::PerfettoWriter;
use crate::model::{Interval, Trace};
use crate::output::Sink;
use crate::output::file::OutputFile;
use crate::output::human::{duration, percent};

/// A failure to write ends the file and is reported at once, but the measurement goes on.
pub struct PerfettoSink {
    file: OutputFile,
    writer: PerfettoWriter,
    has_failed: bool,
    /// The first and the last piece since the previous interval. They may reach beyond the next one.
    outer_pieces: Vec<Range<u64>>,
    /// How much of the measured time the pieces cover.
    traced_ns: u64,
    measured_ns: u64,
}

impl PerfettoSink {
    pub fn new(file: OutputFile) -> Self {
        file.stream().inspect(|stream| stream.defer(true));
        Self {
            file,
            writer: PerfettoWriter::default(),
            has_failed: false,
            outer_pieces: Vec::new(),
            traced_ns: 0,
            measured_ns: 0,
        }
    }

    fn append(&mut self, trace: &Trace) -> io::Result<()> {
        self.file.check_appendable()?;
        let mut out = BufWriter::with_capacity(64 << 10, &mut self.file);
        let written = self.writer.write(trace, &mut out).and_then(|()| out.flush());
        // A drop would try again to write what is left.
        drop(out.into_parts());
        self.file.settle(written)
    }

    fn fail(&mut self, error: &io::Error, consequence: &str) {
        self.has_failed = true;
        log::warn!("cannot write to {}: {error}. {consequence}", self.file.name);
    }

    fn warn_of_gaps(&self) {
        let lacking_ns = self.measured_ns.saturating_sub(self.traced_ns);
        if lacking_ns > self.measured_ns / 1000 {
            log::warn!(
                "{} lacks {} of the time ({}), because events came faster than they could be read. If they come in \
                 bursts, a larger --trace-buffer helps",
                self.file.name,
                percent(lacking_ns as f64 / self.measured_ns as f64),
                duration(lacking_ns as f64)
            );
        }
    }
}

impl Sink for PerfettoSink {
    fn write_trace(&mut self, trace: &Trace) {
        if let Some(inner) = self.outer_pieces.drain(self.outer_pieces.len().min(1)..).next() {
            self.traced_ns += inner.end - inner.start;
        }
        self.outer_pieces.push(trace.from_ns..trace.to_ns);
        if !self.has_failed {
            self.append(trace).unwrap_or_else(|error| self.fail(&error, "The trace ends here"));
        }
    }

    fn write_interval(&mut self, interval: &Interval) {
        self.measured_ns += interval.duration_ns;
        let (from_ns, to_ns) = (interval.clock_ns, interval.clock_ns + interval.duration_ns);
        let common_ns = |piece: &Range<u64>| piece.end.min(to_ns).saturating_sub(piece.start.max(from_ns));
        self.traced_ns += self.outer_pieces.iter().map(common_ns).sum::<u64>();
        self.outer_pieces.retain(|piece| piece.end > to_ns);
    }

    /// A file that has gone is made again only now, since a measured command may count on its folder's absence.
    fn close(&mut self) {
        if let Some(Err(error)) = self.file.regular().map(|file| file.restore()) {
            self.fail(&error, "The trace is not there");
        } else if let Some(Err(error)) = self.file.stream().map(|stream| stream.drain())
            && !self.has_failed
        {
            self.fail(&error, "The trace has no end");
        } else if !self.has_failed {
            self.warn_of_gaps();
        }
    }

    fn lost_intervals(&self) -> Option<u64> {
        Some(self.has_failed.into())
    }
}
