//! Packs lanes for the page's script, at a few bytes for a span. `lanes.js` unpacks them.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::ZlibEncoder;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde::Serialize;

use super::kept::KeptSpan;
use crate::model::{ThreadState, TracedThread};
use crate::output::human::printable;

/// The page's unit of time. Finer digits would be noise that does not compress.
pub const TICK_NS: u64 = 100;

/// The states, by the numbers that the script knows them by.
pub fn states() -> Vec<ThreadState> {
    ThreadState::known().chain([ThreadState::Unknown]).collect()
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PageThread {
    name: String,
    process: String,
    tid: u32,
    pid: u32,
    is_measured: bool,
}

pub struct Encoder<'a> {
    /// The monotonic time of tick 0.
    origin_ns: i128,
    threads: IndexSet<&'a Arc<TracedThread>, RandomState>,
    /// Their numbers by their addresses, which spares hashing their names for each span.
    numbers: BTreeMap<*const TracedThread, usize>,
    bytes: Vec<u8>,
}

impl<'a> Encoder<'a> {
    pub fn new(origin_ns: i128) -> Self {
        Self { origin_ns, threads: IndexSet::default(), numbers: BTreeMap::new(), bytes: Vec::new() }
    }

    pub fn tick(&self, time_ns: u64) -> u64 {
        (i128::from(time_ns) - self.origin_ns).max(0) as u64 / TICK_NS
    }

    /// The number of a thread under one of its names.
    pub fn number(&mut self, thread: &'a Arc<TracedThread>) -> usize {
        *self.numbers.entry(Arc::as_ptr(thread)).or_insert_with(|| self.threads.insert_full(thread).0)
    }

    /// Adds five columns of varints: the gap before each span, its length, its state, its thread, and its link.
    pub fn push(&mut self, lane: &[&'a KeptSpan]) {
        let (states, mut columns, mut end) = (states(), <[Vec<u8>; 5]>::default(), 0);
        for span in lane {
            let from = self.tick(span.from_ns).max(end);
            let gap = from - std::mem::replace(&mut end, self.tick(span.to_ns).max(from));
            let state = states.iter().position(|state| *state == span.state).unwrap_or(states.len() - 1);
            let [gaps, lengths, states, threads, links] = &mut columns;
            push_varint(gaps, gap);
            push_varint(lengths, end - from);
            push_varint(states, state as u64);
            push_varint(threads, self.number(&span.thread) as u64);
            push_varint(links, span.link.into());
        }
        columns.iter().for_each(|column| self.bytes.extend_from_slice(column));
    }

    /// The threads by their numbers, and the lanes, compressed and in base 64.
    pub fn finish(self) -> (Vec<PageThread>, String) {
        let describe = |thread: &Arc<TracedThread>| {
            let TracedThread { tid, pid, ref name, ref process, is_measured } = **thread;
            PageThread { name: printable(name), process: printable(process), tid, pid, is_measured }
        };
        let mut deflater = ZlibEncoder::new(Vec::new(), Compression::new(3));
        let packed = deflater.write_all(&self.bytes).and_then(|()| deflater.finish()).expect("it writes to memory");
        (self.threads.into_iter().map(describe).collect(), BASE64_STANDARD.encode(packed))
    }
}

/// Seven bits to a byte, the lowest first.
fn push_varint(bytes: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
}
