//! Keeps a thread's account: opens it, computes its sums, and tracks the identity that they belong to.

use core::mem::offset_of;

use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use slicestat_common::counters::Counters;
use slicestat_common::record::{CpuAccount, Header, Probes, Quotas, Sum, Sums, ThreadId, Times, record_bytes};
use slicestat_common::sleeps::{AWAKE, Sleeps};
use slicestat_common::table::{CounterNotes, NOTES_BYTES, ProbeNotes, entry_bytes};

use crate::cgroup::read_quotas;
use crate::kernel::{Pointer, config, enabled, touch};
use crate::maps::CPU_ACCOUNTS;
use crate::task::Task;
use crate::{false_waits, sleeps, table};

/// [`CpuAccount::excluded`] by CPU, since before Linux 5.19 a program cannot read another CPU's account.
#[map]
static EXCLUDED: Array<u32> = Array::with_max_entries(1, 0);

/// The task's figures at its last switch-out.
#[repr(C)]
pub struct Cursor {
    pub runtime_ns: u64,
    pub run_delay_ns: u64,
    /// Unless this has grown by one at the next switch, the hook has missed some.
    pub switches: u32,
    /// A copy of the identity's flag, in the cache line that the switch hook reads anyway.
    pub outside: u32,
    pub cgroup_stamp: u64,
    /// When the task was moved to another CPU in its sleep since then, or zero. See [`false_waits`].
    pub moved_asleep_ns: u64,
}

#[repr(u32)]
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Blank = 0,
    Open,
    Exiting,
    Closed,
}

/// The start of an entry of the table. The optional parts follow it.
#[repr(C)]
pub struct Account {
    pub cursor: Cursor,
    pub stage: Stage,
    /// The pass in which the iterator saw the task change.
    pub changed_in_pass: u32,
    /// The kernel's sums when the account was opened or, with per-CPU accounting, when they were last accumulated.
    pub base: Sums,
    /// The sums that the hooks maintain themselves: sleeps and, with per-CPU accounting, the accumulated work.
    pub kept: Sums,
    /// The sums last reported to user space, so that a lost close adds only the rest to the totals.
    pub reported: Sums,
    /// The peak memory that the launched command's process had before its exec, which is slicestat's own.
    pub foreign_peak_pages: u64,
    /// The runtime that the iterator last saw.
    pub seen_runtime_ns: u64,
    /// When the present uninterruptible sleep began, or zero. The low bit marks a wait for I/O.
    pub blocked_at_ns: u64,
    /// The group queue that the task last ran from, and how long that had been throttled.
    pub queue: u64,
    pub queue_throttled_ns: u64,
    /// The record begins here. Its kind, sums and current CPU quotas are filled in when it is sent.
    pub header: Header,
    pub times: Times,
}

const _: () =
    assert!(offset_of!(Account, header) == NOTES_BYTES && size_of::<Account>() == entry_bytes(false, false, false));

