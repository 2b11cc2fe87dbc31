//! Defines groups, which are the identities that stand for all tasks of one name, and counts their members.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use super::{By, Process, TaskIdentity, Thread};

/// The pid and tid of a group. No task has it.
const GROUP_ID: u32 = u32::MAX;

/// How many distinct tasks some work belongs to. None unless they were counted.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Members {
    pub processes: Option<u32>,
    pub threads: Option<u32>,
}

impl Members {
    pub fn add(&mut self, other: Self) {
        let sum = |ours: Option<u32>, theirs: Option<u32>| ours.into_iter().chain(theirs).reduce(u32::saturating_add);
        *self = Self { processes: sum(self.processes, other.processes), threads: sum(self.threads, other.threads) };
    }
}

/// Keys hold no names, so groups are told apart by this in place of a start time.
fn fingerprint(name: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(name)
}

impl Process {
    /// All processes of its name.
    pub fn group(&self) -> Self {
        Self { pid: GROUP_ID, start_ns: fingerprint(&self.name), name: self.name.clone(), ..Self::default() }
    }

    /// Those processes of its name that were not measured, and appear only as culprits.
    pub fn group_of_strangers(&self) -> Self {
        Self { exec_id: 1, ..self.group() }
    }

    pub fn is_group(&self) -> bool {
        self.pid == GROUP_ID
    }

    pub fn is_group_of_strangers(&self) -> bool {
        self.is_group() && self.exec_id == 1
    }
}

impl Thread {
    /// All threads whose names differ from its own only in their numbers.
    pub fn group(&self, process: &Process) -> Self {
        let name = thread_group_name(&self.name, &process.name);
        Self { tid: GROUP_ID, start_ns: fingerprint(&name), name, has_exited: false }
    }

    pub fn is_group(&self) -> bool {
        self.tid == GROUP_ID
    }
}

impl TaskIdentity {
    /// The group that has the task's row, if rows are names. Otherwise, and for a cgroup's own work, itself.
    pub fn grouped(&self, by: By) -> Self {
        let Some(process) = self.process.as_ref().filter(|_| by.is_name()) else { return self.clone() };
        let thread = self.thread.as_ref().filter(|_| by == By::ThreadName).map(|thread| thread.group(process));
        Self { thread, process: Some(process.group()), cgroup: None }
    }

    pub fn is_group(&self) -> bool {
        self.process.as_ref().is_some_and(Process::is_group)
    }
}

/// Replaces each run of digits in a thread's name with a star. A name that is the process's stays whole.
pub fn thread_group_name(name: &str, process: &str) -> Arc<str> {
    if name == process {
        return name.into();
    }
    let mut folded = String::with_capacity(name.len());
    let mut was_digit = false;
    for c in name.chars() {
        match (std::mem::replace(&mut was_digit, c.is_ascii_digit()), was_digit) {
            (_, false) => folded.push(c),
            (false, true) => folded.push('*'),
            (true, true) => {}
        }
    }
    folded.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_folded_except_in_the_name_of_the_process() {
        let group = |name| thread_group_name(name, "python3").to_string();
        assert_eq!(
            ["http-worker-12", "pool-1-thread-30", "7", "main", "python3"].map(group),
            ["http-worker-*", "pool-*-thread-*", "*", "main", "python3"]
        );
    }
}
