//! Chooses the reader for a frame's version.

use std::ops::RangeInclusive;

use super::record::{Time, decompress};
use super::{Header, v1, v2};
use crate::model::Interval;

pub const READABLE: RangeInclusive<u16> = v1::VERSION..=v2::VERSION;

/// A header, and the means to read the intervals that follow it.
pub struct IntervalDecoder {
    pub header: Header,
    layout: Layout,
}

enum Layout {
    V1,
    V2(v2::Mapping),
}

impl IntervalDecoder {
    /// None if the header is invalid.
    pub fn new(version: u16, compressed_header: &[u8]) -> Option<Self> {
        let bytes = decompress(compressed_header)?;
        let (header, layout) = match version {
            v1::VERSION => (v1::read_header(&bytes)?, Layout::V1),
            _ => v2::read_header(&bytes).map(|(header, mapping)| (header, Layout::V2(mapping)))?,
        };
        header.is_possible().then_some(Self { header, layout })
    }

    pub fn version(&self) -> u16 {
        match self.layout {
            Layout::V1 => v1::VERSION,
            Layout::V2(_) => v2::VERSION,
        }
    }

    /// None if the interval is invalid.
    pub fn interval(&self, time: Time, compressed: &[u8]) -> Option<Interval> {
        let (bytes, granularity) = (decompress(compressed)?, self.header.granularity);
        match &self.layout {
            Layout::V1 => v1::read_interval(&bytes, time, granularity),
            Layout::V2(mapping) => v2::read_interval(&bytes, mapping, time, granularity),
        }
    }
}