impl Account {
    /// Opens an account that counts from now, for a task that has none. Returns `None` if there is no room.
    #[inline(always)]
    pub fn open(task: Task) -> Option<&'static mut Self> {
        table::insert(task.address());
        let account = table::find(task.address())?;
        if account.stage == Stage::Blank {
            account.header.thread = ThreadId { start_ns: task.start_ns(), host_tid: task.host_tid().into() };
            account.count_from_now(task);
            // A task that opens its own account can be preempted between the reads and the stores. Its cursor is then
            // behind, and its first two slices would give no samples. Another task may have given samples meanwhile,
            // which a later base would not cover.
            if account.switches_since_cursor(task) != 0 && task.is_current() {
                account.count_from_now(task);
            }
            account.identify(task);
            if let Some(sleeps) = account.sleeps() {
                sleeps::start(task, sleeps);
            }
            account.header.identity.lifecycle.parent_pid = task.untyped().parent_pid();
            account.stage = Stage::Open;
        }
        Some(account)
    }

    #[inline(never)]
    fn count_from_now(&mut self, task: Task) {
        task.read_sums(&mut self.base);
        self.base[Sum::WaitNs] += task.open_wait_ns();
        self.cursor.runtime_ns = self.base[Sum::CpuNs];
        self.cursor.run_delay_ns = self.base[Sum::WaitNs];
        self.cursor.switches = (self.base[Sum::VoluntarySwitches] + self.base[Sum::InvoluntarySwitches]) as u32;
        self.cursor.moved_asleep_ns = task.queued_asleep_at_ns();
        self.seen_runtime_ns = self.base[Sum::CpuNs];
    }

    /// The task's account, if it has one that is in use.
    #[inline(always)]
    pub fn of(task: Task<impl Pointer>) -> Option<&'static mut Self> {
        table::find(task.address()).filter(|account| account.is_live())
    }

    /// False if the account belongs to an earlier task at this address, whose end was missed.
    #[inline(always)]
    pub fn belongs_to(&self, task: Task) -> bool {
        self.stage == Stage::Blank || task.started_at(self.header.thread.start_ns, &self.header.identity.process_key)
    }

    #[inline(always)]
    pub fn counters(&mut self) -> Option<(&'static mut Counters, &'static mut CounterNotes)> {
        enabled!(counters).then(|| (self.part(size_of::<Self>()), self.part(NOTES_BYTES + Self::record_bytes())))
    }

    #[inline(always)]
    pub fn probes(&mut self) -> Option<(&'static mut Probes, &'static mut ProbeNotes)> {
        enabled!(probes).then(|| {
            let counters = enabled!(counters);
            let notes = entry_bytes(counters, true, enabled!(sleep_reasons)) - size_of::<ProbeNotes>();
            (self.part(NOTES_BYTES + record_bytes(counters, false, false)), self.part(notes))
        })
    }

    #[inline(always)]
    pub fn sleeps(&mut self) -> Option<&'static mut Sleeps> {
        let offset = config!(sleeps_offset) as usize;
        (offset != 0).then(|| self.part(offset))
    }

    #[inline(always)]
    pub fn record_bytes() -> usize {
        record_bytes(enabled!(counters), enabled!(probes), enabled!(sleep_reasons))
    }

    /// Brings the record's sleeps up to `now_ns`, by the scheduler's clock.
    #[inline(always)]
    pub fn update_sleeps(&mut self, task: Task, with_unseen: bool, now_ns: impl FnOnce() -> u64) {
        if let Some(sleeps) = self.sleeps().filter(|_| self.cursor.outside == 0) {
            sleeps::update_record(task, sleeps, now_ns(), with_unseen);
            if sleeps.open_reason == AWAKE.into() {
                self.expect_change();
            }
        }
    }

    /// Whether the last record had an open sleep, which user space carries on until the next one.
    #[inline(always)]
    pub fn is_reported_asleep(&mut self) -> bool {
        self.sleeps().is_some_and(|sleeps| sleeps.open_reason != AWAKE.into())
    }

    /// Leaves the open sleep of the record for the iterator to follow, instead of user space.
    #[inline(always)]
    pub fn withhold_open_sleep(&mut self) {
        if let Some(sleeps) = self.sleeps() {
            sleeps.open_reason = AWAKE.into();
        }
        self.expect_change();
    }

    /// Has the iterator write the account in its next pass, even if the task does not run. User space carries a sleep on
    /// by itself, once it has been told of it.
    #[inline(always)]
    pub fn expect_change(&mut self) {
        if enabled!(sleep_reasons) {
            self.seen_runtime_ns = u64::MAX;
        }
    }

    #[inline(always)]
    fn part<T>(&mut self, offset: usize) -> &'static mut T {
        // SAFETY: user space gives the entries room for the parts that are on, and the verifier checks that.
        unsafe { &mut *core::ptr::from_mut(self).wrapping_byte_add(offset).cast() }
    }

    #[inline(always)]
    pub fn is_live(&self) -> bool {
        self.stage == Stage::Open || self.stage == Stage::Exiting
    }

    /// Attributes the work that follows to the task's current identity.
    #[inline(never)]
    pub fn identify(&mut self, task: Task) {
        if let Some(sleeps) = self.sleeps().filter(|_| enabled!(cgroup_id) && self.cursor.outside != 0) {
            sleeps::start(task, sleeps);
        }
        self.expect_change();
        let untyped = task.untyped();
        self.cursor.cgroup_stamp = untyped.cgroup_stamp();
        self.header.identity.process_key = untyped.process_key();
        self.header.identity.tid = untyped.tid();
        self.cursor.outside = untyped.cgroup().is_outside_scope().into();
        self.header.identity.outside = self.cursor.outside;
        self.rename(task);
        read_quotas(task, &mut self.header.first_quotas);
    }

    /// Reads the CPU quotas again after a move. A move changes a task's cgroup before its CPU group, so a switch in
    /// between records the old quotas.
    #[inline(never)]
    pub fn refresh_quotas(&mut self, task: Task) {
        let mut quotas: Quotas = bytemuck::zeroed();
        read_quotas(task, &mut quotas);
        if quotas[0].id != self.header.first_quotas[0].id {
            self.header.first_quotas = quotas;
        }
    }

    /// Copies the task's current names, unless they come from an exec that has not been handled yet.
    #[inline(always)]
    pub fn rename(&mut self, task: Task) {
        if task.exec_id() == self.header.identity.process_key.exec_id {
            self.header.identity.name = task.name();
            self.header.identity.process_name = task.untyped().leader().name();
        }
    }

    /// Records the process's peak memory, as `getrusage` reports it.
    #[inline(never)]
    pub fn note_peak(&mut self, task: Task) {
        let task = task.untyped();
        let earlier = Some(task.earlier_peak_pages()).filter(|&pages| pages > self.foreign_peak_pages);
        self.header.peak_pages = self.header.peak_pages.max(task.peak_pages()).max(earlier.unwrap_or(0));
    }

    /// Whether the task is no longer in the account's cgroup. A move in a v1 tree also counts, because it changes
    /// the stamp and the CPU quotas.
    #[inline(always)]
    pub fn has_moved(&self, task: Task<impl Pointer>) -> bool {
        self.cursor.cgroup_stamp != task.cgroup_stamp()
    }

    /// Brings the cursor up to date for a task whose switches the hook has skipped.
    #[inline(always)]
    pub fn skip_to_now(&mut self, task: Task) {
        self.cursor.runtime_ns = task.runtime_ns();
        self.cursor.run_delay_ns = task.run_delay_ns().max(self.base[Sum::WaitNs]);
        self.cursor.switches = task.switches();
        self.cursor.moved_asleep_ns = task.queued_asleep_at_ns();
        self.blocked_at_ns = 0;
    }

    /// Outside the switch hook, this is not zero only if the hook has missed switches.
    #[inline(always)]
    pub fn switches_since_cursor(&self, task: Task) -> u32 {
        task.switches().wrapping_sub(self.cursor.switches)
    }

    #[inline(always)]
    pub fn was_moved_asleep(&self) -> bool {
        touch(&self.cursor.moved_asleep_ns) != 0
    }

    /// What `sum` came to when the kernel's own count of it was `count`. That must have been on the task's present CPU.
    #[inline(always)]
    pub fn sum_at(&self, task: Task, sum: Sum, count: u64) -> u64 {
        if is_on_chosen_cpu(task) {
            (self.kept[sum] + count).saturating_sub(touch(&self.base[sum]))
        } else {
            self.kept[sum]
        }
    }

    /// The wait time up to the cursor.
    #[inline(always)]
    pub fn sampled_wait_ns(&self, task: Task) -> u64 {
        self.sum_at(task, Sum::WaitNs, touch(&self.cursor.run_delay_ns))
    }

    /// Reads the sums since the account was opened, including the current slice and the current wait.
    #[inline(always)]
    pub fn read_sums(&self, task: Task, sums: &mut Sums) {
        *sums = self.kept;
        if !enabled!(per_cpu) {
            task.read_sums(sums);
            for (sum, base) in sums.iter_mut().zip(&self.base).take(Sum::READ_FROM_TASK) {
                *sum = sum.wrapping_sub(*base);
            }
        } else if enabled!(unflushed_cpus) {
            task.read_sums(sums);
            for (index, sum) in sums.iter_mut().enumerate().take(Sum::READ_FROM_TASK) {
                // The switch hook raises the base before it adds to what is kept, so nothing counts twice.
                *sum = touch(&self.kept[index]) + growth_since(touch(&self.base[index]), *sum);
            }
        }
        let missed = self.switches_since_cursor(task);
        let run_delay_ns = if false_waits::is_suspect(task, self, missed != 0) {
            sums[Sum::UntimedWaits] += u64::from(missed);
            touch(&self.cursor.run_delay_ns)
        } else {
            task.run_delay_ns() + task.open_wait_ns()
        };
        sums[Sum::WaitNs] = self.sum_at(task, Sum::WaitNs, run_delay_ns);
    }

    /// Adds the running task's growth since the last call to its own totals and to this CPU's.
    #[inline(never)]
    pub fn accumulate(&mut self, task: Task<impl Pointer>, cpu: &mut CpuAccount) {
        let mut now: Sums = bytemuck::zeroed();
        task.read_sums(&mut now);
        if enabled!(false_waits) {
            // A wait that may be false is left for the switch hook to judge.
            now[Sum::WaitNs] &= mask(!self.was_moved_asleep());
        }
        let kept = mask(cpu.excluded == 0);
        let shown = kept & mask(self.cursor.outside == 0);
        for (index, now) in now.into_iter().enumerate().take(Sum::READ_FROM_TASK) {
            // The base can be ahead if a wait was in progress when the account was opened.
            let growth = growth_since(self.base[index], now);
            self.base[index] += growth;
            self.kept[index] += growth & kept;
            cpu.sums[index] += growth & shown;
        }
    }
}

