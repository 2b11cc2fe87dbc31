//! Installs the Kubernetes API server and its store. Debian 12 has no API server, so there is no fallback.

use std::env;
use std::ffi::{OsStr, OsString};

use anyhow::Result;

use super::conda;
use crate::project::Project;

/// Gives `path` with `kube-apiserver` and `etcd` on it.
pub fn install(project: &Project, path: &OsStr) -> Result<OsString> {
    let mut folders = Vec::new();
    for package in ["kubernetes-server=1.34", "etcd"] {
        folders.push(conda::install(project, package, &[])?.join("bin"));
    }
    let mut path = env::split_paths(path);
    // Our own programs stay first.
    Ok(env::join_paths(path.next().into_iter().chain(folders).chain(path))?)
}
