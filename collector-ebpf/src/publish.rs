//! Sends accounts to user space: through the task iterator, and through the ring buffer when a segment ends. While
//! the ring is more than half full, records wait in a backlog map instead.

use core::ffi::c_void;
use core::ptr;

use aya_ebpf::bindings::{BPF_F_NO_PREALLOC, BPF_NOEXIST, BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP};
use aya_ebpf::helpers::{bpf_ringbuf_output, bpf_seq_write};
use aya_ebpf::macros::map;
use aya_ebpf::maps::HashMap;
use slicestat_common::record::{Header, Sum, kind};
use slicestat_common::table::{RING_BYTES, SegmentId};

use crate::account::{Account, Stage, is_on_chosen_cpu};
use crate::cgroup::read_quotas;
use crate::kernel::{atomic_add, enabled, now_ns};
use crate::maps::{CPU_ACCOUNTS, LOSS_COUNTERS, RING, count, table_counts};
use crate::scope::is_launched;
use crate::task::Task;
use crate::{counters, remainder};

/// User space enlarges the values to whole records. Before Linux 6.1, the kernel prints a warning if any program
/// but a BTF tracepoint's or an iterator even refers to a map like this.
#[map]
static BACKLOG: HashMap<SegmentId, Header> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);

/// Where a program runs.
#[repr(u64)]
#[derive(Clone, Copy, PartialEq)]
pub enum Context {
    /// Under the run queue's lock, where older kernels must not allocate.
    Scheduler,
    Other,
}

impl Context {
    #[inline(always)]
    fn may_allocate(self) -> bool {
        self == Self::Other || enabled!(allocates_anywhere)
    }

    /// Whether a record can be sent from here. If not, it is left for a hook that runs in another context.
    #[inline(always)]
    pub fn can_send(self) -> bool {
        self.may_allocate() || !is_ring_crowded()
    }
}

#[inline(always)]
fn is_ring_crowded() -> bool {
    RING.query(BPF_RB_AVAIL_DATA.into()) > u64::from(RING_BYTES / 2)
}

/// Waking the reader costs an interrupt, so it sleeps until the ring has filled a little.
#[inline(always)]
pub fn wakeup_flag() -> u64 {
    let due = RING.query(BPF_RB_AVAIL_DATA.into()) > u64::from(RING_BYTES / 8);
    if due { BPF_RB_FORCE_WAKEUP } else { BPF_RB_NO_WAKEUP }.into()
}

/// Brings the account's record up to date.
#[inline(never)]
fn complete(kind: u32, task: Task, account: &mut Account) {
    account.update_sleeps(task, enabled!(may_detach), || Task::running().queue_clock_ns());
    let mut sums = bytemuck::zeroed();
    account.read_sums(task, &mut sums);
    (account.header.kind, account.header.sums) = (kind, sums);
    read_quotas(task, &mut account.header.quotas);
}

#[inline(always)]
fn mark_parts_reported(account: &mut Account) {
    if let Some((counters, notes)) = account.counters() {
        (notes.reported_on_cpu_ns, notes.reported) = (counters.on_cpu_ns, counters.groups[0]);
    }
    if let Some((probes, notes)) = account.probes() {
        notes.reported = probes.counts;
    }
}

#[inline(never)]
fn mark_sent(account: &mut Account) {
    account.reported = account.header.sums;
    account.header.segment += 1;
    mark_parts_reported(account);
}

#[inline(always)]
fn put_in_ring(account: &mut Account) -> bool {
    let (ring, record) = (ptr::from_ref(&RING).cast_mut().cast(), (&raw mut account.header).cast());
    // SAFETY: the map is a ring buffer, and the verifier checks the length against the account's.
    unsafe { bpf_ringbuf_output(ring, record, Account::record_bytes() as u64, wakeup_flag()) == 0 }
}

#[inline(always)]
fn put_in_backlog(account: &Account) -> bool {
    let id = SegmentId { thread: account.header.thread, segment: account.header.segment.into() };
    let record = &account.header;
    let put = BACKLOG.insert(id, record, BPF_NOEXIST.into()).is_ok();
    if put && let Some(table_counts) = table_counts() {
        atomic_add(&mut table_counts.backlogged, 1);
    }
    put
}

/// Sends a record that is complete, or counts its loss.
#[inline(never)]
fn send(account: &mut Account, context: Context) -> bool {
    let may_wait = context.may_allocate();
    let sent = (!(may_wait && is_ring_crowded()) && put_in_ring(account)) || (may_wait && put_in_backlog(account));
    if sent {
        mark_sent(account);
    } else if account.cursor.outside == 0 {
        count!(unsent);
        remainder::mark_incomplete(&account.header.identity);
    }
    sent
}

/// Sends a running task's account as it stands, if the ring has room.
#[inline(always)]
pub fn offer(task: Task, account: &mut Account) -> bool {
    complete(kind::CHECKPOINT, task, account);
    let sent = !is_ring_crowded() && put_in_ring(account);
    if sent {
        mark_sent(account);
    }
    end_checkpoint(account);
    sent
}

