//! Reads the sections and symbols of an ELF file, and converts addresses to file offsets.

use std::ffi::CStr;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use object::{
    LittleEndian as LE, ReadRef, StringTable,
    elf::{self, FileHeader64, ProgramHeader64, Rela64, SectionHeader64, Sym64},
    read::elf::{FileHeader as _, ProgramHeader as _, SectionHeader as _, SectionTable},
};

type Header = FileHeader64<LE>;

pub(super) const DAMAGED: &str = "is a damaged or truncated ELF file";

pub(super) const MACHINE: u16 = if cfg!(target_arch = "aarch64") { elf::EM_AARCH64 } else { elf::EM_X86_64 };
/// The relocation that adds the load address to an address in the same file.
const RELATIVE: u32 = if cfg!(target_arch = "aarch64") { elf::R_AARCH64_RELATIVE } else { elf::R_X86_64_RELATIVE };

/// An executable or shared library for this machine. Given an [`object::ReadCache`], it reads
/// only the tables that it is asked about.
pub(crate) struct Elf<'d, R: ReadRef<'d>> {
    pub(super) data: R,
    segments: &'d [ProgramHeader64<LE>],
    sections: SectionTable<'d, Header, R>,
    /// The separate file that has the symbols which were stripped from this one.
    debug: Option<Box<Self>>,
}

pub(super) struct Section<'d, R> {
    data: R,
    pub header: &'d SectionHeader64<LE>,
}

impl<'d, R: ReadRef<'d>> Section<'d, R> {
    pub fn address(&self) -> u64 {
        self.header.sh_addr(LE)
    }

    pub fn bytes(&self) -> Result<&'d [u8]> {
        self.header.data(LE, self.data).context(DAMAGED)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Function,
    /// The address is that of a resolver, which the loader calls once to choose the function.
    Indirect,
    Imported,
    Data,
}

#[derive(Clone, Copy)]
pub(super) struct Symbol<'d> {
    pub name: &'d str,
    pub address: u64,
    pub kind: Kind,
}

