//! Identifies the thread, process and cgroup that some work belongs to.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Life;

/// A thread of a process in a cgroup. The finer parts are absent once work has been rolled up.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TaskIdentity {
    pub thread: Option<Thread>,
    pub process: Option<Process>,
    /// Absent where no v2 tree is mounted, and for a cgroup outside the mounted one.
    pub cgroup: Option<Arc<Cgroup>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Thread {
    pub tid: u32,
    /// Tells apart the threads that have had this id.
    pub start_ns: u64,
    pub name: Arc<str>,
    pub has_exited: bool,
}

/// One program run by one process: an exec begins another.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Process {
    pub pid: u32,
    /// Tells apart the processes that have had this id.
    pub start_ns: u64,
    pub exec_id: u32,
    pub name: Arc<str>,
    pub life: Life,
}

impl Process {
    /// Identifies the process, whichever program it runs.
    pub fn id(&self) -> (u32, u64) {
        (self.pid, self.start_ns)
    }

    /// Identifies this one of its programs, as in [`Key::process`].
    pub fn key(&self) -> (u32, u64, u32) {
        (self.pid, self.start_ns, self.exec_id)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cgroup {
    /// From the root of the mounted tree, as in `/a/b`.
    pub path: String,
    pub unit: Option<String>,
    pub namespace: Option<String>,
    pub pod: Option<String>,
    pub container: Option<String>,
    pub container_id: Option<String>,
    pub pod_uid: Option<String>,
    pub qos: Option<String>,
}

/// A cgroup that is compared by its path alone, since its pod and container names may be learnt later.
#[derive(Clone, Debug)]
pub struct ByPath(pub Arc<Cgroup>);

impl Ord for ByPath {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.path.cmp(&other.0.path)
    }
}

impl PartialOrd for ByPath {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for ByPath {
    fn eq(&self, other: &Self) -> bool {
        self.0.path == other.0.path
    }
}

impl Eq for ByPath {}

impl Hash for ByPath {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.path.hash(state);
    }
}

/// How finely work is told apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Granularity {
    #[default]
    Thread,
    Process,
    Cgroup,
}

/// What a row of a report is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum By {
    /// A thread.
    Thread,
    /// One program run by a process: an exec begins another row.
    #[default]
    Process,
    /// A cgroup of the v2 tree, without its descendants.
    Cgroup,
    /// A CPU.
    Cpu,
    /// All processes of one name.
    Name,
    /// The threads of one name, with numbers folded, in all processes of one name.
    #[serde(rename = "thread-name")]
    ThreadName,
}

impl By {
    /// The coarsest granularity from which such rows, and their delays, can be made.
    pub(crate) fn granularity(self) -> Granularity {
        match self {
            Self::Thread | Self::ThreadName => Granularity::Thread,
            Self::Process | Self::Cpu | Self::Name => Granularity::Process,
            Self::Cgroup => Granularity::Cgroup,
        }
    }

    /// The metrics that such rows have beyond the defaults.
    pub(crate) fn metrics(self) -> &'static [&'static str] {
        if self.is_name() { &["processes", "threads"] } else { &[] }
    }

    /// Whether a row is a group of the tasks that share a name.
    pub(crate) fn is_name(self) -> bool {
        matches!(self, Self::Name | Self::ThreadName)
    }
}

/// What makes two [`TaskIdentity`]s the same. Names are no part of it: a renamed task keeps its row.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub thread: Option<(u32, u64)>,
    pub process: Option<(u32, u64, u32)>,
    pub cgroup: Option<ByPath>,
}

impl TaskIdentity {
    pub fn coarsened(&self, granularity: Granularity) -> Self {
        Self {
            thread: self.thread.as_ref().filter(|_| granularity == Granularity::Thread).cloned(),
            process: self.process.as_ref().filter(|_| granularity != Granularity::Cgroup).cloned(),
            cgroup: self.cgroup.clone(),
        }
    }

    /// Becomes a `later` identity with the same key, and keeps what only this one knew of the process.
    pub fn update(&mut self, mut later: Self) {
        if let Some((later, earlier)) = later.process.as_mut().zip(self.process.as_ref()) {
            later.life.inherit(&earlier.life);
        }
        *self = later;
    }

    pub fn key(&self) -> Key {
        self.key_at(Granularity::Thread)
    }

    /// The key that it has once it is coarsened.
    pub fn key_at(&self, granularity: Granularity) -> Key {
        let thread = self.thread.as_ref().filter(|_| granularity == Granularity::Thread);
        let process = self.process.as_ref().filter(|_| granularity != Granularity::Cgroup);
        Key {
            thread: thread.map(|thread| (thread.tid, thread.start_ns)),
            process: process.map(Process::key),
            cgroup: self.cgroup.clone().map(ByPath),
        }
    }
}
