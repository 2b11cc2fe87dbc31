//! Runs a cargo build, and copies its executables to one temporary folder that can go on a PATH.

use std::fs::{self, Permissions};
use std::io::{self, BufRead, BufReader, IsTerminal as _, Write};
use std::os::unix::fs::PermissionsExt as _;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;

use anyhow::{Context as _, Result, ensure};
use serde_json::Value;
use xshell::{Cmd, TempDir};

use crate::project::Project;

/// Copies, because another build may replace the originals, and because a test's unprivileged
/// user may have no way into the checkout.
pub struct Programs(TempDir);

impl Programs {
    /// Runs `cargo build` on the binaries of the collector and the tests, and on any other targets
    /// that it already names. Each executable is named for its target.
    pub fn build(project: &Project, cargo_build: Cmd<'_>) -> Result<Self> {
        let binaries = ["--package", "slicestat", "--package", "slicestat-tests", "--bins"];
        let built = executables(cargo_build.args(binaries))?;
        let programs = Self(project.sh.create_temp_dir()?);
        fs::set_permissions(programs.folder(), Permissions::from_mode(0o755))?;
        for (name, executable) in built {
            project.sh.copy_file(executable, programs.path(&name))?;
        }
        Ok(programs)
    }

    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder().join(name)
    }
}

/// Runs a build of one executable, and gives its path.
pub fn executable(cargo_build: Cmd<'_>) -> Result<PathBuf> {
    Ok(executables(cargo_build)?.pop().context("cargo built no executable")?.1)
}

/// Runs the build, and gives the target's name and the path of each executable.
fn executables(cargo_build: Cmd<'_>) -> Result<Vec<(String, PathBuf)>> {
    let mut cargo = Command::from(cargo_build.arg("--message-format=json-render-diagnostics"));
    if !io::stderr().is_terminal() {
        cargo.arg("--color=never").stderr(Stdio::piped());
    }
    let mut cargo = cargo.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().context("cannot start cargo")?;
    let progress = cargo.stderr.take();
    let relay = thread::spawn(|| progress.map(|progress| relay_progress(BufReader::new(progress), io::stderr())));
    let output = cargo.wait_with_output()?;
    let unshown = relay.join().expect("relaying does not panic").transpose()?.unwrap_or_default();
    ensure!(output.status.success(), "the build failed\n{unshown}");
    let mut found = Vec::new();
    for line in str::from_utf8(&output.stdout)?.lines() {
        let message: Value = serde_json::from_str(line).context("cargo's output is not JSON")?;
        let (name, path) = (message["target"]["name"].as_str(), message["executable"].as_str());
        found.extend(name.zip(path).map(|(name, path)| (name.into(), path.into())));
    }
    Ok(found)
}

/// Passes cargo's messages on once they show that it has work to do, so that a script which runs a
/// program that is up to date finds only the program's errors. Gives the messages that it held back.
fn relay_progress(progress: impl BufRead, mut shown: impl Write) -> io::Result<String> {
    let (mut held, mut is_working) = (String::new(), false);
    for line in progress.split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        is_working |= matches!(line.split_whitespace().next(), Some("Updating" | "Downloading" | "Compiling"));
        held += &(line + "\n");
        if is_working {
            // The build goes on even if nobody reads this.
            let _ = shown.write_all(std::mem::take(&mut held).as_bytes());
        }
    }
    Ok(held)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn progress_is_shown_only_if_cargo_has_work_to_do() {
        let idle = "    Blocking waiting for file lock on package cache\n    Finished `release` profile\n";
        let working = idle.replace("    Finished", "   Compiling slicestat v0.1.0\n    Finished");
        for (progress, expected) in [(idle, ("", idle)), (&working, (&working, ""))] {
            let mut shown = Vec::new();
            let held = relay_progress(progress.as_bytes(), &mut shown).unwrap();
            assert_eq!((str::from_utf8(&shown).unwrap(), held.as_str()), expected);
        }
    }
}
