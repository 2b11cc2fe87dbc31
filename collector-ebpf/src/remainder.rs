//! Counts the work that no report row gets because the table or the backlog was full. It is still added to the
//! totals, and its process is recorded so that the affected rows can be marked as incomplete.

use core::mem::replace;

use aya_ebpf::bindings::{BPF_ANY, BPF_F_NO_PREALLOC};
use aya_ebpf::macros::map;
use aya_ebpf::maps::HashMap;
use slicestat_common::record::{Identity, Name, ProcessKey, Sum, Sums};

use crate::account::{Account, Stage};
use crate::kernel::{Address, atomic_add, enabled};
use crate::maps::{LOSS_COUNTERS, count, lookup};
use crate::table::Key;
use crate::task::Task;

/// The minimal state of a task in scope that has no account: enough to compute what it adds to the totals.
#[repr(C)]
pub struct Stub {
    pub stage: Stage,
    is_outside: u32,
    start_ns: u64,
    process_key: ProcessKey,
    process_name: Name,
    accumulated: Sums,
}

/// User space makes it a trie, which takes no memory while it is empty.
#[map]
static STUBS: HashMap<Key, Stub> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);
/// The processes that have lost work since user space last looked.
#[map]
static INCOMPLETE: HashMap<ProcessKey, Name> = HashMap::with_max_entries(1024, 0);

impl Stub {
    /// Gives the task a stub that counts from now, and counts the loss. Returns false if there is no room for a
    /// stub either.
    #[inline(never)]
    pub fn open(task: Task) -> bool {
        let untyped = task.untyped();
        let mut stub = Self {
            stage: Stage::Open,
            is_outside: untyped.cgroup().is_outside_scope().into(),
            start_ns: task.start_ns(),
            process_key: untyped.process_key(),
            process_name: untyped.leader().name(),
            accumulated: bytemuck::zeroed(),
        };
        task.read_sums(&mut stub.accumulated);
        let stub = &stub;
        let opened = STUBS.insert(Key::in_trie(task.address()), stub, BPF_ANY.into()).is_ok();
        if opened && stub.is_outside == 0 {
            count!(unopened);
            name(&stub.process_key, &stub.process_name);
        }
        opened
    }

    #[inline(always)]
    pub fn of(task: Address) -> Option<&'static mut Self> {
        lookup(&STUBS, &Key::in_trie(task))
    }

    #[inline(always)]
    pub fn remove(task: Address) {
        let _ = STUBS.remove(Key::in_trie(task));
    }

    #[inline(always)]
    pub fn belongs_to(&self, task: Task) -> bool {
        task.started_at(self.start_ns, &self.process_key)
    }

    /// Adds what the task has done since the last time to the totals.
    #[inline(never)]
    pub fn accumulate(&mut self, task: Task) {
        let Some(losses) = LOSS_COUNTERS.get() else { return };
        let mut now: Sums = bytemuck::zeroed();
        task.read_sums(&mut now);
        if now[Sum::CpuNs] == self.accumulated[Sum::CpuNs] {
            return;
        }
        if self.is_outside == 0 {
            name(&self.process_key, &self.process_name);
            if enabled!(some_cpus) {
                // It is not known on which CPUs the task ran.
                atomic_add(&mut losses.uncounted, 1);
            } else {
                add_growth(&mut losses.sums, &now, &self.accumulated);
                // This counts as time in which events were not measured, so their totals are scaled up for it.
                atomic_add(&mut losses.on_cpu_ns, now[Sum::CpuNs] - self.accumulated[Sum::CpuNs]);
            }
        }
        self.accumulated = now;
        if self.stage == Stage::Open {
            self.follow(task.untyped());
        }
    }

    /// Updates the stub's identity. After an exec or a move the work may belong to the new identity, so that is
    /// marked as incomplete too.
    #[inline(never)]
    fn follow(&mut self, task: Task<Address>) {
        (self.process_key, self.process_name) = (task.process_key(), task.leader().name());
        let is_outside = task.cgroup().is_outside_scope().into();
        if replace(&mut self.is_outside, is_outside) != is_outside {
            count!(uncounted);
        }
        if is_outside == 0 {
            name(&self.process_key, &self.process_name);
        }
    }

    /// Accumulates a dead task's last work, and closes the stub.
    #[inline(always)]
    pub fn close(&mut self, task: Task) {
        let stage = replace(&mut self.stage, Stage::Closed);
        if stage != Stage::Closed {
            self.accumulate(task);
        }
        if stage == Stage::Exiting {
            count!(exits_finished);
        }
    }
}

/// Marks the rows of this identity as incomplete.
#[inline(always)]
pub fn mark_incomplete(identity: &Identity) {
    name(&identity.process_key, &identity.process_name);
}

#[inline(never)]
fn name(process_key: &ProcessKey, process_name: &Name) {
    if INCOMPLETE.insert(process_key, process_name, BPF_ANY.into()).is_ok() {
        count!(named);
    } else {
        count!(unnamed);
    }
}

/// Adds the unreported part of an account to the totals, when its last record could not be sent.
#[inline(never)]
pub fn keep(account: &mut Account) {
    let Some(losses) = LOSS_COUNTERS.get() else { return };
    add_growth(&mut losses.sums, &account.header.sums, &account.reported);
    if let Some((counters, notes)) = account.counters() {
        let fixed = &counters.groups[0];
        atomic_add(&mut losses.on_cpu_ns, counters.on_cpu_ns - notes.reported_on_cpu_ns);
        atomic_add(&mut losses.fixed.measured_ns, fixed.measured_ns - notes.reported.measured_ns);
        add_growth(&mut losses.fixed.counts, &fixed.counts, &notes.reported.counts);
    }
    if let Some((probes, notes)) = account.probes() {
        add_growth(&mut losses.probes, &probes.counts, &notes.reported);
    }
}

#[inline(always)]
fn add_growth<const N: usize>(total: &mut [u64; N], now: &[u64; N], before: &[u64; N]) {
    for ((total, now), before) in total.iter_mut().zip(now).zip(before) {
        atomic_add(total, now - before);
    }
}
