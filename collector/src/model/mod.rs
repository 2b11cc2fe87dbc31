//! The data that everything else passes around: intervals, identities and the table of quantities.
//!
//! Collection produces [`Interval`]s, recordings store them and reports are made from them. Nothing here touches the
//! kernel.

mod coverage;
mod defaults;
mod event;
mod explanation;
mod group;
mod histogram;
mod identity;
mod input;
mod interval;
mod life;
mod quantity;
mod setup;
mod sleep;
mod state;
mod stats;
mod time;
mod trace;
mod value;

pub use coverage::Coverage;
pub use defaults::{DEFAULT_METRICS, RUN_METRICS};
pub use event::{Event, EventCode, EventKind, PmuFormat};
pub use explanation::{Chain, Explanation, MOST_STALLS, Root, SHORTEST_STALL_NS, Stall, Step, ThreadGroup, Victim};
pub use group::{Members, thread_group_name};
pub use histogram::{Bins, Histogram};
pub use identity::{By, Cgroup, Granularity, Key, Process, TaskIdentity, Thread};
pub use input::{Input, InputKind, PERCENTILES};
pub use interval::{Counting, Culprit, Delay, Entry, Incompleteness, Interval, LossCounts};
pub use life::{Arguments, End, Life};
pub use quantity::{Aggregation, HistogramKind, Need, Origin, QUANTITIES, Quantity, Rows, stored_fields};
pub use setup::{Host, Plan, ProbeCosts, Requested, ScopeInfo, ScopeKind, Setup};
pub use sleep::{IDLE_REASONS, OffCpu, Reason, reason_metric, reason_name, reason_phrase};
pub use state::ThreadState;
pub use stats::{Field, Stats, advance};
pub use time::timestamp;
#[cfg(feature = "cli")]
pub use time::{local, local_timestamp};
pub use trace::{
    Actor, Departure, Switch, Throttling, Trace, TraceEvent, TraceEventKind, TracedThread, WakeCause, Wakeup,
};
pub use value::{Unit, Value};
