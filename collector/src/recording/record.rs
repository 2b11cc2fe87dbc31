//! The records that frames carry. Versions of the format differ only in the compressed parts.

use std::io::{self, Write};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::frame::{self, MAX_BYTES};

/// The body of a frame. Times are outside the compressed part, so that a reader can pass over intervals quickly.
#[derive(Serialize, Deserialize)]
pub enum Record<'a> {
    /// A compressed header.
    Header(&'a [u8]),
    /// Compressed counts. Runs are numbered from 0.
    Interval { run: u32, time: Time, counts: &'a [u8] },
    /// The end of a run or a watch, and how many intervals it had.
    End { run: u32, intervals: u64, exit_status: Option<u8> },
}

impl<'a> Record<'a> {
    pub fn parse(body: &'a [u8]) -> Option<Self> {
        whole(body)
    }

    /// Whether `body` is a kind of record that a later release has added.
    pub fn is_unknown(body: &[u8]) -> bool {
        body.first().is_some_and(|&kind| kind > 2)
    }

    pub fn frame(&self, version: u16) -> io::Result<Vec<u8>> {
        Ok(frame::encode(version, &serialize(self)?))
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Time {
    /// Since 1970 in UTC.
    pub start_ns: u64,
    pub duration_ns: u64,
}

impl Time {
    pub fn new(start: SystemTime, duration_ns: u64) -> Self {
        let since = start.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Self { start_ns: since.as_nanos().try_into().unwrap_or(u64::MAX), duration_ns }
    }

    pub fn start(self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_nanos(self.start_ns)
    }

    pub fn middle(self) -> SystemTime {
        self.start() + Duration::from_nanos(self.duration_ns / 2)
    }

    pub fn end(self) -> SystemTime {
        self.start() + Duration::from_nanos(self.duration_ns)
    }
}

/// One zstd frame that states its size.
pub fn compress(bytes: &[u8]) -> io::Result<Vec<u8>> {
    check_size(bytes)?;
    let mut encoder = zstd::Encoder::new(Vec::new(), 1)?;
    encoder.set_pledged_src_size(Some(bytes.len() as u64))?;
    // A zstd block has one entropy table, and columns differ too much to share one, so blocks are kept small.
    for block in bytes.chunks(2048) {
        encoder.write_all(block)?;
        encoder.flush()?;
    }
    encoder.finish()
}

pub fn decompress(packed: &[u8]) -> Option<Vec<u8>> {
    let size = zstd::zstd_safe::get_frame_content_size(packed).ok()??;
    zstd::bulk::decompress(packed, usize::try_from(size).ok().filter(|&size| size <= MAX_BYTES)?).ok()
}

pub fn serialize(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let bytes = postcard::to_allocvec(value).map_err(io::Error::other)?;
    check_size(&bytes).map(|()| bytes)
}

fn check_size(bytes: &[u8]) -> io::Result<()> {
    if bytes.len() > MAX_BYTES {
        let limit = MAX_BYTES >> 20;
        return Err(io::Error::other(format!("a record is larger than {limit} MiB; record shorter intervals")));
    }
    Ok(())
}

/// Parses a value that takes up all of `bytes`.
pub fn whole<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Option<T> {
    postcard::take_from_bytes(bytes).ok().filter(|(_, rest)| rest.is_empty()).map(|(value, _)| value)
}
