//! Runs a thread that passes the kernel programs' process events to the tracker as they arrive. A stopped process
//! cannot wait for the next snapshot, and a new one should not run unprobed until then.

use std::io::{self, PipeReader, PipeWriter, Write as _};
use std::os::fd::{AsFd as _, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use aya::maps::{MapData, RingBuf};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use slicestat_common::probes::ProcessEvent;

use super::hold::Holds;
use super::tracker::Tracker;

const SWEEP_EVERY_S: u8 = 1;
/// The ring holds about 2,700 events. If this many are handled without a break, it may have overflowed.
const NEARLY_FULL: usize = 2500;

static CONFINE: OnceLock<fn() -> Result<()>> = OnceLock::new();

/// Makes each follower thread that starts from now on call `confine` first, because a thread can drop only its own
/// capabilities. This is left to the calling program to enable, because glibc aborts a process whose `setuid`
/// succeeds in only some of its threads.
pub fn confine_followers(confine: fn() -> Result<()>) {
    CONFINE.get_or_init(|| confine);
}

pub(super) struct EventHandler {
    pub events: RingBuf<MapData>,
    pub holds: Option<Holds>,
    pub tracker: Tracker,
}

impl EventHandler {
    /// Handles all pending events.
    pub fn catch_up(&mut self) {
        let mut handled = 0;
        while let Some(event) = self.events.next().map(|bytes| bytemuck::pod_read_unaligned::<ProcessEvent>(&bytes)) {
            self.tracker.handle(&event);
            if let Some(holds) = self.holds.as_ref().filter(|_| event.held != 0) {
                holds.release(event.ticket());
            }
            handled += 1;
        }
        if handled >= NEARLY_FULL {
            self.tracker.rescan();
        }
    }
}

pub(super) struct Follower {
    handler: Arc<Mutex<EventHandler>>,
    stop: PipeWriter,
    thread: Option<JoinHandle<()>>,
}

impl Follower {
    pub fn start(handler: EventHandler) -> Result<Self> {
        let events = handler.events.as_fd().try_clone_to_owned()?;
        let (stop_reader, stop) = io::pipe()?;
        let handler = Arc::new(Mutex::new(handler));
        let shared = Arc::clone(&handler);
        let (reply, confined) = mpsc::channel();
        let thread = thread::Builder::new().name("slicestat-probe".into()).spawn(move || {
            let _ = reply.send(CONFINE.get().map_or(Ok(()), |confine| confine()));
            follow(&shared, &events, &stop_reader);
        });
        let follower = Self { handler, stop, thread: Some(thread.context("cannot start a thread")?) };
        confined.recv()??;
        Ok(follower)
    }

    pub fn handler(&self) -> MutexGuard<'_, EventHandler> {
        lock(&self.handler)
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        let _ = self.stop.write(&[0]);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn follow(handler: &Mutex<EventHandler>, events: &OwnedFd, stop_reader: &PipeReader) {
    let (mut swept_at, mut timeout_s) = (Instant::now(), SWEEP_EVERY_S);
    loop {
        let mut ready = [PollFd::new(events, PollFlags::IN), PollFd::new(stop_reader, PollFlags::IN)];
        let _ = poll(&mut ready, Some(&Timespec { tv_sec: timeout_s.into(), tv_nsec: 0 }));
        if !ready[1].revents().is_empty() {
            return;
        }
        lock(handler).catch_up();
        if swept_at.elapsed() >= Duration::from_secs(SWEEP_EVERY_S.into()) {
            // The result is slow to drop, so it is kept until the lock has been released.
            let _unused = lock(handler).tracker.sweep();
            swept_at = Instant::now();
        }
        // Links are dropped one at a time, because a stopped process may be waiting for this thread.
        let retired = lock(handler).tracker.take_retired();
        timeout_s = if retired.is_some() { 0 } else { SWEEP_EVERY_S };
    }
}

fn lock(handler: &Mutex<EventHandler>) -> MutexGuard<'_, EventHandler> {
    handler.lock().unwrap_or_else(PoisonError::into_inner)
}
