//! Writes and reads version 2 of the format.
//!
//! The header names each section and column, and intervals refer to them by position. So a new quantity or section
//! needs no new version: a reader skips what it does not know, and reports what a file lacks as unavailable.

mod codec;
mod explanation;
mod header;
mod identities;
mod interval;
mod lives;
mod schema;
mod stats;
#[cfg(test)]
mod tests;

pub use self::header::{read_header, write_header};
pub use self::interval::{read_interval, write_interval};
pub use self::schema::Mapping;

pub const VERSION: u16 = 2;
