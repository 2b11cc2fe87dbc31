//! Decides which tasks are measured.

use aya_ebpf::macros::map;
use aya_ebpf::maps::HashMap;
use slicestat_common::config::scope;

use crate::kernel::{config, enabled};
use crate::maps::lookup;
use crate::task::Task;
use crate::{dormant, table};

/// Maps each chosen pid to the start time of the first task that had it, or to zero until that task is seen.
#[map]
static CHOSEN: HashMap<u32, u64> = HashMap::with_max_entries(1, 0);

/// Whether the task is to have an account in its own right, rather than through its parent.
#[inline(always)]
pub fn is_chosen(task: Task) -> bool {
    let (id, start_ns) = match config!(scope) {
        scope::ALL => return task.tid() != 0,
        scope::LAUNCH => return false,
        scope::THREADS => (task.tid(), task.start_ns()),
        _ => (task.pid(), task.leader().start_ns()),
    };
    let Some(first_ns): Option<&mut u64> = lookup(&CHOSEN, &id) else { return false };
    if *first_ns == 0 {
        *first_ns = start_ns;
    }
    *first_ns == start_ns
}

/// Whether the switch hook can skip the task, judged without looking up its account.
///
/// A task outside the chosen cgroup has an account, so that none of its work is missed if it moves in. The hook
/// needs that account only when the task dies, for per-CPU accounting, or if the task may just have left the
/// cgroup.
#[inline(always)]
pub fn is_bystander(task: Task) -> bool {
    if enabled!(cgroup_id) {
        !enabled!(per_cpu) && !task.is_dead() && !dormant::may_hide_leavers() && task.cgroup().is_outside_scope()
    } else {
        (config!(scope) != scope::ALL || enabled!(pid_namespace)) && !table::may_have(task.address())
    }
}
