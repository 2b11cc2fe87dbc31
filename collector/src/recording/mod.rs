//! Recordings: a [`Header`] and raw intervals go into a file or a [`Store`], and a [`Reader`] gives them back.
//!
//! `docs/recordings.md` describes the format. Its bytes are decided by `frame` and `wire` alone.

#[cfg(any(test, fuzzing))]
pub mod exercise;
mod frame;
mod narrow;
mod reader;
mod scan;
mod store;
#[cfg(test)]
mod tests;
mod v1;
mod writer;

pub use narrow::Narrowing;
pub use reader::{Item, Reader, Window};
pub use scan::Recording;
pub use store::Store;
pub use writer::Writer;

use crate::model::Event;
use crate::model::{Granularity, Setup};

/// What it takes to understand a recording's intervals on another machine.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Header {
    pub setup: Setup,
    pub granularity: Granularity,
    /// The events that the machine had names for.
    pub events: Vec<Event>,
    /// What was run, if the scope is a command.
    pub command: Option<Vec<String>>,
    /// The options of the live report, each as its long name and one value.
    pub options: Vec<(String, String)>,
    /// The path and the text of each of its metrics files.
    pub metrics_files: Vec<(String, String)>,
}

impl Header {
    /// The values that the live report had for an option.
    pub fn option<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.options.iter().filter(move |(found, _)| found == name).map(|(_, value)| value.as_str())
    }

    /// Whether intervals under the two headers can be added up.
    fn agrees_with(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|Self { setup, granularity, command, .. }| {
            let counted = (&setup.plan, setup.user_only, setup.instruction_bins, &setup.probes, &setup.unavailable);
            (&setup.host.name, &setup.scope, command, granularity, setup.per_cpu, setup.delays, counted)
        });
        ours == theirs
    }
}
