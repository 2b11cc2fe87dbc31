//! A thread that passes the kernel programs' news to the tracker as it comes. A process that is
//! held cannot wait for the next snapshot, nor should a new one run unprobed until then.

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

static CONFINE: OnceLock<fn() -> Result<()>> = OnceLock::new();

/// Makes each follower that starts from now on call `confine` first, since a thread can drop only
/// its own capabilities. It is the program's choice: glibc aborts a process whose `setuid` succeeds
/// in only some of its threads.
pub fn confine_followers(confine: fn() -> Result<()>) {
    CONFINE.get_or_init(|| confine);
}

pub(super) struct EventHandler {
    pub events: RingBuf<MapData>,
    pub holds: Option<Holds>,
    pub tracker: Tracker,
}

impl EventHandler {
    /// Deals with all the news so far.
    pub fn catch_up(&mut self) {
        while let Some(event) = self.events.next().map(|bytes| bytemuck::pod_read_unaligned::<ProcessEvent>(&bytes)) {
            self.tracker.handle(&event);
            if let Some(holds) = self.holds.as_ref().filter(|_| event.held != 0) {
                holds.release(event.ticket());
            }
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
        let (stopped, stop) = io::pipe()?;
        let handler = Arc::new(Mutex::new(handler));
        let shared = Arc::clone(&handler);
        let (reply, confined) = mpsc::channel();
        let thread = thread::Builder::new().name("slicestat-probe".into()).spawn(move || {
            let _ = reply.send(CONFINE.get().map_or(Ok(()), |confine| confine()));
            follow(&shared, &events, &stopped);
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

fn follow(handler: &Mutex<EventHandler>, events: &OwnedFd, stopped: &PipeReader) {
    let (mut swept, mut patience_s) = (Instant::now(), SWEEP_EVERY_S);
    loop {
        let mut ready = [PollFd::new(events, PollFlags::IN), PollFd::new(stopped, PollFlags::IN)];
        let _ = poll(&mut ready, Some(&Timespec { tv_sec: patience_s.into(), tv_nsec: 0 }));
        if !ready[1].revents().is_empty() {
            return;
        }
        lock(handler).catch_up();
        if swept.elapsed() >= Duration::from_secs(SWEEP_EVERY_S.into()) {
            // Dropped once the lock is free again.
            let _unused = lock(handler).tracker.sweep();
            swept = Instant::now();
        }
        // One at a time, because a process may be held meanwhile.
        let spent = lock(handler).tracker.take_spent();
        patience_s = if spent.is_some() { 0 } else { SWEEP_EVERY_S };
    }
}

fn lock(handler: &Mutex<EventHandler>) -> MutexGuard<'_, EventHandler> {
    handler.lock().unwrap_or_else(PoisonError::into_inner)
}