impl<'d, R: ReadRef<'d>> Elf<'d, R> {
    pub fn parse(data: R) -> Result<Self> {
        match data.read_bytes_at(0, 6) {
            Ok([0x7f, b'E', b'L', b'F', elf::ELFCLASS64, elf::ELFDATA2LSB]) => {}
            Ok([0x7f, b'E', b'L', b'F', ..]) => bail!("is not a 64-bit little-endian program"),
            Ok([b'#', b'!', ..]) => bail!("is a script: name the program that it runs"),
            _ => bail!("is not an ELF file: name a compiled program or a shared library"),
        }
        let header = Header::parse(data).context(DAMAGED)?;
        ensure!(
            header.e_machine(LE) == MACHINE,
            "is built for another architecture than this machine's {}",
            std::env::consts::ARCH
        );
        ensure!(
            matches!(header.e_type(LE), elf::ET_EXEC | elf::ET_DYN),
            "is neither a program nor a shared library: name the file that it is linked into"
        );
        let segments = header.program_headers(LE, data).context(DAMAGED)?;
        Ok(Self { data, segments, sections: header.sections(LE, data).context(DAMAGED)?, debug: None })
    }

    /// Adds the symbols of a debug file, which must be [this file's own](Self::build_id).
    pub fn with_symbols_of(self, debug: Self) -> Self {
        Self { debug: Some(Box::new(debug)), ..self }
    }

    /// The id that the linker gave to this build. Its debug file has the same.
    pub fn build_id(&self) -> Option<&'d [u8]> {
        let notes = self.section(".note.gnu.build-id")?.header.notes(LE, self.data).ok()??;
        let mut notes = notes.map_while(Result::ok);
        Some(notes.find(|note| note.name() == elf::ELF_NOTE_GNU && note.n_type(LE) == elf::NT_GNU_BUILD_ID)?.desc())
    }

    /// The name and the CRC-32 of its debug file.
    pub fn debug_link(&self) -> Option<(&'d [u8], u32)> {
        let bytes = self.section(".gnu_debuglink")?.bytes().ok()?;
        let name = CStr::from_bytes_until_nul(bytes).ok()?.to_bytes();
        let checksum = bytes.get((name.len() + 1).next_multiple_of(4)..)?.first_chunk()?;
        Some((name, u32::from_le_bytes(*checksum)))
    }

    pub(super) fn section(&self, name: &str) -> Option<Section<'d, R>> {
        let (_, header) = self.sections.section_by_name(LE, name.as_bytes())?;
        Some(Section { data: self.data, header })
    }

    pub fn is_stripped(&self) -> bool {
        self.debug.is_none() && self.sections.iter().all(|section| section.sh_type(LE) != elf::SHT_SYMTAB)
    }

    /// The symbols of the dynamic table, which stripping leaves.
    pub(super) fn exports(&self) -> Result<Vec<Symbol<'d>>> {
        self.table(elf::SHT_DYNSYM).context(DAMAGED)
    }

    /// The symbols of both tables. Most exported ones come twice.
    pub(super) fn symbols(&self) -> Result<Vec<Symbol<'d>>> {
        let mut symbols = self.exports()?;
        symbols.extend(self.debug.as_deref().unwrap_or(self).table(elf::SHT_SYMTAB).context(DAMAGED)?);
        Ok(symbols)
    }

    fn table(&self, kind: u32) -> object::Result<Vec<Symbol<'d>>> {
        let Some(table) = self.sections.iter().find(|section| section.sh_type(LE) == kind) else {
            return Ok(Vec::new());
        };
        // One read for all the names: the table's own accessor makes one for each.
        let names = self.sections.section(table.link(LE))?.data(LE, self.data)?;
        let names = StringTable::new(names, 0, names.len() as u64);
        let symbols = table.data_as_array::<Sym64<LE>, _>(LE, self.data)?.iter();
        let symbols = symbols.filter_map(|symbol| {
            let kind = match symbol.st_type() {
                _ if symbol.st_shndx.get(LE) == elf::SHN_UNDEF => Kind::Imported,
                elf::STT_FUNC => Kind::Function,
                elf::STT_GNU_IFUNC => Kind::Indirect,
                elf::STT_OBJECT | elf::STT_TLS => Kind::Data,
                _ => return None,
            };
            let name = str::from_utf8(names.get(symbol.st_name.get(LE)).ok()?).ok()?;
            Some(Symbol { name, address: symbol.st_value.get(LE), kind })
        });
        Ok(symbols.collect())
    }

    /// The address that the pointer at this offset in the file holds. In a position-independent program, lld leaves
    /// zero there, and gives the address only in the relocation for the loader.
    pub(super) fn pointer_at(&self, offset: u64) -> Result<u64> {
        let stored = self.data.read_at::<[u8; 8]>(offset).ok().context(DAMAGED)?;
        let (0, Some(section)) = (u64::from_le_bytes(*stored), self.section(".rela.dyn")) else {
            return Ok(u64::from_le_bytes(*stored));
        };
        let relocations = section.header.data_as_array::<Rela64<LE>, _>(LE, self.data).context(DAMAGED)?;
        let mut relative = relocations.iter().filter(|it| it.r_type(LE, false) == RELATIVE);
        let found = relative.find(|it| self.variable_offset(it.r_offset.get(LE)).is_ok_and(|at| at == offset));
        Ok(found.map_or(0, |it| it.r_addend.get(LE).cast_unsigned()))
    }

    pub(super) fn code_offset(&self, address: u64) -> Result<u64> {
        self.offset(address, elf::PF_X)
    }

    pub(super) fn variable_offset(&self, address: u64) -> Result<u64> {
        self.offset(address, elf::PF_W)
    }

    fn offset(&self, address: u64, permission: u32) -> Result<u64> {
        let file_bytes = self.data.len().unwrap_or(0);
        self.segments
            .iter()
            .filter(|load| load.p_type(LE) == elf::PT_LOAD && load.p_flags(LE) & permission != 0)
            .find_map(|load| {
                let within = address.checked_sub(load.p_vaddr(LE))?;
                let offset = load.p_offset(LE).checked_add(within)?;
                (within < load.p_filesz(LE) && offset < file_bytes).then_some(offset)
            })
            .ok_or_else(|| anyhow!("does not hold address {address:#x}: it is damaged, or only debug symbols"))
    }
}
