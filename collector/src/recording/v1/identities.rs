//! Reads the identities of tasks and cgroups from their columns.

use std::sync::Arc;

use serde::Deserialize;

use super::column::{Column, Steps, Texts};
use crate::model::{Cgroup, Life, Process, TaskIdentity, Thread};
use crate::recording::limits::TextCopies;

/// A row without a thread's or a process's name has none of its other columns.
#[derive(Deserialize)]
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
}

impl IdentityColumns {
    pub fn take(&mut self) -> Option<TaskIdentity> {
        let mut task = TaskIdentity::default();
        if let Some(name) = self.thread_name.take()? {
            let (tid, start_ns) = (self.tid.take()?, self.thread_start_ns.take()?);
            task.thread = Some(Thread { tid, start_ns, name, has_exited: false });
        }
        if let Some(name) = self.process_name.take()? {
            let (pid, start_ns) = (self.pid.take()?, self.process_start_ns.take()?);
            task.process = Some(Process { pid, start_ns, exec_id: self.exec_id.take()?, name, life: Life::default() });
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

#[derive(Deserialize)]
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
    copies: TextCopies,
}

impl Cgroups {
    fn take(&mut self) -> Option<()> {
        let mut text = |texts: &mut Texts| self.copies.copy(texts.take()?.as_deref());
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
