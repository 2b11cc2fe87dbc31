//! Commands that start QEMU: the user's own, or else Debian's, unpacked in the cache.
//!
//! It is never installed, because apt would remove a `qemu-utils` of another version to do so.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::Result;

use super::{Arch, Machine};
use crate::project::{Project, is_on_path};
use crate::setup::apt::Archive;

const PACKAGES: [&str; 3] = ["qemu-system-arm", "qemu-system-x86", "qemu-user"];
/// QEMU is slow at copying memory byte by byte, and at walking five levels of page tables.
const X86_CPU: &str = "max,-erms,-fsrm,-la57";

/// Emulates `machine`, with no devices yet.
pub fn system(project: &Project, machine: &Machine) -> Result<Command> {
    let mut qemu = command(project, &format!("qemu-system-{}", machine.arch.gnu_name()))?;
    let (board, default_cpu) = match machine.arch {
        // Without -icount the PMU has no instruction event. With it, one takes a nanosecond.
        Arch::Arm64 => ("-machine virt -icount shift=0,sleep=off", "neoverse-n1"),
        // QEMU takes the first that it can open. With a thread for each CPU, the guest can crash on
        // a stale breakpoint while its kernel patches a tracepoint.
        Arch::X86_64 if has_x86_virtualisation() => ("-accel kvm -accel tcg,thread=single", X86_CPU),
        Arch::X86_64 => ("-accel tcg,thread=single", X86_CPU),
    };
    qemu.args(board.split(' '))
        .args(["-cpu", machine.cpu.as_deref().unwrap_or(default_cpu)])
        .args([
            "-smp",
            &format!("{},maxcpus={}", machine.cpus, machine.possible_cpus.unwrap_or(machine.cpus)),
            "-m",
            "1024",
        ])
        .args(["-nodefaults", "-display", "none", "-no-reboot"]);
    Ok(qemu)
}

/// Some cloud machines have a /dev/kvm without the CPU's support, and a stock kernel hangs on it.
fn has_x86_virtualisation() -> bool {
    let cpuinfo = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    cpuinfo.split_whitespace().any(|flag| flag == "vmx" || flag == "svm")
}

/// Runs a static `program` for `arch` on the host's kernel.
pub fn user(project: &Project, arch: Arch, program: &Path) -> Result<Command> {
    let mut qemu = command(project, &format!("qemu-{}", arch.gnu_name()))?;
    qemu.arg(program);
    Ok(qemu)
}

fn command(project: &Project, program: &str) -> Result<Command> {
    if is_on_path(program) {
        return Ok(Command::new(program));
    }
    let root = project.cached("qemu", |root| {
        Archive::open(project, Arch::HOST.debian_name())?.unpack_with_dependencies(&PACKAGES, root)
    })?;
    let libraries = format!("lib/{}-linux-gnu", Arch::HOST.gnu_name());
    let (lib, usr_lib) = (root.join(&libraries), root.join("usr").join(&libraries));
    let mut qemu = Command::new(root.join("usr/bin").join(program));
    qemu.env("LD_LIBRARY_PATH", env::join_paths([&lib, &usr_lib])?);
    qemu.env("QEMU_MODULE_DIR", usr_lib.join("qemu"));
    if program.starts_with("qemu-system") {
        for firmware in ["usr/share/qemu", "usr/share/seabios"] {
            qemu.arg("-L").arg(root.join(firmware));
        }
    }
    Ok(qemu)
}
