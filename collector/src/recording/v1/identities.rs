//! The identities of tasks and cgroups in, columns out, and back.

use std::sync::Arc;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::column::{Column, Steps, Texts};
use crate::model::{Cgroup, Process, TaskIdentity, Thread};

/// Each cgroup gets its own copy of its names, so a small record could fill memory by repeating one long text.
const MAX_CGROUP_BYTES: usize = 128 << 20;

/// A row without a thread's or a process's name has none of its other columns.
#[derive(Default, Serialize, Deserialize)]
pub struct IdentityColumns {
    thread_name: Texts,
    tid: Steps,
    thread_start_ns: Steps,
    process_name: Texts,
    pid: Steps,
    process_start_ns: Steps,
    exec_id: Column,
    /// Numbered from 1 as they first appear, with 0 for none. A new one takes the next row of `cgroups`.
    cgroup: Column,
    cgroups: Cgroups,
    #[serde(skip)]
    seen: IndexSet<Arc<Cgroup>>,
}

impl IdentityColumns {
    pub fn push(&mut self, TaskIdentity { thread, process, cgroup }: &TaskIdentity) {
        self.thread_name.push(thread.as_ref().map(|thread| &*thread.name));
        if let Some(Thread { tid, start_ns, name: _ }) = *thread {
            self.tid.push(tid);
            self.thread_start_ns.push(start_ns);
        }
        self.process_name.push(process.as_ref().map(|process| &*process.name));
        if let Some(Process { pid, start_ns, exec_id, name: _ }) = *process {
            self.pid.push(pid);
            self.process_start_ns.push(start_ns);
            self.exec_id.push(exec_id);
        }
        let Some(cgroup) = cgroup else { return self.cgroup.push(0u64) };
        let (index, is_new) = self.seen.insert_full(cgroup.clone());
        self.cgroup.push(index as u64 + 1);
        if is_new {
            self.cgroups.push(cgroup);
        }
    }

    pub fn take(&mut self) -> Option<TaskIdentity> {
        let mut task = TaskIdentity::default();
        if let Some(name) = self.thread_name.take()? {
            task.thread = Some(Thread { tid: self.tid.take()?, start_ns: self.thread_start_ns.take()?, name });
        }
        if let Some(name) = self.process_name.take()? {
            let (pid, start_ns) = (self.pid.take()?, self.process_start_ns.take()?);
            task.process = Some(Process { pid, start_ns, exec_id: self.exec_id.take()?, name });
        }
        if let Some(index) = self.cgroup.take::<usize>()?.checked_sub(1) {
            if index == self.cgroups.taken.len() {
                self.cgroups.take()?;
            }
            task.cgroup = Some(self.cgroups.taken.get(index)?.clone());
        }
        Some(task)
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Cgroups {
    path: Texts,
    unit: Texts,
    namespace: Texts,
    pod: Texts,
    container: Texts,
    container_id: Texts,
    pod_uid: Texts,
    qos: Texts,
    #[serde(skip)]
    taken: Vec<Arc<Cgroup>>,
    #[serde(skip)]
    taken_bytes: usize,
}

impl Cgroups {
    fn push(&mut self, Cgroup { path, unit, namespace, pod, container, container_id, pod_uid, qos }: &Cgroup) {
        self.path.push(Some(path));
        self.unit.push(unit.as_deref());
        self.namespace.push(namespace.as_deref());
        self.pod.push(pod.as_deref());
        self.container.push(container.as_deref());
        self.container_id.push(container_id.as_deref());
        self.pod_uid.push(pod_uid.as_deref());
        self.qos.push(qos.as_deref());
    }

    fn take(&mut self) -> Option<()> {
        let mut text = |texts: &mut Texts| {
            let text = texts.take()?;
            self.taken_bytes += text.as_deref().map_or(0, str::len);
            (self.taken_bytes <= MAX_CGROUP_BYTES).then(|| text.as_deref().map(String::from))
        };
        self.taken.push(Arc::new(Cgroup {
            path: text(&mut self.path)??,
            unit: text(&mut self.unit)?,
            namespace: text(&mut self.namespace)?,
            pod: text(&mut self.pod)?,
            container: text(&mut self.container)?,
            container_id: text(&mut self.container_id)?,
            pod_uid: text(&mut self.pod_uid)?,
            qos: text(&mut self.qos)?,
        }));
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_text_cannot_fill_memory() {
        let cgroup = Cgroup { path: "x".repeat(16 << 10), ..Cgroup::default() };
        let (mut cgroups, most) = (Cgroups::default(), MAX_CGROUP_BYTES / cgroup.path.len());
        (0..=most).for_each(|_| cgroups.push(&cgroup));
        assert_eq!(std::iter::from_fn(|| cgroups.take()).count(), most);
    }
}
