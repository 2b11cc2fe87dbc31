//! Stores the accounts, keyed by the address of their task.
//!
//! An index maps the address's hash to a slot of an array, so a lookup takes two plain loads. If a task's index
//! entry is taken, or no slot is free, its account goes into an overflow map that grows as needed.

use aya_ebpf::bindings::{BPF_ANY, BPF_F_NO_PREALLOC, BPF_NOEXIST};
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap, Stack};
use slicestat_common::table::{SLOT_BITS, TableCounts};

use crate::account::Account;
use crate::kernel::{Address, atomic_add, atomic_add_32, config, enabled, touch};
use crate::maps::{lookup, table_counts};

/// An entry of the index, shared by the tasks whose addresses have the same hash.
#[repr(C)]
pub struct IndexEntry {
    /// The task that has a slot: the low bits of its address, followed by the slot's number. Zero if there is none.
    holder: u64,
    tasks: u32,
    /// The bins of the latest slice and wait of one of these tasks, for prefetching. The next are usually near
    /// them.
    pub latest_bins: [u8; 2],
    /// The same for the latest sleep.
    pub latest_sleep_bin: u8,
}

/// An address as a map's key.
#[repr(C)]
pub struct Key([u32; 3]);

impl Key {
    /// A trie's key starts with the length of its prefix.
    #[inline(always)]
    pub fn in_trie(Address(task): Address) -> Self {
        Self([u64::BITS, task as u32, (task >> 32) as u32])
    }

    /// Where [`OVERFLOW`] is a hash map, it reads only the first two words.
    #[inline(always)]
    fn in_overflow(task: Address) -> Self {
        let Self([prefix_bits, low, high]) = Self::in_trie(task);
        Self([if enabled!(allocates_anywhere) { high } else { prefix_bits }, low, high])
    }
}

// User space sets the number of entries and the size of the values.
#[map]
static INDEX: Array<IndexEntry> = Array::with_max_entries(1, 0);
#[map]
static SLOTS: Array<Account> = Array::with_max_entries(1, 0);
#[map]
static FREE_SLOTS: Stack<u32> = Stack::with_max_entries(1, 0);
#[map]
static OVERFLOW: HashMap<Key, Account> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);

/// The number of accounts in each range of the index. It is small enough to stay in the cache.
#[map]
static OCCUPANCY: Array<u64> = Array::with_max_entries(1 << OCCUPANCY_BITS, 0);

const OCCUPANCY_BITS: u32 = 8;
const MINUS_ONE: u64 = u64::MAX;

#[inline(always)]
fn hash(Address(task): Address, bits: u32) -> u32 {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    (task.wrapping_mul(GOLDEN_RATIO) >> (u64::BITS - bits)) as u32
}

/// Adds to the counts of accounts.
#[inline(always)]
fn add_to_counts(task: Address, table_counts: &mut TableCounts, change: u64) {
    atomic_add(&mut table_counts.accounts, change);
    if let Some(accounts) = lookup(&OCCUPANCY, &hash(task, OCCUPANCY_BITS)) {
        atomic_add(accounts, change);
    }
}

impl IndexEntry {
    #[inline(always)]
    pub fn of(task: Address) -> Option<&'static mut Self> {
        lookup(&INDEX, &hash(task, config!(index_bits)))
    }

    #[inline(always)]
    fn slot(&self, Address(task): Address) -> Option<u32> {
        let slot = self.holder ^ task << SLOT_BITS;
        (slot >> SLOT_BITS == 0).then_some(slot as u32)
    }

    /// The count is read first, since a holder that leaves clears its word and then lowers the count.
    #[inline(always)]
    fn has_overflowed(&self) -> bool {
        touch(&self.tasks) > u32::from(touch(&self.holder) != 0)
    }

    /// The account at the task's address, in whatever stage.
    #[inline(always)]
    pub fn account(&self, task: Address) -> Option<&'static mut Account> {
        match self.slot(task) {
            Some(slot) => lookup(&SLOTS, &slot),
            None if self.has_overflowed() => lookup(&OVERFLOW, &Key::in_overflow(task)),
            None => None,
        }
    }
}

/// See [`IndexEntry::account`].
#[inline(always)]
pub fn find(task: Address) -> Option<&'static mut Account> {
    IndexEntry::of(task)?.account(task)
}

/// False if the task certainly has no account. Where few tasks have one, this saves most of them a cache miss.
#[inline(always)]
pub fn may_have(task: Address) -> bool {
    OCCUPANCY.get(hash(task, OCCUPANCY_BITS)).is_none_or(|&accounts| accounts != 0)
}

/// Prefetches the task's index entry, so that a later [`find`] need not wait for it.
#[inline(always)]
pub fn prefetch(task: Address) {
    if let Some(entry) = IndexEntry::of(task) {
        touch(&entry.holder);
    }
}

/// Gives a task that has no account a blank one, unless the table is full or memory is short.
#[inline(never)]
pub fn insert(task: Address) {
    let (Some(entry), Some(table_counts), Some(blank)) = (IndexEntry::of(task), table_counts(), SLOTS.get(0)) else {
        return;
    };
    if table_counts.accounts >= config!(max_threads).into() {
        return;
    }
    atomic_add_32(&mut entry.tasks, 1);
    // Linux 5.10 has no compare-and-swap. If tasks race here, at most one of them sees a count of 1.
    if entry.tasks == 1
        && let Ok(Some(slot)) = FREE_SLOTS.pop()
    {
        let _ = SLOTS.set(slot, blank, BPF_ANY.into());
        atomic_add(&mut entry.holder, task.0 << SLOT_BITS | u64::from(slot));
    } else if OVERFLOW.insert(Key::in_overflow(task), blank, BPF_NOEXIST.into()).is_err() {
        return atomic_add_32(&mut entry.tasks, -1);
    }
    add_to_counts(task, table_counts, 1);
}

/// Removes the task's account from both the slots and the overflow map, because the iterator and a hook may each
/// have given a new task an account.
#[inline(never)]
pub fn remove(task: Address) {
    let (Some(entry), Some(table_counts)) = (IndexEntry::of(task), table_counts()) else { return };
    if let Some(slot) = entry.slot(task) {
        atomic_add(&mut entry.holder, (task.0 << SLOT_BITS | u64::from(slot)).wrapping_neg());
        let _ = FREE_SLOTS.push(slot, 0);
        atomic_add_32(&mut entry.tasks, -1);
        add_to_counts(task, table_counts, MINUS_ONE);
    }
    if entry.has_overflowed() && OVERFLOW.remove(Key::in_overflow(task)).is_ok() {
        atomic_add_32(&mut entry.tasks, -1);
        add_to_counts(task, table_counts, MINUS_ONE);
    }
}
