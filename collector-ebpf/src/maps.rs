//! Declares the maps that several programs share, and a BTF-defined per-CPU array, which aya lacks.

use core::ptr;

use aya_ebpf::bindings::bpf_map_type::BPF_MAP_TYPE_PERCPU_ARRAY;
use aya_ebpf::helpers::bpf_map_lookup_elem;
use aya_ebpf::macros::{btf_map, map};
use aya_ebpf::maps::{Array, RingBuf};
use slicestat_common::config::Pass;
use slicestat_common::record::{CpuAccount, LossCounters};
use slicestat_common::table::{RING_BYTES, TableCounts};

use crate::kernel::enabled;

#[btf_map]
pub static CPU_ACCOUNTS: PerCpu<CpuAccount> = PerCpu::new();
/// Add to it atomically: a hook in an interrupt may come between a load and a store.
#[btf_map]
pub static LOSS_COUNTERS: PerCpu<LossCounters> = PerCpu::new();
#[map]
pub static TABLE_COUNTS: Array<TableCounts> = Array::with_max_entries(1, 0);
#[map]
pub static RING: RingBuf = RingBuf::with_byte_size(RING_BYTES, 0);
#[map]
pub static PASS: Array<Pass> = Array::with_max_entries(1, 0);

/// One `T` per CPU, as BTF declares it: the types of the fields are the definition.
#[repr(C)]
pub struct PerCpu<T> {
    r#type: *const [i32; BPF_MAP_TYPE_PERCPU_ARRAY as usize],
    key: *const i32,
    value: *const T,
    max_entries: *const [i32; 1],
}

// SAFETY: the pointers are never dereferenced.
unsafe impl<T> Sync for PerCpu<T> {}

impl<T> PerCpu<T> {
    pub const fn new() -> Self {
        Self { r#type: ptr::null(), key: ptr::null(), value: ptr::null(), max_entries: ptr::null() }
    }

    /// This CPU's value. It is always there, but the verifier does not know.
    #[inline(always)]
    pub fn get(&self) -> Option<&'static mut T> {
        lookup(self, &0u32)
    }
}

/// The value that `map` has for `key`.
#[inline(always)]
pub fn lookup<M, K, V>(map: &M, key: &K) -> Option<&'static mut V> {
    // SAFETY: the helper gives null or a value that outlives this run of the program. The verifier
    // checks the key, and each access to the value, against the map's sizes.
    unsafe { bpf_map_lookup_elem(ptr::from_ref(map).cast_mut().cast(), ptr::from_ref(key).cast()).cast::<V>().as_mut() }
}

/// Whether work on this CPU counts.
#[inline(always)]
pub fn is_cpu_chosen() -> bool {
    !enabled!(some_cpus) || CPU_ACCOUNTS.get().is_some_and(|cpu| cpu.excluded == 0)
}

#[inline(always)]
pub fn table_counts() -> Option<&'static mut TableCounts> {
    lookup(&TABLE_COUNTS, &0u32)
}

/// Increments one of this CPU's loss counters.
macro_rules! count {
    ($field:ident) => {
        if let Some(losses) = $crate::maps::LOSS_COUNTERS.get() {
            $crate::kernel::atomic_add(&mut losses.$field, 1);
        }
    };
}
pub(crate) use count;

/// The number of the iterator's current pass, and its options.
#[inline(always)]
pub fn pass() -> Pass {
    PASS.get(0).copied().unwrap_or(bytemuck::zeroed())
}
