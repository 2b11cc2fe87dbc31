//! Finds the offsets of struct fields in the kernel's BTF. Rust has no CO-RE, and aya does not expose the members
//! of a struct.

use foldhash::HashMap;

const MAGIC: u16 = 0xeb9f;
/// Bounds typedef chains and nested anonymous members, which damaged data could make circular.
const MAX_STEPS: u32 = 4096;

const INT: u32 = 1;
const POINTER: u32 = 2;
const ARRAY: u32 = 3;
const STRUCT: u32 = 4;
const UNION: u32 = 5;
const ENUM: u32 = 6;
const TYPEDEF: u32 = 8;
const RESTRICT: u32 = 11;
const FUNC: u32 = 12;
const FUNC_PROTO: u32 = 13;
const VAR: u32 = 14;
const DATASEC: u32 = 15;
const DECL_TAG: u32 = 17;
const TYPE_TAG: u32 = 18;
const ENUM64: u32 = 19;

/// An index into a BTF blob.
pub struct Btf<'a> {
    /// Every type is whole words.
    types: Vec<u32>,
    strings: &'a [u8],
    /// Where each type starts. Type ids count from 1.
    starts: Vec<u32>,
    structs: HashMap<&'a [u8], Type>,
    typedefs: Vec<Type>,
    sections: Vec<Type>,
}

#[derive(Clone, Copy)]
struct Type {
    name: u32,
    kind: u32,
    /// The number of members or parameters.
    length: u32,
    /// A size or another type's id, depending on the kind.
    size_or_type: u32,
    body: usize,
}

/// A field, relative to the struct that its path starts from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Member {
    pub offset_bits: u32,
    /// The size of one element of the last array on the path, or zero.
    pub stride_bytes: u32,
}

fn word(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?))
}

fn blob_of(types: &[u32], strings: &[u8]) -> Vec<u8> {
    let length = 4 * types.len() as u32;
    let header = [u32::from(MAGIC) | 1 << 16, 24, 0, length, length, strings.len() as u32];
    [bytemuck::cast_slice(&header), bytemuck::cast_slice(types), strings].concat()
}

impl Type {
    fn read(types: &[u32], start: usize) -> Option<Self> {
        if start + 3 > types.len() {
            return None;
        }
        let (name, info, size_or_type) = (types[start], types[start + 1], types[start + 2]);
        Some(Self { name, kind: (info >> 24) & 0x7f, length: info & 0xff_ffff, size_or_type, body: start + 3 })
    }

    fn end(self) -> Option<usize> {
        let length = self.length as usize;
        let body_words = match self.kind {
            INT | VAR | DECL_TAG => 1,
            ARRAY => 3,
            STRUCT | UNION | DATASEC | ENUM64 => 3 * length,
            ENUM | FUNC_PROTO => 2 * length,
            ..=ENUM64 => 0,
            _ => return None,
        };
        Some(self.body + body_words)
    }
}

