//! Builds the static binaries, Debian packages and container images.

mod copyright;
mod deb;
mod image;

use std::path::Path;

use anyhow::Result;
use clap::ValueEnum as _;
use xshell::cmd;

use crate::programs::executable;
use crate::project::Project;
use crate::vm::{Arch, cross};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What the packages of one architecture are made from.
pub struct Parts<'a> {
    pub arch: Arch,
    /// A static `slicestat`.
    pub binary: &'a Path,
    /// The example of that name, built for this machine.
    pub manual: &'a Path,
}

/// Fills `target/dist`, for one architecture or all.
pub fn run(project: &Project, only: Option<Arch>) -> Result<()> {
    let manual =
        executable(project.cargo("build").args(["--locked", "--package", "slicestat", "--example", "manual"]))?;
    let (sh, output) = (&project.sh, project.root.join("target/dist"));
    sh.remove_path(&output)?;
    for &arch in only.as_ref().map_or(Arch::value_variants(), std::slice::from_ref) {
        let (cargo, _target) = cross::static_build(project, arch, "dist")?;
        let binary = executable(cargo.args(["--locked", "--package", "slicestat"]))?;
        package(project, &Parts { arch, binary: &binary, manual: &manual }, &output)?;
    }
    let _inside = sh.push_dir(&output);
    let files = sh.read_dir(".")?;
    let sums = cmd!(sh, "sha256sum").args(files.iter().filter_map(|file| file.file_name())).read()?;
    sh.write_file("SHA256SUMS", sums + "\n")?;
    files.iter().for_each(|file| println!("{}", file.components().as_path().display()));
    Ok(())
}

/// Writes the binary, its .deb and its image to `output`, with the notices that go with them.
pub fn package(project: &Project, parts: &Parts, output: &Path) -> Result<()> {
    let (sh, arch) = (&project.sh, parts.arch.debian_name());
    let notices = sh.create_dir(output)?.join("copyright");
    sh.write_file(&notices, copyright::text(project)?)?;
    sh.copy_file(parts.binary, output.join(format!("slicestat-linux-{arch}")))?;
    deb::write(project, parts, &notices, &output.join(format!("slicestat_{VERSION}_{arch}.deb")))?;
    image::write(project, parts, &notices, &output.join(format!("slicestat-{VERSION}-{arch}.image.tar")))
}

/// The time of the last commit, so that the same binary always gives the same packages.
fn epoch_s(project: &Project) -> String {
    cmd!(project.sh, "git log -1 --format=%ct").ignore_stderr().read().unwrap_or("0".into())
}

/// Copies `from` to `to` under `root`, whose folders it makes.
fn place(project: &Project, from: impl AsRef<Path>, root: &Path, to: &str, mode: &str) -> Result<()> {
    let from = from.as_ref();
    Ok(cmd!(project.sh, "install -D --mode={mode} {from} {root}/{to}").quiet().run()?)
}
