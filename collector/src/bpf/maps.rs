//! Patches the map definitions in a copy of the BPF object before it is loaded.
//!
//! aya can change only how many entries a map has.

use anyhow::{Context, Result};
use aya_obj::generated::bpf_map_type::BPF_MAP_TYPE_LPM_TRIE;
use object::read::elf::ElfFile64;
use object::{Endianness, Object as _, ObjectSection as _, ObjectSymbol as _};

const BPF_F_MMAPABLE: u32 = 1 << 10;

/// How a map is to differ from its definition in the kernel programs.
#[derive(Clone, Copy)]
pub struct MapShape {
    name: &'static str,
    entries: u32,
    key_bytes: Option<usize>,
    value_bytes: Option<usize>,
    is_trie: bool,
    is_preallocated: bool,
    is_aligned: bool,
}

/// The first fields of `struct bpf_map_def`. aya_obj's struct holds an enum, so bytes cannot safely be cast to it.
#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
struct Definition {
    map_type: u32,
    key_size: u32,
    value_size: u32,
    max_entries: u32,
    map_flags: u32,
}

impl MapShape {
    pub fn new(name: &'static str, entries: u32) -> Self {
        Self {
            name,
            entries: entries.max(1),
            key_bytes: None,
            value_bytes: None,
            is_trie: false,
            is_preallocated: false,
            is_aligned: false,
        }
    }

    pub fn of_bytes(self, value_bytes: usize) -> Self {
        Self { value_bytes: Some(value_bytes), ..self }
    }

    /// Lets an array be mapped into memory, and so has its first value start at a page.
    pub fn aligned(self) -> Self {
        Self { is_aligned: true, ..self }
    }

    /// For a hash map whose keys are addresses: turns it into an LPM trie in which every prefix is a whole key, or else
    /// leaves the prefix's length out of the key.
    pub fn trie_if(self, is_trie: bool) -> Self {
        Self { is_trie, key_bytes: (!is_trie).then_some(size_of::<u64>()), ..self }
    }

    pub fn preallocated_if(self, is_preallocated: bool) -> Self {
        Self { is_preallocated, ..self }
    }

    fn apply(self, to: &mut Definition) {
        to.max_entries = self.entries;
        to.key_size = self.key_bytes.map_or(to.key_size, |bytes| bytes as u32);
        to.value_size = self.value_bytes.map_or(to.value_size, |bytes| bytes as u32);
        if self.is_trie {
            to.map_type = BPF_MAP_TYPE_LPM_TRIE as u32;
        }
        if self.is_preallocated {
            to.map_flags = 0;
        }
        if self.is_aligned {
            // The values of an array that could be mapped start at a page.
            to.map_flags |= BPF_F_MMAPABLE;
        }
    }
}

/// Returns a copy of `object` with `shapes` applied. It is a vector of words because an object must be aligned.
pub(super) fn reshape(object: &[u8], shapes: &[MapShape]) -> Result<Vec<u64>> {
    let elf = ElfFile64::<Endianness>::parse(object)?;
    let (section_at, _) =
        elf.section_by_name("maps").and_then(|section| section.file_range()).context("the object has no maps")?;
    let mut words = vec![0u64; object.len().div_ceil(8)];
    let copy: &mut [u8] = bytemuck::cast_slice_mut(&mut words);
    copy[..object.len()].copy_from_slice(object);
    for shape in shapes {
        let symbol = elf.symbol_by_name(shape.name).with_context(|| format!("the object has no map {}", shape.name))?;
        let definition = &mut copy[(section_at + symbol.address()) as usize..][..size_of::<Definition>()];
        shape.apply(bytemuck::from_bytes_mut(definition));
    }
    Ok(words)
}
