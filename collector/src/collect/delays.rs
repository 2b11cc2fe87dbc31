//! The kernel's map of who kept whom waiting in, its growth out.

use anyhow::Result;
use foldhash::HashMap;
use slicestat_common::delays::{OTHER_TENANTS, Pair, PairDelay, THROTTLED};
use slicestat_common::record::{Name, ProcessKey};

use crate::bpf::Kernel;
use crate::host::cgroups::Cgroups;
use crate::model::{Culprit, Delay, Interval, Process, TaskIdentity};
use crate::sys::RawMap;
use crate::text;

pub struct Delays {
    map: RawMap<Pair, PairDelay>,
    seen_ns: HashMap<Pair, u64>,
    /// Since the last [`Delays::catch_up`].
    harvested: bool,
}

impl Delays {
    pub fn new(kernel: &Kernel) -> Result<Self> {
        Ok(Self { map: RawMap::new(kernel.map_fd("DELAYS")?)?, seen_ns: HashMap::default(), harvested: false })
    }

    /// Harvests, unless that has been done since the last call.
    pub fn catch_up(&mut self, cgroups: &mut Cgroups, interval: &mut Interval) {
        if !self.harvested {
            self.harvest(cgroups, interval);
        }
        self.harvested = false;
    }

    /// Also makes room, by removing the pairs that have not grown since the last time. A wait that
    /// is added in that very moment stays unattributed.
    pub fn harvest(&mut self, cgroups: &mut Cgroups, interval: &mut Interval) {
        let before_ns = std::mem::take(&mut self.seen_ns);
        self.harvested = true;
        let entries = self.map.entries();
        self.seen_ns.reserve(entries.len());
        for (pair, blame) in entries {
            let wait_ns = blame.wait_ns.saturating_sub(before_ns.get(&pair).copied().unwrap_or(0));
            if wait_ns == 0 && self.map.remove(&pair).is_ok() {
                continue;
            }
            self.seen_ns.insert(pair, blame.wait_ns);
            let culprit = match pair.culprit {
                THROTTLED => Culprit::Throttled,
                OTHER_TENANTS => Culprit::OtherTenants,
                process_key => Culprit::Task(task(process_key, &blame.culprit_name, cgroups)),
            };
            interval.add_delay(Delay { victim: task(pair.victim, &blame.victim_name, cgroups), culprit, wait_ns });
        }
    }
}

/// The process that the kernel programs know as this party.
pub fn task(
    ProcessKey { start_ns, cgroup_id, pid, exec_id }: ProcessKey,
    name: &Name,
    cgroups: &mut Cgroups,
) -> TaskIdentity {
    let process = Process { pid, start_ns, exec_id, name: text::from_bytes(name).into() };
    TaskIdentity { thread: None, process: Some(process), cgroup: cgroups.find(cgroup_id) }
}
