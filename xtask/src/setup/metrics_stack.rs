//! Installs Prometheus and OpenTelemetry's reference decoder for the tests of `serve`.

use std::ffi::{OsStr, OsString};

use anyhow::Result;
use xshell::cmd;

use super::apt::{self, Archive};
use crate::project::Project;
use crate::vm::Arch;

/// Gives `path` with `prometheus`, `promtool` and `python-otlp` on it.
pub fn install(project: &Project, path: &OsStr) -> Result<OsString> {
    apt::install(project, &["openssl", "python3-venv"])?;
    // Installing the package would start a service.
    let prometheus = project
        .cached("prometheus", |root| Archive::open(project, Arch::HOST.debian_name())?.unpack(&["prometheus"], root))?;
    let venv = project.cached("opentelemetry-proto", |venv| {
        cmd!(project.sh, "/usr/bin/python3 -m venv {venv}").quiet().run()?;
        cmd!(project.sh, "{venv}/bin/pip install --quiet opentelemetry-proto~=1.45").quiet().run()?;
        Ok(std::os::unix::fs::symlink("python3", venv.join("bin/python-otlp"))?)
    })?;
    // The venv goes last, so that it hides no other Python.
    let folders = [prometheus.join("usr/bin")].into_iter().chain(std::env::split_paths(path)).chain([venv.join("bin")]);
    Ok(std::env::join_paths(folders)?)
}
