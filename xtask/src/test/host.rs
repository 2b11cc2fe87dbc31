//! Runs the `host` tests as root on this machine's kernel.

use std::ffi::OsStr;

use anyhow::{Result, ensure};
use xshell::cmd;

use super::{NotRun, list};
use crate::programs::Programs;
use crate::project::Project;
use crate::setup::HOST_TEST_TOOLS;

/// The tests here are marked as ignored, so that they never pass without having run.
const NEEDS_PMU: &str = "with_pmu::";

pub fn run(project: &Project, filter: &str, not_run: &mut NotRun) -> Result<()> {
    let build = project.cargo("build").args(["--examples", "--test", "host"]);
    let programs = Programs::build(project, build)?;
    let path = HOST_TEST_TOOLS.install(project, programs.folder())?;
    let path = crate::setup::metrics_stack::install(project, &path)?;
    let binary = programs.path("host");

    let mut selected = list(cmd!(project.sh, "{binary} {filter}").into())?;
    ensure!(!selected.is_empty(), "no host test has `{filter}` in its name");
    let _inside = project.sh.push_dir("tests");
    let tests = || project.as_root(&[("PATH", &path)], &binary).arg("--test-threads=1");
    tests().arg(filter).run()?;

    selected.retain(|name| name.starts_with(NEEDS_PMU));
    if selected.is_empty() {
        return Ok(());
    }
    if has_pmu(project, &path)? {
        tests().args(["--ignored", "--exact"]).args(selected).run()?;
    } else {
        // No tool can make up for hardware, so this is allowed in CI too.
        not_run.add(selected.iter().map(|name| format!("host: {name}")), "this host has no PMU");
    }
    Ok(())
}

/// Whether `perf` can count instructions. Where it cannot, it prints words for the count.
fn has_pmu(project: &Project, path: &OsStr) -> Result<bool> {
    let perf = project.as_root(&[("PATH", path)], "perf");
    let report = perf.args(["stat", "-x,", "-e", "instructions", "true"]).read_stderr()?;
    let mut counts = report.lines().filter_map(|line| line.split(',').next()?.parse::<u64>().ok());
    Ok(counts.any(|count| count > 0))
}
