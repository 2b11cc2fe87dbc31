//! Intervals in, frames out. Each is written whole as it comes, so a writer that dies loses no finished interval.

use std::io::{self, Write};

use super::Header;
use super::v1::{self, Counts, Record, Time};
use crate::model::Interval;

/// Nothing can be read without the header. So it stands twice at the start, and again after this many intervals.
const INTERVALS_PER_HEADER: u64 = 256;

pub struct Writer<W> {
    sink: W,
    header: Vec<u8>,
    run: u32,
    intervals_in_run: u64,
    intervals: u64,
}

impl<W: Write> Writer<W> {
    /// Nothing is written until the first interval.
    pub fn new(sink: W, header: &Header) -> io::Result<Self> {
        let header = Record::Header(&v1::pack(&v1::Header::of(header.clone()))?).frame()?;
        Ok(Self { sink, header, run: 0, intervals_in_run: 0, intervals: 0 })
    }

    pub fn sink(&self) -> &W {
        &self.sink
    }

    /// It may be called again after an error: readers pass over half a frame.
    pub fn append(&mut self, interval: &Interval) -> io::Result<()> {
        self.intervals_in_run += 1;
        let (time, counts) = (Time::new(interval.start, interval.duration_ns), v1::pack(&Counts::of(interval))?);
        let frame = Record::Interval { run: self.run, time, counts: &counts }.frame()?;
        let headers =
            usize::from(self.intervals == 0) + usize::from(self.intervals.is_multiple_of(INTERVALS_PER_HEADER));
        self.sink.write_all(&[self.header.repeat(headers), frame].concat())?;
        self.intervals += 1;
        Ok(())
    }

    /// Ends a watch or a run. Any further intervals are those of the next run.
    pub fn end(&mut self, exit_status: Option<u8>) -> io::Result<()> {
        let end = Record::End { run: self.run, intervals: std::mem::take(&mut self.intervals_in_run), exit_status };
        self.run += 1;
        self.sink.write_all(&end.frame()?)
    }
}
