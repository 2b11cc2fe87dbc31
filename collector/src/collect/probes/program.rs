//! Tracks what one process runs between two execs: its runtimes, its hooks on them, and how complete their counts
//! are.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use super::files::FileContent;
use super::runtime::{ENDED, Hook, Runtime};
use crate::host::monotonic_ns;
use crate::host::procfs::{pid_there, threads_of};
use crate::model::Coverage;
use crate::sys::RawMap;

/// The BPF program and the map that are needed to hook runtimes.
pub(super) struct GcProgram {
    pub program: OwnedFd,
    /// Whether every process is in scope, so that a file may be hooked for all of them at once.
    pub takes_all: bool,
    /// The pids for which the kernel programs emit an event when the next thread starts.
    pub awaited: RawMap<u32, u8>,
}

#[derive(Default)]
pub(super) struct Program {
    runtimes: Vec<Arc<Runtime>>,
    pub hooks: Vec<Hook>,
    /// A runtime to hook once the process has started a thread. It cannot collect garbage before that.
    starting: Option<Arc<Runtime>>,
    /// At the last check that thread had started, but its event had not arrived.
    is_overdue: bool,
    gc_seen: bool,
    gc_hidden: Option<Arc<str>>,
    /// Until when a runtime may have run without hooks.
    unhooked_until_ns: u64,
    /// 0 until the next exec or the exit. It is then 1, and grows by one at each snapshot.
    pub ended_for: u8,
}

impl Program {
    /// Registers a file that the process has mapped, and may have been executing since `running_from_ns`.
    pub fn map(&mut self, content: FileContent, gc_program: &GcProgram, pid: u32, running_from_ns: u64) {
        match content {
            FileContent::NoRuntime => {}
            FileContent::Hidden(reason) => self.gc_hidden = Some(reason),
            FileContent::Runtime(runtime) if self.runtimes.iter().any(|known| Arc::ptr_eq(known, &runtime)) => {}
            FileContent::Runtime(runtime) if runtime.traits.copies_its_code => {
                // Done before the threads are counted, so that a thread which starts in between is not missed.
                if gc_program.awaited.set(&pid, &[0]).is_err() {
                    self.gc_hidden = Some("too many processes were starting at once".into());
                    return;
                }
                self.starting = Some(runtime);
                if pid_there(pid).ok().and_then(threads_of) != Some(1) {
                    self.start(gc_program, pid, running_from_ns);
                }
            }
            FileContent::Runtime(runtime) => self.hook(runtime, gc_program, pid, running_from_ns),
        }
    }

    /// Hooks the waiting runtime if the event for the process's first thread was lost.
    pub fn check_start(&mut self, gc_program: &GcProgram, pid: u32) {
        if self.starting.is_some()
            && gc_program.awaited.get(&pid).is_err()
            && std::mem::replace(&mut self.is_overdue, true)
        {
            self.start(gc_program, pid, 0);
        }
    }

    /// Hooks the waiting runtime, now that the process has started a thread.
    pub fn start(&mut self, gc_program: &GcProgram, pid: u32, running_from_ns: u64) {
        if let Some(runtime) = self.starting.take() {
            let _ = gc_program.awaited.remove(&pid);
            self.hook(runtime, gc_program, pid, running_from_ns);
        }
    }

    fn hook(&mut self, runtime: Arc<Runtime>, gc_program: &GcProgram, pid: u32, running_from_ns: u64) {
        if runtime.all_hooked_ns().is_none() {
            match runtime.hook(&gc_program.program, pid) {
                Ok(hooks) => self.hooks.extend(hooks),
                Err(reason) => return self.gc_hidden = Some(reason),
            }
        }
        let hooked_ns = runtime.all_hooked_ns().unwrap_or_else(monotonic_ns);
        if hooked_ns > running_from_ns {
            self.unhooked_until_ns = self.unhooked_until_ns.max(hooked_ns);
        }
        self.gc_seen = true;
        self.runtimes.push(runtime);
    }

    /// Notes that the hooks of this process have stopped working.
    pub fn lose_hooks(&mut self, reason: &str) {
        if !self.hooks.is_empty() {
            self.gc_hidden = Some(reason.into());
        }
    }

    /// The runtimes that a forked child inherits. Node is left out, because it needs its threads and a child has
    /// none of them.
    pub fn inherited_contents(&self) -> Vec<FileContent> {
        let runtimes = self.runtimes.iter().filter(|runtime| !runtime.traits.copies_its_code).cloned();
        runtimes.map(FileContent::Runtime).chain(self.gc_hidden.clone().map(FileContent::Hidden)).collect()
    }

    /// Marks the program as ended, and returns its hooks, which are slow to drop.
    pub fn end(&mut self, gc_program: Option<&GcProgram>, pid: u32) -> Vec<Hook> {
        self.ended_for = self.ended_for.max(1);
        if let Some((_, gc_program)) = self.starting.take().zip(gc_program) {
            // The kernel programs remove the pid when its first thread starts. If it is gone, that event was not
            // handled and may have been lost.
            self.gc_seen = gc_program.awaited.remove(&pid).is_ok();
            if !self.gc_seen {
                self.gc_hidden = Some(ENDED.into());
            }
        }
        self.runtimes.clear();
        std::mem::take(&mut self.hooks)
    }

    pub fn coverage(&self, from_ns: u64) -> Coverage {
        Coverage {
            gc_seen: self.gc_seen || self.starting.is_some(),
            gc_late: self.unhooked_until_ns > from_ns,
            gc_hidden: self.gc_hidden.clone(),
            ..Coverage::default()
        }
    }
}
