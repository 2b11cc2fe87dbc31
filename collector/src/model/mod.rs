//! Raw counts and bins for a stretch of time: what collection gives, recordings hold and reports
//! are made from. Nothing here touches the kernel.

mod coverage;
mod event;
mod histogram;
mod identity;
mod interval;
mod setup;
mod stats;
mod time;
mod value;

pub use coverage::Coverage;
pub use event::{Event, EventCode, EventKind};
pub use histogram::{Bins, Histogram};
pub use identity::{Cgroup, Granularity, Key, Process, TaskIdentity, Thread};
pub use interval::{Counting, Culprit, Delay, Entry, Incompleteness, Interval, LossCounts};
pub use setup::{Host, Plan, ProbeCosts, ScopeInfo, Setup};
pub use stats::{HistogramKind, Stats, advance};
pub use time::timestamp;
pub use value::{Unit, Value};
