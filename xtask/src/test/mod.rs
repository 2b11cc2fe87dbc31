//! Every check and test, in stages that can also run alone.

mod checks;
mod guest;
mod host;
mod install;
mod not_run;
mod packages;

use std::env;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context as _, Result, ensure};
use clap::ValueEnum;

use self::not_run::NotRun;
use crate::option_value;
use crate::project::Project;

#[derive(Clone, Copy, ValueEnum)]
pub enum Stage {
    /// Formatting, lints, and that the eBPF object matches its source
    Checks,
    /// Unit and documentation tests
    Unit,
    /// End-to-end tests on this machine's kernel, as root
    Host,
    /// End-to-end tests in the VMs
    Guest,
    /// The .deb, the container image and the Kubernetes manifests, as root
    Packages,
    /// That `cargo install` of the last commit works with stable Rust alone
    Install,
}

/// Runs one stage or all, and then names what could not run. `filter` is a part of the names of the tests to run.
pub fn run(project: &Project, only: Option<Stage>, filter: &str) -> Result<()> {
    let mut not_run = NotRun::new(env::var_os("CI").is_some_and(|value| value == "true"));
    let stages = only.as_ref().map_or(Stage::value_variants(), std::slice::from_ref);
    let outcome = stages.iter().try_for_each(|stage| run_stage(project, *stage, filter, &mut not_run));
    print!("{not_run}");
    outcome
}

fn run_stage(project: &Project, stage: Stage, filter: &str, not_run: &mut NotRun) -> Result<()> {
    let (name, start, not_run_before) = (option_value(&stage), Instant::now(), not_run.count());
    println!("== {name}");
    match stage {
        Stage::Checks => checks::run(project, not_run),
        Stage::Unit => unit(project, filter),
        Stage::Host => host::run(project, filter, not_run),
        Stage::Guest => guest::run(project, filter, not_run),
        Stage::Packages => packages::run(project, filter, not_run),
        Stage::Install => install::run(project),
    }
    .with_context(|| format!("`cargo xtask test {name}` failed"))?;
    let seconds = start.elapsed().as_secs();
    match not_run.count() - not_run_before {
        0 => println!("== {name} passed in {seconds} s"),
        count => println!("== {name} ended in {seconds} s: nothing failed, and {count} did not run"),
    }
    Ok(())
}

fn unit(project: &Project, filter: &str) -> Result<()> {
    // Apart, they have the dependencies that `host` and xtask itself have. Together, those would be built again.
    for selection in [&["-pslicestat", "-pslicestat-common"][..], &["-pxtask"]] {
        project.cargo("test").args(selection).args(["--", "--quiet", filter]).run()?;
    }
    Ok(())
}

/// The names of the tests that a test `binary` would run with the arguments that it has.
fn list(mut binary: Command) -> Result<Vec<String>> {
    let output = binary.args(["--list", "--format=terse"]).output()?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{binary:?} failed: {errors}");
    let names = str::from_utf8(&output.stdout)?.lines().filter_map(|l| l.strip_suffix(": test"));
    Ok(names.map(str::to_owned).collect())
}
