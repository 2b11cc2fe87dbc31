//! Every output, each behind the [`Sink`] trait, and the text that `diff` and `list` print. Nothing here measures.

mod archive;
pub mod caveats;
pub mod columns;
pub mod csv;
mod destination;
pub mod diff;
pub mod explanation;
pub mod export;
pub mod file;
pub mod findings;
mod format;
pub mod grid;
pub mod histogram;
pub mod html;
pub mod human;
mod json;
pub mod list;
mod markup;
mod messages;
pub mod perfetto;
pub mod rate;
mod recorder;
mod runs;
mod sink;
pub mod stderr;
pub mod table;
#[cfg(test)]
mod tests;
pub mod time_bar;

pub use self::archive::Archive;
pub use self::destination::{Destination, ReaderLeft};
pub use self::format::Format;
pub use self::json::json;
pub use self::markup::Markup;
pub use self::recorder::Recorder;
pub use self::sink::{Cadence, LazyReport, Schedule, Sink, Sinks};
