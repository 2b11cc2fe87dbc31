//! Measures the cost of one probe hit on this machine, by probing slicestat's own code.

use std::fs::File;
use std::hint::black_box;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt as _;
use std::process;

use anyhow::{Context as _, Result};
use rustix::time::ClockId;
use slicestat_common::record::PROBES;

use super::binary::Site;
use super::link::{Link, NEEDS_ADMIN};
use super::mapped;
use super::tracefs::Tracefs;
use crate::host::clock_ns;
use crate::sys;

/// A cookie for which the programs count nothing.
const NO_COUNTER: u64 = PROBES as u64;

/// How the kernel gets past the instruction that a breakpoint replaces.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Trap {
    /// A no-op, a branch or a push is emulated.
    Emulated,
    /// Any other is single-stepped, which takes a second trap.
    Stepped,
}

impl Trap {
    pub fn at(file: &File, site: Site) -> Self {
        let mut code = [0; 4];
        let emulated = file.read_exact_at(&mut code, site.offset).is_ok()
            && if cfg!(target_arch = "aarch64") {
                // `nop`, `b` and `bl`, `adr` and `adrp`.
                let code = u32::from_le_bytes(code);
                code == 0xd503_201f || code >> 26 & 0x1f == 5 || code >> 24 & 0x1f == 0x10
            } else {
                // `nop`, `call` and `jmp`, `push`.
                matches!(code, [0x90 | 0xe8 | 0xe9 | 0xeb | 0x50..=0x57, ..] | [0x41, 0x50..=0x57, ..])
            };
        if emulated { Self::Emulated } else { Self::Stepped }
    }
}

/// Measures the cost of each kind of trap on first use, and caches it.
pub(super) struct UprobeCosts<'a> {
    program: &'a OwnedFd,
    by_trap_ns: [Option<u64>; 2],
}

impl<'a> UprobeCosts<'a> {
    pub fn new(program: &'a OwnedFd) -> Self {
        Self { program, by_trap_ns: [None; 2] }
    }

    pub fn hit_ns(&mut self, trap: Trap) -> Result<u64> {
        match &mut self.by_trap_ns[trap as usize] {
            Some(hit_ns) => Ok(*hit_ns),
            unknown => Ok(*unknown.insert(uprobe_hit_ns(self.program, trap)?)),
        }
    }
}

fn uprobe_hit_ns(program: &OwnedFd, trap: Trap) -> Result<u64> {
    let function: extern "C" fn() = match trap {
        Trap::Emulated => sys::probes::starts_with_nop,
        Trap::Stepped => sys::probes::starts_with_move,
    };
    let (address, pid) = (function as usize as u64, process::id());
    let own_code = mapped::code(pid)?.into_iter().find(|code| code.addresses.contains(&address));
    let own_code = own_code.context("slicestat's own code is not in a file")?;
    let offset = address - own_code.addresses.start + own_code.offset;
    let (file, site) = (own_code.open(pid).context(NEEDS_ADMIN)?, Site { offset, semaphore_offset: 0 });
    added_ns(|| black_box(function)(), || Ok(Link::uprobe(program, NO_COUNTER, &file, site, Some(pid))?))
}

pub(super) fn tracepoint_hit_ns(program: &OwnedFd) -> Result<u64> {
    let id = Tracefs::open()?.id("syscalls", "sys_enter_getppid")?;
    added_ns(|| _ = black_box(rustix::process::getppid()), || Ok(Link::tracepoint(program, NO_COUNTER, id)?))
}

fn added_ns(call: impl Fn(), attach: impl FnOnce() -> Result<Link>) -> Result<u64> {
    let bare_ns = call_ns(&call);
    let link = attach()?;
    let probed_ns = call_ns(&call);
    // Detaching is slow, but until it is done the kernel refuses the same program on the same tracepoint.
    drop(link);
    Ok(probed_ns.saturating_sub(bare_ns))
}

/// The time of one call, as the median of several batches. It uses this thread's CPU time, which excludes
/// preemption.
fn call_ns(call: &impl Fn()) -> u64 {
    const CALLS: u64 = 50;
    let now_ns = || clock_ns(ClockId::ThreadCPUTime);
    let mut batches = [(); 7].map(|()| {
        let began_ns = now_ns();
        (0..CALLS).for_each(|_| call());
        (now_ns() - began_ns) / CALLS
    });
    batches.sort_unstable();
    batches[batches.len() / 2]
}
