//! Release builds of `slicestat` and the benchmark, started as root from the user's folder.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt as _;
use std::process::Command;

use anyhow::{Context as _, Result};
use xshell::Cmd;

use crate::programs::{Programs, executable};
use crate::project::Project;
use crate::setup::BENCH_TOOLS;

/// Becomes `slicestat`, so that signals and the exit status are its own. Returns only on failure.
pub fn slicestat(project: &Project, args: &[OsString]) -> Result<()> {
    let build = project.cargo("build").args(["--release", "--package", "slicestat"]);
    let binary = executable(build)?;
    let mut command = in_users_folder(project.as_root(&[], binary).args(args))?;
    Err(command.exec()).with_context(|| format!("cannot start {command:?}"))
}

/// Gives the benchmark's exit status.
pub fn bench(project: &Project, args: &[OsString]) -> Result<u8> {
    let programs = Programs::build(project, project.cargo("build").arg("--release"))?;
    let path = BENCH_TOOLS.install(project, programs.folder())?;
    let tries = env::var_os("TRIES");
    let mut variables = vec![("PATH", path.as_os_str())];
    variables.extend(tries.as_deref().map(|tries| ("TRIES", tries)));
    let bench = project.as_root(&variables, programs.path("bench")).args(args);
    let status = in_users_folder(bench)?.status().context("cannot start the benchmark")?;
    Ok(status.code().with_context(|| format!("the benchmark ended by {status}"))?.try_into()?)
}

fn in_users_folder(command: Cmd<'_>) -> Result<Command> {
    let mut command = Command::from(command);
    command.current_dir(env::current_dir()?);
    Ok(command)
}
