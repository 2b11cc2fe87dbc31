//! Numbers the groups of threads, so that the analysis compares no names.

use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use crate::model::{ThreadGroup, TracedThread};

pub type GroupId = u32;

#[derive(Default)]
pub struct Groups<'a> {
    all: IndexSet<ThreadGroup, RandomState>,
    by_address: HashMap<*const TracedThread, GroupId>,
    /// An address stands for a thread only while that is borrowed.
    threads: std::marker::PhantomData<&'a TracedThread>,
}

impl<'a> Groups<'a> {
    pub fn of(&mut self, thread: &'a Arc<TracedThread>) -> GroupId {
        let number = || self.all.insert_full(ThreadGroup::of(&thread.name, &thread.process)).0 as GroupId;
        *self.by_address.entry(Arc::as_ptr(thread)).or_insert_with(number)
    }

    pub fn other_tenants(&mut self) -> GroupId {
        self.all.insert_full(ThreadGroup::other_tenants()).0 as GroupId
    }

    pub fn get(&self, id: GroupId) -> &ThreadGroup {
        &self.all[id as usize]
    }
}
