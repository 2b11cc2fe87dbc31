//! How a row is identified.

use serde::Serialize;

use crate::model::{Granularity, TaskIdentity};

/// What a row is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RowKind {
    /// A thread.
    Thread,
    /// One program run by a process.
    Process,
    /// A cgroup, without its descendants.
    Cgroup,
    /// A CPU.
    Cpu,
    /// Work that belongs to no single one of those, such as `(other)`.
    #[default]
    Other,
    /// All processes of one name.
    Name,
    /// The threads of one name, with numbers folded, in all processes of one name.
    #[serde(rename = "thread-name")]
    ThreadName,
}

/// Whose work a row is. What does not apply, or is not known, is None.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[non_exhaustive]
pub struct Label {
    /// What the row is.
    pub kind: RowKind,
    /// The task's name, the cgroup's path, `cpuN`, or a name in parentheses.
    pub name: String,
    /// The process's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<u32>,
    /// The thread's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tid: Option<u32>,
    /// The name of a thread's process.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub process: Option<String>,
    /// The CPU's number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu: Option<u32>,
    /// The cgroup's path in the v2 tree.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cgroup: Option<String>,
    /// The systemd unit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    /// The Kubernetes namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The pod's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<String>,
    /// The container's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container: Option<String>,
    /// The container's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container_id: Option<String>,
    /// The pod's UID.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_uid: Option<String>,
    /// The pod's QoS class.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub qos: Option<String>,
}

impl Label {
    pub(crate) fn other(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub(crate) fn cpu(cpu: u32) -> Self {
        Self { kind: RowKind::Cpu, name: format!("cpu{cpu}"), cpu: Some(cpu), ..Self::default() }
    }

    /// Names `task` no more finely than `granularity`.
    pub(crate) fn of(task: &TaskIdentity, granularity: Granularity) -> Self {
        let TaskIdentity { thread, process, cgroup } = task.clone().coarsened(granularity);
        let is_group = task.is_group();
        let (kind, name) = match (&thread, &process, &cgroup) {
            (Some(thread), ..) if is_group => (RowKind::ThreadName, &*thread.name),
            (_, Some(process), _) if is_group => (RowKind::Name, &*process.name),
            (Some(thread), ..) => (RowKind::Thread, &*thread.name),
            (_, Some(process), _) => (RowKind::Process, &*process.name),
            (.., Some(cgroup)) => (RowKind::Cgroup, cgroup.path.as_str()),
            _ => (RowKind::Other, "(outside the mounted cgroups)"),
        };
        let names = cgroup.as_deref().cloned().unwrap_or_default();
        Self {
            kind,
            name: name.into(),
            pid: process.as_ref().filter(|_| !is_group).map(|process| process.pid),
            tid: thread.as_ref().filter(|_| !is_group).map(|thread| thread.tid),
            process: process.as_ref().filter(|_| thread.is_some()).map(|process| process.name.to_string()),
            cpu: None,
            cgroup: cgroup.is_some().then_some(names.path),
            unit: names.unit,
            namespace: names.namespace,
            pod: names.pod,
            container: names.container,
            container_id: names.container_id,
            pod_uid: names.pod_uid,
            qos: names.qos,
        }
    }

    pub(crate) fn id(&self) -> Option<u32> {
        self.tid.or(self.pid).or(self.cpu)
    }
}
