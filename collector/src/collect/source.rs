//! Defines [`Source`], the interface that every kind of collection implements.

use std::time::Instant;

use anyhow::Result;
use slicestat_common::record::ProcessKey;

use crate::host::cgroups::Cgroups;
use crate::model::Interval;

/// Something that adds data to intervals. It attaches when it is created, and detaches when it is dropped.
///
/// The session calls `poll` and `read` on the task source first, so that other sources find its entries. It calls
/// `housekeep` and `end_interval` on the task source last, so that cgroups are named and forgotten only after every
/// source has used them.
pub trait Source: Send {
    /// Does any work that is due, and returns when more will be. It is also called whenever the ring buffer fills.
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
    /// The processes whose accounts were just read, each with the index of the entry that received its work, if any. It
    /// is `Some` only while the probes cover processes, and the probe source empties it.
    pub processes_read: Option<Vec<(ProcessKey, Option<usize>)>>,
}

/// How thorough a read is.
#[derive(Clone, Copy, PartialEq)]
pub enum Scan {
    /// Every account, changed or not.
    Full,
    /// The accounts that have changed.
    Changes,
    /// Like `Changes`, but once the interval is crowded, the rest of the backlog is left for the next interval.
    UntilCrowded,
}
