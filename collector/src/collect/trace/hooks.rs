//! Attaches and detaches the programs that trace wake-ups. The switch hook traces switches.

use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, bail};

use crate::bpf::Kernel;
use crate::error::{ErrorKind, Failure};
use crate::host::monotonic_ns;
use crate::sys;

const HOOKS: [(&str, &str); 2] = [("trace_waking", "sched_waking"), ("trace_fork", "sched_wakeup_new")];

pub struct TraceHooks {
    programs: Vec<OwnedFd>,
    links: Vec<OwnedFd>,
    pub stretch: TracedStretch,
}

/// The latest stretch of the monotonic clock throughout which the hooks were attached. It has no end while they are.
#[derive(Clone, Default)]
pub struct TracedStretch(Arc<Mutex<Range<u64>>>);

impl TracedStretch {
    pub(super) fn lock(&self) -> MutexGuard<'_, Range<u64>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl TraceHooks {
    pub fn load(kernel: &mut Kernel) -> Result<Self> {
        if !kernel.has_queue_clock() {
            let reason = "a trace needs a kernel that is built with CONFIG_FAIR_GROUP_SCHED; collect without one";
            bail!(Failure::new(ErrorKind::Unsupported, reason));
        }
        Ok(Self { programs: kernel.load_all(&HOOKS)?, links: Vec::new(), stretch: TracedStretch::default() })
    }

    /// Call it after the switch hook is attached, and [`Self::detach`] before that is detached.
    pub fn attach(&mut self) -> Result<()> {
        let attach = |(program, (_, tracepoint)): (&OwnedFd, (&str, &str))| {
            sys::attach_tracepoint(program.as_fd(), 0).with_context(|| format!("cannot attach to {tracepoint}"))
        };
        self.links = self.programs.iter().zip(HOOKS).map(attach).collect::<Result<_>>()?;
        *self.stretch.lock() = monotonic_ns()..u64::MAX;
        Ok(())
    }

    pub fn detach(&mut self) {
        self.stretch.lock().end = monotonic_ns();
        self.links.clear();
    }
}
