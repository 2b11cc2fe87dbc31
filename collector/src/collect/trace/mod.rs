//! Keeps the trace of switches and wake-ups. It is a stream of its own beside the intervals, and is read on demand.

mod decode;
mod hooks;
mod reader;
mod triggers;

use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::Result;
use slicestat_common::config::Config;
use slicestat_common::trace::Event;

pub use self::hooks::{TraceHooks, TracedStretch};
pub use self::reader::TraceReader;
pub use self::triggers::{Triggered, Triggers};
use crate::bpf::MapShape;
use crate::error::refuse;
use crate::host::cpus;
use crate::model::ThreadState;

/// The sizes that can be chosen for each CPU's ring.
pub const BUFFER_BYTES: RangeInclusive<u64> = 1_000_000..=1 << 30;
/// The most that all rings may take together.
const MOST_BYTES: u64 = 4 << 30;
/// By default the CPUs share this many events, as far as that gives each a number within `DEFAULT_EVENTS`.
const SHARED_EVENTS: u64 = 1 << 19;
const DEFAULT_EVENTS: RangeInclusive<u64> = 1 << 14..=1 << 17;

#[derive(Clone, Debug, Default)]
pub struct TraceOptions {
    /// The size of each CPU's ring. It is rounded down to a power of two of events.
    pub buffer_bytes: Option<u64>,
    /// A stretch of one of these states fires a trigger once it has lasted this long.
    pub triggers: Vec<(ThreadState, Duration)>,
}

/// How the rings are laid out.
#[derive(Clone, Copy)]
pub struct Rings {
    /// The CPUs below this number have one.
    count: u32,
    /// The CPUs below this number may come online.
    possible: u32,
    /// The events in each.
    events: u64,
}

impl Rings {
    /// Chooses the layout, and tells the kernel programs.
    pub fn plan(options: &TraceOptions, config: &mut Config) -> Result<Self> {
        let [count, possible] = [cpus::online()?, cpus::possible()?].map(|cpus| cpus.last().map_or(1, |last| last + 1));
        let event_bytes = size_of::<Event>() as u64;
        let by_default = (SHARED_EVENTS / u64::from(count)).clamp(*DEFAULT_EVENTS.start(), *DEFAULT_EVENTS.end());
        config.trace_bits = options.buffer_bytes.map_or(by_default, |bytes| bytes / event_bytes).ilog2();
        let events = 1 << config.trace_bits;
        if events * event_bytes * u64::from(count) > MOST_BYTES {
            refuse!("the rings of {count} CPUs would take more than 4 GiB; choose a smaller --trace-buffer");
        }
        config.thresholds_ns = triggers::thresholds(&options.triggers);
        config.triggers = (!options.triggers.is_empty()).into();
        Ok(Self { count, possible, events })
    }

    pub fn shapes(&self) -> [MapShape; 2] {
        [("TRACE", self.count * self.events as u32), ("TRACE_HEADS", self.possible)]
            .map(|(name, entries)| MapShape::new(name, entries).aligned())
    }
}
