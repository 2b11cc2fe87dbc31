//! The `identities` and `cgroups` sections, which say whose work each row is.

use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::codec::{Decoder, Encoder};
use super::lives::LifeColumns;
use super::schema::{Column, Schema};
use crate::model::{Cgroup, Process, TaskIdentity, Thread};
use crate::recording::limits::TextCopies;

/// The cgroups of one interval, in the order in which they first appear.
pub type SeenCgroups<'a> = IndexSet<&'a Cgroup, RandomState>;

/// A row without a thread's or a process's name has no value in the other columns of that thread or process.
pub struct IdentityColumns {
    thread_name: Column,
    tid: Column,
    thread_start_ns: Column,
    process_name: Column,
    pid: Column,
    process_start_ns: Column,
    exec_id: Column,
    /// A row of the `cgroups` section, from 1, or 0 for none.
    cgroup: Column,
    cgroup_names: [Column; 8],
    thread_exited: Column,
    lives: LifeColumns,
}

impl IdentityColumns {
    pub fn declare(schema: &mut Schema) -> Self {
        let mut column = |name| schema.required("identities", name);
        Self {
            thread_name: column("thread_name"),
            tid: column("tid"),
            thread_start_ns: column("thread_start_ns"),
            process_name: column("process_name"),
            pid: column("pid"),
            process_start_ns: column("process_start_ns"),
            exec_id: column("exec_id"),
            cgroup: column("cgroup"),
            cgroup_names: ["path", "unit", "namespace", "pod", "container", "container_id", "pod_uid", "qos"]
                .map(|name| schema.required("cgroups", name)),
            thread_exited: schema.optional("identities", "thread_exited"),
            lives: LifeColumns::declare(schema),
        }
    }

    pub fn write<'a>(&self, task: &'a TaskIdentity, seen: &mut SeenCgroups<'a>, out: &mut Encoder<'a>) {
        let TaskIdentity { thread, process, cgroup } = task;
        out.text(self.thread_name, thread.as_ref().map(|thread| &*thread.name));
        if let Some(Thread { tid, start_ns, name: _, has_exited }) = *thread {
            out.step(self.tid, tid);
            out.step(self.thread_start_ns, start_ns);
            out.number(self.thread_exited, has_exited);
        }
        out.text(self.process_name, process.as_ref().map(|process| &*process.name));
        if let Some(process @ &Process { pid, start_ns, exec_id, name: _, life: _ }) = process.as_ref() {
            out.step(self.pid, pid);
            out.step(self.process_start_ns, start_ns);
            out.number(self.exec_id, exec_id);
            self.lives.write(process, out);
        }
        let Some(cgroup) = cgroup.as_deref() else { return out.number(self.cgroup, 0u64) };
        let (index, is_new) = seen.insert_full(cgroup);
        out.number(self.cgroup, index as u64 + 1);
        if is_new {
            let Cgroup { path, unit, namespace, pod, container, container_id, pod_uid, qos } = cgroup;
            out.text(self.cgroup_names[0], Some(path));
            for (&column, name) in
                self.cgroup_names[1..].iter().zip([unit, namespace, pod, container, container_id, pod_uid, qos])
            {
                out.text(column, name.as_deref());
            }
        }
    }

    pub fn read_cgroups(&self, from: &mut Decoder) -> Option<Vec<Arc<Cgroup>>> {
        let (mut cgroups, mut copies) = (Vec::new(), TextCopies::default());
        while from.has_more(self.cgroup_names[0]) {
            let [path, unit, namespace, pod, container, container_id, pod_uid, qos] =
                self.cgroup_names.map(|column| copies.copy(from.text(column)?.as_deref()));
            cgroups.push(Arc::new(Cgroup {
                path: path??,
                unit: unit?,
                namespace: namespace?,
                pod: pod?,
                container: container?,
                container_id: container_id?,
                pod_uid: pod_uid?,
                qos: qos?,
            }));
        }
        Some(cgroups)
    }

    pub fn read(&self, cgroups: &[Arc<Cgroup>], from: &mut Decoder) -> Option<TaskIdentity> {
        let mut task = TaskIdentity::default();
        if let Some(name) = from.text(self.thread_name)? {
            let (tid, start_ns) = (from.step(self.tid)?, from.step(self.thread_start_ns)?);
            task.thread = Some(Thread { tid, start_ns, name, has_exited: from.number(self.thread_exited)? });
        }
        if let Some(name) = from.text(self.process_name)? {
            let (pid, start_ns) = (from.step(self.pid)?, from.step(self.process_start_ns)?);
            let (exec_id, life) = (from.number(self.exec_id)?, self.lives.read(start_ns, from)?);
            task.process = Some(Process { pid, start_ns, exec_id, name, life });
        }
        if let Some(index) = from.number::<usize>(self.cgroup)?.checked_sub(1) {
            task.cgroup = Some(cgroups.get(index)?.clone());
        }
        Some(task)
    }
}
