//! Finds the sites of a USDT probe in the `.note.stapsdt` section.

use anyhow::{Context as _, Result, ensure};
use object::read::elf::SectionHeader as _;
use object::{Bytes, LittleEndian as LE, ReadRef, U64};

use super::elf::DAMAGED;
use super::names::did_you_mean;
use super::{Elf, Site};

const NT_STAPSDT: u32 = 3;

struct Note<'d> {
    provider: &'d str,
    probe: &'d str,
    address: u64,
    /// Where `.stapsdt.base` was when the addresses were written. Prelinking moves it.
    base: u64,
    semaphore: u64,
}

impl<'d> Note<'d> {
    fn parse(description: &'d [u8]) -> Option<Self> {
        let mut bytes = Bytes(description);
        let [address, base, semaphore] = bytes.read::<[U64<LE>; 3]>().ok()?.map(|it| it.get(LE));
        let mut text = || str::from_utf8(bytes.read_string().ok()?).ok();
        Some(Self { provider: text()?, probe: text()?, address, base, semaphore })
    }
}

impl<'d, R: ReadRef<'d>> Elf<'d, R> {
    /// Every site of a probe. As in DTrace, `gc-start` is a way to write `gc__start`.
    pub fn usdt_sites(&self, provider: &str, probe: &str) -> Result<Vec<Site>> {
        let sites = self.usdt_sites_if_any(provider, probe)?;
        if sites.is_empty() {
            let notes = self.notes()?;
            ensure!(!notes.is_empty(), "has no USDT probes: use a build that has them switched on");
            let wanted = format!("{provider}:{probe}");
            let names = notes.iter().map(|note| format!("{}:{}", note.provider, note.probe));
            anyhow::bail!("has no USDT probe `{wanted}`{}", did_you_mean(&wanted, names));
        }
        Ok(sites)
    }

    pub(super) fn usdt_sites_if_any(&self, provider: &str, probe: &str) -> Result<Vec<Site>> {
        let names = [probe, &probe.replace('-', "__")];
        let base = self.section(".stapsdt.base").map(|section| section.address());
        let mut sites = Vec::new();
        for note in self.notes()? {
            // A linker that discards a function leaves its notes, with address 0.
            if note.provider != provider || !names.contains(&note.probe) || note.address == 0 {
                continue;
            }
            let shift = base.filter(|_| note.base != 0).map_or(0, |it| it.wrapping_sub(note.base));
            let semaphore_offset = match note.semaphore {
                0 => 0,
                address => self.variable_offset(address.wrapping_add(shift))?,
            };
            let offset = self.code_offset(note.address.wrapping_add(shift))?;
            sites.push(Site { offset, semaphore_offset });
        }
        sites.sort();
        sites.dedup();
        Ok(sites)
    }

    fn notes(&self) -> Result<Vec<Note<'d>>> {
        let Some(section) = self.section(".note.stapsdt") else { return Ok(Vec::new()) };
        let mut notes = Vec::new();
        for note in section.header.notes(LE, self.data).context(DAMAGED)?.into_iter().flatten() {
            let note = note.context(DAMAGED)?;
            if note.name() == b"stapsdt" && note.n_type(LE) == NT_STAPSDT {
                notes.push(Note::parse(note.desc()).context(DAMAGED)?);
            }
        }
        Ok(notes)
    }
}
