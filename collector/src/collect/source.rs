//! The one interface of every kind of collection.

use std::time::Instant;

use anyhow::Result;
use slicestat_common::record::ProcessKey;

use crate::host::cgroups::Cgroups;
use crate::model::Interval;

/// Something that adds to intervals. It attaches when it is made, and detaches when it is dropped.
///
/// The session calls `poll` and `read` on the tasks first, so other sources find their entries. It calls `housekeep` and
/// `end_interval` on the tasks last, so cgroups are named and forgotten only after all have used them.
pub trait Source: Send {
    /// Does any work that is due, and says when more will be. It is also called whenever the ring buffer fills.
    fn poll(&mut self, _state: &mut State, _now: Instant) -> Result<Option<Instant>> {
        Ok(None)
    }

    /// Called about once a second.
    fn housekeep(&mut self, _state: &mut State) -> Result<()> {
        Ok(())
    }

    /// Brings the interval up to date. It is called at least once just before the interval ends.
    fn read(&mut self, _state: &mut State, _scan: Scan) -> Result<()> {
        Ok(())
    }

    /// Adds what is read only once for each interval. `ended_ns` is by the monotonic clock.
    fn end_interval(&mut self, _state: &mut State, _ended_ns: u64) -> Result<()> {
        Ok(())
    }
}

/// What the sources share.
pub struct State {
    /// The interval under way.
    pub interval: Interval,
    pub cgroups: Cgroups,
    /// The processes whose accounts were just read, each with the index of the entry that took their work, if any did.
    /// It is kept only while the probes follow processes, and they empty it.
    pub processes_read: Option<Vec<(ProcessKey, Option<usize>)>>,
}

/// How thorough a read is.
#[derive(Clone, Copy, PartialEq)]
pub enum Scan {
    /// Every account, changed or not.
    Full,
    /// The accounts that have changed.
    Changes,
    /// The same, but once the interval is crowded the rest of the backlog waits for the next.
    UntilCrowded,
}
