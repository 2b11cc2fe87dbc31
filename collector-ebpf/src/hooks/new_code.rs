//! Emits an event when a process in scope forks, execs, loads a runtime or starts an awaited thread, so that user
//! space can probe it.
//!
//! Where allowed, a process that maps a file which has not been inspected yet is held with SIGSTOP, so that no
//! garbage collection runs before the probes are attached.

use aya_ebpf::bindings::BPF_RB_FORCE_WAKEUP;
use aya_ebpf::helpers::bpf_send_signal_thread;
use aya_ebpf::macros::{btf_tracepoint, fentry, map, tracepoint};
use aya_ebpf::maps::{HashMap, RingBuf};
use aya_ebpf::programs::{BtfTracePointContext, FEntryContext, TracePointContext};
use slicestat_common::probes::{FileId, FileVersion, MAY_HOLD, ProcessEvent, RUNTIME_LIBRARIES, event_kind};

use super::argument;
use super::probes::KEEP_EVENT;
use crate::account::Account;
use crate::kernel::{Pointer, at, now_ns, peek};
use crate::task::Task;

/// `VM_EXEC`, and `PROT_EXEC` too.
const EXECUTABLE: u64 = 4;
const NO_DESCRIPTOR: i32 = -1;
const SIGSTOP: u32 = 19;
const PIDTYPE_PGID: u32 = 2;
const PIDTYPE_SID: u32 = 3;

/// Programs that answer the stop of a child by stopping themselves.
const STOP_WITH_CHILD: [&[u8]; 4] = [b"su\0", b"sudo\0", b"runuser\0", b"script\0"];

#[map]
static PROCESS_EVENTS: RingBuf = RingBuf::with_byte_size(256 << 10, 0);
/// The files that need no hold, since user space has dealt with them.
#[map]
static INSPECTED: HashMap<FileId, u8> = HashMap::with_max_entries(1, 0);
/// The pids for which user space wants an event when the next thread starts.
#[map]
static AWAITED: HashMap<u32, u8> = HashMap::with_max_entries(1024, 0);
/// The tickets of the processes that wait for SIGCONT, and [`MAY_HOLD`].
#[map]
static HELD: HashMap<u64, u8> = HashMap::with_max_entries(1024, 0);

#[btf_tracepoint(function = "sched_process_fork")]
fn emit_fork(ctx: BtfTracePointContext) -> i32 {
    let (parent, child) = (Task(argument(&ctx, 0)), Task(argument(&ctx, 1)));
    if child.host_tid() == child.host_pid() && is_in_scope(child) {
        let event = ProcessEvent {
            kind: if child.0.read::<u64>(at!(mm)) == parent.0.read(at!(mm)) {
                event_kind::VFORKED
            } else {
                event_kind::FORKED
            },
            at_ns: now_ns(),
            process: child.process_key(),
            parent: parent.process_key(),
            ..bytemuck::zeroed()
        };
        let _ = PROCESS_EVENTS.output::<ProcessEvent>(&event, 0);
    } else if child.host_tid() != child.host_pid() && AWAITED.remove(parent.pid()).is_ok() {
        emit(event_kind::THREADED, parent, &bytemuck::zeroed(), NO_DESCRIPTOR);
    }
    0
}

/// Attached after `on_exec`, which gives a launched command its account.
#[btf_tracepoint(function = "sched_process_exec")]
fn emit_exec(_ctx: BtfTracePointContext) -> i32 {
    let task = Task::current();
    if is_in_scope(task) {
        emit_file(event_kind::EXECUTED, task, peek(task.0.read(at!(mm)), at!(exe_file)), NO_DESCRIPTOR);
    }
    0
}

#[fentry(function = "perf_event_mmap")]
fn emit_mmap(ctx: FEntryContext) -> i32 {
    let (task, area) = (Task::current(), argument(&ctx, 0).0 as u64);
    if peek::<u64>(area, at!(area_flags)) & EXECUTABLE != 0 && is_in_scope(task) {
        emit_library(task, peek(area, at!(area_file)), NO_DESCRIPTOR);
    }
    0
}

