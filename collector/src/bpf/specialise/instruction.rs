//! Decodes a BPF instruction, as far as folding needs.

use bytemuck::{Pod, Zeroable};

const LDX: u8 = 1;
const ST: u8 = 2;
const STX: u8 = 3;
const ALU: u8 = 4;
const JMP: u8 = 5;
const JMP32: u8 = 6;
const ALU64: u8 = 7;
/// The operand is the source register, and not the immediate.
const FROM_REGISTER: u8 = 0x08;
const MEM: u8 = 0x60;
const ATOMIC: u8 = 0xc0;
const WIDE_LOAD: u8 = 0x18;
const GOTO: u8 = 0x05;
const CALL: u8 = 0x85;
const EXIT: u8 = 0x95;
const PSEUDO_CALL: usize = 1;

const ADD: u8 = 0x00;
const SUB: u8 = 0x10;
const MUL: u8 = 0x20;
const OR: u8 = 0x40;
const AND: u8 = 0x50;
const LSH: u8 = 0x60;
const RSH: u8 = 0x70;
const MOV: u8 = 0xb0;
const END: u8 = 0xd0;

const JEQ: u8 = 0x10;
const JGT: u8 = 0x20;
const JGE: u8 = 0x30;
const JNE: u8 = 0x50;
const JLT: u8 = 0xa0;
const JLE: u8 = 0xb0;
const JSLE: u8 = 0xd0;

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
pub struct Instruction {
    pub code: u8,
    /// The source in the high half, and the destination in the low.
    pub registers: u8,
    pub offset: i16,
    pub immediate: i32,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// It takes two slots, and loads 64 bits or what a relocation names.
    WideLoad,
    Load {
        bytes: usize,
    },
    Store,
    Arithmetic,
    Branch,
    Goto,
    Call,
    Exit,
}

impl Instruction {
    /// `destination = value`, if one instruction can do that.
    pub fn set(destination: usize, value: u64) -> Option<Self> {
        let class = if fits(value) { ALU64 } else { u32::try_from(value).map(|_| ALU).ok()? };
        Some(Self { code: class | MOV, registers: destination as u8, offset: 0, immediate: value as i32 })
    }

    pub fn goto(offset: i16) -> Self {
        Self { code: GOTO, offset, ..Self::zeroed() }
    }

    /// None for an instruction that the programs, which must load on Linux 5.10, do not use.
    pub fn kind(self) -> Option<Kind> {
        Some(match (self.code, self.class(), self.code & 0xe0) {
            (WIDE_LOAD, ..) => Kind::WideLoad,
            (GOTO, ..) => Kind::Goto,
            (CALL, ..) => Kind::Call,
            (EXIT, ..) => Kind::Exit,
            (_, LDX, MEM) => Kind::Load { bytes: [4, 2, 1, 8][usize::from(self.code >> 3 & 3)] },
            (_, ST | STX, MEM) => Kind::Store,
            (_, STX, ATOMIC) if self.immediate == i32::from(ADD) => Kind::Store,
            (_, ALU | ALU64, _) if self.offset == 0 => Kind::Arithmetic,
            (_, JMP | JMP32, _) if (JEQ..=JSLE).contains(&self.operation()) => Kind::Branch,
            _ => return None,
        })
    }

    pub fn destination(self) -> usize {
        usize::from(self.registers & 15)
    }

    pub fn source(self) -> usize {
        usize::from(self.registers >> 4)
    }

    /// Whether it calls a function of ours, and not a helper.
    pub fn calls_function(self) -> bool {
        self.code == CALL && self.source() == PSEUDO_CALL
    }

    /// For arithmetic and branches: the register that is the operand, unless the immediate is.
    pub fn operand_register(self) -> Option<usize> {
        let is_byte_swap = matches!(self.class(), ALU | ALU64) && self.operation() == END;
        (self.code & FROM_REGISTER != 0 && !is_byte_swap).then(|| self.source())
    }

    /// For arithmetic: whether the destination's old value does not matter.
    pub fn is_move(self) -> bool {
        self.operation() == MOV
    }

    pub fn copies_register(self) -> bool {
        self.code == ALU64 | MOV | FROM_REGISTER
    }

    /// For arithmetic: the result, if this is one of the common operations.
    pub fn compute(self, left: u64, right: u64) -> Option<u64> {
        let result = match self.operation() {
            MOV => right,
            ADD => left.wrapping_add(right),
            SUB => left.wrapping_sub(right),
            MUL => left.wrapping_mul(right),
            OR => left | right,
            AND => left & right,
            LSH if right < self.bits() => left << right,
            RSH if right < self.bits() => self.cut(left) >> right,
            _ => return None,
        };
        Some(self.cut(result))
    }

    /// For a branch: whether it is taken, if it compares without signs.
    pub fn is_taken(self, left: u64, right: u64) -> Option<bool> {
        let order = self.cut(left).cmp(&self.cut(right));
        Some(match self.operation() {
            JEQ => order.is_eq(),
            JNE => order.is_ne(),
            JGT => order.is_gt(),
            JGE => order.is_ge(),
            JLT => order.is_lt(),
            JLE => order.is_le(),
            _ => return None,
        })
    }

    /// For arithmetic and branches: the same with `operand` as its immediate, where that is allowed.
    pub fn with_immediate(self, operand: u64) -> Option<Self> {
        let is_allowed = matches!(self.class(), JMP | JMP32) || self.compute(0, operand).is_some();
        let (code, registers) = (self.code & !FROM_REGISTER, self.destination() as u8);
        (is_allowed && fits(operand)).then_some(Self { code, registers, immediate: operand as i32, ..self })
    }

    fn class(self) -> u8 {
        self.code & 7
    }

    fn operation(self) -> u8 {
        self.code & 0xf0
    }

    fn bits(self) -> u64 {
        if matches!(self.class(), ALU | JMP32) { 32 } else { 64 }
    }

    fn cut(self, value: u64) -> u64 {
        value & u64::MAX >> (64 - self.bits())
    }
}

/// Whether an immediate, which is extended by its sign, can hold it.
fn fits(value: u64) -> bool {
    i32::try_from(value as i64).is_ok()
}
