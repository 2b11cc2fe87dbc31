//! The CPUs' journals of what no account holds in; the remainder, the losses and the rows that
//! lack work out.

use anyhow::Result;
use bytemuck::Zeroable;
use slicestat_common::record::{Journal, Name, Party};

use super::cgroups::Cgroups;
use super::delays::who;
use super::record::{Layout, advance_all, advance_sums};
use crate::kernel::Kernel;
use crate::kernel::sys::RawMap;
use crate::sample::{Coverage, Interval, Lost, Shortfall, Tally, advance};

pub struct Journals {
    map: RawMap<u32, Journal>,
    doubted: RawMap<Party, Name>,
    /// Only its counts are kept up to date.
    seen: Journal,
    remainder: Tally,
}

impl Journals {
    pub fn new(kernel: &Kernel) -> Result<Self> {
        Ok(Self {
            map: RawMap::new(kernel.map_fd("JOURNAL")?)?,
            doubted: RawMap::new(kernel.map_fd("DOUBTED")?)?,
            seen: Journal::zeroed(),
            remainder: Tally::default(),
        })
    }

    /// The journals of all CPUs as one.
    pub fn read(&self) -> Result<Journal> {
        let mut all = Journal::zeroed();
        for journal in self.map.get(&0)? {
            let ended_ns = all.ended_ns.max(journal.ended_ns);
            let totals: &mut [u64] = bytemuck::cast_slice_mut(bytemuck::bytes_of_mut(&mut all));
            for (total, word) in totals.iter_mut().zip(bytemuck::cast_slice::<_, u64>(bytemuck::bytes_of(&journal))) {
                *total = total.wrapping_add(*word);
            }
            all.ended_ns = ended_ns;
        }
        Ok(all)
    }

    pub fn harvest(&mut self, layout: Layout, cgroups: &mut Cgroups, interval: &mut Interval) -> Result<()> {
        let (now, seen) = (self.read()?, &mut self.seen);
        interval.lost.add(Lost {
            accounts: advance(&mut seen.unsent, now.unsent),
            tasks: advance(&mut seen.unopened, now.unopened),
            counter_reads: advance(&mut seen.failed_reads, now.failed_reads),
        });
        let shortfall = Shortfall {
            marked_rows: advance(&mut seen.named, now.named) > 0,
            every_row: advance(&mut seen.unnamed, now.unnamed) > 0,
            totals: advance(&mut seen.uncounted, now.uncounted) > 0,
        };
        interval.shortfall.add(shortfall);
        if shortfall.marked_rows {
            for (party, name) in self.doubted.take_entries() {
                interval.credit(who(party, &name, cgroups), Tally::lacking());
            }
        }

        let mut growth = Tally { sums: advance_sums(&mut self.remainder.sums, &now.sums), ..Tally::default() };
        if layout.counter_rows > 0 {
            let words = [&[now.on_cpu_ns, now.fixed.measured_ns][..], &now.fixed.counts].concat();
            advance_all(&mut self.remainder.counters, &words, &mut growth.counters);
        }
        if layout.probes {
            advance_all(&mut self.remainder.probes, &now.probes, &mut growth.probes);
        }
        if shortfall.is_any() {
            // Nothing counts the hits of a task that has no account.
            growth.coverage = Coverage::of_lost_tasks();
        }
        interval.remainder.add(&growth);
        Ok(())
    }
}
