//! Reads the events that the core PMU lists in sysfs, and encodes them as raw codes.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::model::{Event, EventCode};

pub struct CorePmu {
    pub is_arm: bool,
    pub events: Vec<Event>,
}

impl CorePmu {
    /// Reads the machine's core PMU. Returns `None` if there are several kinds of core, because a name then has no
    /// single code.
    pub fn read(root: &Path) -> Option<Self> {
        // Core PMUs have `cpus` where the others have `cpumask`, but x86's only one has neither.
        let mut cores = entries(&root.join("sys/bus/event_source/devices"))
            .filter(|(name, folder)| name == "cpu" || folder.join("cpus").exists());
        let (Some((name, folder)), None) = (cores.next(), cores.next()) else { return None };
        let formats: HashMap<_, _> = texts(&folder.join("format")).collect();
        let mut events: Vec<_> = texts(&folder.join("events"))
            .filter_map(|(name, terms)| Some(Event { name, code: EventCode::raw(encode(&terms, &formats)?) }))
            .collect();
        events.sort_by(|a, b| a.name.cmp(&b.name));
        // Every PMU counts cycles, so an empty list means that sysfs is hidden, not that the events are missing.
        (!events.is_empty()).then(|| Self { is_arm: name.starts_with("armv"), events })
    }
}

/// The `config` for terms such as `event=0xa0,umask=0x1e,edge`, given formats such as `config:0-7,32-35`.
///
/// There is none for an event that needs `config1` or a parameter, nor for the `.scale` and `.unit` files.
fn encode(terms: &str, formats: &HashMap<String, String>) -> Option<u64> {
    let mut config = 0;
    for term in terms.trim().split(',') {
        let (field, value) = term.split_once('=').unwrap_or((term, "1"));
        let mut value = number(value)?;
        for range in formats.get(field)?.strip_prefix("config:")?.split(',') {
            let (low, high) = range.split_once('-').unwrap_or((range, range));
            for bit in number(low)?..=number(high)?.min(63) {
                config |= (value & 1) << bit;
                value >>= 1;
            }
        }
        if value != 0 {
            return None;
        }
    }
    Some(config)
}

/// A number as the kernel prints it: decimal, or hex after `0x`.
pub fn number(text: &str) -> Option<u64> {
    let text = text.trim();
    text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16)).ok()
}

/// The name and path of each entry in a folder; none if it cannot be read.
pub fn entries(folder: &Path) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()))
}

fn texts(folder: &Path) -> impl Iterator<Item = (String, String)> + use<> {
    entries(folder).filter_map(|(name, path)| Some((name, fs::read_to_string(path).ok()?)))
}
