//! Folds the constants into one function, and finds the instructions that are then of no use.

use super::instruction::{Instruction, Kind};

const REGISTERS: usize = 11;
/// A call reads r1 to r5, and overwrites r0 to r5.
const ARGUMENTS: u16 = 0b11_1110;
const CLOBBERED: usize = 6;

/// What a relocation makes a wide load load.
#[derive(Clone, Copy)]
pub enum Address<'a> {
    /// That of a global whose bytes are these for good.
    Constant(&'a [u8]),
    Other,
}

/// What a register holds, on every path to an instruction.
#[derive(Clone, Copy)]
enum Value<'a> {
    Number(u64),
    PointerTo(&'a [u8]),
    Unknown,
}

type Registers<'a> = [Value<'a>; REGISTERS];

/// Rewrites `code` in place, and returns which of its slots to keep. Jumps still count in the old slots. `addresses`
/// has an entry for each slot. None if there is an instruction that is not understood, and then nothing has changed.
pub fn fold(code: &mut [Instruction], addresses: &[Option<Address>]) -> Option<Vec<bool>> {
    let states = propagate(code, addresses)?;
    for (instruction, registers) in code.iter_mut().zip(&states) {
        *instruction = registers.as_ref().and_then(|it| simplified(*instruction, it)).unwrap_or(*instruction);
    }
    let mut kept = needed(code, &Vec::from_iter(states.iter().map(Option::is_some)))?;
    for at in (0..code.len()).rev() {
        let skipped = kept.get(at + 1..target(code, at));
        if code[at].kind() == Some(Kind::Goto) && skipped.is_some_and(|skipped| !skipped.contains(&true)) {
            kept[at] = false;
        }
    }
    Some(kept)
}

pub fn target(code: &[Instruction], at: usize) -> usize {
    (at + 1).wrapping_add_signed(code[at].offset.into())
}

/// The registers before each instruction. None for one that cannot be reached, and for a wide load's second slot.
fn propagate<'a>(code: &[Instruction], addresses: &[Option<Address<'a>>]) -> Option<Vec<Option<Registers<'a>>>> {
    let mut states = vec![None; code.len()];
    states[0] = Some([Value::Unknown; REGISTERS]);
    // In the order of the code, most instructions are visited once.
    let mut waiting = std::collections::BTreeSet::from([0]);
    while let Some(at) = waiting.pop_first() {
        let (instruction, mut registers) = (code[at], states[at]?);
        let mut next = successors(code, at)?;
        match instruction.kind()? {
            Kind::WideLoad => registers[instruction.destination()] = wide_value(&code[at..], addresses[at])?,
            Kind::Load { .. } | Kind::Arithmetic => {
                registers[instruction.destination()] = result(instruction, &registers)
            }
            Kind::Call => registers[..CLOBBERED].fill(Value::Unknown),
            Kind::Branch => is_taken(instruction, &registers).into_iter().for_each(|it| next[usize::from(!it)] = None),
            Kind::Store | Kind::Goto | Kind::Exit => {}
        }
        for next in next.into_iter().flatten() {
            let state = states.get_mut(next)?;
            if state.is_none() | meet(state.get_or_insert(registers), &registers) {
                waiting.insert(next);
            }
        }
    }
    Some(states)
}

/// The instruction that follows, and the one that is jumped to.
fn successors(code: &[Instruction], at: usize) -> Option<[Option<usize>; 2]> {
    Some(match code[at].kind()? {
        Kind::Exit => [None, None],
        Kind::Goto => [None, Some(target(code, at))],
        Kind::Branch => [Some(at + 1), Some(target(code, at))],
        Kind::WideLoad => [Some(at + 2), None],
        _ => [Some(at + 1), None],
    })
}

/// Forgets what does not also hold on another path. Returns whether anything did not.
fn meet(known: &mut Registers, other: &Registers) -> bool {
    let mut has_changed = false;
    for (known, other) in known.iter_mut().zip(other) {
        match (*known, *other) {
            (Value::Unknown, _) => {}
            (Value::Number(a), Value::Number(b)) if a == b => {}
            (Value::PointerTo(a), Value::PointerTo(b)) if std::ptr::eq(a, b) => {}
            _ => (*known, has_changed) = (Value::Unknown, true),
        }
    }
    has_changed
}

