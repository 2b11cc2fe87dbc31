//! Finds the addresses to probe in the function table (pclntab) of a Go program, version 1.18 or later.
//!
//! The Go runtime needs this table itself, so stripping leaves it.

use std::collections::BTreeMap;
use std::ffi::CStr;

use anyhow::{Context as _, Result};
use object::read::elf::SectionHeader as _;
use object::{Bytes, LittleEndian as LE, Pod, ReadRef, U32, U64, pod};

use super::Elf;
use super::elf::DAMAGED;

const GO_1_18: u32 = 0xffff_fff0;
const GO_1_20: u32 = 0xffff_fff1;
/// The size of the smallest instruction, in which the table counts distances.
const QUANTUM: u8 = if cfg!(target_arch = "aarch64") { 4 } else { 1 };
/// The index of the code's address among the words of the table's header, and of the runtime's `moduledata`.
const HEADER_TEXT: u64 = 3;
const MODULE_TEXT: u64 = 22;
const FLAG_ASSEMBLY: u8 = 4;

pub(super) struct GoFunctions<'d, R> {
    data: R,
    magic: u32,
    text_address: u64,
    names: &'d [u8],
    /// The offset in the file of the tables that map instructions to values.
    values_offset: u64,
    /// An index of `count` pairs, then the records that it points to.
    functions: &'d [u8],
    count: usize,
}

struct Function<'d> {
    name: &'d str,
    entry: u32,
    /// Where its table of stack depths starts.
    depths: u32,
    /// Not 0 for the compiler's wrappers and a few functions of the runtime.
    special: u8,
    flags: u8,
}

impl<'d, R: ReadRef<'d>> Elf<'d, R> {
    pub(super) fn is_go(&self) -> bool {
        [".go.buildinfo", ".gopclntab"].iter().any(|name| self.section(name).is_some())
    }
}

impl<'d, R: ReadRef<'d>> GoFunctions<'d, R> {
    /// Returns `None` if this is not a Go program, or its version has another table layout.
    pub fn find(elf: &Elf<'d, R>) -> Result<Option<Self>> {
        let Some((start, end)) = locate(elf)? else { return Ok(None) };
        let header = elf.data.read_bytes_at(start, 72).ok().context(DAMAGED)?;
        let Some(magic) = magic(header) else { return Ok(None) };
        let words = read::<[U64<LE>; 8]>(header, 8).context(DAMAGED)?.map(|word| word.get(LE));
        let [count, _, _, names, units, _, values, functions] = words;
        let part = |from: u64, to: u64| elf.data.read_bytes_at(start.checked_add(from)?, to.checked_sub(from)?).ok();
        // Go 1.26 keeps the address of the code only in its module's description.
        let module = elf.section(".go.module").and_then(|section| section.header.file_range(LE));
        let (holder, word) = module.map_or((start, HEADER_TEXT), |(module, _)| (module, MODULE_TEXT));
        let text_address = elf.pointer_at(holder.saturating_add(8 * word))?;
        if text_address == 0 {
            return Ok(None);
        }
        Ok(Some(Self {
            data: elf.data,
            magic,
            text_address,
            names: part(names, units).context(DAMAGED)?,
            values_offset: start.saturating_add(values),
            functions: part(functions, end - start).context(DAMAGED)?,
            count: count as usize,
        }))
    }

    pub fn names(&self) -> impl Iterator<Item = &'d str> {
        self.all().map(|function| function.name)
    }

    /// For each function that is `wanted`, the first address after its stack check.
    ///
    /// A function that finds its stack too small, or is asked to yield, starts again from its
    /// entry. A probe there would count that call twice.
    pub fn past_stack_check(&self, wanted: impl Fn(&str) -> bool) -> Result<Vec<u64>> {
        // A wrapper between calling conventions has the name of the function that it calls.
        let mut found: Vec<_> = self.all().filter(|function| wanted(function.name)).collect();
        found.sort_by_key(|function| std::cmp::Reverse(function.special));
        let by_name: BTreeMap<_, _> = found.iter().map(|it| (it.name, it)).collect();
        let address = |function: &Function| {
            let within = u64::from(function.entry).checked_add(self.prologue_bytes(function)?)?;
            self.text_address.checked_add(within)
        };
        by_name.into_values().map(|function| address(function).context(DAMAGED)).collect()
    }

    /// The offset in a function at which the stack pointer has first moved, or 0 if it has no frame.
    fn prologue_bytes(&self, function: &Function) -> Option<u64> {
        // Assembly may push on only some of its paths.
        if function.depths == 0 || function.flags & FLAG_ASSEMBLY != 0 {
            return Some(0);
        }
        let offset = self.values_offset.checked_add(function.depths.into())?;
        // Pairs of a change in depth and the distance that it holds for. A change of 0 ends them.
        let mut table = Bytes(self.data.read_bytes_at(offset, 16).ok()?);
        let mut next = || table.read_uleb128().ok();
        let (_, distance, change) = (next()?, next()?, next()?);
        if change == 0 { Some(0) } else { distance.checked_mul(QUANTUM.into()) }
    }

    fn all(&self) -> impl Iterator<Item = Function<'d>> {
        (0..self.count.min(self.functions.len() / 8)).filter_map(|index| self.function(index))
    }

    fn function(&self, index: usize) -> Option<Function<'d>> {
        let word = |at| read::<U32<LE>>(self.functions, at).map(|word| word.get(LE));
        let record = word(8 * index + 4)? as usize;
        let name = self.names.get(word(record + 4)? as usize..)?;
        let name = CStr::from_bytes_until_nul(name).ok()?.to_str().ok()?;
        let tail = if self.magic == GO_1_18 { 36 } else { 40 };
        let [special, flags] = *read(self.functions, record + tail)?;
        Some(Function { name, entry: word(record)?, depths: word(record + 16)?, special, flags })
    }
}

/// The table's first offset in the file, and one at or beyond its end.
fn locate<'d, R: ReadRef<'d>>(elf: &Elf<'d, R>) -> Result<Option<(u64, u64)>> {
    let range = |(start, size): (u64, u64)| (start, start.saturating_add(size));
    if let Some(section) = elf.section(".gopclntab").or(elf.section(".data.rel.ro.gopclntab")) {
        return Ok(section.header.file_range(LE).map(range));
    }
    // A C linker merges the table of a position-independent program with other data.
    let Some(section) = elf.section(".data.rel.ro").filter(|_| elf.is_go()) else {
        return Ok(None);
    };
    let found = section.bytes()?.chunks(8).position(|word| magic(word).is_some());
    let whole = section.header.file_range(LE).map(range);
    Ok(found.zip(whole).map(|(index, (start, end))| (start + 8 * index as u64, end)))
}

fn magic(header: &[u8]) -> Option<u32> {
    let [a, b, c, d, 0, 0, QUANTUM, 8, ..] = *header else { return None };
    Some(u32::from_le_bytes([a, b, c, d])).filter(|magic| [GO_1_18, GO_1_20].contains(magic))
}

fn read<T: Pod>(bytes: &[u8], at: usize) -> Option<&T> {
    Some(pod::from_bytes(bytes.get(at..)?).ok()?.0)
}
