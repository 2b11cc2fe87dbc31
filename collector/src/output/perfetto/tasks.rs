//! Tells Perfetto the name and the process of each thread.

use std::io::{Result, Write};
use std::sync::Arc;

use foldhash::HashMap;

use super::protos::{Data, Process, ProcessTree, Thread};
use crate::model::{ThreadGroup, TracedThread};

/// The kernel's `PID_MAX_LIMIT`, from which on no task has an id.
const OTHER_TENANTS_PID: u32 = 1 << 22;

/// The exits in a gap are never seen. Beyond this many threads all are forgotten, and are described again.
const MOST_THREADS: usize = 1 << 16;

/// Perfetto lets a thread run on one CPU at a time, so the other tenants are a process with a thread for each CPU.
pub fn other_tenants(cpu: u32) -> Arc<TracedThread> {
    let ThreadGroup { name, process } = ThreadGroup::other_tenants();
    let (tid, pid) = (OTHER_TENANTS_PID + cpu, OTHER_TENANTS_PID);
    Arc::new(TracedThread { tid, pid, name, process, is_measured: false })
}

/// The live threads that the file has described, by their ids.
#[derive(Default)]
pub struct Tasks(HashMap<u32, Described>);

struct Described {
    thread: Arc<TracedThread>,
    /// The process that was seen to create it. Perfetto takes a process whose parent changes for a new one.
    creator_pid: Option<u32>,
}

impl Tasks {
    /// Describes a thread that an event names, unless that would be no news.
    pub fn mention(&mut self, thread: &Arc<TracedThread>, time_ns: u64, out: &mut impl Write) -> Result<()> {
        match self.0.get(&thread.tid) {
            Some(known) if known.thread == *thread => Ok(()),
            known => self.describe(thread, known.and_then(|known| known.creator_pid), time_ns, out),
        }
    }

    pub fn describe(
        &mut self,
        thread: &Arc<TracedThread>,
        creator_pid: Option<u32>,
        time_ns: u64,
        out: &mut impl Write,
    ) -> Result<()> {
        let TracedThread { tid, pid, ref name, ref process, .. } = **thread;
        let mut tree = ProcessTree::default();
        if tid == pid || !self.0.contains_key(&pid) {
            let ppid = creator_pid.filter(|_| tid == pid);
            tree.processes.push(Process { pid, ppid, cmdline: vec![process.to_string()] });
        }
        tree.threads.push(Thread { tid, name: name.to_string(), tgid: pid });
        if self.0.len() == MOST_THREADS {
            self.0.clear();
        }
        self.0.insert(tid, Described { thread: thread.clone(), creator_pid });
        // It has to sort after the event, which may be the one that creates the thread.
        Data::ProcessTree(tree).write(Some(time_ns + 1), out)
    }

    pub fn forget(&mut self, tid: u32) {
        self.0.remove(&tid);
    }
}
