//! Collects from the kernel. Each snapshot turns the growth of the cumulative accounts into an
//! [`Interval`](crate::model::Interval).

mod arguments;
mod delays;
mod describe;
mod flush;
mod hooks;
mod identity;
mod interruptible;
mod monitor;
mod options;
mod per_cpu;
mod pmu;
mod probes;
mod record;
mod session;
mod shedding;
mod source;
mod start;
mod tasks;
mod trace;

pub use monitor::Monitor;
pub use options::{Options, Scope};
pub use pmu::{CounterMode, MetricEvents};
pub use probes::{Probe, confine_followers};
pub use session::Session;
pub use shedding::{Cost, Shedding};
pub use tasks::table::MAX_THREADS;
pub use trace::{BUFFER_BYTES, TraceOptions, TraceReader, Triggered, Triggers};

#[cfg(fuzzing)]
pub(crate) use probes::exercise as exercise_elf;
