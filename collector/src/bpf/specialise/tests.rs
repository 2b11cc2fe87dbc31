//! Folded code must do what the original does. The judge is a small interpreter, which shares no decoding with it.

use std::collections::BTreeMap;

use bytemuck::Zeroable;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use slicestat_common::config::{Config, Offsets};

use super::*;

const CONSTANT: [u8; 24] = *b"\0\0\0\0\0\0\0\0\x01\0\0\0\x02\0\0\0\xff\xff\xff\xff\xfe\xff\xff\xff";
/// In a wide load's source, as the kernel has it: the load is relocated to [`CONSTANT`].
const RELOCATED: u8 = 2;
const CONSTANT_AT: u64 = 0xc0 << 32;
const MOST_STEPS: usize = 400;

fn instruction(code: u8, destination: u8, source: u8, offset: i16, immediate: i32) -> Instruction {
    Instruction { code, registers: source << 4 | destination, offset, immediate }
}

fn arithmetic(code: u8, left: u64, right: u64) -> u64 {
    let bits = if code & 7 == 7 { 64 } else { 32 };
    let signed = (left as i64) << (64 - bits) >> (64 - bits);
    let [left, right] = [left, right].map(|it| it << (64 - bits) >> (64 - bits));
    let result = match code >> 4 {
        0 => left.wrapping_add(right),
        1 => left.wrapping_sub(right),
        2 => left.wrapping_mul(right),
        3 => left.checked_div(right).unwrap_or(0),
        4 => left | right,
        5 => left & right,
        6 => left << (right % bits),
        7 => left >> (right % bits),
        8 => left.wrapping_neg(),
        9 => left.checked_rem(right).unwrap_or(left),
        10 => left ^ right,
        11 => right,
        _ => (signed >> (right % bits)) as u64,
    };
    result << (64 - bits) >> (64 - bits)
}

fn holds(code: u8, left: u64, right: u64) -> bool {
    let [left, right] = [left, right].map(|it| if code & 7 == 5 { it } else { it << 32 });
    let signed = (left as i64).cmp(&(right as i64));
    match code >> 4 {
        1 => left == right,
        2 => left > right,
        3 => left >= right,
        4 => left & right != 0,
        5 => left != right,
        6 => signed.is_gt(),
        7 => signed.is_ge(),
        10 => left < right,
        11 => left <= right,
        12 => signed.is_lt(),
        _ => signed.is_le(),
    }
}

/// What the program stores, passes to helpers and returns. None if it does not end.
fn effects(code: &[Instruction], mut registers: [u64; 11]) -> Option<Vec<u64>> {
    let (mut effects, mut at) = (Vec::new(), 0usize);
    for _ in 0..MOST_STEPS {
        let Instruction { code: opcode, registers: pair, offset, immediate } = code[at];
        let (destination, source) = (usize::from(pair & 15), usize::from(pair >> 4));
        let (left, right) =
            (registers[destination], if opcode & 8 == 0 { immediate as u64 } else { registers[source] });
        let jumped = (at + 1).wrapping_add_signed(offset.into());
        at += 1;
        match (opcode, opcode & 7) {
            (0x95, _) => return Some([effects, vec![registers[0]]].concat()),
            (0x05, _) => at = jumped,
            (0x85, _) => {
                effects.extend(&registers[1..6]);
                registers[..6].fill(effects.len() as u64 % 3);
            }
            (0x18, _) => {
                let value = u64::from(code[at].immediate as u32) << 32 | u64::from(immediate as u32);
                (registers[destination], at) = (value + if source == 0 { 0 } else { CONSTANT_AT }, at + 1);
            }
            (_, 1) => {
                let start = registers[source].wrapping_add_signed(offset.into()).wrapping_sub(CONSTANT_AT) as usize;
                let byte = |index| CONSTANT.get(start.wrapping_add(index)).map_or(start as u8, |it| *it);
                let bytes = BTreeMap::from([(0x61, 4), (0x69, 2), (0x71, 1), (0x79, 8)])[&opcode];
                registers[destination] = (0..bytes).map(|index| u64::from(byte(index)) << (8 * index)).sum();
            }
            (_, 3) => effects.extend([left, registers[source]]),
            (_, 4 | 7) => registers[destination] = arithmetic(opcode, left, right),
            _ => at = if holds(opcode, left, right) { jumped } else { at },
        }
    }
    None
}

