//! Raw counts and bins for a stretch of time: what collection gives, recordings hold and reports
//! are made from. Nothing here touches the kernel.

mod coverage;
mod histogram;
mod interval;
mod setup;
mod tally;
mod who;

pub use coverage::Coverage;
pub use histogram::{Bins, Histogram};
pub use interval::{Counting, Culprit, Delay, Entry, Interval, Lost, Shortfall};
pub use setup::{Host, Plan, ProbeCosts, ScopeInfo, Setup};
pub use tally::{HistogramKind, Tally, advance};
pub use who::{Cgroup, Grain, Key, Process, Thread, Who, text};
