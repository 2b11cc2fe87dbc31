//! Decodes an account's record, and computes its growth since the previous record.

use slicestat_common::counters::{Counters, SLOTS};
use slicestat_common::record::{Header, Probes, Sum, Sums, Times, record_bytes};
use slicestat_common::sleeps::Sleeps;

use crate::model::{Bins, Stats, advance};

/// By how much a running task's CPU time can lag, and so run ahead in the next interval.
const LONGEST_TICK_NS: u64 = 10_000_000;

/// What this collection's records hold.
#[derive(Clone, Copy, Default)]
pub struct Layout {
    /// The event groups in use, including group 0 for the fixed events. If zero, records have no counters.
    pub event_groups: usize,
    pub probes: bool,
    pub sleeps: bool,
    pub instruction_bins: Bins,
    /// On some CPUs the counters' clock advances only at a switch.
    pub has_unflushed_cpus: bool,
}

/// The cumulative values of a thread or a CPU.
#[derive(Clone, Copy)]
pub struct Values<'a> {
    pub sums: &'a Sums,
    pub times: &'a Times,
    pub counters: Option<&'a Counters>,
    pub probes: Option<&'a Probes>,
    pub sleeps: Option<&'a Sleeps>,
}

impl Layout {
    pub fn record_words(self) -> usize {
        record_bytes(self.event_groups > 0, self.probes, self.sleeps) / 8
    }

    /// `words` must be one record.
    pub fn split(self, mut words: &[u64]) -> (&Header, Values<'_>) {
        fn take<'a, T: bytemuck::Pod>(words: &mut &'a [u64]) -> &'a T {
            let (part, rest) = words.split_at(size_of::<T>() / 8);
            *words = rest;
            bytemuck::from_bytes(bytemuck::cast_slice(part))
        }
        let header: &Header = take(&mut words);
        let values = Values {
            sums: &header.sums,
            times: take(&mut words),
            counters: (self.event_groups > 0).then(|| take(&mut words)),
            probes: self.probes.then(|| take(&mut words)),
            sleeps: self.sleeps.then(|| take(&mut words)),
        };
        (header, values)
    }

    /// Updates `seen` to `now`, and overwrites `growth` with the difference. Reusing one `growth` for all records of a
    /// layout avoids allocations.
    pub fn advance(self, seen: &mut Stats, now: Values, growth: &mut Stats) {
        growth.sums = advance_sums(&mut seen.sums, now.sums);
        let sleep_ns = now.sleeps.map(Sleeps::histogram);
        let histograms = [
            now.counters.map(|counters| (&counters.slice_instructions, self.instruction_bins)),
            Some((&now.times.slice_ns, Bins::Exponential)),
            Some((&now.times.wait_ns, Bins::Exponential)),
            now.probes.map(|probes| (&probes.gc_pause_ns, Bins::Exponential)),
            sleep_ns.as_ref().map(|sleep_ns| (sleep_ns, Bins::Exponential)),
        ];
        for ((growth, seen), now) in growth.histograms.iter_mut().zip(&mut seen.histograms).zip(histograms) {
            if let Some((now, bins)) = now {
                seen.advance(now, bins, growth);
            }
        }
        if let Some(counters) = now.counters {
            let words: &[u64] = bytemuck::cast_slice(bytemuck::bytes_of(counters));
            advance_all(&mut seen.counters, &words[..1 + self.event_groups * (1 + SLOTS)], &mut growth.counters);
            // A task that keeps running there has work that nothing counted. Its row must not look complete.
            let (cpu_ns, on_cpu_ns) = (growth.sums[Sum::CpuNs], growth.counters[0]);
            if self.has_unflushed_cpus && (on_cpu_ns == 0 || cpu_ns > on_cpu_ns + LONGEST_TICK_NS) {
                seen.counters[0] += cpu_ns - on_cpu_ns;
                growth.counters[0] = cpu_ns;
            }
        }
        if let Some(probes) = now.probes {
            advance_all(&mut seen.probes, &probes.counts, &mut growth.probes);
        }
    }
}

pub fn advance_sums(seen: &mut Sums, now: &Sums) -> Sums {
    std::array::from_fn(|index| advance(&mut seen[index], now[index]))
}

pub fn advance_all(seen: &mut Vec<u64>, now: &[u64], growth: &mut Vec<u64>) {
    seen.resize(now.len(), 0);
    growth.clear();
    growth.extend(seen.iter_mut().zip(now).map(|(seen, &now)| advance(seen, now)));
}
