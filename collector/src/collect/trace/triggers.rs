//! Hears from the kernel of the stretches that have reached their thresholds.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use aya::maps::{MapData, RingBuf};
use slicestat_common::trace::{Fired, RUNNING, THROTTLED, Thresholds, WAITING};

use crate::bpf::Kernel;
use crate::model::ThreadState;
use crate::text;

/// The kernel's queue holds fewer than this.
const MOST_QUEUED: usize = 64;

pub struct Triggers(RingBuf<MapData>);

/// A stretch of a measured thread that has reached its threshold, and has ended.
#[derive(Clone, Debug, PartialEq)]
pub struct Triggered {
    pub state: ThreadState,
    pub time_ns: u64,
    /// By the monotonic clock.
    pub ended_ns: u64,
    pub tid: u32,
    pub pid: u32,
    pub name: Arc<str>,
    pub process: Arc<str>,
}

fn index(state: ThreadState) -> Option<usize> {
    match state {
        ThreadState::Running => Some(RUNNING),
        ThreadState::Waiting => Some(WAITING),
        ThreadState::Throttled => Some(THROTTLED),
        ThreadState::Asleep(reason) => Some(reason as usize),
        ThreadState::Unknown => None,
    }
}

/// Of several times for one state, the shortest counts.
pub(super) fn thresholds(triggers: &[(ThreadState, Duration)]) -> Thresholds {
    std::array::from_fn(|at| {
        let times = triggers.iter().filter(|(state, _)| index(*state) == Some(at));
        times.map(|(_, time)| time.as_nanos() as u64).min().unwrap_or(0)
    })
}

impl Triggers {
    pub fn new(kernel: &mut Kernel) -> Result<Self> {
        Ok(Self(kernel.take_map("TRIGGERS")?.try_into()?))
    }

    /// Readable when a trigger has fired.
    pub fn fd(&self) -> std::io::Result<OwnedFd> {
        self.0.as_fd().try_clone_to_owned()
    }

    /// Empties the queue. While it is full, the kernel drops what fires.
    pub fn take(&mut self) -> Vec<Triggered> {
        let fired = std::iter::from_fn(|| Some(bytemuck::pod_read_unaligned(&self.0.next()?))).take(MOST_QUEUED);
        let triggered = |Fired { state, time_ns, ended_ns, subject }| {
            let state = ThreadState::known().find(|known| index(*known) == Some(state as usize))?;
            let [name, process] = [subject.name, subject.process_name].map(|name| text::from_bytes(&name).into());
            Some(Triggered { state, time_ns, ended_ns, tid: subject.tid, pid: subject.pid, name, process })
        };
        fired.filter_map(triggered).collect()
    }
}
