//! Waits for a child process, and relays signals to it.

use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering;

use anyhow::Result;
use rustix::process::{Pid, Signal, WaitOptions, getpgid, getpid, getsid, kill_process, kill_process_group, waitpid};
use tokio::io::Interest;

use super::Stop;
use crate::output::file::interrupted;
use crate::sys::process;

/// The signals that a user or a supervisor may send to us, but that are meant for the command.
const RELAYED: [Signal; 7] =
    [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM, Signal::USR1, Signal::USR2, Signal::ALARM];

pub struct Child {
    pub pid: Pid,
}

impl Child {
    /// Waits for the command to exit, and relays signals to it meanwhile. Returns the status as a shell would.
    pub async fn wait(&self, signals: &Signals) -> Result<u8> {
        let signals = crate::sys::readable(signals.0.try_clone()?)?;
        loop {
            if let Some((_, status)) = waitpid(Some(self.pid), WaitOptions::NOHANG)? {
                return Ok(
                    status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal)).unwrap_or(0) as u8,
                );
            }
            // `struct signalfd_siginfo`, which starts with the number, an error and the origin.
            let mut info = [0i32; 32];
            signals
                .async_io(Interest::READABLE, |fd| Ok(rustix::io::read(fd, bytemuck::bytes_of_mut(&mut info))?))
                .await?;
            if let Some(signal) = RELAYED.into_iter().find(|signal| signal.as_raw() == info[0]) {
                // A supervisor sends it once, and expects slicestat to end even if nobody reads the report.
                interrupted().fetch_or(signal == Signal::TERM, Ordering::Relaxed);
                let _ = self.relay(signal, info[2] == libc::SI_KERNEL);
            }
        }
    }

    /// Sends the signal to the command, unless the command has already received it.
    fn relay(&self, signal: Signal, is_from_kernel: bool) -> rustix::io::Result<()> {
        // A terminal sends a hangup only to its session leader, and every other signal to the foreground process group.
        let is_to_leader = signal == Signal::HUP && getsid(None)? == getpid();
        if !is_from_kernel || is_to_leader || signal == Signal::ALARM {
            return kill_process(self.pid, signal);
        }
        // At a shell prompt the command already leads the foreground group, so creating its own group changes nothing.
        // Under slicestat it leaves the foreground group by that, and no longer gets the terminal's signals.
        let group = getpgid(Some(self.pid))?;
        if group == self.pid { kill_process_group(group, signal) } else { Ok(()) }
    }
}

/// A signalfd for the signals that are relayed to the command, and for SIGCHLD.
pub struct Signals(OwnedFd);

impl Signals {
    /// Call it after forking and before any thread starts.
    pub fn catch() -> Result<Self> {
        let numbers: Vec<_> = RELAYED.iter().chain(&[Signal::CHILD]).map(|signal| signal.as_raw()).collect();
        Ok(Self(process::catch_signals(&numbers)?))
    }

    /// Call it before each run. SIGTERM ends the runs even if the command handled it, or had just exited.
    pub fn check() -> Result<(), Stop> {
        let stop = || Stop { message: "terminated between two runs".into(), status: Some(128 + libc::SIGTERM as u8) };
        if interrupted().load(Ordering::Relaxed) { Err(stop()) } else { Ok(()) }
    }

    /// Call it once no command is left. From then on, a signal to end only ends the wait for a reader that has stalled.
    pub fn release(&self) -> Result<()> {
        let mut numbers = vec![libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];
        numbers.retain(|&number| !process::is_ignored(number));
        for &number in &numbers {
            signal_hook::flag::register(number, interrupted().clone())?;
        }
        process::unblock_signals(&numbers);
        Ok(())
    }
}