impl<'a> Btf<'a> {
    /// Returns `None` unless `bytes` are BTF in this machine's byte order. Parsing stops at the first type of an
    /// unknown kind.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        (u16::from_ne_bytes(*bytes.first_chunk()?) == MAGIC).then_some(())?;
        let section = |at| {
            let start = word(bytes, 4)? as usize + word(bytes, at)? as usize;
            bytes.get(start..start + word(bytes, at + 4)? as usize)
        };
        let (types, strings) = (bytemuck::pod_collect_to_vec(section(8)?), section(16)?);
        let mut btf = Self {
            types,
            strings,
            starts: Vec::new(),
            structs: HashMap::default(),
            typedefs: Vec::new(),
            sections: Vec::new(),
        };
        let mut start = Some(0);
        while let Some(at) = start
            && let Some(found) = Type::read(&btf.types, at)
        {
            btf.starts.push(at as u32);
            if found.kind == STRUCT && found.name != 0 {
                let name = btf.string(found.name)?;
                btf.structs.entry(name).or_insert(found);
            } else if found.kind == TYPEDEF {
                btf.typedefs.push(found);
            } else if found.kind == DATASEC {
                btf.sections.push(found);
            }
            start = found.end();
        }
        Some(btf)
    }

    /// Finds `STRUCT.FIELD.FIELD...`, looking inside anonymous members and arrays' first elements.
    pub fn member(&self, path: &str) -> Option<Member> {
        let mut names = path.split('.');
        let mut outer = *self.structs.get(names.next()?.as_bytes())?;
        let mut member = Member { offset_bits: 0, stride_bytes: 0 };
        for name in names {
            let (offset_bits, id) = self.find(outer, name.as_bytes(), &mut { MAX_STEPS })?;
            member.offset_bits = member.offset_bits.checked_add(offset_bits)?;
            outer = self.resolve(id)?;
            if outer.kind == ARRAY {
                outer = self.resolve(*self.types.get(outer.body)?)?;
                member.stride_bytes = outer.size_or_type;
            }
        }
        Some(member)
    }

    pub fn struct_bytes(&self, name: &str) -> Option<u32> {
        Some(self.structs.get(name.as_bytes())?.size_or_type)
    }

    /// Where a variable is among the per-CPU ones.
    pub fn per_cpu_offset(&self, name: &str) -> Option<u32> {
        let section = self.sections.iter().find(|section| self.string(section.name) == Some(b".data..percpu"))?;
        let variables: &[[u32; 3]] = self.types.get(section.body..section.end()?)?.as_chunks().0;
        let is_named = |id| self.resolve(id).is_some_and(|it| self.string(it.name) == Some(name.as_bytes()));
        variables.iter().find(|&&[id, ..]| is_named(id)).map(|&[_, offset, _]| offset)
    }

    /// How many arguments a tracepoint has.
    pub fn tracepoint_arguments(&self, name: &str) -> Option<u32> {
        let name = format!("btf_trace_{name}");
        let typedef = self.typedefs.iter().find(|found| self.string(found.name) == Some(name.as_bytes()))?;
        let pointer = self.resolve(typedef.size_or_type).filter(|found| found.kind == POINTER)?;
        // The first parameter is the tracepoint's own data.
        self.resolve(pointer.size_or_type)?.length.checked_sub(1)
    }

    /// A blob in which every type keeps its id, but only typedefs and functions keep their names and kinds. That is all
    /// that aya needs to attach a program, and it parses this in a fraction of the time and memory.
    pub fn attach_points(&self) -> Vec<u8> {
        let reduced = |&start: &u32| match Type::read(&self.types, start as usize) {
            Some(Type { name, kind: kind @ (TYPEDEF | FUNC), .. }) => [name, kind << 24, 0],
            _ => [0, POINTER << 24, 0],
        };
        blob_of(Vec::from_iter(self.starts.iter().map(reduced)).as_flattened(), self.strings)
    }

    fn find(&self, outer: Type, name: &[u8], steps: &mut u32) -> Option<(u32, u32)> {
        if !matches!(outer.kind, STRUCT | UNION) {
            return None;
        }
        for &[member_name, id, offset] in self.types.get(outer.body..outer.end()?)?.as_chunks().0 {
            *steps = steps.checked_sub(1)?;
            // The top byte is a bit field's width.
            let offset_bits = offset & 0xff_ffff;
            if member_name != 0 {
                if self.string(member_name)? == name {
                    return Some((offset_bits, id));
                }
            } else if let Some((inner_bits, id)) = self.find(self.resolve(id)?, name, steps) {
                return Some((offset_bits.checked_add(inner_bits)?, id));
            }
        }
        None
    }

    /// The type with this id, after skipping typedefs and qualifiers.
    fn resolve(&self, mut id: u32) -> Option<Type> {
        for _ in 0..MAX_STEPS {
            let found = Type::read(&self.types, *self.starts.get((id as usize).checked_sub(1)?)? as usize)?;
            if !matches!(found.kind, TYPEDEF..=RESTRICT | TYPE_TAG) {
                return Some(found);
            }
            id = found.size_or_type;
        }
        None
    }

    pub fn string(&self, offset: u32) -> Option<&'a [u8]> {
        Some(std::ffi::CStr::from_bytes_until_nul(self.strings.get(offset as usize..)?).ok()?.to_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `struct task { int pad; struct { count_t counts[4]; }; }`, where `count_t` is a typedef of
    /// `struct counter { int pad; int count; }`.
    fn blob() -> Vec<u8> {
        let strings = b"\0task\0pad\0counts\0counter\0count\0";
        let (task, pad, counts, counter, count) = (1, 6, 10, 17, 25);
        let types: Vec<u32> = [
            &[0, INT << 24, 4, 32][..],
            &[counter, STRUCT << 24 | 2, 8, pad, 1, 0, count, 1, 32],
            &[0, TYPEDEF << 24, 2],
            &[0, ARRAY << 24, 0, 3, 1, 4],
            &[0, STRUCT << 24 | 1, 32, counts, 4, 0],
            &[task, STRUCT << 24 | 2, 40, pad, 1, 0, 0, 5, 64],
        ]
        .concat();
        blob_of(&types, strings)
    }

    #[test]
    fn aya_finds_the_same_ids_among_the_attach_points_as_in_the_whole() {
        use aya_obj::btf::BtfKind;
        let types = [
            &[0, INT << 24, 4, 32][..],
            &[0, STRUCT << 24 | 1, 4, 1, 1, 0],
            &[1, FUNC << 24, 1],
            &[1, TYPEDEF << 24, 2],
        ];
        let whole = blob_of(&types.concat(), b"\0hook\0");
        for blob in [Btf::parse(&whole).unwrap().attach_points(), whole] {
            let parsed = aya::Btf::parse(&blob, aya::Endianness::default()).unwrap();
            assert_eq!(
                [BtfKind::Func, BtfKind::Typedef].map(|it| parsed.id_by_type_name_kind("hook", it).unwrap()),
                [3, 4]
            );
        }
    }

    #[test]
    fn a_path_goes_through_anonymous_members_typedefs_and_arrays() {
        let blob = blob();
        let btf = Btf::parse(&blob).unwrap();
        assert_eq!(btf.member("task.counts.count"), Some(Member { offset_bits: 96, stride_bytes: 8 }));
        assert_eq!([btf.member("task.count"), btf.member("task.pad.pad"), btf.member("other.pad")], [None; 3]);
    }

    #[test]
    fn a_ring_buffer_whose_lock_is_a_mutex_is_recognised() {
        let strings = b"\0bpf_ringbuf\0spinlock\0lock\0wait_lock\0raw_lock\0";
        let (ring, spinlock, lock, wait_lock, raw_lock) = (1, 13, 22, 27, 37);
        // The third type is the `spinlock_t` of PREEMPT_RT, and the fourth is `raw_spinlock_t`.
        let sleeps = |lock_type| {
            let structs = [(0, wait_lock, 1), (0, lock, 2), (0, raw_lock, 1), (ring, spinlock, lock_type)];
            let structs = structs.map(|(name, member, id)| [name, STRUCT << 24 | 1, 4, member, id, 0]).concat();
            let blob = blob_of(&[&[0, INT << 24, 4, 32], &structs[..]].concat(), strings);
            crate::bpf::features::ring_buffer_lock_sleeps(&Btf::parse(&blob).unwrap())
        };
        assert_eq!([3, 4].map(sleeps), [true, false]);
    }

    #[test]
    fn damage_gives_no_answer_or_some_answer_but_never_a_panic_or_a_hang() {
        let blob = blob();
        assert!((0..blob.len()).all(|length| Btf::parse(&blob[..length]).is_none()));
        for (at, value) in (0..blob.len()).flat_map(|at| [0, 3, 5, 6, 0xff].map(|value| (at, value))) {
            let mut damaged = blob.clone();
            damaged[at] = value;
            assert_eq!(Btf::parse(&damaged).and_then(|btf| btf.member("task.missing")), None);
        }
    }
}
