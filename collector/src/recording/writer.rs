//! Writes intervals as frames. Each is written whole as it arrives, so a writer that dies loses no finished interval.

use std::io::{self, Write};

use super::record::{Record, Time, compress};
use super::{Header, v2};
use crate::model::Interval;

/// Nothing can be read without the header, so it is written twice at the start, and again after this many intervals.
const INTERVALS_PER_HEADER: u64 = 256;

pub struct Writer<W> {
    file: W,
    header: Vec<u8>,
    explains: bool,
    run: u32,
    intervals_in_run: u64,
    intervals: u64,
}

impl<W: Write> Writer<W> {
    /// Nothing is written until the first interval.
    pub fn new(file: W, header: &Header) -> io::Result<Self> {
        let explains = header.setup.explains;
        let header = Record::Header(&compress(&v2::write_header(header.clone())?)?).frame(v2::VERSION)?;
        Ok(Self { file, header, explains, run: 0, intervals_in_run: 0, intervals: 0 })
    }

    pub fn file(&mut self) -> &mut W {
        &mut self.file
    }

    /// It may be called again after an error: readers pass over half a frame.
    pub fn append(&mut self, interval: &Interval) -> io::Result<()> {
        self.intervals_in_run += 1;
        let (time, counts) =
            (Time::new(interval.start, interval.duration_ns), compress(&v2::write_interval(interval, self.explains)?)?);
        let frame = Record::Interval { run: self.run, time, counts: &counts }.frame(v2::VERSION)?;
        let headers =
            usize::from(self.intervals == 0) + usize::from(self.intervals.is_multiple_of(INTERVALS_PER_HEADER));
        self.file.write_all(&[self.header.repeat(headers), frame].concat())?;
        self.intervals += 1;
        Ok(())
    }

    /// Ends a watch or a run. Any further intervals are those of the next run.
    pub fn end(&mut self, exit_status: Option<u8>) -> io::Result<()> {
        let end = Record::End { run: self.run, intervals: std::mem::take(&mut self.intervals_in_run), exit_status };
        self.run += 1;
        self.file.write_all(&end.frame(v2::VERSION)?)
    }
}
