//! The installed compiler, and what it lacks for other targets: `rust-src` and `bpf-linker`.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use xshell::{Cmd, cmd};

use super::{Missing, conda};
use crate::project::Project;

/// The newest that borrows rustc's LLVM, and so needs none on the system.
pub const BPF_LINKER_VERSION: &str = "0.10.3";

/// Where a sysroot keeps the standard library's source.
const LIBRARY: &str = "lib/rustlib/src/rust/library";

pub struct Rustc {
    pub release: String,
    pub host: String,
    pub sysroot: PathBuf,
}

impl Rustc {
    pub fn describe(project: &Project) -> Result<Self> {
        let version = cmd!(project.sh, "rustc -vV").read()?;
        let field = |label: &str| {
            let value = version.lines().find_map(|line| line.strip_prefix(label));
            value.map(str::to_owned).with_context(|| format!("`rustc -vV` printed no `{label}`"))
        };
        let sysroot = cmd!(project.sh, "rustc --print sysroot").read()?.into();
        Ok(Self { release: field("release: ")?, host: field("host: ")?, sysroot })
    }

    /// The folder of the tools and compiled standard library for `triple`, if those are installed.
    pub fn rustlib(&self, triple: &str) -> PathBuf {
        self.sysroot.join("lib/rustlib").join(triple)
    }

    /// A sysroot that holds `rust-src` and can build for the host: the compiler's own if possible.
    pub fn source_sysroot(&self, project: &Project) -> Result<PathBuf> {
        let has_source = |sysroot: &Path| sysroot.join(LIBRARY).exists();
        let package = format!("rust-src={}", self.release);
        if !has_source(&self.sysroot) && !conda::is_installed(project, &package) {
            // Whether this worked shows below, where a machine without rustup gets its turn.
            let _ = cmd!(project.sh, "rustup component add rust-src").ignore_stderr().run();
        }
        if has_source(&self.sysroot) {
            return Ok(self.sysroot.clone());
        }
        let sysroot = conda::install(project, &package, &["--no-deps"]).map_err(|error| {
            Missing(format!("rust-src is missing: `rustup component add rust-src` failed, and {}", error.root_cause()))
        })?;
        let host_rustlib = self.rustlib(&self.host);
        cmd!(project.sh, "ln --symbolic --force {host_rustlib} {sysroot}/lib/rustlib").quiet().run()?;
        Ok(sysroot)
    }
}

/// Adds the toolchain's `component` unless `cargo SUBCOMMAND` works already.
pub fn require_component(project: &Project, component: &str, subcommand: &str) -> Result<()> {
    let works = || project.cargo(subcommand).arg("--version").ignore_stdout().ignore_stderr().run().is_ok();
    let add = || cmd!(project.sh, "rustup component add {component}").ignore_stderr().run().is_ok();
    ensure!(
        works() || add() && works(),
        Missing(format!("{component} is missing, and `rustup component add {component}` failed: install it"))
    );
    Ok(())
}

/// Lets a stable cargo compile `crates` of the standard library from the source in `sysroot`.
pub fn build_std<'a>(cargo: Cmd<'a>, sysroot: &Path, crates: &str) -> Cmd<'a> {
    cargo
        .arg(format!("-Zbuild-std={crates}"))
        .env("RUSTC_BOOTSTRAP", "1")
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", sysroot.join(LIBRARY))
}

/// Compiles with exactly `flags`, whatever the user's environment and configuration say.
pub fn with_rustflags<'a>(cargo: Cmd<'a>, flags: &[&str]) -> Cmd<'a> {
    cargo.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
}

/// The folder that holds `bpf-linker`.
pub fn bpf_linker(project: &Project) -> Result<PathBuf> {
    let root = project.cached(&format!("bpf-linker-{BPF_LINKER_VERSION}"), |root| {
        let package = format!("bpf-linker@{BPF_LINKER_VERSION}");
        Ok(project.cargo("install").args(["--locked", &package, "--root"]).arg(root).run()?)
    })?;
    Ok(root.join("bin"))
}
