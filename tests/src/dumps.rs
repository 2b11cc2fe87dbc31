//! Reads the directory of an agent's flight recorder.

use std::time::{Duration, SystemTime};

use serde_json::Value;

use crate::{Scratch, wait_until};

/// A directory for `--trace-dir`, which the agent has yet to make. It is removed when dropped.
pub struct Dumps {
    /// The directory.
    pub path: String,
    _scratch: Scratch,
}

/// The two files of a dump.
pub struct Dump {
    /// Its explanation.
    pub json: Value,
    /// Its trace.
    pub perfetto: Vec<u8>,
}

impl Default for Dumps {
    fn default() -> Self {
        let scratch = Scratch::default();
        Self { path: scratch.path("dumps"), _scratch: scratch }
    }
}

impl Dumps {
    /// The names of all files, in order.
    pub fn names(&self) -> Vec<String> {
        let entries = std::fs::read_dir(&self.path).into_iter().flatten();
        let mut names = Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
        names.sort();
        names
    }

    /// The dump with this number, if it is there. The first has the number 1.
    pub fn get(&self, number: usize) -> Option<Dump> {
        let (names, prefix) = (self.names(), format!("{number:06}-"));
        let stem = names.iter().find_map(|name| name.strip_suffix(".json").filter(|it| it.starts_with(&prefix)))?;
        let read = |extension| std::fs::read(format!("{}/{stem}.{extension}", self.path)).unwrap();
        Some(Dump { json: serde_json::from_slice(&read("json")).unwrap(), perfetto: read("pftrace") })
    }

    /// Waits for that dump.
    #[track_caller]
    pub fn wait_for(&self, number: usize) -> Dump {
        wait_until("the dump is written", || self.get(number).is_some());
        self.get(number).unwrap()
    }
}

impl Dump {
    /// Whether its trace has this name.
    pub fn traces(&self, name: &str) -> bool {
        self.perfetto.windows(name.len()).any(|window| window == name.as_bytes())
    }

    /// The longest stall of the threads with this name.
    pub fn stall_of(&self, name: &str) -> Option<&Value> {
        self.json["explanation"]["stalls"].as_array()?.iter().find(|stall| stall["victim"]["name"] == name)
    }

    /// Reads one of its clock times.
    #[track_caller]
    pub fn time(text: &Value) -> SystemTime {
        let time: jiff::Timestamp = text.as_str().unwrap().parse().unwrap();
        SystemTime::UNIX_EPOCH + Duration::from_millis(time.as_millisecond() as u64)
    }
}
