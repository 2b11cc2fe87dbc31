//! Attributes each wait to the last tasks that held the CPU during it.

use aya_ebpf::bindings::{BPF_F_NO_PREALLOC, BPF_NOEXIST};
use aya_ebpf::macros::{btf_map, map};
use aya_ebpf::maps::HashMap;
use slicestat_common::delays::{OTHER_TENANTS, Pair, PairDelay, THROTTLED};
use slicestat_common::record::{Name, ProcessKey};

use crate::account::Account;
use crate::false_waits;
use crate::kernel::{Pointer, at, atomic_add, enabled, has};
use crate::maps::{PerCpu, is_cpu_chosen};
use crate::task::Task;

/// How many slices each CPU's history holds.
const RECENT_SLICES: usize = 8;

/// A period in which one process held the CPU, by the scheduler's clock.
#[repr(C)]
struct RecentSlice {
    from_ns: u64,
    to_ns: u64,
    process_key: ProcessKey,
    name: Name,
}

#[repr(C)]
struct History {
    switched_at_ns: u64,
    /// For how long the task that arrived then had been throttled.
    throttled_ns: u64,
    latest: usize,
    slices: [RecentSlice; RECENT_SLICES],
}

#[btf_map]
static HISTORY: PerCpu<History> = PerCpu::new();
/// Where a map may not allocate in the switch hook, user space has it preallocated.
#[map]
static DELAYS: HashMap<Pair, PairDelay> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);

/// Records `prev`'s slice, and attributes the wait that ends for `next`.
#[inline(never)]
pub fn on_switch(prev: Task, next: Task) {
    let Some(history) = HISTORY.get() else { return };
    let now_ns = prev.queue_clock_ns();
    let from_ns = core::mem::replace(&mut history.switched_at_ns, now_ns);
    if prev.host_tid() != 0 && from_ns != 0 {
        history.note(prev, from_ns, now_ns);
    }
    let Some(victim) = Account::of(next).filter(|account| account.cursor.outside == 0) else {
        return;
    };
    let throttled_ns = throttled_since_last_slice(next, victim);
    history.throttled_ns = throttled_ns.unwrap_or(0);
    let queued_at_ns = next.queued_at_ns();
    if queued_at_ns == 0 || queued_at_ns >= now_ns || !is_cpu_chosen() || false_waits::is_suspect(next, victim, false) {
        return;
    }
    let Some(throttled_ns) = throttled_ns else { return };
    // A throttled task competes for the CPU only once its quota is refilled, so the throttled part came first.
    let throttled_ns = throttled_ns.min(now_ns - queued_at_ns);
    if throttled_ns != 0 {
        blame(victim, &THROTTLED, &[0; 16], throttled_ns);
    }
    history.share(victim, queued_at_ns + throttled_ns, now_ns);
}

/// For code that runs after [`on_switch`]: how long `next` was throttled since its last slice, or zero.
#[inline(always)]
pub fn throttled_before_arrival(next: Task, account: &mut Account) -> u64 {
    if enabled!(delays) {
        HISTORY.get().map_or(0, |history| history.throttled_ns)
    } else {
        throttled_since_last_slice(next, account).unwrap_or(0)
    }
}

/// Returns `None` if the time is unknown, because the task has moved to another queue that has been throttled.
#[inline(always)]
fn throttled_since_last_slice(task: Task, account: &mut Account) -> Option<u64> {
    let Some(queue) = task.group_queue().filter(|_| has!(queue_throttled)) else { return Some(0) };
    let total_ns: u64 = queue.read(at!(queue_throttled));
    let before_ns = core::mem::replace(&mut account.queue_throttled_ns, total_ns);
    let same_queue = core::mem::replace(&mut account.queue, queue.0 as u64) == queue.0 as u64;
    if same_queue { Some(total_ns - before_ns) } else { (total_ns == 0).then_some(0) }
}

impl History {
    #[inline(always)]
    fn note(&mut self, task: Task, from_ns: u64, to_ns: u64) {
        let mut process_key = task.process_key();
        if process_key.pid == 0 {
            // A task that is reaped before its last switch has no id left in any namespace, but its account has.
            let account = task.is_dead().then(|| Account::of(task)).flatten();
            process_key = account.map_or(OTHER_TENANTS, |account| account.header.identity.process_key);
        }
        let latest = &mut self.slices[self.latest % RECENT_SLICES];
        if latest.to_ns == from_ns && latest.process_key == process_key {
            latest.to_ns = to_ns;
            return;
        }
        self.latest = (self.latest + 1) % RECENT_SLICES;
        let name = if process_key.pid == 0 { [0; 16] } else { task.leader().name() };
        self.slices[self.latest] = RecentSlice { from_ns, to_ns, process_key, name };
    }

    /// Divides the wait among the recent slices. If it is longer than the history, they are scaled up to cover it.
    #[inline(always)]
    fn share(&self, victim: &Account, from_ns: u64, to_ns: u64) {
        const ONE: u64 = 1 << 16;
        let oldest_ns = self.slices[(self.latest + 1) % RECENT_SLICES].from_ns;
        let remembered_ns = to_ns - oldest_ns.max(from_ns);
        let Some(stretch) = ((to_ns - from_ns) * ONE).checked_div(remembered_ns) else { return };
        for age in 0..RECENT_SLICES {
            let slice = &self.slices[self.latest.wrapping_sub(age) % RECENT_SLICES];
            if slice.to_ns <= from_ns {
                return;
            }
            blame(victim, &slice.process_key, &slice.name, (slice.to_ns - slice.from_ns.max(from_ns)) * stretch / ONE);
        }
    }
}

/// If the map is full, the wait stays unattributed, and reports show it as that.
#[inline(always)]
#[expect(clippy::needless_borrows_for_generic_args, reason = "copies would take scarce stack")]
fn blame(victim: &Account, culprit: &ProcessKey, culprit_name: &Name, wait_ns: u64) {
    let pair = Pair { victim: victim.header.identity.process_key, culprit: *culprit };
    // SAFETY: the map gives a value that outlives this run of the program.
    if let Some(blame) = DELAYS.get_ptr_mut(&pair).and_then(|blame| unsafe { blame.as_mut() }) {
        atomic_add(&mut blame.wait_ns, wait_ns);
    } else {
        let blame =
            PairDelay { wait_ns, victim_name: victim.header.identity.process_name, culprit_name: *culprit_name };
        let _ = DELAYS.insert(&pair, &blame, BPF_NOEXIST.into());
    }
}
