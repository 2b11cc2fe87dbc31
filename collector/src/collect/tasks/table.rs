//! Chooses the sizes and types of the account table's maps, from the [`Options`] and the kernel's features.

use std::ops::RangeInclusive;

use anyhow::Result;
use aya::maps::Stack;
use slicestat_common::config::Config;
use slicestat_common::delays::PAIRS;
use slicestat_common::processes::ARGUMENT_RING_BYTES;
use slicestat_common::table::{LINE_BYTES, SLOT_BITS, entry_bytes};

use crate::bpf::{Features, Kernel, MapShape};
use crate::collect::record::Layout;
use crate::collect::{Options, Scope};
use crate::host::{pid_namespace, procfs};

/// The capacities that can be chosen. No kernel has more threads.
pub const MAX_THREADS: RangeInclusive<u32> = 1..=1 << 22;
/// The minimum number of slots. A host with more threads at the start gets a slot for each, plus a quarter.
const LEAST_SLOTS: u32 = 1280;
/// The index has this many buckets per slot, so that collisions are rare.
const BUCKETS_PER_SLOT: u32 = 8;

/// How the table is to be laid out.
pub struct Table {
    max_threads: Option<u32>,
    slots: u32,
    layout: Layout,
    delays: bool,
}

impl Table {
    pub fn plan(options: &Options, layout: Layout) -> Self {
        let takes_all = matches!(options.scope, Scope::Host | Scope::Cgroup(_)) && !options.launches;
        let present = if takes_all && pid_namespace() == 0 { procfs::thread_count().unwrap_or(0) } else { 0 };
        let slots = (present + present / 4)
            .max(LEAST_SLOTS)
            .min(options.max_threads.unwrap_or(u32::MAX))
            .min((1 << SLOT_BITS) - 1);
        Self { max_threads: options.max_threads, slots, layout, delays: options.delays }
    }

    pub fn shape(&self, features: Features, config: &mut Config) -> Vec<MapShape> {
        // Where a map's whole capacity counts as root's locked memory, a large one would crowd out other tools.
        let default_threads = if features.locks_memory { 1 << 15 } else { 1 << 17 };
        let max_threads = self.max_threads.unwrap_or(default_threads);
        let buckets = (self.slots * BUCKETS_PER_SLOT).next_power_of_two();
        (config.max_threads, config.index_bits) = (max_threads, buckets.ilog2());
        // Only slots need the padding. But if the two maps' values differ in size, a verifier that could have followed
        // an account's uses once follows them twice.
        let entry_bytes = entry_bytes(self.layout.event_groups > 0, self.layout.probes, self.layout.sleeps)
            .next_multiple_of(LINE_BYTES);
        let argument_bytes =
            if config.arguments != 0 { ARGUMENT_RING_BYTES } else { rustix::param::page_size() as u32 };
        let is_old = !features.allocates_anywhere;
        vec![
            MapShape::new("INDEX", buckets),
            MapShape::new("SLOTS", 1 + self.slots).of_bytes(entry_bytes).aligned(),
            MapShape::new("FREE_SLOTS", self.slots),
            // Older kernels warn about or reject a hash map that is not preallocated, if a probe's program uses it.
            MapShape::new("OVERFLOW", max_threads).of_bytes(entry_bytes).trie_if(is_old),
            MapShape::new("BACKLOG", max_threads).of_bytes(8 * self.layout.record_words()),
            MapShape::new("STUBS", 2 * max_threads.max(default_threads)).trie_if(true),
            MapShape::new("DELAYS", if self.delays { PAIRS } else { 0 }).preallocated_if(is_old),
            MapShape::new("ARGUMENTS", argument_bytes),
            MapShape::new("INSPECTED", if self.layout.probes { 4096 } else { 0 }),
        ]
    }

    /// Call it before any program is attached.
    pub fn free_slots(&self, kernel: &mut Kernel) -> Result<()> {
        let mut free = Stack::<_, u32>::try_from(kernel.map_mut("FREE_SLOTS")?)?;
        Ok((1..=self.slots).rev().try_for_each(|slot| free.push(slot, 0))?)
    }
}