fn wide_value<'a>(slots: &[Instruction], address: Option<Address<'a>>) -> Option<Value<'a>> {
    let [low, high] = slots.first_chunk()?.map(|slot| u64::from(slot.immediate as u32));
    Some(match address {
        None => Value::Number(high << 32 | low),
        Some(Address::Constant(bytes)) => bytes.get(low as usize..).map_or(Value::Unknown, Value::PointerTo),
        Some(Address::Other) => Value::Unknown,
    })
}

fn number(registers: &Registers, register: usize) -> Option<u64> {
    if let Value::Number(number) = registers[register] { Some(number) } else { None }
}

fn operand(instruction: Instruction, registers: &Registers) -> Option<u64> {
    instruction.operand_register().map_or(Some(instruction.immediate as u64), |it| number(registers, it))
}

fn is_taken(branch: Instruction, registers: &Registers) -> Option<bool> {
    branch.is_taken(number(registers, branch.destination())?, operand(branch, registers)?)
}

/// What a load or arithmetic leaves in its destination.
fn result<'a>(instruction: Instruction, registers: &Registers<'a>) -> Value<'a> {
    let known = || match (instruction.kind()?, registers[instruction.source()]) {
        (Kind::Load { bytes }, Value::PointerTo(global)) => {
            let field = global.get(usize::try_from(instruction.offset).ok()?..)?.get(..bytes)?;
            Some(field.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
        }
        (Kind::Arithmetic, _) => {
            let left = if instruction.is_move() { 0 } else { number(registers, instruction.destination())? };
            instruction.compute(left, operand(instruction, registers)?)
        }
        _ => None,
    };
    if instruction.copies_register() {
        registers[instruction.source()]
    } else {
        known().map_or(Value::Unknown, Value::Number)
    }
}

/// An instruction that does the same with fewer registers.
fn simplified(instruction: Instruction, registers: &Registers) -> Option<Instruction> {
    let with_immediate = || instruction.with_immediate(number(registers, instruction.operand_register()?)?);
    match (instruction.kind()?, result(instruction, registers)) {
        (Kind::Load { .. } | Kind::Arithmetic, Value::Number(value)) => {
            Instruction::set(instruction.destination(), value)
        }
        (Kind::Arithmetic, _) => with_immediate(),
        (Kind::Branch, _) => is_taken(instruction, registers)
            .map(|is_taken| Instruction::goto(if is_taken { instruction.offset } else { 0 }))
            .or_else(with_immediate),
        _ => None,
    }
}

/// The slots that are reached, less the instructions that only set a register which nothing reads. A load from memory
/// stays, since it may be there to warm the cache.
fn needed(code: &[Instruction], is_reached: &[bool]) -> Option<Vec<bool>> {
    // For each instruction, a bit for each register that is read from there on.
    let (mut live, mut kept, mut has_changed) = (vec![0u16; code.len()], vec![false; code.len()], true);
    while std::mem::take(&mut has_changed) {
        for at in (0..code.len()).rev().filter(|&at| is_reached[at]) {
            let (instruction, kind) = (code[at], code[at].kind()?);
            let after = successors(code, at)?.into_iter().flatten().fold(0, |all, next| all | live[next]);
            let [destination, source] = [instruction.destination(), instruction.source()].map(|it| 1 << it);
            let operand = instruction.operand_register().map_or(0, |it| 1 << it);
            let (writes, reads) = match kind {
                Kind::WideLoad => (destination, 0),
                Kind::Load { .. } => (destination, source),
                Kind::Store => (0, destination | source),
                Kind::Arithmetic => (destination, operand | if instruction.is_move() { 0 } else { destination }),
                Kind::Branch => (0, destination | operand),
                Kind::Call => (ARGUMENTS | 1, ARGUMENTS),
                Kind::Exit => (0, 1),
                Kind::Goto => (0, 0),
            };
            let is_kept = after & writes != 0 || !matches!(kind, Kind::WideLoad | Kind::Arithmetic);
            kept[at..=at + usize::from(kind == Kind::WideLoad)].fill(is_kept);
            let before = if is_kept { after & !writes | reads } else { after };
            has_changed |= std::mem::replace(&mut live[at], before) != before;
        }
    }
    Some(kept)
}
