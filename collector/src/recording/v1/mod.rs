//! Version 1 of the format: in-memory values in, bytes out; and bytes in, values that no report can trip over out.
//!
//! These types are frozen, since postcard writes their fields and variants by position. They share nothing with
//! `sample`, whose structs they take apart field by field: a new field there is a compile error here, and needs a new
//! version beside this one.

mod column;
mod header;
mod identities;
mod interval;
mod stats;

use std::io::{self, Write};
use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use slicestat_common::{bins, counters, record};

pub use self::header::Header;
pub use self::interval::Counts;
use super::frame::{self, MAX_BYTES};

pub const VERSION: u16 = 1;

// The layouts of a tally's bins, counters and probes are part of the format.
const _: () = assert!(bins::BINS == 160 && counters::SLOTS == 8 && counters::MAX_GROUPS >= 16 && record::PROBES == 8);

/// The body of a frame. Times are outside the compressed part, so that a reader can pass over intervals quickly.
#[derive(Serialize, Deserialize)]
pub enum Record<'a> {
    /// A packed [`Header`].
    Header(&'a [u8]),
    /// Packed [`Counts`]. Runs are numbered from 0.
    Interval { run: u32, time: Time, counts: &'a [u8] },
    /// The end of a run or a watch, and how many intervals it had.
    End { run: u32, intervals: u64, exit_status: Option<u8> },
}

impl<'a> Record<'a> {
    pub fn parse(body: &'a [u8]) -> Option<Self> {
        whole(body)
    }

    pub fn frame(&self) -> io::Result<Vec<u8>> {
        Ok(frame::encode(VERSION, &serialize(self)?))
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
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

pub fn pack(value: &impl Serialize) -> io::Result<Vec<u8>> {
    compress(&serialize(value)?)
}

pub fn unpack<T: DeserializeOwned>(packed: &[u8]) -> Option<T> {
    whole(&decompress(packed)?)
}

/// One zstd frame that states its size.
pub fn compress(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1)?;
    encoder.set_pledged_src_size(Some(bytes.len() as u64))?;
    // A block has one code table, and columns differ too much to share it.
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

fn serialize(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let bytes = postcard::to_allocvec(value).map_err(io::Error::other)?;
    if bytes.len() > MAX_BYTES {
        let limit = MAX_BYTES >> 20;
        return Err(io::Error::other(format!("a record is larger than {limit} MiB; record shorter intervals")));
    }
    Ok(bytes)
}

fn whole<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Option<T> {
    postcard::take_from_bytes(bytes).ok().filter(|(_, rest)| rest.is_empty()).map(|(value, _)| value)
}
