//! Keeps track of the threads that produce a rate's metric.

use std::collections::BTreeMap;

use super::breakdown::{ProcessId, process_of};
use crate::model::TaskIdentity;

/// The factor by which a thread's count decays from one window to the next.
const MEMORY: f64 = 0.8;
/// A thread whose count is below this share of the largest is not treated as doing the work.
const BYSTANDER: f64 = 0.05;

/// A process, and the tid and start time of its thread if threads are told apart.
type ThreadId = (ProcessId, Option<(u32, u64)>);

/// The decayed count of each thread that does the work. A stalled thread stays listed until others outdo it.
#[derive(Default)]
pub struct Workers(BTreeMap<ThreadId, (TaskIdentity, f64)>);

impl Workers {
    /// Takes the counts of the next window.
    pub fn update<'a>(&mut self, counts: impl Iterator<Item = (&'a TaskIdentity, f64)>) {
        let mut counts = counts.filter(|&(_, count)| count > 0.0).peekable();
        if counts.peek().is_none() {
            return;
        }
        self.0.values_mut().for_each(|(_, count)| *count *= MEMORY);
        for (task, count) in counts {
            let Some(id) = id(task) else { continue };
            let earlier = self.0.get(&id).map_or(0.0, |&(_, count)| count);
            self.0.insert(id, (task.clone(), earlier + count));
        }
        let largest = self.0.values().map(|&(_, count)| count).fold(0.0, f64::max);
        self.0.retain(|_, (_, count)| *count > BYSTANDER * largest);
    }

    /// Whether no thread has counted anything yet.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_thread(&self, task: &TaskIdentity) -> bool {
        id(task).is_some_and(|id| self.0.contains_key(&id))
    }

    pub fn has_process(&self, process: ProcessId) -> bool {
        self.0.range((process, None)..).next().is_some_and(|((first, _), _)| *first == process)
    }

    pub fn tasks(&self) -> impl Iterator<Item = &TaskIdentity> {
        self.0.values().map(|(task, _)| task)
    }

    /// The thread that has counted most of late.
    pub fn main(&self) -> Option<&TaskIdentity> {
        self.0.values().max_by(|(_, a), (_, b)| a.total_cmp(b)).map(|(task, _)| task)
    }
}

fn id(task: &TaskIdentity) -> Option<ThreadId> {
    Some((process_of(task)?, task.thread.as_ref().map(|thread| (thread.tid, thread.start_ns))))
}
