//! Builds the committed eBPF object and its stamp, and checks that they match the source.
//!
//! One toolchain gives the same bytes in any folder. Another gives other bytes, so the stamp
//! records the toolchain and the checksums of the source and the object for its users to check.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context as _, Result, bail, ensure};
use xshell::{Cmd, cmd};

use crate::project::{Project, path_with};
use crate::setup::Missing;
use crate::setup::rust::{self, BPF_LINKER_VERSION, Rustc};
use crate::shared_target::SharedTarget;

const OBJECT: &str = "collector/src/bpf/slicestat.bpf.o";
const STAMP: &str = "collector/src/bpf/slicestat.bpf.stamp";
const SOURCE_FOLDERS: [&str; 2] = ["collector-common", "collector-ebpf"];
const PACKAGE: &str = "slicestat-ebpf";
const PROFILE: &str = "ebpf";
const TRIPLE: &str = "bpfel-unknown-none";
/// aya insists on an architecture, but the programs use nothing that depends on it.
const RUSTFLAGS: [&str; 2] = ["--cfg=bpf_target_arch=\"x86_64\"", "-Clink-arg=--btf"];

/// Rewrites the object and its stamp.
pub fn build(project: &Project) -> Result<()> {
    let rustc = Rustc::describe(project)?;
    let object = compile(project, &rustc)?;
    // Writing the same bytes again would make cargo rebuild the collector.
    if !fs::read(project.root.join(OBJECT)).is_ok_and(|old| old == object) {
        project.sh.write_file(OBJECT, &object)?;
    }
    project.sh.write_file(STAMP, toolchain(&rustc) + &checksums(project)?)?;
    eprintln!("{OBJECT}: {} bytes", object.len());
    Ok(())
}

/// Fails unless the stamp has the checksums of today's source and object.
pub fn check_stamp(project: &Project) -> Result<()> {
    let stamp = project.sh.read_file(STAMP).with_context(stale)?;
    ensure!(stamp.ends_with(&checksums(project).with_context(stale)?), stale());
    println!("The object and its source match their checksums.");
    Ok(())
}

/// Fails unless a rebuild gives the same bytes. That takes the toolchain in the stamp.
pub fn check_bytes(project: &Project) -> Result<()> {
    let (stamp, rustc) = (project.sh.read_file(STAMP)?, Rustc::describe(project)?);
    if !stamp.starts_with(&toolchain(&rustc)) {
        let built_with = stamp.lines().next().with_context(stale)?;
        bail!(Missing(format!(
            "the object is from another {built_with}. Use that one, or run `cargo xtask build-ebpf`"
        )));
    }
    ensure!(compile(project, &rustc)? == project.sh.read_binary_file(OBJECT)?, stale());
    println!("The object equals a rebuild, byte for byte.");
    Ok(())
}

fn stale() -> String {
    format!("{OBJECT} does not match its source: run `cargo xtask build-ebpf`")
}

pub fn clippy(project: &Project) -> Result<()> {
    rust::require_component(project, "clippy", "clippy")?;
    let target = SharedTarget::claim(project, PROFILE, TRIPLE)?;
    let clippy = for_bpf(project, &Rustc::describe(project)?, target.cargo("clippy"))?;
    Ok(clippy.args(["--", "-D", "warnings"]).run()?)
}

fn compile(project: &Project, rustc: &Rustc) -> Result<Vec<u8>> {
    let target = SharedTarget::claim(project, PROFILE, TRIPLE)?;
    let build = for_bpf(project, rustc, target.cargo("build"))?;
    build.env("PATH", path_with([rust::bpf_linker(project)?])?).run()?;

    // The linker derives BTF from DWARF, which is of no use after that.
    let objcopy = rustc.rustlib(&rustc.host).join("bin/rust-objcopy");
    let linked = target.folder.join(TRIPLE).join(PROFILE).join(PACKAGE);
    let stripped = linked.with_extension("o");
    cmd!(project.sh, "{objcopy} --strip-debug {linked} {stripped}")
        .quiet()
        .env("LD_LIBRARY_PATH", rustc.sysroot.join("lib"))
        .run()?;
    Ok(project.sh.read_binary_file(stripped)?)
}

fn for_bpf<'a>(project: &Project, rustc: &Rustc, cargo: Cmd<'a>) -> Result<Cmd<'a>> {
    let sysroot = rustc.source_sysroot(project)?;
    // Cargo hashes the standard library's path into symbol names, unless it lies within the sysroot:
    // the target's for its crates, and the host's for their build scripts.
    let sysroot_flag = format!("--sysroot={}", sysroot.display());
    let cargo = rust::with_rustflags(cargo, &[&RUSTFLAGS[..], &[&sysroot_flag]].concat());
    Ok(rust::build_std(cargo, &sysroot, "core")
        .args(["--package", PACKAGE, "--features", "kernel"])
        .args(["-Zhost-config", "-Ztarget-applies-to-host"])
        .args(["--config", &format!("host.rustflags=[{sysroot_flag:?}]")])
        .args(["-Ztrim-paths", "--config", &format!("profile.{PROFILE}.trim-paths='all'")])
        .env("CARGO_INCREMENTAL", "0"))
}

/// The stamp's first line.
fn toolchain(Rustc { release, host, .. }: &Rustc) -> String {
    format!("toolchain: rustc {release} on {host}, bpf-linker {BPF_LINKER_VERSION}\n")
}

/// The rest of the stamp.
fn checksums(project: &Project) -> Result<String> {
    let sh = &project.sh;
    let sha256 = |bytes: &[u8]| -> Result<String> {
        Ok(cmd!(sh, "sha256sum").stdin(bytes).read()?.trim_end_matches([' ', '-']).to_owned())
    };
    let files = cmd!(sh, "find {SOURCE_FOLDERS...} -name [!.]*.rs -o -name Cargo.toml").read()?;
    let files: BTreeSet<_> = files.lines().collect();
    let mut source = cmd!(sh, "sha256sum {files...}").read()?;
    source.extend(RUSTFLAGS);
    source.extend(dependencies(project)?);
    let object = sh.read_binary_file(OBJECT)?;
    Ok(format!("source: {}\nobject: {}\n", sha256(source.as_bytes())?, sha256(&object)?))
}

/// The name and version of each crate that is linked in.
fn dependencies(project: &Project) -> Result<BTreeSet<String>> {
    let tree = project
        .cargo("tree")
        .args(["--package", PACKAGE, "--target", TRIPLE])
        .args(["--edges", "normal,no-proc-macro", "--prefix", "none", "--color", "never"])
        .read()?;
    Ok(tree.lines().map(|line| line.split(' ').take(2).collect()).collect())
}
