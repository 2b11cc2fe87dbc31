//! Turns the kernel programs' keys into task identities, with names and cgroups.

use std::sync::Arc;

use slicestat_common::record::{Header, Identity, Name, ProcessKey};

use crate::host::cgroups::Cgroups;
use crate::model::{Process, TaskIdentity, Thread};
use crate::text;

/// The identity of the process with this key.
pub fn of_process(
    ProcessKey { start_ns, cgroup_id, pid, exec_id }: ProcessKey,
    name: &Name,
    cgroups: &mut Cgroups,
) -> TaskIdentity {
    let process = Process { pid, start_ns, exec_id, name: text::from_bytes(name).into() };
    TaskIdentity { thread: None, process: Some(process), cgroup: cgroups.find(cgroup_id) }
}

/// The identity of the thread that owns this account.
pub fn of_thread(header: &Header, cgroups: &mut Cgroups) -> TaskIdentity {
    let Identity { process_key, tid, name, process_name, .. } = header.identity;
    let thread_name: Arc<str> = text::from_bytes(&name).into();
    let process_name = if process_name == name { thread_name.clone() } else { text::from_bytes(&process_name).into() };
    TaskIdentity {
        thread: Some(Thread { tid, start_ns: header.thread.start_ns, name: thread_name }),
        process: Some(Process {
            pid: process_key.pid,
            start_ns: process_key.start_ns,
            exec_id: process_key.exec_id,
            name: process_name,
        }),
        cgroup: cgroups.find(process_key.cgroup_id),
    }
}
