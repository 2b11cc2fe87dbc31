//! Installs Prometheus, and the reference decoders of OpenTelemetry and Perfetto.

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::symlink;

use anyhow::Result;
use xshell::cmd;

use super::apt::{self, Archive};
use crate::project::Project;
use crate::vm::Arch;

/// Gives `path` with `prometheus` and `promtool` of version 2, `prometheus3`, `promtool3`, `python-otlp` and
/// `python-perfetto` on it.
pub fn install(project: &Project, path: &OsStr) -> Result<OsString> {
    apt::install(project, &["iproute2", "openssl", "python3-venv"])?;
    // Installing the package would start a service.
    let prometheus = project
        .cached("prometheus", |root| Archive::open(project, Arch::HOST.debian_name())?.unpack(&["prometheus"], root))?;
    // Debian 14 is the first with Prometheus 3. Its programs need only a C library as old as Debian 12's.
    let prometheus3 = project.cached("prometheus-3", |root| {
        let programs = ["prometheus", "promtool"];
        Archive::open(project, Arch::HOST.debian_name())?.switch_to("forky")?.unpack(&programs, root)?;
        Ok(programs.iter().try_for_each(|name| symlink(format!("usr/bin/{name}"), root.join(format!("{name}3"))))?)
    })?;
    // The name says what it holds, so that a cached one with less is not taken for it.
    let venv = project.cached("opentelemetry-proto-and-perfetto", |venv| {
        cmd!(project.sh, "/usr/bin/python3 -m venv {venv}").quiet().run()?;
        cmd!(project.sh, "{venv}/bin/pip install --quiet opentelemetry-proto~=1.45 perfetto~=0.59").quiet().run()?;
        Ok(["otlp", "perfetto"].iter().try_for_each(|it| symlink("python3", venv.join(format!("bin/python-{it}"))))?)
    })?;
    // The venv goes last, so that it hides no other Python.
    let folders = [prometheus.join("usr/bin"), prometheus3]
        .into_iter()
        .chain(std::env::split_paths(path))
        .chain([venv.join("bin")]);
    Ok(std::env::join_paths(folders)?)
}
