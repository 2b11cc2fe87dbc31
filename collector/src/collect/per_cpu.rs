//! Reads each CPU's account, and adds its growth to the interval.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use bytemuck::Zeroable;
use slicestat_common::record::CpuAccount;

use super::record::{Layout, Values};
use super::source::{Scan, Source, State};
use crate::bpf::Kernel;
use crate::host::cpus;
use crate::model::Stats;
use crate::sys::RawMap;

pub struct CpuAccounts {
    map: RawMap<u32, CpuAccount>,
    layout: Layout,
    /// The values last read, for each possible CPU.
    seen: BTreeMap<u32, Stats>,
    /// These get no rows, since their accounts lack the work of a task that never yields.
    unflushed: BTreeSet<u32>,
}

impl CpuAccounts {
    /// Excludes the CPUs that were not chosen, if any were.
    pub fn new(kernel: &Kernel, chosen: &BTreeSet<u32>, unflushed: &BTreeSet<u32>, layout: Layout) -> Result<Self> {
        let (map, possible) = (RawMap::new(kernel.map_fd("CPU_ACCOUNTS")?)?, cpus::possible()?);
        let is_excluded = |cpu| !chosen.is_empty() && !chosen.contains(cpu);
        let account = |cpu| CpuAccount { excluded: is_excluded(cpu).into(), ..CpuAccount::zeroed() };
        let excluded = RawMap::<u32, u32>::new(kernel.map_fd("EXCLUDED")?)?;
        possible.iter().filter(|cpu| is_excluded(cpu)).try_for_each(|cpu| excluded.set(cpu, &[1]))?;
        map.set(&0, &possible.iter().map(account).collect::<Vec<_>>())?;
        let seen = possible.into_iter().map(|cpu| (cpu, Stats::default())).collect();
        Ok(Self { map, layout, seen, unflushed: unflushed.clone() })
    }
}

impl Source for CpuAccounts {
    fn read(&mut self, State { interval, .. }: &mut State, _: Scan) -> Result<()> {
        let (online, layout) = (cpus::online()?, self.layout);
        for ((cpu, seen), account) in self.seen.iter_mut().zip(self.map.get(&0)?) {
            let counters = (layout.event_groups > 0).then_some(&account.counters);
            let (now, mut growth) = (
                Values { sums: &account.sums, times: &account.times, counters, probes: None, sleeps: None },
                Stats::default(),
            );
            layout.advance(seen, now, &mut growth);
            if account.excluded == 0 && !self.unflushed.contains(cpu) && (online.contains(cpu) || !growth.is_idle()) {
                interval.cpus.entry(*cpu).or_default().add(&growth);
            }
        }
        Ok(())
    }
}
