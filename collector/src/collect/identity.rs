//! Turns the kernel programs' keys into task identities, with names and cgroups.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;

use slicestat_common::processes::{Lifecycle, event};
use slicestat_common::record::{Header, Identity, Name, ProcessKey, Sum};

use crate::host::cgroups::Cgroups;
use crate::model::{End, Life, Process, TaskIdentity, Thread};
use crate::text;

/// A fork that uses more CPU time than this before its exec has done work of its own.
const BARE_FORK_NS: u64 = 10_000_000;

/// The identity of the process with this key.
pub fn of_process(
    ProcessKey { start_ns, cgroup_id, pid, exec_id }: ProcessKey,
    name: &Name,
    cgroups: &mut Cgroups,
) -> TaskIdentity {
    let process = Process { pid, start_ns, exec_id, name: text::from_bytes(name).into(), life: Life::default() };
    TaskIdentity { thread: None, process: Some(process), cgroup: cgroups.find(cgroup_id) }
}

/// The identity of the thread that owns this account.
pub fn of_thread(header: &Header, cgroups: &mut Cgroups) -> TaskIdentity {
    let Identity { process_key, tid, name, process_name, lifecycle, .. } = header.identity;
    let events = lifecycle.events_in(process_key.exec_id);
    let has_exited = events & event::EXITED != 0;
    let thread_name: Arc<str> = text::from_bytes(&name).into();
    let process_name = if process_name == name { thread_name.clone() } else { text::from_bytes(&process_name).into() };
    TaskIdentity {
        thread: Some(Thread { tid, start_ns: header.thread.start_ns, name: thread_name, has_exited }),
        process: Some(Process {
            pid: process_key.pid,
            start_ns: process_key.start_ns,
            exec_id: process_key.exec_id,
            name: process_name,
            life: Life {
                ppid: Some(lifecycle.parent_pid),
                end: end(lifecycle, events, header.sums[Sum::CpuNs]),
                ..Life::default()
            },
        }),
        cgroup: cgroups.find(process_key.cgroup_id),
    }
}

/// `cpu_ns` is that of the thread's whole life.
fn end(Lifecycle { ended_ns, wait_status, .. }: Lifecycle, events: u8, cpu_ns: u64) -> Option<End> {
    if ended_ns != 0 {
        let status = ExitStatus::from_raw(wait_status.into());
        let status = status.code().or(status.signal().map(|signal| 128 + signal))?;
        return Some(End::Exit { at_ns: ended_ns, status: status as u8 });
    }
    let is_bare_fork = events & event::FORKED != 0 && cpu_ns <= BARE_FORK_NS;
    (events & event::REPLACED != 0).then_some(if is_bare_fork { End::ExecAfterFork } else { End::Exec })
}
