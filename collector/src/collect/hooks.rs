//! Attaches the kernel programs that every collection needs. Only the switch hook is ever detached before the end.

use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use slicestat_common::config::FIRST_TRY;

use super::flush::Flush;
use crate::bpf::Kernel;
use crate::sys;

pub struct Hooks {
    pub flush: Flush,
    on_switch: OwnedFd,
    switch: Switch,
    /// Time for which the switch hook was detached, and which is not yet assigned to an interval.
    unhooked: Duration,
    _links: Vec<OwnedFd>,
}

enum Switch {
    Attached { _link: OwnedFd },
    Detached { since: Instant },
}

impl Hooks {
    /// The switch hook is attached first, so that every account that is opened will also be closed.
    pub fn attach(kernel: &mut Kernel) -> Result<Self> {
        let twice = kernel.config.skips_programs != 0;
        // Each entry is a program, its tracepoint and its attach cookie. One without a cookie is not needed.
        let hooks = [
            ("on_exit", "sched_process_exit", twice.then_some(FIRST_TRY)),
            ("on_exit", "sched_process_exit", Some(0)),
            ("on_free", "sched_process_free", twice.then_some(FIRST_TRY)),
            ("on_free", "sched_process_free", Some(0)),
            ("on_rename", "task_rename", Some(0)),
            ("on_exec", "sched_process_exec", twice.then_some(FIRST_TRY)),
            ("on_exec", "sched_process_exec", Some(0)),
            ("on_mkdir", "cgroup_mkdir", Some(0)),
            ("on_rmdir", "cgroup_rmdir", Some(0)),
            ("on_move", "cgroup_attach_task", Some(0)),
            ("on_wakeup", "sched_wakeup", (kernel.config.false_waits != 0).then_some(0)),
            ("on_new_task", "task_newtask", twice.then_some(FIRST_TRY)),
            ("on_new_task", "task_newtask", Some(0)),
        ];
        let (mut wanted, cookies): (Vec<_>, Vec<_>) =
            hooks.into_iter().filter_map(|(name, tracepoint, cookie)| Some(((name, tracepoint), cookie?))).unzip();
        wanted.extend([("on_flush", ""), ("on_switch", "sched_switch")]);
        let mut programs = kernel.load_all(&wanted)?;
        let (on_switch, flush) = programs.pop().zip(programs.pop()).expect("they were asked for");
        let switch = Switch::Detached { since: Instant::now() };
        let mut hooks = Self { flush: Flush(flush), on_switch, switch, unhooked: Duration::ZERO, _links: Vec::new() };
        hooks.hook_switches(true)?;
        hooks.take_unhooked();
        for ((program, cookie), (_, tracepoint)) in programs.iter().zip(cookies).zip(wanted) {
            let link = sys::attach_tracepoint(program.as_fd(), cookie);
            hooks._links.push(link.with_context(|| format!("cannot attach to {tracepoint}"))?);
        }
        // Detaching the first of two programs makes the kernel wait for a grace period.
        hooks._links.reverse();
        Ok(hooks)
    }

    /// Attaches or detaches the switch hook. A task that switched while it was detached records no sample at its next
    /// switch, so no sample spans the gap.
    pub fn hook_switches(&mut self, hooked: bool) -> Result<()> {
        match self.switch {
            Switch::Detached { since } if hooked => {
                let link =
                    sys::attach_tracepoint(self.on_switch.as_fd(), 0).context("cannot attach to sched_switch")?;
                self.switch = Switch::Attached { _link: link };
                self.unhooked += since.elapsed();
            }
            Switch::Attached { .. } if !hooked => self.switch = Switch::Detached { since: Instant::now() },
            _ => {}
        }
        Ok(())
    }

    /// For how long the switch hook has been detached since the last call.
    pub fn take_unhooked(&mut self) -> Duration {
        if let Switch::Detached { since } = &mut self.switch {
            self.unhooked += std::mem::replace(since, Instant::now()).elapsed();
        }
        std::mem::take(&mut self.unhooked)
    }
}
