//! Writes to a pipe, socket, terminal or device without ever blocking in the kernel, so that a reader who stops reading
//! holds up neither a measurement nor a signal.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{FileType, Mode, OFlags};
use rustix::io::Errno;

use crate::sys;

/// After an interruption, a reader who takes nothing for this long is given up.
const PATIENCE: Duration = Duration::from_secs(2);

/// The flag to set when a signal asks slicestat to end.
pub fn interrupted() -> &'static Arc<AtomicBool> {
    static FLAG: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
    &FLAG
}

/// A write waits for the reader, unless the stream is [deferred](Self::defer). Clones are the same stream.
#[derive(Clone)]
pub struct Stream(Arc<Shared>);

struct Shared {
    fd: Box<dyn AsFd + Send + Sync>,
    /// How much can be written without blocking, once `poll` says that there is room.
    chunk_bytes: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    backlog: VecDeque<u8>,
    is_deferred: bool,
    /// Whether a task is passing the backlog on.
    has_task: bool,
    /// It is final.
    failure: Option<Failure>,
}

#[derive(Clone, Copy)]
enum Failure {
    System(Errno),
    Stalled,
}

impl Stream {
    pub fn new(fd: impl AsFd + Send + Sync + 'static) -> Self {
        let is_file = rustix::fs::fstat(&fd).is_ok_and(|file| FileType::from_raw_mode(file.st_mode).is_file());
        let fd: Box<dyn AsFd + Send + Sync> = match reopen_terminal(fd.as_fd()) {
            Some(terminal) => Box::new(terminal),
            None => Box::new(fd),
        };
        let chunk_bytes = if is_file { usize::MAX } else { libc::PIPE_BUF };
        Self(Arc::new(Shared { fd, chunk_bytes, state: Mutex::default() }))
    }

    /// A deferred stream keeps what the reader has no room for, and passes it on while the thread's runtime is idle. The
    /// writer must keep that [backlog](Self::backlog) within bounds, and [drain](Self::drain) it at the end.
    pub fn defer(&self, is_deferred: bool) {
        self.state().is_deferred = is_deferred;
    }

    /// The bytes that the reader has yet to take.
    pub fn backlog(&self) -> usize {
        self.pass_on().unwrap_or(0)
    }

    /// Whether the reader has closed its end.
    pub fn is_closed(&self) -> bool {
        matches!(self.state().failure, Some(Failure::System(Errno::PIPE)))
    }

    /// Whether the reader was given up after an interruption.
    pub fn is_stalled(&self) -> bool {
        matches!(self.state().failure, Some(Failure::Stalled))
    }

    /// Waits until the reader has taken everything.
    pub fn drain(&self) -> io::Result<()> {
        while self.pass_on()? > 0 {
            // A signal ends the wait early, so the whole of it came after the interruption, if there was one.
            if self.wait_for_room(PATIENCE) == Ok(false) && interrupted().load(Ordering::Relaxed) {
                self.state().failure = Some(Failure::Stalled);
            }
        }
        Ok(())
    }

    /// Writes as much of the backlog as there is room for, and returns how much is left.
    fn pass_on(&self) -> io::Result<usize> {
        let mut state = self.state();
        while state.failure.is_none() && !state.backlog.is_empty() && self.wait_for_room(Duration::ZERO) == Ok(true) {
            let (front, _) = state.backlog.as_slices();
            match rustix::io::write(self, &front[..front.len().min(self.0.chunk_bytes)]) {
                Ok(written) => drop(state.backlog.drain(..written)),
                Err(Errno::AGAIN | Errno::INTR) => break,
                Err(error) => state.failure = Some(Failure::System(error)),
            }
        }
        let Some(failure) = state.failure else { return Ok(state.backlog.len()) };
        state.backlog = VecDeque::new();
        Err(match failure {
            Failure::System(error) => error.into(),
            Failure::Stalled => io::Error::new(ErrorKind::TimedOut, "its reader has stopped reading"),
        })
    }

    /// An error on the descriptor counts as room, so that the next write reports it.
    fn wait_for_room(&self, limit: Duration) -> rustix::io::Result<bool> {
        poll(&mut [PollFd::new(self, PollFlags::OUT)], limit.try_into().ok().as_ref()).map(|ready| ready > 0)
    }

    async fn pass_on_when_ready(self) {
        if let Ok(fd) = self.as_fd().try_clone_to_owned().and_then(sys::process::writable) {
            while let Ok(mut ready) = fd.writable().await
                && self.backlog() > 0
            {
                ready.clear_ready();
            }
        }
        self.state().has_task = false;
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl AsFd for Stream {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.fd.as_fd()
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        const MOST_AT_ONCE: usize = 64 << 10;
        let bytes = &bytes[..bytes.len().min(MOST_AT_ONCE)];
        self.state().backlog.extend(bytes);
        if !self.state().is_deferred {
            self.drain()?;
        } else if self.pass_on()? > 0
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
            && !std::mem::replace(&mut self.state().has_task, true)
        {
            runtime.spawn(self.clone().pass_on_when_ready());
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A terminal that has some room may still block a write. It is opened anew as non-blocking, since that mode on the
/// inherited descriptor would reach the shell too.
fn reopen_terminal(fd: BorrowedFd) -> Option<OwnedFd> {
    // To open the master side of a pseudo-terminal would make a new one.
    let is_master = || rustix::fs::fstat(fd).is_ok_and(|device| device.st_rdev == rustix::fs::makedev(5, 2));
    let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let open = || rustix::fs::open(format!("/proc/self/fd/{}", fd.as_raw_fd()), flags, Mode::empty()).ok();
    (fd.is_terminal() && !is_master()).then(open).flatten()
}
