//! Packages a static build as `dist` does, and runs the `packages` tests on the result, as root.

use anyhow::{Result, ensure};
use xshell::cmd;

use super::{NotRun, list};
use crate::dist::{self, Parts};
use crate::project::Project;
use crate::setup::{PACKAGE_TEST_TOOLS, kubernetes};
use crate::vm::{Arch, cross};

const NEEDS_API_SERVER: &str = "with_api_server::";

pub fn run(project: &Project, filter: &str, not_run: &mut NotRun) -> Result<()> {
    // The guests have had this build, and a fully optimised one would take minutes.
    let programs = cross::build(project, Arch::HOST, &["--examples", "--test", "packages"])?;
    let [binary, manual, tests] = ["slicestat", "manual", "packages"].map(|name| programs.path(name));
    let mut selected = list(cmd!(project.sh, "{tests} {filter}").into())?;
    ensure!(!selected.is_empty(), "no package test has `{filter}` in its name");

    let mut path = PACKAGE_TEST_TOOLS.install(project, programs.folder())?;
    let needs_api_server = |name: &String| name.starts_with(NEEDS_API_SERVER);
    if selected.iter().any(needs_api_server) {
        match kubernetes::install(project, &path) {
            Ok(longer) => path = longer,
            Err(error) => {
                let left_out = selected.extract_if(.., |name| needs_api_server(name));
                not_run.excuse(left_out.map(|name| format!("packages: {name}")), error)?;
            }
        }
    }
    if selected.is_empty() {
        return Ok(());
    }

    let output = project.sh.create_temp_dir()?;
    dist::package(project, &Parts { arch: Arch::HOST, binary: &binary, manual: &manual }, output.path())?;
    let _inside = project.sh.push_dir("tests");
    let variables = [("PATH", path.as_os_str()), ("DIST", output.path().as_os_str())];
    Ok(project.as_root(&variables, tests).args(["--test-threads=1", "--exact"]).args(selected).run()?)
}
