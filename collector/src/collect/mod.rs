//! The kernel's cumulative accounts in, one [`Interval`](crate::sample::Interval) per snapshot out.

mod backlog;
mod cgroups;
mod delays;
mod describe;
mod hooks;
mod journal;
mod ledger;
mod limits;
mod monitor;
mod names;
mod options;
mod per_cpu;
mod pod_logs;
mod reader;
mod record;
mod session;
mod shedding;
mod table;

pub use cgroups::pod_cgroup;
pub use monitor::Monitor;
pub use options::{Options, Scope, pid_namespace};
pub use session::Session;
pub use shedding::{Cost, Shedding};
pub use table::MAX_THREADS;
