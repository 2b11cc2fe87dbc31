//! How a row is identified.

use serde::Serialize;

use crate::model::{Granularity, TaskIdentity};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RowKind {
    Thread,
    Process,
    Cgroup,
    Cpu,
    #[default]
    Other,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Label {
    pub kind: RowKind,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tid: Option<u32>,
    /// The name of a thread's process.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub process: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cgroup: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_uid: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub qos: Option<String>,
}

impl Label {
    pub fn other(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub fn cpu(cpu: u32) -> Self {
        Self { kind: RowKind::Cpu, name: format!("cpu{cpu}"), cpu: Some(cpu), ..Self::default() }
    }

    /// Names `task` no more finely than `granularity`.
    pub fn of(task: &TaskIdentity, granularity: Granularity) -> Self {
        let TaskIdentity { thread, process, cgroup } = task.clone().coarsened(granularity);
        let (kind, name) = match (&thread, &process, &cgroup) {
            (Some(thread), ..) => (RowKind::Thread, &*thread.name),
            (_, Some(process), _) => (RowKind::Process, &*process.name),
            (.., Some(cgroup)) => (RowKind::Cgroup, cgroup.path.as_str()),
            _ => (RowKind::Other, "(outside the mounted cgroups)"),
        };
        let names = cgroup.as_deref().cloned().unwrap_or_default();
        Self {
            kind,
            name: name.into(),
            pid: process.as_ref().map(|process| process.pid),
            tid: thread.as_ref().map(|thread| thread.tid),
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

    pub fn id(&self) -> Option<u32> {
        self.tid.or(self.pid).or(self.cpu)
    }
}
