//! Describes a guest's architecture, kernel and CPUs.

use std::fmt;

use clap::{Args, ValueEnum};

use crate::option_value;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Arch {
    Arm64,
    #[value(name = "x86-64")]
    X86_64,
}

impl Arch {
    pub const HOST: Self = if cfg!(target_arch = "aarch64") { Self::Arm64 } else { Self::X86_64 };

    /// The name that Rust, GCC and QEMU use.
    pub fn gnu_name(self) -> &'static str {
        match self {
            Self::Arm64 => "aarch64",
            Self::X86_64 => "x86_64",
        }
    }

    pub fn debian_name(self) -> &'static str {
        match self {
            Self::Arm64 => "arm64",
            Self::X86_64 => "amd64",
        }
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Kernel {
    /// From Debian 11
    #[value(name = "5.10")]
    V5_10,
    #[value(name = "6.1")]
    V6_1,
    #[value(name = "6.12")]
    V6_12,
    /// From Debian 13's backports. On x86-64 it can preempt kernel programs
    #[value(name = "7.3")]
    V7_3,
}

#[derive(Args)]
pub struct Machine {
    /// The arm64 guest has a PMU that counts instructions exactly
    #[arg(long, default_value = "arm64")]
    pub arch: Arch,
    /// Debian's cloud kernel of this series
    #[arg(long, default_value = "6.12")]
    pub kernel: Kernel,
    /// The number of CPUs
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=8))]
    pub cpus: u8,
    /// The number of CPUs that the guest has room for, on x86-64
    #[arg(long, value_name = "N")]
    pub possible_cpus: Option<u8>,
    /// QEMU's CPU model [default: neoverse-n1 on arm64, a trimmed max on x86-64]
    #[arg(long, value_name = "QEMU_CPU")]
    pub cpu: Option<String>,
}

impl fmt::Display for Machine {
    /// The options of `cargo xtask vm` that boot this machine.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (arch, kernel) = (option_value(&self.arch), option_value(&self.kernel));
        write!(f, "--arch {arch} --kernel {kernel} --cpus {}", self.cpus)?;
        self.possible_cpus.iter().try_for_each(|count| write!(f, " --possible-cpus {count}"))?;
        self.cpu.iter().try_for_each(|cpu| write!(f, " --cpu {cpu}"))
    }
}