/// A saturating difference that has no branch.
#[inline(always)]
fn growth_since(base: u64, now: u64) -> u64 {
    let growth = now.wrapping_sub(base);
    growth & !((growth as i64 >> 63) as u64)
}

/// Whether work counts on the CPU that the task runs on, or waits for.
#[inline(always)]
pub fn is_on_chosen_cpu(task: Task) -> bool {
    !enabled!(some_cpus) || EXCLUDED.get(task.cpu()) == Some(&0)
}

/// All ones or all zeros. Arithmetic with it spares the verifier a branch per field.
#[inline(always)]
pub fn mask(keep: bool) -> u64 {
    core::hint::black_box(u64::from(keep).wrapping_neg())
}

/// Says where the work that a task does on this CPU is counted.
pub struct CpuAccounting {
    /// Whether it counts for the task.
    pub counts: bool,
    /// The CPU's account, if it counts there too.
    pub cpu: Option<&'static mut CpuAccount>,
}

impl CpuAccounting {
    /// Accumulates the running task's sums on this CPU, and returns where its histograms and counters are to be
    /// added.
    #[inline(always)]
    pub fn accumulate(task: Task<impl Pointer>, account: &mut Account) -> Self {
        let Some(cpu) = enabled!(per_cpu).then(|| CPU_ACCOUNTS.get()).flatten() else {
            return Self { counts: true, cpu: None };
        };
        account.accumulate(task, cpu);
        let counts = cpu.excluded == 0;
        Self { counts, cpu: (counts && account.cursor.outside == 0).then_some(cpu) }
    }
}
