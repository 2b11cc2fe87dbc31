//! Tests on a small ELF file that is built here, so that every address is known.

use object::elf;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::elf::MACHINE;
use super::*;

const CODE_ADDRESS: u64 = 0x40_0000;
const DATA_ADDRESS: u64 = 0x60_0000;
/// Where `.stapsdt.base` is.
const BASE: u64 = CODE_ADDRESS + 0x80;

fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn note(addresses: [u64; 3], probe: &str) -> Vec<u8> {
    let mut description = [words(&addresses), format!("python\0{probe}\0\0").into()].concat();
    let header = [8, description.len() as u32, 3].map(u32::to_le_bytes).concat();
    description.resize(description.len().next_multiple_of(4), 0);
    [header, b"stapsdt\0".into(), description].concat()
}

/// The first 0x100 bytes are loaded as code, and the next 0x100 as data.
fn file_with(notes: &[Vec<u8>]) -> Vec<u8> {
    let names = b"\0.stapsdt.base\0.note.stapsdt\0".to_vec();
    let notes = notes.concat();
    let (notes_at, names_at) = (0x300, 0x300 + notes.len() as u64);
    let kind = u64::from(elf::ET_EXEC) | u64::from(MACHINE) << 16 | 1 << 32;
    let magic = u64::from_le_bytes(*b"\x7fELF\x02\x01\x01\0");
    let load = |flags: u64, offset, address| [1 | flags << 32, offset, address, 0, 0x100, 0x100, 1];
    let mut file = words(&[magic, 0, kind, 0, 64, 0x200, 56 << 48, 2 | 64 << 16 | 4 << 32 | 3 << 48]);
    file.extend(words(&[load(5, 0, CODE_ADDRESS), load(6, 0x100, DATA_ADDRESS)].concat()));
    file.resize(0x240, 0);
    file.extend(words(&[1 | 1 << 32, 0, BASE, 0x80, 1, 0, 1, 0]));
    file.extend(words(&[15 | 7 << 32, 0, 0, notes_at, notes.len() as u64, 0, 4, 0]));
    file.extend(words(&[3 << 32, 0, 0, names_at, names.len() as u64, 0, 1, 0]));
    [file, notes, names].concat()
}

fn python() -> Vec<u8> {
    file_with(&[
        note([CODE_ADDRESS + 0xc0, BASE, DATA_ADDRESS + 2], "gc__start"),
        note([CODE_ADDRESS + 0xd0, BASE, 0], "gc__done"),
    ])
}

#[test]
fn usdt_addresses_follow_a_moved_base_and_discarded_sites_are_left_out() {
    let before = |address| address - 0x1000;
    let file = file_with(&[
        note([CODE_ADDRESS + 0xc0, BASE, DATA_ADDRESS + 2].map(before), "gc__start"),
        note([CODE_ADDRESS + 0xe0, BASE, 0], "gc__start"),
        note([0, BASE, 0], "gc__start"),
        note([CODE_ADDRESS + 0xd0, BASE, 0], "gc__done"),
    ]);
    assert_eq!(
        Elf::parse(&*file).unwrap().usdt_sites("python", "gc-start").unwrap(),
        [Site { offset: 0xc0, semaphore_offset: 0x102 }, Site { offset: 0xe0, semaphore_offset: 0 }]
    );
}

#[test]
fn a_probe_outside_the_code_is_refused() {
    let file = file_with(&[note([DATA_ADDRESS, BASE, 0], "gc__start")]);
    let error = Elf::parse(&*file).unwrap().usdt_sites("python", "gc__start").unwrap_err();
    assert!(error.to_string().contains("damaged"), "{error}");
}

#[test]
fn half_a_pair_of_hooks_is_not_used() {
    let detection = |file: &[u8]| Elf::parse(file).unwrap().detect_runtime().unwrap();
    assert!(matches!(detection(&python()), RuntimeDetection::Hooks(hooks) if hooks.len() == 2));
    assert!(matches!(
        detection(&file_with(&[note([CODE_ADDRESS + 8, BASE, 0], "gc__done")])),
        RuntimeDetection::Hidden(_)
    ));
    assert_eq!(detection(&file_with(&[])), RuntimeDetection::NoRuntime);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..ProptestConfig::default() })]

    #[test]
    fn damage_never_panics_or_puts_a_site_outside_the_file(
        damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..8),
    ) {
        let mut file = python();
        for (at, byte) in damage {
            *at.get_mut(&mut file) = byte;
        }
        exercise(&file);
    }
}
