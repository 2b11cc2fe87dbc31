//! Says what held threads up: in a few sentences, and as the table's section.

mod grids;
mod sentences;
mod sleeps;
#[cfg(test)]
mod tests;

use std::time::SystemTime;

use anstyle::Style;

pub use self::grids::render;
pub use self::sentences::{sentences, stall_sentence};
use super::{Markup, human};
use crate::model::{ThreadGroup, local_timestamp};
use crate::report::Explained;

/// A smaller share gets no line.
const SLIVER: f64 = 0.01;

/// A group's name, with its process where that differs.
pub fn who(ThreadGroup { name, process }: &ThreadGroup) -> String {
    if name == process { name.to_string() } else { format!("{name} ({process})") }
}

/// The sentences, as a table opens with them.
pub fn lead(explained: &Explained, markup: Markup) -> String {
    sentences(explained).iter().map(|text| markup.paragraph(Style::new(), text)).collect()
}

fn duration(ns: u64) -> String {
    human::duration(ns as f64)
}

/// The time of day, with its offset from UTC.
pub fn clock_time(time: SystemTime) -> String {
    local_timestamp(time).split_once('T').map(|(_, time)| time.into()).unwrap_or_default()
}
