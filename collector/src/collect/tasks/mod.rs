//! The source that reads each thread's account, from the task iterator, the ring buffer and the backlog.

mod backlog;
mod deltas;
mod losses;
mod quotas;
mod sleeps;
pub mod table;

use std::io::{ErrorKind, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::time::Instant;

use anyhow::{Context, Result};
use aya::maps::{MapData, RingBuf};
use rustix::thread::{Pid, gettid};
use slicestat_common::config::{Pass, flush, scope};
use slicestat_common::record::kind;

use self::backlog::Backlog;
use self::deltas::DeltaTracker;
use self::losses::Losses;
use super::flush::Flush;
use super::hooks::Hooks;
use super::source::{Scan, Source, State};
use crate::bpf::Kernel;
use crate::collect::record::Layout;
use crate::host::{monotonic_ns, update_own_runtime};
use crate::model::{TaskIdentity, advance};
use crate::sys::{self, RawMap};

/// The most that one read of the iterator returns, with 4 KiB pages.
const CHUNK_WORDS: usize = 4096;

/// An interval with this many entries and delays is worth ending early, to free them.
const CROWD: usize = 2000;

pub struct Tasks {
    layout: Layout,
    ring: RingBuf<MapData>,
    backlog: Backlog,
    iterator: OwnedFd,
    pass: RawMap<u32, Pass>,
    flush: Flush,
    /// Whether running tasks must be flushed before a read, since some of their work is counted per CPU.
    needs_flush: bool,
    /// The thread of `Scope::ThisThread`, which can read its own account without the iterator.
    own_thread: Option<Pid>,
    tracker: DeltaTracker,
    losses: Losses,
    /// Threads have changed cgroup, and a pass of the iterator should find them soon.
    threads_moved: bool,
    /// The earliest time for that pass.
    next_search: Instant,
    /// The records that the kernel could not send, as of the last read.
    unsent: u64,
    /// The last read left records in the backlog.
    is_behind: bool,
    /// How thorough the reads between snapshots are.
    pub routine_scan: Scan,
}

impl Tasks {
    /// Call it once every program that writes to the ring is loaded.
    pub fn new(kernel: &mut Kernel, layout: Layout, hooks: &Hooks) -> Result<Self> {
        let iterator = sys::attach_iterator(hooks.on_visit.as_fd()).context("cannot attach the task iterator")?;
        Ok(Self {
            layout,
            backlog: Backlog::new(kernel, layout)?,
            iterator,
            pass: RawMap::new(kernel.map_fd("PASS")?)?,
            ring: kernel.take_map("RING")?.try_into()?,
            flush: hooks.flush.try_clone()?,
            needs_flush: layout.event_groups > 0 || kernel.config.per_cpu != 0,
            own_thread: (kernel.config.scope == scope::THREADS).then(gettid),
            tracker: DeltaTracker::new(layout, kernel.config.scope != scope::ALL),
            losses: Losses::new(kernel)?,
            threads_moved: false,
            next_search: Instant::now(),
            unsent: 0,
            is_behind: false,
            routine_scan: Scan::Changes,
        })
    }

    pub fn ring_fd(&self) -> std::io::Result<OwnedFd> {
        self.ring.as_fd().try_clone_to_owned()
    }

    /// The threads that have run and not yet exited.
    pub fn threads(&self) -> impl Iterator<Item = &TaskIdentity> {
        self.tracker.threads()
    }

    /// Whether the last full scan found no open account.
    pub fn is_empty(&self) -> bool {
        self.tracker.is_empty()
    }

    pub fn exits_are_complete(&self) -> Result<bool> {
        self.losses.read().map(|counters| counters.exits_finished >= counters.exits_begun)
    }

    pub fn knows_every_task(&self) -> Result<bool> {
        self.losses.read().map(|counters| counters.unopened == 0)
    }

    /// When the launched command's last thread exited, by the monotonic clock.
    pub fn command_exited_ns(&self) -> Result<u64> {
        self.losses.read().map(|counters| counters.ended_ns)
    }

    /// Whether much of the memory in use is for tasks that have exited.
    pub fn is_crowded(&self, State { interval, processes_read, .. }: &State) -> bool {
        let is_large = interval.entries.len() + interval.delays.len() >= CROWD;
        self.tracker.ended >= self.tracker.threads().len().max(CROWD / 2) && (is_large || processes_read.is_some())
    }

    /// Forgets the threads and cgroups whose exit or removal event was lost. Call it right after a full scan.
    pub fn forget_lost(&mut self, state: &mut State) {
        self.tracker.forget_unseen();
        state.cgroups.find_removed();
    }

    /// Adds the sleep of the threads that have not woken. Call it before any source ends the interval.
    pub fn carry_sleeps_on(&mut self, state: &mut State, ended_ns: u64) {
        // The backlog may hold the end of a sleep. The next interval catches up.
        if self.layout.sleeps && !self.is_behind {
            self.tracker.carry_sleeps_on(&mut state.interval, ended_ns);
        }
    }

    /// Empties the ring, and reads the backlog.
    pub fn drain(&mut self, state: &mut State, scan: Scan) {
        self.ingest(&[], state);
        self.tracker.forget_closed();
        // A round over the backlog that is under way may already have skipped some records, so make two.
        let mut rounds = 2;
        while rounds > 0 && self.backlog.may_hold_any() && !(scan == Scan::UntilCrowded && self.is_crowded(state)) {
            let (records, ends_round) = self.backlog.take_batch();
            self.ingest(&records, state);
            self.tracker.forget_closed();
            rounds -= u8::from(ends_round);
        }
    }

    /// Makes one pass of the task iterator, which also opens the accounts that are missing.
    pub fn iterate(&mut self, state: &mut State, scan: Scan) -> Result<()> {
        self.threads_moved = false;
        self.tracker.pass += 1;
        self.pass.set(&0, &[Pass { number: self.tracker.pass, everything: (scan == Scan::Full).into() }])?;
        let mut file = sys::open_iterator(self.iterator.as_fd()).context("cannot start the task iterator")?;
        let (mut chunk, mut filled) = (vec![0u64; CHUNK_WORDS], 0);
        if self.layout.sleeps {
            // This also updates the scheduler's clock, by which the pass measures open sleeps.
            update_own_runtime();
            self.tracker.pass_began_ns = monotonic_ns();
        }
        loop {
            match file.read(&mut bytemuck::cast_slice_mut(&mut chunk)[filled..]) {
                Ok(0) => break,
                Ok(length) => filled += length,
                // The kernel pauses after a million tasks that wrote nothing.
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => continue,
                Err(error) => return Err(error).context("cannot read the task iterator"),
            }
            let whole = filled / 8 - filled / 8 % self.layout.record_words();
            self.ingest(&chunk[..whole], state);
            chunk.copy_within(whole..filled.div_ceil(8), 0);
            filled -= 8 * whole;
        }
        self.drain(state, scan);
        Ok(())
    }

    /// Ingests records of the iterator or the backlog, together with all that the ring holds by now.
    fn ingest(&mut self, others: &[u64], state: &mut State) {
        let mut records = Vec::new();
        // Producers could keep the ring from ever running empty, so this reads at most one ring's worth.
        for _ in 0..1 << 13 {
            let Some(message) = self.ring.next() else { break };
            match message.first_chunk().map(|word| u32::from_ne_bytes(*word)) {
                Some(kind::CHECKPOINT | kind::CLOSE) => records.extend_from_slice(bytemuck::cast_slice(&message)),
                Some(kind::CGROUP_MADE | kind::CGROUP_REMOVED) => state.cgroups.handle(bytemuck::from_bytes(&message)),
                _ => self.threads_moved = true,
            }
        }
        self.tracker.ingest([others, &records], |id| self.backlog.take(id), state);
    }

    /// Gives pods and containers the names that the kubelet logged after their cgroups were made.
    fn update_names(&mut self, State { interval, cgroups, .. }: &mut State) {
        cgroups.catch_up(self.tracker.identities_mut().chain(interval.identities_mut()));
    }
}

impl Source for Tasks {
    fn poll(&mut self, state: &mut State, now: Instant) -> Result<Option<Instant>> {
        self.drain(state, self.routine_scan);
        if self.threads_moved && now >= self.next_search {
            update_own_runtime();
            self.read(state, self.routine_scan)?;
            // However many threads move, searching for them takes a twentieth of a CPU at most.
            self.next_search = now + 20 * now.elapsed();
        }
        Ok(self.threads_moved.then_some(self.next_search))
    }

    fn housekeep(&mut self, state: &mut State) -> Result<()> {
        self.update_names(state);
        if !self.backlog.may_hold_any() {
            state.cgroups.sweep();
        }
        Ok(())
    }

    fn read(&mut self, state: &mut State, scan: Scan) -> Result<()> {
        if self.own_thread == Some(gettid()) && self.flush.run_here(flush::PUBLISH) {
            self.drain(state, scan);
            return Ok(());
        }
        if self.needs_flush {
            self.flush.run_on_every_cpu()?;
        }
        self.iterate(state, scan)?;
        if self.layout.sleeps {
            self.is_behind = scan == Scan::UntilCrowded && self.backlog.may_hold_any();
            // A lost record may have been the last of a thread that is taken to be asleep.
            if advance(&mut self.unsent, self.losses.read()?.unsent) > 0 {
                self.tracker.suspend_sleeps();
                self.iterate(state, Scan::Full)?;
            }
        }
        Ok(())
    }

    fn end_interval(&mut self, state: &mut State, _: u64) -> Result<()> {
        self.tracker.ended = 0;
        self.losses.harvest(self.layout, state)?;
        self.update_names(state);
        Ok(())
    }
}
