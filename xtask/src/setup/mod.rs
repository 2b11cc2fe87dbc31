//! Installs what is missing, and says nothing when nothing is.

pub mod apt;
mod conda;
pub mod kubernetes;
pub mod metrics_stack;
mod postgres;
pub mod rust;
mod valkey;

use std::ffi::OsString;
use std::fmt::{self, Display};
use std::path::Path;

use anyhow::Result;

use crate::project::{Project, path_with};

/// The error for a tool that cannot be installed here. Its text names the tool and the fix.
#[derive(Debug)]
pub struct Missing(pub String);

impl Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Missing {}

/// Other people's programs that one of ours runs.
pub struct Tools {
    debian: &'static [&'static str],
    /// Whether it needs Valkey and PostgreSQL.
    servers: bool,
}

pub const HOST_TEST_TOOLS: Tools = Tools {
    debian: &[
        "chromium",
        "default-jdk-headless",
        "g++",
        "golang-go",
        "libbpf-tools",
        "linux-perf",
        "lld",
        "make",
        "nodejs",
        "python3",
        "systemtap-sdt-dev",
        "tmux",
        "valgrind",
    ],
    servers: true,
};

pub const PACKAGE_TEST_TOOLS: Tools =
    Tools { debian: &["curl", "man-db", "openssl", "podman", "runc", "systemd"], servers: false };

pub const BENCH_TOOLS: Tools = Tools {
    debian: &[
        "default-jdk-headless",
        "gcc",
        "hyperfine",
        "libbpf-tools",
        "linux-perf",
        "make",
        "stress-ng",
        "time",
        "tmux",
    ],
    servers: true,
};

impl Tools {
    /// Installs the tools, and gives a PATH that finds the programs in `first` and then them.
    pub fn install(&self, project: &Project, first: &Path) -> Result<OsString> {
        apt::install(project, self.debian)?;
        let mut folders = vec![first.to_owned()];
        if self.servers {
            folders.extend([valkey::install(project)?, postgres::install(project)?]);
        }
        // Debian's builds, such as its Python with USDT probes, come before the user's own.
        folders.extend(["/usr/sbin".into(), "/usr/bin".into()]);
        path_with(folders)
    }
}
