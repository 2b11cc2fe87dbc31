//! Checks formatting, lints, and that the eBPF object matches its source.

use anyhow::Result;

use super::NotRun;
use crate::ebpf;
use crate::project::Project;
use crate::setup::rust::require_component;

type Check = fn(&Project) -> Result<()>;

const CHECKS: [(&str, Check); 6] = [
    ("rustfmt", rustfmt),
    ("cargo check", |project| Ok(project.cargo("check").args(["--locked", "--workspace"]).run()?)),
    ("clippy", clippy),
    ("clippy for BPF", ebpf::clippy),
    ("the eBPF object's checksums", ebpf::check_stamp),
    ("the eBPF object against a rebuild", ebpf::check_bytes),
];

pub fn run(project: &Project, not_run: &mut NotRun) -> Result<()> {
    for (name, check) in CHECKS {
        check(project).or_else(|error| not_run.excuse([format!("checks: {name}")], error))?;
    }
    Ok(())
}

fn rustfmt(project: &Project) -> Result<()> {
    require_component(project, "rustfmt", "fmt")?;
    Ok(project.cargo("fmt").args(["--all", "--check"]).run()?)
}

fn clippy(project: &Project) -> Result<()> {
    require_component(project, "clippy", "clippy")?;
    for selection in [["--workspace", "--all-targets"], ["-pslicestat", "--no-default-features"]] {
        project.cargo("clippy").args(selection).args(["--", "-D", "warnings"]).run()?;
    }
    Ok(())
}
