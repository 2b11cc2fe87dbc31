//! Installs what is missing, and says nothing when nothing is.

pub mod apt;
mod conda;
pub mod metrics_stack;
pub mod rust;

use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;

use crate::project::{Project, path_with};

/// Other people's programs that one of ours runs.
pub struct Tools {
    debian: &'static [&'static str],
    /// `NAME` or `NAME=VERSION`
    conda_forge: &'static [&'static str],
}

pub const HOST_TEST_TOOLS: Tools = Tools {
    debian: &[
        "chromium",
        "default-jdk-headless",
        "g++",
        "golang-go",
        "linux-perf",
        "nodejs",
        "python3",
        "systemtap-sdt-dev",
        "tmux",
    ],
    conda_forge: &["valkey-server"],
};

pub const PACKAGE_TEST_TOOLS: Tools = Tools {
    debian: &["curl", "man-db", "openssl", "podman", "runc", "systemd"],
    conda_forge: &["etcd", "kubernetes-server=1.34"],
};

pub const BENCH_TOOLS: Tools =
    Tools { debian: &["libbpf-tools", "linux-perf", "stress-ng", "time", "tmux"], conda_forge: &["valkey-server"] };

impl Tools {
    /// Installs the tools, and gives a PATH that finds the programs in `first` and then them.
    pub fn install(&self, project: &Project, first: &Path) -> Result<OsString> {
        apt::install(project, self.debian)?;
        let mut folders = vec![first.to_owned()];
        for package in self.conda_forge {
            folders.push(conda::install(project, package, &[])?.join("bin"));
        }
        // Debian's builds, such as its Python with USDT probes, come before the user's own.
        folders.extend(["/usr/sbin".into(), "/usr/bin".into()]);
        path_with(folders)
    }
}
