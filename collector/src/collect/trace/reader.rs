//! Copies events out of the rings while the kernel goes on writing, and finds the time that they cover in full.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use slicestat_common::trace::{Event, Head};

use super::decode::Decoder;
use super::{Rings, TracedStretch};
use crate::bpf::Kernel;
use crate::host::monotonic_ns;
use crate::model::Trace;
use crate::sys::MappedArray;

const BRIEF_READ_EVENTS: u64 = 1 << 15;

/// A clone has a position of its own.
#[derive(Clone)]
pub struct TraceReader {
    /// When the collection's first interval began. The trace begins a little earlier.
    pub began_ns: u64,
    rings: Rings,
    events: Arc<MappedArray<Event>>,
    heads: Arc<MappedArray<Head>>,
    traced: TracedStretch,
    /// For each CPU, the number of its next event.
    cursors: Vec<u64>,
    read_until_ns: u64,
    decoder: Decoder,
}

impl TraceReader {
    pub(in crate::collect) fn new(kernel: &Kernel, rings: Rings, traced: TracedStretch) -> Result<Self> {
        Ok(Self {
            began_ns: 0,
            rings,
            events: MappedArray::new(kernel.map_fd("TRACE")?)?.into(),
            heads: MappedArray::new(kernel.map_fd("TRACE_HEADS")?)?.into(),
            traced,
            cursors: vec![0; rings.possible as usize],
            read_until_ns: 0,
            decoder: Decoder::default(),
        })
    }

    /// Whether it is time to read: a quarter of some ring is new, or as much as one brief read takes.
    pub fn is_filling(&self) -> bool {
        self.unread().any(|events| events >= self.rings.events / 4) || self.unread().sum::<u64>() >= BRIEF_READ_EVENTS
    }

    /// All that the rings hold now. It leaves the position as it is.
    pub fn recent(&self) -> Trace {
        let cursors = vec![0; self.cursors.len()];
        Self { cursors, read_until_ns: 0, ..self.clone() }.read(monotonic_ns())
    }

    /// Makes the next read begin now.
    pub fn skip_to_now(&mut self) {
        self.cursors = (0..self.cursors.len()).map(|cpu| self.written(cpu)).collect();
        self.read_until_ns = monotonic_ns();
    }

    /// What is new since the last read, up to a time of the monotonic clock that has passed.
    pub fn read(&mut self, until_ns: u64) -> Trace {
        let traced = self.traced.lock().clone();
        let to_ns = until_ns.min(traced.end).max(self.read_until_ns);
        let (mut from_ns, mut events) = (traced.start.max(self.read_until_ns), Vec::new());
        events.reserve(self.unread().map(|events| events.min(self.rings.events)).sum::<u64>() as usize);
        for cpu in 0..self.cursors.len() {
            from_ns = from_ns.max(self.copy(cpu, to_ns, &mut events));
        }
        let from_ns = from_ns.min(to_ns);
        // Without a gap, an event from before the start is one that was still being written at the last read.
        let has_gap = from_ns != std::mem::replace(&mut self.read_until_ns, to_ns);
        if has_gap {
            events.retain(|(_, event)| event.time_ns >= from_ns);
            self.decoder = Decoder::default();
        }
        let mut order = Vec::from_iter(&events);
        order.sort_by_key(|(_, event)| event.time_ns);
        let (threads, events) =
            self.decoder.decode(order.iter().map(|(cpu, event)| (event.time_ns.max(from_ns), *cpu, event)));
        let start = SystemTime::now() - Duration::from_nanos(monotonic_ns().saturating_sub(from_ns));
        Trace { from_ns, to_ns, start, threads, events }
    }

    /// How many events each CPU has written since the last read.
    fn unread(&self) -> impl Iterator<Item = u64> {
        self.cursors.iter().enumerate().map(|(cpu, cursor)| self.written(cpu) - cursor)
    }

    fn written(&self, cpu: usize) -> u64 {
        self.heads.read(std::iter::once(cpu)).map(|head| head.events).sum()
    }

    /// The number of the oldest event that is whole. The slot before it may be being written.
    fn oldest(&self, cpu: usize) -> u64 {
        (self.written(cpu) + 1).saturating_sub(self.rings.events)
    }

    /// Appends a CPU's new events up to `to_ns`. Returns the time from which none of them is missing.
    fn copy(&mut self, cpu: usize, to_ns: u64, events: &mut Vec<(u32, Event)>) -> u64 {
        let (cursor, written, size) = (self.cursors[cpu], self.written(cpu), self.rings.events);
        if cpu >= self.rings.count as usize {
            self.cursors[cpu] = written;
            return if written == cursor { 0 } else { to_ns };
        }
        let (first, before) = (cursor.max(self.oldest(cpu)), events.len());
        let slots = (first..written).map(|number| cpu * size as usize + (number & (size - 1)) as usize);
        events.extend(self.events.read(slots).take_while(|event| event.time_ns <= to_ns).map(|it| (cpu as u32, it)));
        let (end, whole) = (first + (events.len() - before) as u64, first.max(self.oldest(cpu)));
        events.drain(before..before + (whole.min(end) - first) as usize);
        // If all that was copied has been overwritten since, the next read finds the gap too.
        self.cursors[cpu] = if end > whole { end } else { cursor };
        if whole == cursor { 0 } else { events.get(before).map_or(to_ns, |(_, event)| event.time_ns) }
    }
}
