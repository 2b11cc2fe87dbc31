//! The kernel's cumulative accounts in, one [`Interval`](crate::model::Interval) per snapshot out.

mod delays;
mod describe;
mod hooks;
mod monitor;
mod options;
mod per_cpu;
mod pmu;
mod probes;
mod record;
mod session;
mod shedding;
mod tasks;

pub use monitor::Monitor;
pub use options::{Options, Scope};
pub use pmu::CounterMode;
#[cfg(fuzzing)]
pub(crate) use probes::exercise as exercise_elf;
pub use probes::{Probe, confine_followers};
pub use session::Session;
pub use shedding::{Cost, Shedding};
pub use tasks::table::MAX_THREADS;
