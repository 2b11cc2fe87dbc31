//! What one process runs between two execs: its runtimes, its hooks on them, and what their counts are worth.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use super::files::FileContent;
use super::runtime::{ENDED, Hook, Runtime};
use crate::host::{monotonic_ns, procfs};
use crate::model::Coverage;
use crate::sys::RawMap;

/// What it takes to hook runtimes.
pub(super) struct GcProgram {
    pub program: OwnedFd,
    /// Whether every process is in scope, so that a file may be hooked for all of them at once.
    pub takes_all: bool,
    /// The pids whose next thread the kernel programs tell of.
    pub awaited: RawMap<u32, u8>,
}

#[derive(Default)]
pub(super) struct Program {
    runtimes: Vec<Arc<Runtime>>,
    pub hooks: Vec<Hook>,
    /// A runtime that is to be hooked once the process has started a thread. It cannot collect before.
    starting: Option<Arc<Runtime>>,
    /// That thread had started at the last check, and there was no news of it yet.
    is_overdue: bool,
    gc_seen: bool,
    gc_hidden: Option<Arc<str>>,
    /// Until when a runtime may have run without hooks.
    unhooked_until_ns: u64,
    /// 0 until the next exec or the exit, then 1 and one more for each snapshot.
    pub ended_for: u8,
}

impl Program {
    /// Takes in a file that the process has mapped, and may have been running since `running_from_ns`.
    pub fn map(&mut self, content: FileContent, gc_program: &GcProgram, pid: u32, running_from_ns: u64) {
        match content {
            FileContent::NoRuntime => {}
            FileContent::Hidden(reason) => self.gc_hidden = Some(reason),
            FileContent::Runtime(runtime) if self.runtimes.iter().any(|known| Arc::ptr_eq(known, &runtime)) => {}
            FileContent::Runtime(runtime) if runtime.copies_its_code => {
                // First, so that no thread can start unseen between the look and this.
                if gc_program.awaited.set(&pid, &[0]).is_err() {
                    self.gc_hidden = Some("too many processes were starting at once".into());
                    return;
                }
                self.starting = Some(runtime);
                if procfs::threads_of(pid) != Some(1) {
                    self.start(gc_program, pid, running_from_ns);
                }
            }
            FileContent::Runtime(runtime) => self.hook(runtime, gc_program, pid, running_from_ns),
        }
    }

    /// Makes up for news of a first thread that was lost.
    pub fn check_start(&mut self, gc_program: &GcProgram, pid: u32) {
        if self.starting.is_some()
            && gc_program.awaited.get(&pid).is_err()
            && std::mem::replace(&mut self.is_overdue, true)
        {
            self.start(gc_program, pid, 0);
        }
    }

    /// The process has started a thread.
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

    /// What a forked child goes on running. Node needs its threads, which a child has not.
    pub fn inherited_contents(&self) -> Vec<FileContent> {
        let runtimes = self.runtimes.iter().filter(|runtime| !runtime.copies_its_code).cloned();
        runtimes.map(FileContent::Runtime).chain(self.gc_hidden.clone().map(FileContent::Hidden)).collect()
    }

    /// Gives its hooks, which are slow to drop.
    pub fn end(&mut self, gc_program: Option<&GcProgram>, pid: u32) -> Vec<Hook> {
        self.ended_for = self.ended_for.max(1);
        if let Some((_, gc_program)) = self.starting.take().zip(gc_program) {
            // The kernel programs remove the pid at its first thread, whose news may have been lost.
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
            late_probes: 0,
        }
    }
}