/// For kernels without fentry, such as 6.1 on arm64. It is the second choice because a tracepoint on
/// any system call slows them all a little.
#[tracepoint]
fn emit_mmap_call(ctx: TracePointContext) -> u32 {
    // The call's arguments follow two words of header.
    let (protection, descriptor) = (argument(&ctx, 2 + 2).0 as u64, argument(&ctx, 2 + 4).0 as i32);
    let task = Task::current();
    if protection & EXECUTABLE != 0 && descriptor >= 0 && is_in_scope(task) {
        let table = peek(peek(task.0.read(at!(files)), at!(descriptor_table)), at!(descriptors));
        emit_library(task, peek(table, 8 * descriptor as u32), descriptor);
    }
    KEEP_EVENT
}

#[inline(always)]
fn emit_library(task: Task, file: u64, descriptor: i32) {
    let name = peek(peek(peek(file, at!(file_dentry)), at!(dentry_name)), 0);
    if starts_with_any(name, const { prefixes(RUNTIME_LIBRARIES) }) {
        emit_file(event_kind::LOADED, task, file, descriptor);
    }
}

#[inline(always)]
fn emit_file(kind: u16, task: Task, file: u64, descriptor: i32) {
    let inode = peek(file, at!(file_inode));
    let version = FileVersion {
        bytes: peek(inode, at!(inode_size)),
        modified_s: peek(inode, at!(inode_modified_s)),
        modified_ns: peek(inode, at!(inode_modified_ns)),
    };
    emit(kind, task, &FileId { inode, version }, descriptor);
}

#[inline(always)]
fn emit(kind: u16, task: Task, &file: &FileId, descriptor: i32) {
    let process = task.process_key();
    let due = INSPECTED.get_ptr(file).is_none() && HELD.get_ptr(MAY_HOLD).is_some();
    let due = due && !parent_minds_stops(task);
    // Reserve the event first. If it did not fit, user space would never release the held process.
    let Some(mut entry) = PROCESS_EVENTS.reserve::<ProcessEvent>(0) else { return };
    let event = ProcessEvent { kind, held: 0, descriptor, at_ns: now_ns(), process, parent: process, file };
    entry.write(ProcessEvent { held: (due && hold(event.ticket())).into(), ..event });
    entry.submit(BPF_RB_FORCE_WAKEUP.into());
}

#[inline(always)]
fn hold(ticket: u64) -> bool {
    if HELD.insert(ticket, 0, 0).is_err() {
        return false;
    }
    // SAFETY: the helper takes no pointers.
    let sent = unsafe { bpf_send_signal_thread(SIGSTOP) } == 0;
    if !sent {
        let _ = HELD.remove(ticket);
    }
    sent
}

/// Whether a hold would be taken for the user's Ctrl-Z: by a shell of which the task is a job, or
/// by one of [`STOP_WITH_CHILD`].
#[inline(always)]
fn parent_minds_stops(task: Task) -> bool {
    let (task, parent): (u64, u64) = (task.0.read(at!(leader)), task.0.read(at!(parent)));
    let id = |task, kind| peek::<u64>(peek(task, at!(signal)), at!(signal_pids) + 8 * kind);
    let shares = |kind| id(task, kind) == id(parent, kind);
    (shares(PIDTYPE_SID) && !shares(PIDTYPE_PGID))
        || starts_with_any(peek(parent, at!(comm)), const { prefixes(STOP_WITH_CHILD) })
}

#[inline(always)]
fn is_in_scope(task: Task) -> bool {
    Account::of(task).is_some() && !task.cgroup().is_outside_scope()
}

/// Converts each text of at most 8 bytes to a word, and a mask that covers its length.
const fn prefixes<const N: usize>(texts: [&[u8]; N]) -> [(u64, u64); N] {
    let mut prefixes = [(0, 0); N];
    let mut index = 0;
    while index < N {
        let (text, mut word) = (texts[index], [0; 8]);
        word.split_at_mut(text.len()).0.copy_from_slice(text);
        prefixes[index] = (u64::from_le_bytes(word), u64::MAX >> (64 - 8 * text.len()));
        index += 1;
    }
    prefixes
}

#[inline(always)]
fn starts_with_any<const N: usize>(word: u64, prefixes: [(u64, u64); N]) -> bool {
    prefixes.into_iter().any(|(prefix, mask)| word & mask == prefix)
}
