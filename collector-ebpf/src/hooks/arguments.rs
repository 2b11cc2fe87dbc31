//! Sends a process's arguments at its fork, exec and exit, because it may be gone before user space could read them.

use core::ffi::c_void;

use aya_ebpf::bindings::BPF_RB_NO_WAKEUP;
use aya_ebpf::helpers::generated::{bpf_probe_read_user, bpf_probe_read_user_str};
use aya_ebpf::macros::{kprobe, map};
use aya_ebpf::maps::RingBuf;
use aya_ebpf::programs::ProbeContext;
use slicestat_common::processes::{ARGUMENT_BYTES, ARGUMENT_RING_BYTES, ArgumentsHeader};
use slicestat_common::record::ProcessKey;

use crate::account::Account;
use crate::kernel::{Pointer, at, enabled};
use crate::task::Task;

/// User space empties it whenever it empties the main ring, so it wakes nobody.
#[map]
static ARGUMENTS: RingBuf = RingBuf::with_byte_size(ARGUMENT_RING_BYTES, 0);

/// A reservation has a constant size, and most arguments fit in this one.
const SHORT_BYTES: usize = 480;

#[repr(C)]
struct Message<const BYTES: usize> {
    header: ArgumentsHeader,
    text: [u8; BYTES],
}

/// Sends the running task's arguments as those of the account's process, if arguments are kept.
#[inline(always)]
pub fn send(account: &Account) {
    if enabled!(arguments) && account.cursor.outside == 0 {
        send_as(&account.header.identity.process_key);
    }
}

/// Stands in for `sched_process_exit` on kernels that free a task's memory before that.
#[kprobe]
fn arguments_before_exit(_ctx: ProbeContext) -> u32 {
    let task = Task::running();
    if let Some(account) = Account::of(task).filter(|_| task.host_tid() == task.host_pid()) {
        send(account);
    }
    0
}

#[inline(never)]
fn send_as(key: &ProcessKey) {
    let mm = Task::running().0.follow(at!(mm));
    let (start, end): (u64, u64) = (mm.read(at!(arg_start)), mm.read(at!(arg_end)));
    let mut last = 0u8;
    // SAFETY: the helper writes one byte.
    if mm.is_null() || end <= start || unsafe { bpf_probe_read_user((&raw mut last).cast(), 1, (end - 1) as _) } != 0 {
        return;
    }
    // A process that sets a long title writes over the last zero, and on into its environment.
    let length = (last == 0).then_some(end - start);
    if length.is_some_and(|length| length <= SHORT_BYTES as u64) {
        put::<SHORT_BYTES>(key, start, length);
    } else {
        // The spare bytes show whether a title was cut.
        put::<{ ARGUMENT_BYTES + 8 }>(key, start, length);
    }
}

/// Without a `length`, the text ends at its first zero.
#[inline(always)]
fn put<const BYTES: usize>(key: &ProcessKey, start: u64, length: Option<u64>) {
    let Some(mut entry) = ARGUMENTS.reserve::<Message<BYTES>>(0) else { return };
    let (message, from) = (entry.as_mut_ptr(), start as *const c_void);
    // SAFETY: the entry has room for a message, and neither helper writes more than `BYTES`.
    let length = unsafe {
        let text = (&raw mut (*message).text).cast();
        let length = match length {
            Some(length) => {
                // The verifier must see the bound on the very register that is passed.
                let bytes = core::hint::black_box(length).min(BYTES as u64);
                if bpf_probe_read_user(text, bytes as u32, from) == 0 { length } else { 0 }
            }
            None => bpf_probe_read_user_str(text, BYTES as u32, from).max(0) as u64,
        };
        (*message).header = ArgumentsHeader { start_ns: key.start_ns, pid: key.pid, exec_id: key.exec_id, length };
        length
    };
    if length == 0 { entry.discard(BPF_RB_NO_WAKEUP.into()) } else { entry.submit(BPF_RB_NO_WAKEUP.into()) }
}
