//! End-to-end tests of what `cargo xtask dist` makes and of `deploy`. They need root and the packages
//! in the folder `DIST`: run them with `cargo xtask test`.

mod deb;
mod image;
mod manifests;
mod with_api_server;

use std::path::PathBuf;
use std::process::Command;

use slicestat_tests::command;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const ARCH: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

fn dist(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("DIST").expect("use `cargo xtask test`")).join(name)
}

/// What a command printed. It must succeed.
#[track_caller]
fn stdout(command: &mut Command) -> String {
    let ended = slicestat_tests::outcome(command);
    assert_eq!(ended.status, 0, "{command:?}: {ended:?}");
    ended.stdout
}

/// The items of the line `KEY: [A, B]` of a manifest.
fn listed(manifest: &str, key: &str) -> Vec<String> {
    let text = std::fs::read_to_string(format!("../deploy/{manifest}")).unwrap();
    let list = text.lines().find_map(|line| line.trim().strip_prefix(key)?.strip_prefix(": [")?.strip_suffix(']'));
    list.unwrap().split(", ").map(Into::into).collect()
}
