//! The options of the flight recorder.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use crate::agent::flight::{FlightOptions, Trigger, may_be_idle};
use crate::cli::args::{parse_duration, parse_size};
use crate::error::refuse;
use crate::model::{SHORTEST_STALL_NS, ThreadState};
use crate::text::{quoted, suggestion};

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Flight recorder")]
pub struct FlightArgs {
    /// Dump the recent trace and its explanation into this directory, on a trigger and on SIGUSR1
    #[arg(long, value_name = "DIR")]
    pub trace_dir: Option<PathBuf>,
    /// Dump when a thread was in a state for this long at a stretch, as in waiting=50ms,disk=200ms
    #[arg(long, value_name = "STATE=TIME", value_delimiter = ',', value_parser = parse_trigger)]
    trigger: Vec<Trigger>,
    /// The least time between two dumps that triggers set off
    #[arg(long, value_name = "TIME", default_value = "1m", value_parser = parse_duration)]
    trace_cooldown: Duration,
    /// Delete the oldest dumps to stay within this size
    #[arg(long, value_name = "SIZE", default_value = "500MB", value_parser = parse_size)]
    trace_retain_size: u64,
}

impl FlightArgs {
    /// None if the recorder is off.
    pub fn options(&self, record_dir: Option<&Path>) -> Result<Option<FlightOptions>> {
        let Some(directory) = self.trace_dir.clone() else {
            if !self.trigger.is_empty() {
                refuse!("--trigger needs a place for its dumps; add --trace-dir DIR");
            }
            return Ok(None);
        };
        let resolved = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
        if record_dir.is_some_and(|other| resolved(other) == resolved(&directory)) {
            let inside = directory.join("dumps");
            refuse!("--trace-dir cannot be the same as --record-dir; choose another, such as {}", inside.display());
        }
        if directory.metadata().is_ok_and(|found| !found.is_dir()) {
            refuse!("{} is not a directory; choose another --trace-dir", directory.display());
        }
        for (index, trigger) in self.trigger.iter().enumerate() {
            if let Some(earlier) = self.trigger[..index].iter().find(|earlier| earlier.state == trigger.state) {
                refuse!("the triggers {earlier} and {trigger} are for the same state; keep one");
            }
        }
        let (triggers, max_bytes, cooldown) = (self.trigger.clone(), self.trace_retain_size, self.trace_cooldown);
        Ok(Some(FlightOptions { directory, max_bytes, triggers, cooldown }))
    }
}

fn parse_trigger(text: &str) -> Result<Trigger, String> {
    let (name, time) = text.split_once('=').ok_or("write a state and a time, as in waiting=50ms")?;
    let (name, names) = (name.trim(), || ThreadState::known().map(ThreadState::name));
    let Some(state) = ThreadState::named(name) else {
        let all = || format!("choose from {}", Vec::from_iter(names()).join(", "));
        return Err(format!("no state is named {}; {}", quoted(name), suggestion(name, names()).unwrap_or_else(all)));
    };
    let time = parse_duration(time.trim())?;
    let shortest = Duration::from_nanos(SHORTEST_STALL_NS);
    if may_be_idle(state) && time < shortest {
        return Err(format!(
            "only a stall sets off {name}, and a stall lasts at least {shortest:?}; write that or more"
        ));
    }
    Ok(Trigger { state, time })
}
