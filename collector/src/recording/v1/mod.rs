//! Reads version 1 of the format.
//!
//! These types are frozen, since postcard reads their fields by position. `docs/recordings.md` lists them.

mod column;
mod header;
mod identities;
mod interval;
mod stats;

#[cfg(test)]
pub use self::stats::SUMS;
use super::Header;
use super::record::{Time, whole};
use crate::model::{Granularity, Interval};

pub const VERSION: u16 = 1;

pub fn read_header(bytes: &[u8]) -> Option<Header> {
    whole::<header::Header>(bytes)?.read()
}

pub fn read_interval(bytes: &[u8], time: Time, granularity: Granularity) -> Option<Interval> {
    whole::<interval::Counts>(bytes)?.into_interval(time, granularity)
}
