//! Specialises a copy of the BPF object for the values of its constants, before it is loaded.
//!
//! The verifier also knows the constants, and removes the code that they rule out. But it does so only after several
//! passes over all of it, and it leaves every load of a constant in place. Folding them here shortens both the start-up
//! and the switch hook. The verifier still checks the result.

mod fold;
mod instruction;
mod layout;
#[cfg(test)]
mod tests;

use anyhow::{Context, Result};
use object::read::elf::{ElfFile64, ElfSection64};
use object::{
    LittleEndian, Object as _, ObjectSection as _, ObjectSymbol as _, RelocationTarget, SectionKind, SymbolKind,
};

use self::fold::{Address, fold};
use self::instruction::Instruction;
use self::layout::Moves;

type Elf<'a> = ElfFile64<'a, LittleEndian>;

const SLOT_BYTES: usize = size_of::<Instruction>();

/// Rewrites `copy`, which has the layout of `object`. `constants` are read-only globals, each with its name.
pub fn specialise(object: &[u8], copy: &mut [u8], constants: &[(&str, &[u8])]) -> Result<()> {
    let elf = Elf::parse(object)?;
    let sections = elf.sections().filter(|section| section.kind() == SectionKind::Text);
    let folded = sections.map(|section| Ok((section.index(), fold_section(&elf, &section, constants)?)));
    layout::rewrite(&elf, copy, &folded.collect::<Result<_>>()?).context("the BPF object is malformed")
}

/// A section's code after folding, still in its old slots.
struct Folded {
    code: Vec<Instruction>,
    moves: Moves,
}

fn fold_section(elf: &Elf, section: &ElfSection64<LittleEndian>, constants: &[(&str, &[u8])]) -> Result<Folded> {
    let mut code: Vec<Instruction> = bytemuck::pod_collect_to_vec(section.data()?);
    let (mut addresses, mut kept) = (vec![None; code.len()], vec![true; code.len()]);
    for (offset, relocation) in section.relocations() {
        let RelocationTarget::Symbol(symbol) = relocation.target() else { continue };
        let name = elf.symbol_by_index(symbol)?.name()?;
        let constant = constants.iter().find(|(constant, _)| *constant == name);
        addresses[offset as usize / SLOT_BYTES] = Some(constant.map_or(Address::Other, |it| Address::Constant(it.1)));
    }
    for function in
        elf.symbols().filter(|it| it.kind() == SymbolKind::Text && it.section_index() == Some(section.index()))
    {
        let slots =
            function.address() as usize / SLOT_BYTES..(function.address() + function.size()) as usize / SLOT_BYTES;
        let folded = fold(&mut code[slots.clone()], &addresses[slots.clone()]);
        kept[slots]
            .copy_from_slice(&folded.with_context(|| format!("{:?} has an unknown instruction", function.name()))?);
    }
    Ok(Folded { code, moves: Moves::new(&kept) })
}
