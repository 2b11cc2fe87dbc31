//! Lists the CPU models that the catalogue knows, and maps a core's identity to a model and its built-in file.

/// The model of a CPU that the catalogue does not know.
pub const GENERIC: &str = "generic";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Model {
    pub name: &'static str,
    /// The built-in file with its events and formulas.
    pub file: &'static str,
}

const fn own(name: &'static str) -> Model {
    Model { name, file: name }
}

pub const MODELS: [Model; 19] = [
    own("neoverse-n1"),
    own("neoverse-v1"),
    own("neoverse-n2-r0p2"),
    own("neoverse-n2"),
    own("neoverse-v2"),
    own("neoverse-v3"),
    own("zen2"),
    own("zen3"),
    own("zen4"),
    own("zen5"),
    own("skylake-sp"),
    Model { name: "cascade-lake", file: "skylake-sp" },
    own("skylake-sp-smt"),
    Model { name: "cascade-lake-smt", file: "skylake-sp-smt" },
    own("ice-lake-sp"),
    own("sapphire-rapids"),
    Model { name: "emerald-rapids", file: "sapphire-rapids" },
    Model { name: "granite-rapids", file: "sapphire-rapids" },
    own(GENERIC),
];

/// The identity that one core reports.
#[derive(Clone, Debug, PartialEq)]
pub enum CoreId {
    /// The fields of MIDR_EL1.
    Arm { implementer: u64, part: u64, variant: u64, revision: u64 },
    /// The fields of CPUID, and whether a core runs two threads.
    X86 { vendor: String, family: u64, model: u64, stepping: u64, smt: bool },
}

impl CoreId {
    pub fn from_midr(midr: u64) -> Self {
        let field = |low: u32, bits: u32| midr >> low & ((1 << bits) - 1);
        Self::Arm { implementer: field(24, 8), variant: field(20, 4), part: field(4, 12), revision: field(0, 4) }
    }

    /// The name of its model. The ranges are those of Linux's `cputype.h`, `cpu/amd.c` and `intel-family.h`.
    pub fn model(&self) -> &'static str {
        const ARM: u64 = 0x41;
        const MICROSOFT: u64 = 0x6d;
        match *self {
            Self::Arm { implementer, part, variant, revision } => match (implementer, part) {
                (ARM, 0xd0c) => "neoverse-n1",
                (ARM, 0xd40) => "neoverse-v1",
                (ARM | MICROSOFT, 0xd49) if (variant, revision) < (0, 3) => "neoverse-n2-r0p2",
                (ARM | MICROSOFT, 0xd49) => "neoverse-n2",
                (ARM, 0xd4f) => "neoverse-v2",
                (ARM, 0xd83 | 0xd84) => "neoverse-v3",
                _ => GENERIC,
            },
            Self::X86 { ref vendor, family, model, stepping, smt } => match (vendor.as_str(), family, model) {
                ("AuthenticAMD", 0x17, 0x30..=0x4f | 0x60..=0x7f | 0x90..=0x91 | 0xa0..=0xaf) => "zen2",
                ("AuthenticAMD", 0x19, 0x00..=0x0f | 0x20..=0x5f) => "zen3",
                ("AuthenticAMD", 0x19, 0x10..=0x1f | 0x60..=0xaf) => "zen4",
                ("AuthenticAMD", 0x1a, 0x00..=0x2f | 0x40..=0x4f | 0x60..=0x7f | 0xd0..=0xd7) => "zen5",
                ("GenuineIntel", 6, 0x55) => match (stepping, smt) {
                    (..=4, false) => "skylake-sp",
                    (..=4, true) => "skylake-sp-smt",
                    (_, false) => "cascade-lake",
                    (_, true) => "cascade-lake-smt",
                },
                ("GenuineIntel", 6, 0x6a | 0x6c) => "ice-lake-sp",
                ("GenuineIntel", 6, 0x8f) => "sapphire-rapids",
                ("GenuineIntel", 6, 0xcf) => "emerald-rapids",
                ("GenuineIntel", 6, 0xad | 0xae) => "granite-rapids",
                _ => GENERIC,
            },
        }
    }
}
