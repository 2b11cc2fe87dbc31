//! Installs Valkey from conda-forge, or Debian's Redis under Valkey's names where there is no micromamba.

use std::os::unix::fs::symlink;
use std::path::PathBuf;

use anyhow::Result;

use super::apt::{self, Archive};
use super::{Missing, conda};
use crate::project::Project;
use crate::vm::Arch;

/// The folder of `valkey-server`, `valkey-cli` and `valkey-benchmark`.
pub fn install(project: &Project) -> Result<PathBuf> {
    match conda::install(project, "valkey-server", &[]) {
        Err(error) if error.is::<Missing>() => {
            eprintln!("Using Debian's Redis in place of Valkey, which needs micromamba");
            redis(project)
        }
        prefix => Ok(prefix?.join("bin")),
    }
}

fn redis(project: &Project) -> Result<PathBuf> {
    apt::install(project, &["libatomic1", "libjemalloc2", "liblzf1", "libssl3"])?;
    let root = project.cached("redis", |root| {
        // Installing the packages would start a service.
        Archive::open(project, Arch::HOST.debian_name())?.unpack(&["redis-server", "redis-tools"], root)?;
        for program in ["server", "cli", "benchmark"] {
            symlink(format!("redis-{program}"), root.join(format!("usr/bin/valkey-{program}")))?;
        }
        Ok(())
    })?;
    Ok(root.join("usr/bin"))
}
