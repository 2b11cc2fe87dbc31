//! Reads the kernel's map of who kept whom waiting, and adds its growth to the interval.

use anyhow::Result;
use foldhash::HashMap;
use slicestat_common::delays::{OTHER_TENANTS, Pair, PairDelay, THROTTLED};

use super::source::{Source, State};
use crate::bpf::Kernel;
use crate::collect::identity;
use crate::model::{Culprit, Delay};
use crate::sys::RawMap;

pub struct Delays {
    map: RawMap<Pair, PairDelay>,
    seen_ns: HashMap<Pair, u64>,
    /// Whether the map has been read since the last housekeeping.
    harvested: bool,
}

impl Delays {
    pub fn new(kernel: &Kernel) -> Result<Self> {
        Ok(Self { map: RawMap::new(kernel.map_fd("DELAYS")?)?, seen_ns: HashMap::default(), harvested: false })
    }

    /// Adds each pair's growth to the interval, and frees map space by removing the pairs that have not grown. A wait
    /// that is added just as its pair is removed stays unattributed.
    fn harvest(&mut self, State { interval, cgroups, .. }: &mut State) {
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
                process_key => Culprit::Task(identity::of_process(process_key, &blame.culprit_name, cgroups)),
            };
            let victim = identity::of_process(pair.victim, &blame.victim_name, cgroups);
            let are_unnamed =
                matches!(&culprit, Culprit::Task(task) if task.cgroup.is_none() && victim.cgroup.is_none());
            let is_between_unnamed_cgroups = are_unnamed && pair.victim.cgroup_id != pair.culprit.cgroup_id;
            interval.add_delay(Delay { victim, culprit, wait_ns, is_between_unnamed_cgroups });
        }
    }
}

impl Source for Delays {
    /// Delays name cgroups, so they must be read before a removed cgroup is forgotten.
    fn housekeep(&mut self, state: &mut State) -> Result<()> {
        if !self.harvested {
            self.harvest(state);
        }
        self.harvested = false;
        Ok(())
    }

    fn end_interval(&mut self, state: &mut State, _: u64) -> Result<()> {
        self.harvest(state);
        Ok(())
    }
}
