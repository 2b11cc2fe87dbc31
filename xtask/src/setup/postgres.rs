//! Unpacks Debian's PostgreSQL into the cache. Installing its packages would create a cluster and start it.

use std::path::PathBuf;

use anyhow::Result;

use super::apt::{self, Archive};
use crate::project::Project;
use crate::vm::Arch;

/// What the server and its clients link to.
const LIBRARIES: [&str; 7] = ["libicu72", "libpam0g", "libpq5", "libreadline8", "libsystemd0", "libxml2", "tzdata"];

/// The folder of `postgres`, `initdb`, `psql` and `pgbench`.
pub fn install(project: &Project) -> Result<PathBuf> {
    apt::install(project, &LIBRARIES)?;
    let root = project.cached("postgresql-15", |root| {
        Archive::open(project, Arch::HOST.debian_name())?.unpack(&["postgresql-15", "postgresql-client-15"], root)
    })?;
    Ok(root.join("usr/lib/postgresql/15/bin"))
}
