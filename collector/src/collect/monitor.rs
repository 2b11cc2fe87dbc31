//! Polls a [`Session`] on a background thread, so that its owner needs no event loop.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create, timerfd_settime,
};
use tokio::sync::{Notify, oneshot};

use super::{Cost, Session};
use crate::model::Interval;
use crate::sys;

pub struct Monitor {
    session: Arc<Mutex<Session>>,
    crowding: Arc<Notify>,
    /// The thread ends when the sender is dropped.
    poller: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Monitor {
    pub fn new(session: Session) -> Result<Self> {
        let session = Arc::new(Mutex::new(session));
        let (stop, stopped) = oneshot::channel();
        let crowding = Arc::new(Notify::new());
        let (shared, notify) = (session.clone(), crowding.clone());
        let work = move || {
            if let Err(error) = poll_until_stopped(&shared, &notify, stopped) {
                log::error!("polling has stopped, so accounts may be lost: {error:#}");
            }
        };
        let thread =
            std::thread::Builder::new().name("slicestat-ring".into()).spawn(work).context("cannot start a thread")?;
        Ok(Self { session, crowding, poller: Some((stop, thread)) })
    }

    pub fn session(&self) -> MutexGuard<'_, Session> {
        lock(&self.session)
    }

    /// Lets another thread read the session's cost, without keeping the session alive.
    pub fn cost_reader(&self) -> impl Fn() -> Cost + Send + use<> {
        let (session, latest) = (Arc::downgrade(&self.session), self.session().cost());
        move || session.upgrade().map_or(latest, |session| lock(&session).cost())
    }

    /// Completes when a session that expects early snapshots is crowded, and [`relieve`](Self::relieve)
    /// should be called.
    pub async fn crowded(&self) {
        self.crowding.notified().await;
    }

    /// Takes early snapshots and passes them to `each`, until the session is no longer crowded or a full backlog's
    /// worth has been read.
    pub fn relieve(&self, mut each: impl FnMut(Interval)) -> Result<()> {
        let most = 1 + self.session().max_threads() / 1000;
        for _ in 0..most {
            let Some(interval) = self.session().early_snapshot()? else { return Ok(()) };
            each(interval);
        }
        self.crowding.notify_one();
        Ok(())
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.poller.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

fn lock(session: &Mutex<Session>) -> MutexGuard<'_, Session> {
    session.lock().unwrap_or_else(PoisonError::into_inner)
}

fn poll_until_stopped(session: &Mutex<Session>, crowding: &Notify, mut stopped: oneshot::Receiver<()>) -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
        let ring = sys::readable(lock(session).ring_fd()?)?;
        // tokio's own timer wakes twice for a long sleep, and wake-ups are much of an idle agent's cost.
        let timer = sys::readable(timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?)?;
        loop {
            let due = lock(session).poll().unwrap_or_else(|error| {
                log::warn!("{error:#}");
                Instant::now() + Duration::from_secs(1)
            });
            if lock(session).is_crowded() {
                crowding.notify_one();
            }
            // Zero would disarm it.
            let it_value = due.saturating_duration_since(Instant::now()).max(Duration::from_nanos(1)).try_into()?;
            timerfd_settime(
                &timer,
                TimerfdTimerFlags::empty(),
                &Itimerspec { it_interval: Timespec::default(), it_value },
            )?;
            tokio::select! {
                ready = ring.readable() => ready?.clear_ready(),
                ready = timer.readable() => ready?.clear_ready(),
                _ = &mut stopped => return Ok(()),
            }
        }
    })
}
