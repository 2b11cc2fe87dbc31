//! Closes the gaps that folding leaves in the code, and corrects all that refers to a place in it: jumps, calls, symbols,
//! relocations, and the functions and lines of `.BTF.ext`.

use foldhash::HashMap;
use object::elf::{Rel64, SHT_REL, SectionHeader64, Sym64};
use object::pod::{slice_from_all_bytes_mut, slice_from_bytes_mut};
use object::read::elf::{FileHeader as _, SectionHeader as _};
use object::{
    LittleEndian as LE, Object as _, ObjectSection as _, ObjectSymbol as _, RelocationTarget, SectionIndex, SymbolKind,
};

use super::fold::target;
use super::instruction::{Instruction, Kind};
use super::{Elf, Folded, SLOT_BYTES};
use crate::bpf::btf::Btf;

/// What refers to an instruction that has gone is moved here, beyond every function, where aya passes it over.
const NOWHERE_BYTES: u32 = 1 << 30;

type Sections = HashMap<SectionIndex, Folded>;

/// For each old slot, and for the end, the new slot of the first instruction from there on that is kept.
pub struct Moves(Vec<usize>);

impl Moves {
    pub fn new(kept: &[bool]) -> Self {
        let count =
            |before: &mut usize, is_kept: &bool| Some(std::mem::replace(before, *before + usize::from(*is_kept)));
        Self(kept.iter().chain(&[false]).scan(0, count).collect())
    }

    fn is_kept(&self, slot: usize) -> bool {
        self.0[slot] != self.0[slot + 1]
    }

    fn of_bytes(&self, offset: u64) -> u64 {
        (self.0[offset as usize / SLOT_BYTES] * SLOT_BYTES) as u64
    }

    /// What a jump from one old slot to another must now add to the slot that follows it.
    fn distance(&self, from: usize, to: usize) -> isize {
        self.0[to].wrapping_sub(self.0[from] + 1) as isize
    }
}

/// The instructions that are kept, with their jumps corrected. `callee` corrects the immediate of a call in a slot.
pub fn compact(Folded { code, moves }: &Folded, callee: impl Fn(usize) -> Option<i32>) -> Option<Vec<Instruction>> {
    let moved = |at: usize| {
        Some(match code[at].kind() {
            Some(Kind::Goto | Kind::Branch) => {
                Instruction { offset: moves.distance(at, target(code, at)) as i16, ..code[at] }
            }
            _ if code[at].calls_function() => Instruction { immediate: callee(at)?, ..code[at] },
            _ => code[at],
        })
    };
    (0..code.len()).filter(|&at| moves.is_kept(at)).map(moved).collect()
}

pub fn rewrite(elf: &Elf, copy: &mut [u8], sections: &Sections) -> Option<()> {
    for (&index, folded) in sections {
        write_code(elf, copy, index, folded, sections)?;
    }
    for header in elf.elf_section_table().iter().filter(|header| header.sh_type(LE) == SHT_REL) {
        let Some(Folded { moves, .. }) = sections.get(&header.info_link(LE)) else { continue };
        for Rel64::<LE> { r_offset, .. } in slice_from_all_bytes_mut(contents(copy, header.file_range(LE)?)?).ok()? {
            let is_kept = moves.is_kept(r_offset.get(LE) as usize / SLOT_BYTES);
            r_offset.set(LE, if is_kept { moves.of_bytes(r_offset.get(LE)) } else { NOWHERE_BYTES.into() });
        }
    }
    let symbols = contents(copy, elf.section_by_name(".symtab")?.file_range()?)?;
    for Sym64::<LE> { st_shndx, st_value, st_size, .. } in slice_from_all_bytes_mut(symbols).ok()? {
        let Some(Folded { moves, .. }) = sections.get(&SectionIndex(st_shndx.get(LE).into())) else { continue };
        let [start, end] = [0, st_size.get(LE)].map(|offset| moves.of_bytes(st_value.get(LE) + offset));
        st_value.set(LE, start);
        st_size.set(LE, end - start);
    }
    move_source_lines(elf, copy, sections)
}

fn contents(copy: &mut [u8], (offset, bytes): (u64, u64)) -> Option<&mut [u8]> {
    copy.get_mut(offset as usize..)?.get_mut(..bytes as usize)
}

fn write_code(elf: &Elf, copy: &mut [u8], index: SectionIndex, folded: &Folded, sections: &Sections) -> Option<()> {
    let section = elf.section_by_index(index).ok()?;
    let relocations = HashMap::from_iter(section.relocations().map(|(at, it)| (at as usize / SLOT_BYTES, it.target())));
    // A call counts from itself, or from the symbol that its relocation names.
    let code = compact(folded, |at| {
        let ahead = folded.code[at].immediate as isize + 1;
        let Some(&RelocationTarget::Symbol(symbol)) = relocations.get(&at) else {
            return Some(folded.moves.distance(at, at.wrapping_add_signed(ahead)) as i32);
        };
        let symbol = elf.symbol_by_index(symbol).ok()?;
        let Moves(slots) = &sections.get(&symbol.section_index()?)?.moves;
        Some(if symbol.kind() == SymbolKind::Section { slots[ahead as usize] as i32 } else { ahead as i32 } - 1)
    })?;
    let bytes = size_of_val(&code[..]) as u64;
    contents(copy, (section.file_range()?.0, bytes))?.copy_from_slice(bytemuck::cast_slice(&code));
    let table = copy.get_mut(elf.elf_header().e_shoff(LE) as usize..)?;
    let (headers, _) = slice_from_bytes_mut::<SectionHeader64<LE>>(table, index.0 + 1).ok()?;
    headers[index.0].sh_size.set(LE, bytes);
    Some(())
}

/// `.BTF.ext` has a table of functions and one of lines. Each is the size of a record, and then for each section its
/// name, its number of records, and those. A record starts with the offset of an instruction.
fn move_source_lines(elf: &Elf, copy: &mut [u8], sections: &Sections) -> Option<()> {
    let btf = Btf::parse(elf.section_by_name(".BTF")?.data().ok()?)?;
    let ext = contents(copy, elf.section_by_name(".BTF.ext")?.file_range()?)?;
    let words: &mut [u32] = bytemuck::try_cast_slice_mut(ext).ok()?;
    let [_, header_bytes, functions_at, functions_bytes, lines_at, lines_bytes] =
        words.first_chunk()?.map(|it| it as usize);
    for (at, bytes) in [(functions_at, functions_bytes), (lines_at, lines_bytes)] {
        let (record_bytes, mut rest) =
            words.get_mut((header_bytes + at) / 4..)?.get_mut(..bytes / 4)?.split_first_mut()?;
        let record_words = *record_bytes as usize / 4;
        while let Some(&mut [name, count]) = rest.split_off_mut(..2) {
            let section = elf.section_by_name_bytes(btf.string(name)?)?;
            let (moves, mut next) = (&sections.get(&section.index())?.moves, u32::MAX);
            // An instruction can have one line, and gets the last of those that now fall on it.
            for record in rest.split_off_mut(..count as usize * record_words)?.chunks_exact_mut(record_words).rev() {
                let offset = moves.of_bytes(record[0].into()) as u32;
                record[0] = if std::mem::replace(&mut next, offset) == offset { NOWHERE_BYTES } else { offset };
            }
        }
    }
    Some(())
}
