//! Collects our licences and those of everything linked into a static binary, with their texts.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context as _, Result};
use serde_json::Value;

use crate::project::Project;

const LICENSE: &str = env!("CARGO_PKG_LICENSE");
/// Every Debian system has it.
const LGPL: &str = "/usr/share/common-licenses/LGPL-2.1";

pub fn text(project: &Project) -> Result<String> {
    let tree = project.cargo("tree").args(["--package=slicestat", "--edges=normal,no-proc-macro", "--prefix=none"]);
    let tree = tree.args(["--no-dedupe", "--format={p}: {l}"]).read()?;
    let crates: BTreeSet<_> = tree.lines().filter(|line| !line.starts_with("slicestat")).collect();
    let mut text = format!(
        "slicestat is under {LICENSE}. It is linked statically with the GNU C Library (LGPL-2.1-or-later),\n\
         the Rust standard library (MIT OR Apache-2.0) and these crates:\n\n{}\n",
        Vec::from_iter(crates.iter().copied()).join("\n"),
    );
    let mut append = |owners: &str, licence: &str| text.push_str(&format!("\n==== {owners}\n\n{licence}\n"));
    for (owner, file) in [("slicestat", "LICENSE-MIT"), ("slicestat", "LICENSE-APACHE"), ("The GNU C Library", LGPL)] {
        append(owner, &project.sh.read_file(file)?);
    }
    for (licence, owners) in owners_by_licence(project, &crates)? {
        append(&Vec::from_iter(owners).join(", "), &licence);
    }
    Ok(text)
}

/// Each text that comes with any of `crates`, which are lines of `cargo tree`, and their names.
fn owners_by_licence(project: &Project, crates: &BTreeSet<&str>) -> Result<BTreeMap<String, BTreeSet<String>>> {
    let host = format!("--filter-platform={}-unknown-linux-gnu", std::env::consts::ARCH);
    let metadata = project.cargo("metadata").args(["--locked", "--format-version=1", &host]).read()?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let mut owners = BTreeMap::<_, BTreeSet<_>>::new();
    for package in metadata["packages"].as_array().context("cargo lists no packages")? {
        let [name, version, manifest] =
            ["name", "version", "manifest_path"].map(|key| package[key].as_str().unwrap_or_default());
        let line_start = format!("{name} v{version}:");
        if !crates.iter().any(|line| line.starts_with(&line_start)) {
            continue;
        }
        for file in project.sh.read_dir(Path::new(manifest).with_file_name(""))? {
            if is_notice(&file) && file.is_file() {
                let licence = String::from_utf8_lossy(&project.sh.read_binary_file(&file)?).trim_end().to_owned();
                owners.entry(licence).or_default().insert(name.to_owned());
            }
        }
    }
    Ok(owners)
}

fn is_notice(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy().to_ascii_uppercase();
    ["LICENSE", "LICENCE", "UNLICENSE", "COPYING", "COPYRIGHT", "NOTICE"].iter().any(|start| name.starts_with(start))
}
