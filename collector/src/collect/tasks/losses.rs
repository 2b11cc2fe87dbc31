//! Reads the per-CPU loss counters, which hold the work that is in no account. It adds the remainder and the loss
//! counts to the interval, and marks the rows that lack work.

use anyhow::Result;
use bytemuck::Zeroable;
use slicestat_common::record::{LossCounters, Name, ProcessKey};

use crate::bpf::Kernel;
use crate::collect::identity;
use crate::collect::record::{Layout, advance_all, advance_sums};
use crate::collect::source::State;
use crate::model::{Coverage, Incompleteness, LossCounts, Stats, advance};
use crate::sys::RawMap;

pub struct Losses {
    map: RawMap<u32, LossCounters>,
    incomplete: RawMap<ProcessKey, Name>,
    /// The values last read. Only the counts are kept up to date.
    seen: LossCounters,
    remainder: Stats,
}

impl Losses {
    pub fn new(kernel: &Kernel) -> Result<Self> {
        Ok(Self {
            map: RawMap::new(kernel.map_fd("LOSS_COUNTERS")?)?,
            incomplete: RawMap::new(kernel.map_fd("INCOMPLETE")?)?,
            seen: LossCounters::zeroed(),
            remainder: Stats::default(),
        })
    }

    /// Combines the loss counters of all CPUs.
    pub fn read(&self) -> Result<LossCounters> {
        let mut all = LossCounters::zeroed();
        for losses in self.map.get(&0)? {
            let ended_ns = all.ended_ns.max(losses.ended_ns);
            let totals: &mut [u64] = bytemuck::cast_slice_mut(bytemuck::bytes_of_mut(&mut all));
            for (total, word) in totals.iter_mut().zip(bytemuck::cast_slice::<_, u64>(bytemuck::bytes_of(&losses))) {
                *total = total.wrapping_add(*word);
            }
            all.ended_ns = ended_ns;
        }
        Ok(all)
    }

    pub fn harvest(&mut self, layout: Layout, State { interval, cgroups, .. }: &mut State) -> Result<()> {
        let (now, seen) = (self.read()?, &mut self.seen);
        interval.lost.add(LossCounts {
            accounts: advance(&mut seen.unsent, now.unsent),
            tasks: advance(&mut seen.unopened, now.unopened),
            counter_reads: advance(&mut seen.failed_reads, now.failed_reads),
        });
        interval.unsampled_switches += advance(&mut seen.unsampled_switches, now.unsampled_switches);
        let incompleteness = Incompleteness {
            marked_rows: advance(&mut seen.named, now.named) > 0,
            every_row: advance(&mut seen.unnamed, now.unnamed) > 0,
            totals: advance(&mut seen.uncounted, now.uncounted) > 0,
        };
        interval.incompleteness.add(incompleteness);
        if incompleteness.marked_rows {
            for (process_key, name) in self.incomplete.take_entries() {
                interval.add_stats(identity::of_process(process_key, &name, cgroups), Stats::incomplete());
            }
        }

        let mut growth = Stats { sums: advance_sums(&mut self.remainder.sums, &now.sums), ..Stats::default() };
        if layout.event_groups > 0 {
            let words = [&[now.on_cpu_ns, now.fixed.measured_ns][..], &now.fixed.counts].concat();
            advance_all(&mut self.remainder.counters, &words, &mut growth.counters);
        }
        if layout.probes {
            advance_all(&mut self.remainder.probes, &now.probes, &mut growth.probes);
        }
        if incompleteness.is_any() {
            // Nothing counts the hits of a task that has no account.
            growth.coverage = Coverage::of_lost_tasks();
        }
        interval.remainder.add(&growth);
        Ok(())
    }
}