/// One step of a program. A jump's offset counts steps.
fn any_step() -> impl Strategy<Value = Vec<Instruction>> {
    let operands = (select(&[0, 1, 6, 7]), select(&[0, 1, 6, 7]), select(&[0, 1, 2, 31, 32, 64, -1, -2, i32::MIN]));
    let with = move |codes: Vec<u8>, offsets: std::ops::Range<i16>| {
        (select(codes), operands.clone(), offsets)
            .prop_map(|(code, (to, from, immediate), offset)| vec![instruction(code, to, from, offset, immediate)])
    };
    let codes = |operations: &[u8], classes: [u8; 2]| {
        Vec::from_iter(
            operations.iter().flat_map(|it| classes.map(|class| [0, 8].map(|x| it << 4 | class | x))).flatten(),
        )
    };
    let wide = |to, source, low, high| vec![instruction(0x18, to, source, 0, low), instruction(0, 0, 0, 0, high)];
    prop_oneof![
        4 => with(codes(&[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12], [4, 7]), 0..1),
        4 => with(codes(&[11], [4, 7]), 0..1),
        4 => with(codes(&[1, 2, 3, 4, 5, 6, 7, 10, 11, 12, 13], [5, 6]), -2..6),
        4 => with(vec![0x61, 0x69, 0x71, 0x79], -1..20),
        2 => with(vec![0x05, 0x7b, 0x7b], 0..4),
        1 => Just(vec![instruction(0x85, 0, 0, 0, 1)]),
        3 => (select(&[1, 6, 7]), select(&[0, 8])).prop_map(move |(to, at)| wide(to, RELOCATED, at, 0)),
        1 => (select(&[0, 1, 6]), -1..2, -1..2).prop_map(move |(to, low, high)| wide(to, 0, low, high)),
    ]
}

fn assemble(mut steps: Vec<Vec<Instruction>>) -> Vec<Instruction> {
    steps.push(vec![instruction(0x7b, 6, 7, 0, 0), instruction(0x95, 0, 0, 0, 0)]);
    let slots = Vec::from_iter((0..steps.len()).map(|step| steps[..step].concat().len() as i16));
    for (index, step) in steps.iter_mut().enumerate().filter(|(_, step)| matches!(step[0].code & 7, 5 | 6)) {
        let target = (index + 1).saturating_add_signed(step[0].offset.into()).min(slots.len() - 1);
        step[0].offset = if step[0].code == 0x85 { 0 } else { slots[target] - slots[index] - 1 };
    }
    steps.concat()
}

fn folded(original: &[Instruction]) -> Option<Vec<Instruction>> {
    let is_relocated = |it: &Instruction| it.code == 0x18 && it.source() == usize::from(RELOCATED);
    let addresses = Vec::from_iter(original.iter().map(|it| is_relocated(it).then_some(Address::Constant(&CONSTANT))));
    let mut code = original.to_vec();
    let moves = Moves::new(&fold(&mut code, &addresses)?);
    layout::compact(&Folded { code, moves }, |_| None)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 4000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn folding_keeps_what_a_program_does(
        steps in prop::collection::vec(any_step(), 0..24),
        registers in prop::array::uniform11(select(&[0, 1, 2, u64::MAX, 1 << 32])),
    ) {
        let original = assemble(steps);
        let (expected, folded) = (effects(&original, registers), folded(&original).unwrap());
        prop_assert!(expected.is_none() || effects(&folded, registers) == expected, "{folded:x?}");
    }
}

#[test]
fn a_test_of_a_constant_goes_with_the_code_that_it_guards() {
    let exit = instruction(0x95, 0, 0, 0, 0);
    let original = [
        instruction(0x18, 1, RELOCATED, 0, 8),
        Instruction::zeroed(),
        instruction(0x61, 0, 1, 4, 0),
        instruction(0x15, 0, 0, 1, 2),
        instruction(0x85, 0, 0, 0, 1),
        exit,
    ];
    assert_eq!(folded(&original).unwrap(), [instruction(0xb7, 0, 0, 0, 2), exit]);
}

#[test]
fn an_instruction_that_is_not_understood_is_refused() {
    let exchange = instruction(0xdb, 1, 2, 0, 0xe1);
    assert_eq!(folded(&[exchange, instruction(0x95, 0, 0, 0, 0)]), None);
}

#[test]
fn every_program_of_the_object_still_links_and_none_grows() {
    let lengths = |object: &[u8]| {
        let mut object = aya_obj::Object::parse(object).unwrap();
        let text_sections = object.functions.keys().map(|(section, _)| *section).collect();
        object.relocate_calls(&text_sections).unwrap();
        let length = |program: &aya_obj::Program| object.functions[&program.function_key()].instructions.len();
        BTreeMap::from_iter(object.programs.iter().map(|(name, program)| (name.clone(), length(program))))
    };
    let object = aya::include_bytes_aligned!("../slicestat.bpf.o");
    let mut copy: Vec<u64> = bytemuck::pod_collect_to_vec(object);
    let (config, offsets) = (Config::zeroed(), Offsets::zeroed());
    let constants = [("CONFIG", bytemuck::bytes_of(&config)), ("OFFSETS", bytemuck::bytes_of(&offsets))];
    specialise(object, bytemuck::cast_slice_mut(&mut copy), &constants).unwrap();
    let (before, after) = (lengths(object), lengths(bytemuck::cast_slice(&copy)));
    assert!(before.iter().all(|(name, length)| after[name] <= *length), "{before:?} {after:?}");
    assert!(after["on_switch"] * 2 < before["on_switch"], "{before:?} {after:?}");
}
