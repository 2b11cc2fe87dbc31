//! Reads cgroups and their CPU quotas from the kernel's structures.

use slicestat_common::record::{Quota, Quotas};

use crate::kernel::{Object, Pointer, at, config, enabled, has};
use crate::task::Task;

/// How far a search goes up the tree.
const MAX_DEPTH: usize = 24;
const NO_QUOTA: u64 = u64::MAX;

#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Cgroup<P = Object>(pub P);

impl<P: Pointer> Cgroup<P> {
    /// Zero for the parent of the root.
    #[inline(always)]
    pub fn id(self) -> u64 {
        self.0.follow(at!(cgroup_node)).read(at!(node_id))
    }

    /// The address of the folder's name.
    #[inline(always)]
    pub fn name(self) -> u64 {
        self.0.follow(at!(cgroup_node)).read(at!(node_name))
    }

    #[inline(always)]
    pub fn parent(self) -> Self {
        Self(self.0.follow(at!(cgroup_parent_css)).follow(at!(css_cgroup)))
    }

    #[inline(always)]
    pub fn is_v2(self) -> bool {
        self.0.follow(at!(cgroup_root)).read::<u32>(at!(hierarchy_id)) == 0
    }

    /// Whether a subtree was chosen and this cgroup is not in it.
    #[inline(always)]
    pub fn is_outside_scope(mut self) -> bool {
        if !enabled!(cgroup_id) {
            return false;
        }
        for _ in 0..MAX_DEPTH {
            if self.id() == config!(cgroup_id) {
                return false;
            }
            if self.0.follow(at!(cgroup_parent_css)).is_null() {
                break;
            }
            self = self.parent();
        }
        true
    }
}

/// Finds the nearest CPU quotas above a task, in whichever tree has the CPU controller.
#[inline(always)]
pub fn read_quotas(task: Task, quotas: &mut Quotas) {
    *quotas = bytemuck::zeroed();
    if !has!(group_quota) {
        return;
    }
    let mut group = task.address().follow(at!(task_group));
    // Each iteration costs verifier time at every start, and quotas are usually near the leaves.
    for _ in 0..6 {
        let parent = group.follow(at!(group_parent));
        if parent.is_null() {
            return;
        }
        if group.read::<u64>(at!(group_quota)) != NO_QUOTA {
            let cgroup = Cgroup(group.follow(at!(group_cgroup)));
            let tree = if cgroup.is_v2() { 0 } else { Quota::V1 };
            let quota = Quota { id: cgroup.id() | tree, throttled_ns: group.read(at!(group_throttled)) };
            if quotas[0].id != 0 {
                quotas[1] = quota;
                return;
            }
            quotas[0] = quota;
        }
        group = parent;
    }
}
