//! The options that choose whose work is measured.

use std::path::PathBuf;

use crate::collect::Scope;
use crate::error::{Result, refuse};
use crate::host::cgroups::pod_cgroup;

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Scope (default: the host)")]
pub struct ScopeArgs {
    /// These processes, and the children that they have from now on
    #[arg(short, long = "pid", value_name = "PID,...", value_delimiter = ',', group = "scope")]
    pub pids: Vec<u32>,
    /// With -p: also the descendants that exist already
    #[arg(long, conflicts_with_all = ["cgroup", "pod"])]
    pub children: bool,
    /// A cgroup of the v2 tree and its descendants, with or without the mount point
    #[arg(long, value_name = "PATH", group = "scope")]
    pub cgroup: Option<PathBuf>,
    /// A Kubernetes pod on this node
    #[arg(long, value_name = "NAMESPACE/NAME", group = "scope")]
    pub pod: Option<String>,
}

impl ScopeArgs {
    pub fn scope(&self) -> Result<Scope> {
        Ok(match (&self.cgroup, &self.pod) {
            (Some(path), _) => Scope::Cgroup(path.clone()),
            (_, Some(pod)) => Scope::Cgroup(pod_cgroup(pod)?),
            _ if self.pids.is_empty() && self.children => {
                refuse!(
                    "--children adds the descendants of the processes that -p chooses; give -p PID, or leave it out"
                )
            }
            _ if self.pids.is_empty() => Scope::Host,
            _ if self.children => Scope::PidsAndDescendants(self.pids.clone()),
            _ => Scope::Pids(self.pids.clone()),
        })
    }
}
