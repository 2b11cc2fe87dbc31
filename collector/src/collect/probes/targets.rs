//! Resolves the user's probes to code sites and tracepoints, and then attaches to them. Mistakes in a probe are
//! reported by the first step, before anything is loaded.

use std::cell::LazyCell;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow, ensure};
use object::ReadCache;
use rustix::fs::{Mode, OFlags};
use slicestat_common::record::PROBES;

use super::binary::{Elf, Site};
use super::cost::{Trap, UprobeCosts, tracepoint_hit_ns};
use super::debug_file::DebugFile;
use super::link::Link;
use super::probed_file::ProbedFile;
use super::spec::{Probe, Target};
use super::tracefs::Tracefs;
use crate::error::refuse;

/// The kernel removes sites one at a time, so this bounds the wait at exit.
const MAX_SITES: usize = 32;

/// The resolved probes, with their names. A probe's index is its cookie.
pub(crate) struct ProbeTargets(Vec<(String, ResolvedTarget)>);

enum ResolvedTarget {
    Code(Box<ProbedFile>),
    Tracepoint { id: u64, is_system_call: bool },
}

impl ProbeTargets {
    pub fn locate(probes: &[Probe]) -> Result<Self> {
        if probes.len() > PROBES {
            refuse!("{} probes are too many: the limit is {PROBES}", probes.len());
        }
        let mut targets = Vec::new();
        for Probe { name, target } in probes {
            if targets.iter().any(|(earlier, _)| earlier == name) {
                refuse!("two probes are named `{name}`: rename one");
            }
            let resolved = match target {
                Target::Uprobe { path, symbol } => ResolvedTarget::in_file(path, |elf| elf.function_sites(symbol)),
                Target::Usdt { path, provider, probe } => {
                    ResolvedTarget::in_file(path, |elf| elf.usdt_sites(provider, probe))
                }
                Target::Tracepoint { category, event } => {
                    let is_system_call = category == "syscalls";
                    Tracefs::open()?.id(category, event).map(|id| ResolvedTarget::Tracepoint { id, is_system_call })
                }
            };
            match resolved {
                Ok(resolved) => targets.push((name.clone(), resolved)),
                Err(error) => refuse!("probe `{name}`: {error:#}"),
            }
        }
        Ok(Self(targets))
    }

    pub(super) fn names(&self) -> Vec<String> {
        self.0.iter().map(|(name, _)| name.clone()).collect()
    }

    /// A bit for each uprobe and USDT probe.
    pub(super) fn in_code(&self) -> u8 {
        self.files().map(|(index, _)| 1 << index).sum()
    }

    /// The file of each uprobe and USDT probe, with the probe's index.
    pub(super) fn files(&self) -> impl Iterator<Item = (usize, &ProbedFile)> {
        self.0.iter().enumerate().filter_map(|(index, (_, resolved))| match resolved {
            ResolvedTarget::Code(file) => Some((index, &**file)),
            ResolvedTarget::Tracepoint { .. } => None,
        })
    }

    /// The index of each probe on a system call.
    pub(super) fn on_system_calls(&self) -> impl Iterator<Item = usize> {
        (0..self.0.len())
            .filter(|&index| matches!(self.0[index].1, ResolvedTarget::Tracepoint { is_system_call: true, .. }))
    }

    /// A bit for each tracepoint.
    pub(super) fn on_tracepoints(&self) -> u8 {
        !self.in_code() & ((1u16 << self.0.len()) - 1) as u8
    }

    /// The cost of a hit of each probe, at its most expensive site.
    pub(super) fn hit_costs_ns(&self, uprobes: &mut UprobeCosts, on_tracepoint: &OwnedFd) -> Result<Vec<Option<u64>>> {
        // It cannot be measured on a kernel without tracepoints on system calls.
        let tracepoint_ns = LazyCell::new(|| tracepoint_hit_ns(on_tracepoint).ok());
        let hit_ns = |(_, resolved): &(String, ResolvedTarget)| match resolved {
            ResolvedTarget::Code(code) => {
                let trap = code.sites.iter().map(|&site| Trap::at(&code.file, site)).max();
                trap.map(|trap| uprobes.hit_ns(trap)).transpose()
            }
            ResolvedTarget::Tracepoint { .. } => Ok(*tracepoint_ns),
        };
        self.0.iter().map(hit_ns).collect()
    }

    /// Attaches the uprobes and USDT probes, for one process or for all.
    pub(super) fn link_code(&self, program: &OwnedFd, pid: Option<u32>) -> Result<Vec<Link>> {
        self.link(|cookie, resolved| match resolved {
            ResolvedTarget::Code(code) => {
                code.sites.iter().map(|&site| Link::uprobe(program, cookie, &code.file, site, pid)).collect()
            }
            ResolvedTarget::Tracepoint { .. } => Ok(Vec::new()),
        })
    }

    pub(super) fn link_tracepoints(&self, program: &OwnedFd) -> Result<Vec<Link>> {
        self.link(|cookie, resolved| match resolved {
            ResolvedTarget::Code(_) => Ok(Vec::new()),
            ResolvedTarget::Tracepoint { id, .. } => Ok(vec![Link::tracepoint(program, cookie, *id)?]),
        })
    }

    fn link(&self, link: impl Fn(u64, &ResolvedTarget) -> io::Result<Vec<Link>>) -> Result<Vec<Link>> {
        let mut links = Vec::new();
        for (cookie, (name, resolved)) in (0..).zip(&self.0) {
            links.extend(link(cookie, resolved).with_context(|| format!("cannot attach probe `{name}`"))?);
        }
        Ok(links)
    }
}

impl ResolvedTarget {
    fn in_file(
        path: &Path,
        find: impl for<'d> FnOnce(&Elf<'d, &'d ReadCache<File>>) -> Result<Vec<Site>>,
    ) -> Result<Self> {
        // Without NONBLOCK, opening a named pipe would wait for a writer.
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
        let file =
            File::from(rustix::fs::open(path, flags, Mode::empty()).map_err(|error| {
                anyhow!("cannot open {path:?}: {error}; give the path of a program or shared library")
            })?);
        ensure!(file.metadata()?.is_file(), "{path:?} is not a file: name a program or a library");
        let data = ReadCache::new(file.try_clone()?);
        let elf = Elf::parse(&data).map_err(|error| anyhow!("{path:?} {error:#}"))?;
        let debug = DebugFile::find(&elf, &file, process_root(path).as_deref());
        let elf = match &debug.found {
            Some(debug) => elf.with_symbols_of(Elf::parse(debug)?),
            None => elf,
        };
        let sites = find(&elf).map_err(|error| match &debug.mismatched {
            Some(other) => anyhow!("{path:?} {error:#}. The debug file {other:?} is from another build"),
            None => anyhow!("{path:?} {error:#}"),
        })?;
        ensure!(
            sites.len() <= MAX_SITES,
            "it has {} sites in {path:?}, and the limit is {MAX_SITES}: for a function, add its \
             parameters or type arguments, or give the mangled name",
            sites.len()
        );
        Ok(Self::Code(Box::new(ProbedFile::new(file, path, sites)?)))
    }
}

/// The root of the process through whose folder in `/proc` a path leads.
fn process_root(path: &Path) -> Option<PathBuf> {
    Some(Path::new("/proc").join(path.strip_prefix("/proc").ok()?.iter().next()?).join("root"))
}
