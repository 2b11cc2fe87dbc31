//! The file format. A [`Writer`] or a [`Store`] writes a [`Header`] and intervals, and a [`Reader`] reads them back.
//!
//! `docs/recordings.md` describes the format. Its bytes are decided by `frame`, `record`, `v1` and `v2` alone.

mod continuity;
#[cfg(any(test, fuzzing))]
pub mod exercise;
mod frame;
mod header;
mod index;
mod limits;
mod narrow;
mod reader;
mod record;
mod scan;
mod store;
#[cfg(test)]
mod tests;
mod v1;
mod v2;
mod version;
mod writer;

pub use continuity::SHORTEST_GAP;
pub use header::{Header, ReportOptions};
pub use index::Index;
pub use narrow::Narrowing;
pub use reader::{Item, Reader, Window};
pub use scan::Recording;
pub use store::Store;
pub use writer::Writer;
