//! Decides which tasks are measured.

use aya_ebpf::macros::map;
use aya_ebpf::maps::HashMap;
use slicestat_common::config::scope;

use crate::account::Account;
use crate::kernel::{Address, Pointer, at, config, enabled, has};
use crate::maps::lookup;
use crate::task::Task;
use crate::{dormant, table};

/// Maps each chosen pid to the start time of the first task that had it, or to zero until that task is seen.
#[map]
static CHOSEN: HashMap<u32, u64> = HashMap::with_max_entries(1, 0);

/// The pid of the command's latest run. Its section is a map that user space writes to. Zero would stand for every task
/// outside the reader's pid namespace.
#[unsafe(no_mangle)]
#[unsafe(link_section = ".data.launched")]
static mut LAUNCHED: u32 = u32::MAX;

/// How many ancestors of a task are looked up in [`CHOSEN`].
const GENERATIONS: usize = 16;

/// Whether the task is to have an account in its own right, rather than through the task that created it.
#[inline(always)]
pub fn is_chosen(task: Task) -> bool {
    match config!(scope) {
        scope::ALL => task.tid() != 0,
        scope::LAUNCH => false,
        scope::THREADS => is_listed(task.tid(), task.start_ns()),
        _ if enabled!(children) && has!(parent) => is_in_chosen_tree(task.untyped()),
        _ => is_listed(task.pid(), task.leader().start_ns()),
    }
}

/// Whether `pid` is that of the launched command.
#[inline(always)]
pub fn is_launched(pid: u32) -> bool {
    // SAFETY: no program writes to it, and no reference to it is made.
    config!(scope) == scope::LAUNCH && pid == unsafe { (&raw const LAUNCHED).read_volatile() }
}

/// Whether the task's process is chosen, or descends from one that is.
///
/// A fork asks this too, so a child counts even if the iterator has not yet given its parent an account.
#[inline(never)]
fn is_in_chosen_tree(mut task: Task<Address>) -> bool {
    for _ in 0..GENERATIONS {
        let pid = task.pid();
        // That is the idle task, or a task outside the reader's pid namespace. No ancestor of either is inside.
        if pid == 0 {
            return false;
        }
        if is_listed(pid, task.leader().start_ns()) {
            return true;
        }
        task = Task(task.0.follow(at!(parent)));
    }
    // The iterator goes by pid, so it has seen this ancestor already, unless pids have wrapped. Then the next pass will do.
    Account::of(task).is_some()
}

#[inline(always)]
fn is_listed(id: u32, start_ns: u64) -> bool {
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
