//! Finds the sites to probe in a program or library. Nothing here touches the kernel.
//!
//! An error continues a sentence that starts with the file's name.

mod elf;
mod functions;
mod names;
mod pclntab;
mod runtime;
mod usdt;

pub(crate) use elf::Elf;
pub(crate) use names::did_you_mean;
pub(crate) use runtime::RuntimeDetection;

/// Where the kernel is to put a breakpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Site {
    /// The instruction's offset in the file.
    pub offset: u64,
    /// The offset in the file of the counter that switches a USDT probe on, or 0.
    pub semaphore_offset: u64,
}

/// Runs every query on arbitrary bytes, for tests and fuzzing.
#[cfg(any(test, fuzzing))]
pub(crate) fn exercise(bytes: &[u8]) {
    let Ok(elf) = Elf::parse(bytes) else { return };
    let sites = [elf.usdt_sites("python", "gc__start"), elf.function_sites("geo::area")];
    for site in sites.into_iter().flatten().flatten() {
        assert!(site.offset.max(site.semaphore_offset) < bytes.len() as u64);
    }
    let _ = (elf.detect_runtime(), elf.build_id(), elf.debug_link());
}

#[cfg(test)]
mod tests;
