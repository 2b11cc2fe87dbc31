//! Starts a command in the same process state that it would have without slicestat.
//!
//! The child is forked before anything is loaded, and waits. So it inherits none of our signal handling, limits or
//! descriptors, and its peak memory does not include ours.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;
use std::sync::atomic::Ordering;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, WaitOptions, getpgid, getpid, getsid, kill_process, kill_process_group, waitpid};
use tokio::io::Interest;

use crate::output::file::interrupted;
use crate::sys::process::{self, User};

/// The signals that a user or a supervisor may send to us, but that are meant for the command.
const RELAYED: [Signal; 7] =
    [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM, Signal::USR1, Signal::USR2, Signal::ALARM];

pub struct Child {
    pid: Pid,
    go: PipeWriter,
    /// A successful exec closes this pipe. A failed one writes its errno to it.
    failure: PipeReader,
}

/// Why the command did not start, and the status that a shell gives for that.
pub struct NotStarted {
    pub message: String,
    pub status: u8,
}

impl Child {
    /// Call it before any thread starts. If the result is dropped, the command never runs. If it
    /// `spares_stdout`, the command's output goes to stderr.
    pub fn fork(command: &[OsString], user: Option<&User>, spares_stdout: bool) -> Result<Self> {
        let ((mut wait, go), (failure, mut fail)) = (io::pipe()?, io::pipe()?);
        let mut go = Some(go);
        let pid = process::fork(|| {
            go = None;
            if wait.read_exact(&mut [0]).is_ok() {
                let error = exec(command, user, spares_stdout);
                let _ = fail.write_all(&error.raw_os_error().unwrap_or(libc::EINVAL).to_ne_bytes());
            }
            127
        });
        Ok(Self { pid: pid.context("cannot fork")?, go: go.context("only the child closes the pipe")?, failure })
    }

    pub fn pid(&self) -> u32 {
        self.pid.as_raw_pid() as u32
    }

    pub fn release(&mut self) -> Result<()> {
        self.go.write_all(&[0]).context("the command's process was killed before it could start")
    }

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

    /// Call it once the child has ended.
    pub fn failure(&mut self, program: &OsStr) -> Option<NotStarted> {
        let mut number = [0; 4];
        self.failure.read_exact(&mut number).ok()?;
        let error = io::Error::from_raw_os_error(i32::from_ne_bytes(number));
        let (status, fix) = match error.kind() {
            ErrorKind::NotFound => (127, "check its name, and that it is on PATH, which sudo changes"),
            _ => (126, "check that it is an executable file that this user may run"),
        };
        Some(NotStarted { message: format!("cannot run {program:?}: {error}; {fix}"), status })
    }
}

fn exec(words: &[OsString], user: Option<&User>, spares_stdout: bool) -> io::Error {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    if spares_stdout {
        command.stdout(io::stderr());
    }
    if let Some(user) = user {
        if let Err(error) = user.assume() {
            return error;
        }
        let name = OsStr::from_bytes(user.name.as_bytes());
        command.env("HOME", &user.home).env("USER", name).env("LOGNAME", name);
    }
    process::exec(&mut command)
}

/// A signalfd for the signals that are relayed to the command, and for SIGCHLD.
pub struct Signals(OwnedFd);

impl Signals {
    /// Call it after forking and before any thread starts.
    pub fn catch() -> Result<Self> {
        let numbers: Vec<_> = RELAYED.iter().chain(&[Signal::CHILD]).map(|signal| signal.as_raw()).collect();
        Ok(Self(process::catch_signals(&numbers)?))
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
