//! Resumes the processes that the kernel programs have held, that is, stopped with SIGSTOP for inspection.
//!
//! A guardian process does the same for any that are left when slicestat ends, even by SIGKILL.

use std::io::{self, PipeWriter, Write as _};
use std::os::fd::AsFd as _;
use std::thread;
use std::time::Duration;

use anyhow::{Context as _, Result};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use slicestat_common::probes::MAY_HOLD;

use crate::host::procfs::{is_running, pid_there};
use crate::sys::{self, RawMap};

/// While this exists, the kernel programs may hold processes.
pub(super) struct Holds {
    held: RawMap<u64, u8>,
    guardian: Pid,
    /// The guardian acts when this is written to or closed.
    lifeline: PipeWriter,
}

impl Holds {
    pub fn allow(held: RawMap<u64, u8>) -> Result<Self> {
        let (watched, lifeline) = io::pipe()?;
        let guardian = sys::probes::fork_guardian(watched.as_fd(), &held)
            .context("cannot start the process that guards against a stopped command")?;
        let holds = Self { held, guardian, lifeline };
        holds.held.set(&MAY_HOLD, &[0])?;
        Ok(holds)
    }

    pub fn release(&self, ticket: u64) {
        let pid = ticket as u32;
        // SIGSTOP may arrive shortly after the event, and a SIGCONT sent before it would be lost.
        for _ in 0..1000 {
            if !pid_there(pid).is_ok_and(is_running) {
                break;
            }
            thread::sleep(Duration::from_micros(100));
        }
        if let Some(pid) = Pid::from_raw(pid as i32) {
            let _ = kill_process(pid, Signal::CONT);
        }
        let _ = self.held.remove(&ticket);
    }
}

impl Drop for Holds {
    fn drop(&mut self) {
        let _ = self.lifeline.write(&[0]);
        let _ = waitpid(Some(self.guardian), WaitOptions::empty());
    }
}
