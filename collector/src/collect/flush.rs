//! Runs the flush program on a CPU, which brings the running task's account up to date before it is read.

use std::os::fd::{AsFd, OwnedFd};
use std::time::Instant;

use anyhow::{Context, Result};
use slicestat_common::config::flush;

use super::interruptible::InterruptibleCpus;
use crate::sys;

pub struct Flush {
    pub program: OwnedFd,
    pub cpus: InterruptibleCpus,
}

impl Flush {
    pub fn try_clone(&self) -> std::io::Result<Self> {
        Ok(Self { program: self.program.try_clone()?, cpus: self.cpus.clone() })
    }

    /// Runs the flush in this thread. False if it could not carry out the command.
    pub fn run_here(&self, command: u64) -> bool {
        sys::run_program(self.program.as_fd(), None, [command, 0]).is_ok_and(|result| result == 0)
    }

    /// The bits of [`slicestat_common::sleeps::left_out`].
    pub fn left_out_of_runtime(&self) -> u32 {
        sys::run_program(self.program.as_fd(), None, [flush::CLOCKS, 0]).unwrap_or(0)
    }

    /// Credits the running task of each CPU that may be interrupted with what it has done so far.
    pub fn run_on_every_cpu(&self) -> Result<()> {
        self.cpus.online()?.into_iter().try_for_each(|cpu| {
            sys::run_program_on(self.program.as_fd(), cpu, [flush::CREDIT, 0])
                .with_context(|| format!("cannot read the task that runs on CPU {cpu}"))
        })
    }

    /// Estimates the cost of one context switch, without counter reads. Timing the switch hook itself
    /// would take privileges and slow every BPF program. So this times a system call that runs the flush
    /// program, which also looks up an account. The call's overhead stands in for the hook's arithmetic
    /// and cache misses, and errs on the high side.
    pub fn calibrate_switch_ns(&self) -> f64 {
        const CALLS: u32 = 16;
        let batch_ns = |_| {
            let began = Instant::now();
            (0..CALLS).for_each(|_| _ = self.run_here(flush::CREDIT));
            began.elapsed().as_nanos() as f64 / f64::from(CALLS)
        };
        (0..8).map(batch_ns).fold(f64::INFINITY, f64::min)
    }
}