/// Tells the iterator that the account's identity is no longer changing.
#[inline(always)]
fn end_checkpoint(account: &mut Account) {
    account.header.kind = kind::SNAPSHOT;
}

/// Writes the account for the iterator's reader. False if the buffer is full: the kernel then
/// drops what was written, and runs the program on this task again.
#[inline(never)]
pub fn write(seq: *mut c_void, task: Task, account: &mut Account) -> bool {
    #[inline(always)]
    fn put<T>(seq: *mut c_void, from: &T, bytes: usize) -> bool {
        // SAFETY: the verifier checks the length.
        unsafe { bpf_seq_write(seq.cast(), ptr::from_ref(from).cast(), bytes as u32) == 0 }
    }
    // A copy, because a hook on another CPU may be sending the account's own.
    let mut header = account.header;
    if header.kind == kind::CHECKPOINT && task.exec_id() == header.identity.process_key.exec_id {
        // A checkpoint is under way, and may have stored the new program's key but not yet its names.
        header.identity.name = task.name();
        header.identity.process_name = task.untyped().leader().name();
    }
    header.kind = kind::SNAPSHOT;
    account.read_sums(task, &mut header.sums);
    read_quotas(task, &mut header.quotas);
    if task.exec_id() != header.identity.process_key.exec_id && can_cut(task, account) {
        // The checkpoint may come at any moment, and give the latest wait to the new program.
        header.sums[Sum::WaitNs] = account.sampled_wait_ns(task).max(account.reported[Sum::WaitNs]);
    }
    let written = put(seq, &header, size_of::<Header>())
        && put(seq, &account.times, Account::record_bytes() - size_of::<Header>());
    if written {
        account.reported = header.sums;
        mark_parts_reported(account);
    }
    written
}

/// Whether the cursor marks where the task's histograms end, so that the current slice can be split.
#[inline(always)]
fn can_cut(task: Task, account: &Account) -> bool {
    account.switches_since_cursor(task) == 0
}

/// Adds the slice so far, and the part of the wait that has been reported, to the sums of the histograms. The rest of
/// each will give the samples.
#[inline(never)]
fn cut(task: Task, account: &mut Account) {
    let runtime_ns = task.runtime_ns();
    let ran_ns = runtime_ns - core::mem::replace(&mut account.cursor.runtime_ns, runtime_ns);
    let instructions = counters::cut_slice(account);
    if !is_on_chosen_cpu(task) {
        return;
    }
    let reported_ns = account.reported[Sum::WaitNs].saturating_sub(account.sampled_wait_ns(task));
    account.cursor.run_delay_ns += reported_ns;
    account.times.slice_ns.sum += ran_ns;
    account.times.wait_ns.sum += reported_ns;
    if enabled!(per_cpu)
        && account.cursor.outside == 0
        && let Some(cpu) = CPU_ACCOUNTS.get()
    {
        cpu.times.slice_ns.sum += ran_ns;
        cpu.times.wait_ns.sum += reported_ns;
        cpu.counters.slice_instructions.sum += instructions;
    }
}

/// Ends the segment of one identity, after an exec or a move, and begins that of the next.
///
/// Each segment's histograms agree with its sums. The current slice is split in two, and the wait before it goes to
/// the segment that will sample it, unless it has been reported already.
#[inline(never)]
pub fn checkpoint(task: Task, account: &mut Account, context: Context) {
    if account.cursor.outside != 0 {
        account.skip_to_now(task);
    }
    let cuts = can_cut(task, account);
    if cuts {
        cut(task, account);
    }
    account.note_peak(task);
    complete(kind::CHECKPOINT, task, account);
    if cuts {
        // An interrupt may have added to the task's runtime since the cursor was set.
        account.header.sums[Sum::CpuNs] = account.sum_at(task, Sum::CpuNs, account.cursor.runtime_ns);
        account.header.sums[Sum::WaitNs] = account.sampled_wait_ns(task);
    }
    let (sent, was_outside) = (send(account, context), account.cursor.outside);
    account.identify(task);
    end_checkpoint(account);
    if !sent && account.cursor.outside == 0 {
        // The unsent work will arrive with the next record, and be attributed to the new identity.
        remainder::mark_incomplete(&account.header.identity);
    }
    if !sent && account.cursor.outside != was_outside {
        count!(uncounted);
    }
}

/// Sends a dead task's last values. If there is no room, their unreported part is added to the totals instead.
#[inline(never)]
pub fn close(task: Task, account: &mut Account, context: Context) {
    let exiting = core::mem::replace(&mut account.stage, Stage::Closed) == Stage::Exiting;
    complete(kind::CLOSE, task, account);
    if !send(account, context) && account.cursor.outside == 0 {
        remainder::keep(account);
    }
    if let Some(losses) = LOSS_COUNTERS.get() {
        if is_launched(account.header.identity.process_key.pid) {
            losses.ended_ns = now_ns();
        }
        atomic_add(&mut losses.exits_finished, exiting.into());
    }
}
