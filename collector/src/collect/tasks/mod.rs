//! The ring buffer, the backlog and the task iterator in, credits to the interval under way out.

mod backlog;
mod deltas;
pub mod losses;
mod quotas;
pub mod table;

use std::io::{ErrorKind, Read};
use std::os::fd::{AsFd, OwnedFd};

use anyhow::{Context, Result};
use aya::maps::{MapData, RingBuf};
use slicestat_common::config::Pass;
use slicestat_common::record::kind;

use self::backlog::Backlog;
use self::deltas::DeltaTracker;
use crate::bpf::Kernel;
use crate::collect::record::Layout;
use crate::host::cgroups::Cgroups;
use crate::model::Interval;
use crate::sys::{self, RawMap};

/// What the iterator gives at most in one read, where pages are 4 KiB.
const CHUNK_WORDS: usize = 4096;

/// The entries and delays of an interval that is worth ending early, in order to free them.
const CROWD: usize = 2000;

/// How much of the backlog to read.
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    All,
    /// The rest waits for the next interval.
    UntilCrowded,
}

pub struct Reader {
    layout: Layout,
    pub ring: RingBuf<MapData>,
    pub backlog: Backlog,
    iterator: OwnedFd,
    pass: RawMap<u32, Pass>,
    pub tracker: DeltaTracker,
    pub cgroups: Cgroups,
    /// Threads have changed cgroup, and a pass should find them soon.
    pub threads_moved: bool,
}

impl Reader {
    /// Call it once every program that writes to the ring is loaded.
    pub fn new(kernel: &mut Kernel, layout: Layout, cgroups: Cgroups, keeps_idle: bool) -> Result<Self> {
        let iterator = sys::attach_iterator(kernel.load("on_visit", "task")?.as_fd())
            .context("cannot attach the task iterator")?;
        Ok(Self {
            layout,
            backlog: Backlog::new(kernel, layout)?,
            iterator,
            pass: RawMap::new(kernel.map_fd("PASS")?)?,
            ring: kernel.take_map("RING")?.try_into()?,
            tracker: DeltaTracker::new(layout, keeps_idle),
            cgroups,
            threads_moved: false,
        })
    }

    /// Empties the ring, and reads the backlog.
    pub fn drain(&mut self, depth: Depth, interval: &mut Interval) {
        self.ingest(&[], interval);
        self.tracker.forget_closed();
        // A round that is under way may have passed some records' places already.
        let mut rounds = 2;
        while rounds > 0 && self.backlog.may_hold_any() && (depth == Depth::All || !self.is_crowded(interval)) {
            let (records, ends_round) = self.backlog.take_batch();
            self.ingest(&records, interval);
            self.tracker.forget_closed();
            rounds -= u8::from(ends_round);
        }
    }

    /// Whether much of the memory in use is for tasks that have ended.
    pub fn is_crowded(&self, interval: &Interval) -> bool {
        let is_large = interval.entries.len() + interval.delays.len() >= CROWD;
        self.tracker.ended >= self.tracker.threads().len().max(CROWD / 2)
            && (is_large || self.tracker.probing.follows_processes())
    }

    /// Gives pods and containers the names that came after their cgroups.
    pub fn catch_up_on_names(&mut self, interval: &mut Interval) {
        self.cgroups.catch_up(self.tracker.identities_mut().chain(interval.identities_mut()));
    }

    /// Opens the accounts that are missing, and reads those that have changed, or else all.
    pub fn pass(&mut self, everything: bool, depth: Depth, interval: &mut Interval) -> Result<()> {
        self.threads_moved = false;
        self.tracker.pass += 1;
        self.pass.set(&0, &[Pass { number: self.tracker.pass, everything: everything.into() }])?;
        let mut file = sys::open_iterator(self.iterator.as_fd()).context("cannot start the task iterator")?;
        let (mut chunk, mut filled) = (vec![0u64; CHUNK_WORDS], 0);
        loop {
            match file.read(&mut bytemuck::cast_slice_mut(&mut chunk)[filled..]) {
                Ok(0) => break,
                Ok(length) => filled += length,
                // The kernel pauses after a million tasks that wrote nothing.
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                    continue;
                }
                Err(error) => return Err(error).context("cannot read the task iterator"),
            }
            let whole = filled / 8 - filled / 8 % self.layout.record_words();
            self.ingest(&chunk[..whole], interval);
            chunk.copy_within(whole..filled.div_ceil(8), 0);
            filled -= 8 * whole;
        }
        self.drain(depth, interval);
        Ok(())
    }

    /// Posts records of the iterator or the backlog together with all that the ring holds by now.
    fn ingest(&mut self, others: &[u64], interval: &mut Interval) {
        let mut records = Vec::new();
        // Producers could keep the ring from ever running dry, but not from being read once round.
        for _ in 0..1 << 13 {
            let Some(message) = self.ring.next() else { break };
            match message.first_chunk().map(|word| u32::from_ne_bytes(*word)) {
                Some(kind::CHECKPOINT | kind::CLOSE) => records.extend_from_slice(bytemuck::cast_slice(&message)),
                Some(kind::CGROUP_MADE | kind::CGROUP_REMOVED) => self.cgroups.handle(bytemuck::from_bytes(&message)),
                _ => self.threads_moved = true,
            }
        }
        self.tracker.ingest([others, &records], |id| self.backlog.take(id), &mut self.cgroups, interval);
    }
}
