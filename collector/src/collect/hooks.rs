//! Attaches the kernel programs that every collection needs. Only the switch hook, the trace's hooks and the
//! wake-up hook come and go.

use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use slicestat_common::config::{FIRST_TRY, false_waits};

use super::flush::Flush;
use super::interruptible::InterruptibleCpus;
use super::trace::{TraceHooks, TracedStretch};
use crate::bpf::Kernel;
use crate::sys::{self, RawMap};

/// For how long the wake-up hook is given to find out whether the kernel counts sleeps as waits.
const WAKEUP_TRIAL: Duration = Duration::from_secs(30);

pub struct Hooks {
    pub flush: Flush,
    /// The task iterator's program, which is loaded with the others to save time.
    pub on_visit: OwnedFd,
    trace: Option<TraceHooks>,
    on_switch: OwnedFd,
    switch: Switch,
    /// Time for which the switch hook was detached, and which is not yet assigned to an interval.
    unhooked: Duration,
    /// None unless the switch hook may be detached on a kernel that may count sleeps as waits.
    wakeups: Option<Wakeups>,
    _links: Vec<OwnedFd>,
}

/// The hook that keeps sleeps out of the wait time while the switch hook cannot.
struct Wakeups {
    program: OwnedFd,
    fault: RawMap<u32, u32>,
    /// With the time at which it was attached.
    link: Option<(OwnedFd, Instant)>,
}

enum Switch {
    Attached { _link: OwnedFd },
    Detached { since: Instant },
}

impl Hooks {
    /// The switch hook is attached first, so that every account that is opened will also be closed.
    pub fn attach(kernel: &mut Kernel, may_detach: bool, cpus: InterruptibleCpus) -> Result<Self> {
        let (twice, delays_dequeues) = (kernel.config.skips_programs != 0, kernel.config.false_waits != 0);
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
            ("on_migration", "sched_migrate_task", delays_dequeues.then_some(0)),
            ("on_new_task", "task_newtask", twice.then_some(FIRST_TRY)),
            ("on_new_task", "task_newtask", Some(0)),
        ];
        let (tracepoints, cookies): (Vec<_>, Vec<_>) =
            hooks.into_iter().filter_map(|(name, tracepoint, cookie)| Some(((name, tracepoint), cookie?))).unzip();
        let others = [("on_switch", "sched_switch"), ("on_visit", "task"), ("on_flush", "")];
        let mut programs = kernel.load_all(&[&others, &tracepoints[..]].concat())?.into_iter();
        let [on_switch, on_visit, flush] = others.map(|_| programs.next().expect("it was asked for"));
        let wakeups = if may_detach && delays_dequeues && kernel.has_queue_clock() {
            let fault = RawMap::new(kernel.map_fd("FALSE_WAITS")?)?;
            Some(Wakeups { program: kernel.load("on_wakeup", "sched_wakeup")?, fault, link: None })
        } else {
            None
        };
        let trace = (kernel.config.trace_bits != 0).then(|| TraceHooks::load(kernel)).transpose()?;
        let switch = Switch::Detached { since: Instant::now() };
        let flush = Flush { program: flush, cpus };
        let mut hooks =
            Self { flush, on_visit, trace, on_switch, switch, unhooked: Duration::ZERO, wakeups, _links: Vec::new() };
        hooks.hook_switches(true)?;
        hooks.take_unhooked();
        for ((program, cookie), (_, tracepoint)) in programs.zip(cookies).zip(tracepoints) {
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
                self.trace.iter_mut().try_for_each(TraceHooks::attach)?;
            }
            Switch::Attached { .. } if !hooked => {
                self.trace.iter_mut().for_each(TraceHooks::detach);
                self.switch = Switch::Detached { since: Instant::now() };
            }
            _ => {}
        }
        Ok(())
    }

    /// None without a trace.
    pub fn traced(&self) -> Option<TracedStretch> {
        self.trace.as_ref().map(|trace| trace.stretch.clone())
    }

    /// Keeps the wake-up hook attached while load is shed, if this kernel counts sleeps as waits. A sleeper's move starts
    /// a trial that finds that out.
    pub fn hook_wakeups(&mut self, is_shedding: bool) -> Result<()> {
        let Some(Wakeups { program, fault, link }) = &mut self.wakeups else { return Ok(()) };
        let known = if is_shedding { fault.get(&0)?[0] } else { false_waits::UNSEEN };
        match (known, &link) {
            (false_waits::UNDECIDED | false_waits::PRESENT, None) => {
                let attached = sys::attach_tracepoint(program.as_fd(), 0).context("cannot attach to sched_wakeup")?;
                *link = Some((attached, Instant::now()));
            }
            (false_waits::UNDECIDED, Some((_, since))) if since.elapsed() > WAKEUP_TRIAL => {
                fault.set(&0, &[false_waits::UNSEEN])?;
                *link = None;
            }
            (false_waits::UNDECIDED | false_waits::PRESENT, Some(_)) => {}
            _ => *link = None,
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
