//! Installs each conda-forge package into its own prefix in the cache.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use xshell::cmd;

use super::Missing;
use crate::project::{Project, is_on_path};

/// The prefix of `package`, which is `NAME` or `NAME=VERSION`. `options` are micromamba's.
pub fn install(project: &Project, package: &str, options: &[&str]) -> Result<PathBuf> {
    ensure!(
        is_installed(project, package) || is_on_path("micromamba"),
        Missing(format!("{package} comes from conda-forge: install micromamba"))
    );
    project.cached(&entry(package), |prefix| {
        cmd!(project.sh, "micromamba create --yes --quiet --prefix {prefix} {options...}")
            .args(["--override-channels", "--channel", "conda-forge", package])
            .env("MAMBA_ROOT_PREFIX", project.cache.join("micromamba"))
            .quiet()
            .ignore_stdout()
            .run()?;
        Ok(())
    })
}

pub fn is_installed(project: &Project, package: &str) -> bool {
    project.is_cached(&entry(package))
}

/// Has no `=`, because `env` would take a program under such a folder for a variable.
fn entry(package: &str) -> String {
    format!("conda-{}", package.replace('=', "-"))
}
