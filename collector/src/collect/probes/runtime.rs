//! Attaches uprobes to the garbage collector of a runtime, for one process or for all.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd as _, OwnedFd};
use std::sync::Arc;

use slicestat_common::probes::GcEdge;

use super::binary::Site;
use super::files::{FileKey, version};
use super::link::Link;
use super::{mapped, procfs};
use crate::host::monotonic_ns;
use crate::sys::probes::{is_leased, set_lease, share_pages};

pub(super) const ENDED: &str = "the program ended before it could be probed";
const MOVED: &str = "this Node has moved its code to large pages, where no probe can go: \
                     run it without --use-largepages";

/// A file that contains a managed runtime. Each process that runs it keeps a reference.
pub(super) struct Runtime {
    key: FileKey,
    sites: Vec<(Site, GcEdge)>,
    pub traits: Traits,
    /// The links that cover every process, and when the last was attached. Without them, each process needs its
    /// own.
    shared: Option<(Vec<Link>, u64)>,
    /// Whether `file` has a lease. If it were overwritten in place, breakpoints would land in the middle of its new
    /// code, so the lease blocks writers until the shared links are gone. That is why `file` is dropped last.
    leased: bool,
    file: File,
}

/// What restricts how a runtime may be hooked.
#[derive(Clone, Copy)]
pub(super) struct Traits {
    /// It may be hooked only in a process that has started a thread. See `Elf::copies_its_code`.
    pub copies_its_code: bool,
    /// Its sites come from a debug file. A container can supply a wrong one, so they are not used for the other
    /// containers of the same image.
    pub has_debug_file: bool,
}

/// One process's link to a runtime.
pub(super) struct Hook {
    _link: Link,
    pub runtime: Arc<Runtime>,
}

impl Runtime {
    pub fn new(file: File, key: FileKey, sites: Vec<(Site, GcEdge)>, traits: Traits) -> Self {
        Self { key, sites, traits, shared: None, leased: false, file }
    }

    /// The number of hooks that one process needs.
    pub fn hooks(&self) -> usize {
        self.sites.len()
    }

    pub fn may_hook_all(&self) -> bool {
        !self.traits.copies_its_code && !self.traits.has_debug_file
    }

    /// Hooks every process that maps the file, now or later.
    pub fn hook_all(&mut self, program: &OwnedFd) -> Result<(), Arc<str>> {
        self.shared = Some((self.link(program, None)?, monotonic_ns()));
        set_lease(self.file.as_fd(), true);
        self.leased = is_leased(self.file.as_fd());
        Ok(())
    }

    /// When the hooks for every process were attached, if they were.
    pub fn all_hooked_ns(&self) -> Option<u64> {
        self.shared.as_ref().map(|(_, hooked_ns)| *hooked_ns)
    }

    /// Hooks one process, and puts no breakpoint in any other.
    pub fn hook(self: &Arc<Self>, program: &OwnedFd, pid: u32) -> Result<Vec<Hook>, Arc<str>> {
        if self.traits.copies_its_code {
            self.check_in_place(pid)?;
        }
        Ok(self.link(program, Some(pid))?.into_iter().map(|_link| Hook { _link, runtime: self.clone() }).collect())
    }

    fn link(&self, program: &OwnedFd, pid: Option<u32>) -> Result<Vec<Link>, Arc<str>> {
        let link = |&(site, edge)| Link::uprobe(program, edge as u64, &self.file, site, pid);
        self.sites.iter().map(link).collect::<io::Result<_>>().map_err(|error| match error.raw_os_error() {
            Some(libc::ESRCH) => ENDED.into(),
            _ => format!("its runtime could not be probed: {error}").into(),
        })
    }

    /// Fails unless the process runs each site from this file.
    fn check_in_place(&self, pid: u32) -> Result<(), Arc<str>> {
        let code = mapped::code(pid).map_err(|error| procfs::obstacle(pid, &error).unwrap_or(ENDED.into()))?;
        if code.is_empty() {
            return Err(ENDED.into());
        }
        let is_this = |file: File| file.metadata().is_ok_and(|it| version(&it) == self.key.version);
        let is_mapped = |site: Site| code.iter().any(|it| it.holds(site.offset) && it.open(pid).is_ok_and(is_this));
        if self.sites.iter().all(|&(site, _)| is_mapped(site)) { Ok(()) } else { Err(MOVED.into()) }
    }

    /// Whether `file` is the same underlying file, as when a container image is seen through several overlay
    /// mounts.
    pub fn is_behind(&self, file: &File, key: FileKey) -> bool {
        !self.traits.has_debug_file
            && self.key.version == key.version
            && share_pages(self.file.as_fd(), file.as_fd()).unwrap_or(false)
    }

    /// Whether `newer` was written over this one in place.
    pub fn is_overwritten_by(&self, newer: &Self) -> bool {
        self.key != newer.key && self.key == FileKey { version: self.key.version, ..newer.key }
    }

    pub fn keeps_writer_waiting(&self) -> bool {
        self.leased && !is_leased(self.file.as_fd())
    }

    pub fn admit_writer(&self) {
        set_lease(self.file.as_fd(), false);
    }

    pub fn has_changed(&self) -> bool {
        self.file.metadata().is_ok_and(|now| version(&now) != self.key.version)
    }
}
