//! Defines the settings that user space passes to the kernel programs.
//!
//! [`Config`] and [`Offsets`] are read-only globals. The verifier takes them as constants, so a
//! feature that is off costs nothing, and a load at one of the offsets is a plain load.

use bytemuck::{Pod, Zeroable};

use crate::trace::Thresholds;

/// The offset of a field that this kernel lacks.
pub const ABSENT: u32 = u32::MAX;

/// The cookie of the first copy of a program that is attached twice. See [`Config::skips_programs`].
pub const FIRST_TRY: u64 = 1;

/// Which tasks get an account. Tasks outside the reader's pid namespace never do.
pub mod scope {
    /// Every task.
    pub const ALL: u32 = 0;
    /// The processes in the `CHOSEN` map, and their later children.
    pub const FAMILIES: u32 = 1;
    /// The processes in the `CHOSEN` map, without their children.
    pub const PROCESSES: u32 = 2;
    /// The threads in the `CHOSEN` map.
    pub const THREADS: u32 = 3;
    /// The process that user space names in `LAUNCHED`, from its next exec on, and its children.
    pub const LAUNCH: u32 = 4;
}

/// What is known so far of whether this kernel counts a sleep as a wait, when the sleeper is moved to another CPU while
/// its dequeue is delayed. It is the value of the `FALSE_WAITS` map.
pub mod false_waits {
    /// No such sleeper has been moved of late.
    pub const UNSEEN: u32 = 0;
    /// One has been moved, and its wake-up may tell.
    pub const UNDECIDED: u32 = 1;
    /// It does.
    pub const PRESENT: u32 = 2;
    /// It does not.
    pub const ABSENT: u32 = 3;
}

/// The choices that are fixed before the programs load. A flag is on when it is not zero.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Config {
    /// One of [`scope`].
    pub scope: u32,
    /// Flag: tasks have [`Counters`](crate::counters::Counters).
    pub counters: u32,
    /// Flag: tasks have [`Probes`](crate::record::Probes).
    pub probes: u32,
    /// Flag: each wait is attributed to the tasks that held the CPU during it.
    pub delays: u32,
    /// Flag: uninterruptible sleeps are timed.
    pub sleeps: u32,
    /// Flag: work is accumulated per CPU, for per-CPU accounts or to measure only some CPUs.
    pub per_cpu: u32,
    /// Flag: this kernel delays dequeues, so it may count a sleep as a wait. See [`false_waits`].
    pub false_waits: u32,
    /// Flag: this kernel can skip a program, so those for forks, execs and exits are attached twice, the first time
    /// with the cookie [`FIRST_TRY`].
    pub skips_programs: u32,
    /// Flag: only the work on some CPUs counts.
    pub some_cpus: u32,
    /// Flag: the flush does not run on every CPU whose work counts.
    pub unflushed_cpus: u32,
    /// Flag: the descendants that the chosen processes have already are in scope too.
    pub children: u32,
    /// Flag: the arguments of processes are kept.
    pub arguments: u32,
    /// Flag: sleeps are timed by reason, and tasks have [`Sleeps`](crate::sleeps::Sleeps).
    pub sleep_reasons: u32,
    /// Flag: a map may allocate under the run queue's lock.
    pub allocates_anywhere: u32,
    /// Flag: this kernel has `bpf_get_current_task_btf`.
    pub typed_current: u32,
    /// Where in an entry of the table its sleeps are, or zero if it has none.
    pub sleeps_offset: u32,
    /// Flag: the switch hook may be detached to shed load.
    pub may_detach: u32,
    /// Flag: this kernel has `bpf_task_pt_regs`.
    pub task_registers: u32,
    /// Without that, where a task's saved registers are, from the start of its stack.
    pub registers_offset: u32,
    /// The most accounts that the table holds.
    pub max_threads: u32,
    /// The base-2 logarithm of the number of entries in the table's index.
    pub index_bits: u32,
    /// Keeps what follows aligned.
    pub padding: u32,
    /// The base-2 logarithm of the number of events in each CPU's ring of the trace, or zero without a trace.
    pub trace_bits: u32,
    /// Flag: some of `thresholds_ns` are set.
    pub triggers: u32,
    /// The inode of the reader's pid namespace, or zero for the initial one.
    pub pid_namespace: u64,
    /// Only work inside this cgroup's subtree counts. Zero for all work.
    pub cgroup_id: u64,
    /// The width of `slice_instructions`' linear bins, or zero for exponential ones.
    pub instruction_bin_width: u64,
    /// See [`Thresholds`].
    pub thresholds_ns: Thresholds,
}

/// Set before each pass of the task iterator.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Pass {
    /// Counts passes, from 1.
    pub number: u32,
    /// Flag: also write the accounts that have not changed.
    pub everything: u32,
}

/// The first argument of the program that user space runs on a CPU.
pub mod flush {
    /// Credit the running task with what it has done so far.
    pub const CREDIT: u64 = 0;
    /// Credit the running task, and send its account through the ring.
    pub const PUBLISH: u64 = 1;
    /// Credit the running task, and then take the second argument as the CPU's
    /// [`Selection`](crate::counters::Selection).
    pub const SELECT: u64 = 2;
    /// Return the bits of [`left_out`](crate::sleeps::left_out).
    pub const CLOCKS: u64 = 3;
}

/// Where a field is to be found in the kernel's BTF.
pub struct Field {
    /// Paths from a struct's name down to the field. The first that exists is taken.
    pub paths: &'static [&'static str],
    /// Whether collection is impossible without it.
    pub required: bool,
}

macro_rules! offsets {
    ($($name:ident: $required:literal, $($path:literal)|+;)*) => {
        /// Byte offsets of the kernel's fields, or [`ABSENT`].
        #[repr(C)]
        #[derive(Clone, Copy, Pod, Zeroable)]
        pub struct Offsets {
            $($(#[doc = $path])+ pub $name: u32,)*
            /// The size of one resident-memory counter.
            pub rss_stride: u32,
            /// The size of `struct upid`.
            pub upid_stride: u32,
            /// The position of `in_iowait` within its byte.
            pub in_iowait_bit: u32,
            /// The same for `in_execve`.
            pub in_execve_bit: u32,
            /// The same for `frozen`.
            pub frozen_bit: u32,
            /// The same for `adds_to_load`.
            pub adds_to_load_bit: u32,
            /// The bit of `thread_status` that is set in a 32-bit system call.
            pub compat_mask: u32,
            /// The bits of the preemption count that are set in an interrupt's handler.
            pub hardirq_mask: u32,
            /// The signed distance from a CPU's run queue to its preemption count, where that is not the task's.
            pub cpu_preempt_count: u32,
            /// The same to the state of its backlog of packets, or [`ABSENT`].
            pub cpu_backlog_state: u32,
        }

        impl Offsets {
            /// Fills in each offset with what `find` gives, and leaves the rest zero.
            pub fn resolve<E>(mut find: impl FnMut(Field) -> Result<u32, E>) -> Result<Self, E> {
                Ok(Self {
                    $($name: find(Field { paths: &[$($path),+], required: $required })?,)*
                    ..Self::zeroed()
                })
            }
        }
    };
}

// The switch hook's fields come first, to share a cache line.
offsets! {
    state: true, "task_struct.__state" | "task_struct.state";
    runtime: true, "task_struct.se.sum_exec_runtime";
    run_delay: true, "task_struct.sched_info.run_delay";
    nvcsw: true, "task_struct.nvcsw";
    nivcsw: true, "task_struct.nivcsw";
    cgroups: true, "task_struct.cgroups";
    last_queued: true, "task_struct.sched_info.last_queued";
    last_arrival: true, "task_struct.sched_info.last_arrival";
    exec_start: true, "task_struct.se.exec_start";
    migrations: true, "task_struct.se.nr_migrations";
    min_flt: true, "task_struct.min_flt";
    maj_flt: true, "task_struct.maj_flt";
    utime: true, "task_struct.utime";
    stime: true, "task_struct.stime";
    tid: true, "task_struct.pid";
    tgid: true, "task_struct.tgid";
    comm: true, "task_struct.comm";
    leader: true, "task_struct.group_leader";
    start_time: true, "task_struct.start_time";
    exec_id: true, "task_struct.self_exec_id";
    on_cpu: false, "task_struct.on_cpu";
    cpu: false, "task_struct.thread_info.cpu" | "task_struct.cpu";
    on_rq: true, "task_struct.on_rq";
    sched_delayed: false, "task_struct.se.sched_delayed";
    in_iowait: true, "task_struct.in_iowait";
    adds_to_load: true, "task_struct.sched_contributes_to_load";
    in_execve: false, "task_struct.in_execve";
    thread_pid: true, "task_struct.thread_pid";
    pid_level: true, "pid.level";
    pid_numbers: true, "pid.numbers";
    upid_ns: true, "upid.ns";
    namespace_inode: true, "pid_namespace.ns.inum";
    signal: true, "task_struct.signal";
    signal_maxrss: true, "signal_struct.maxrss";
    signal_threads: true, "signal_struct.nr_threads";
    mm: true, "task_struct.mm";
    hiwater_rss: true, "mm_struct.hiwater_rss";
    rss: false, "mm_struct.rss_stat.count";
    default_cgroup: true, "css_set.dfl_cgrp";
    cgroup_node: true, "cgroup.kn";
    cgroup_parent_css: true, "cgroup.self.parent";
    cgroup_root: true, "cgroup.root";
    hierarchy_id: true, "cgroup_root.hierarchy_id";
    css_cgroup: true, "cgroup_subsys_state.cgroup";
    node_id: true, "kernfs_node.id";
    node_name: true, "kernfs_node.name";
    cfs_rq: false, "task_struct.se.cfs_rq";
    rq: false, "cfs_rq.rq";
    rq_clock: true, "rq.clock";
    rq_task_clock: false, "rq.clock_task";
    rq_irq_time: false, "rq.prev_irq_time";
    flags: true, "task_struct.flags";
    frozen: false, "task_struct.frozen";
    stack: true, "task_struct.stack";
    thread_status: true, "task_struct.thread_info.status" | "task_struct.thread_info.flags";
    call_number: true, "pt_regs.orig_ax" | "pt_regs.syscallno";
    preempt_count: false, "task_struct.thread_info.preempt.count";
    queue_throttled: false, "cfs_rq.throttled_clock_self_time" | "cfs_rq.throttled_clock_pelt_time" | "cfs_rq.throttled_clock_task_time";
    task_group: false, "task_struct.sched_task_group";
    group_parent: false, "task_group.parent";
    group_cgroup: false, "task_group.css.cgroup";
    group_quota: false, "task_group.cfs_bandwidth.quota";
    group_throttled: false, "task_group.cfs_bandwidth.throttled_time";
    parent: false, "task_struct.real_parent";
    signal_pids: false, "signal_struct.pids";
    exit_code: true, "task_struct.exit_code";
    signal_live: true, "signal_struct.live";
    signal_flags: true, "signal_struct.flags";
    group_exit_code: true, "signal_struct.group_exit_code";
    arg_start: true, "mm_struct.arg_start";
    arg_end: true, "mm_struct.arg_end";
    exe_file: false, "mm_struct.exe_file";
    area_flags: false, "vm_area_struct.vm_flags" | "vm_area_struct.flags";
    area_file: false, "vm_area_struct.vm_file";
    file_inode: false, "file.f_inode";
    file_dentry: false, "file.f_path.dentry";
    dentry_name: false, "dentry.d_name.name";
    inode_size: false, "inode.i_size";
    inode_modified_s: false, "inode.i_mtime_sec" | "inode.__i_mtime.tv_sec" | "inode.i_mtime.tv_sec";
    inode_modified_ns: false, "inode.i_mtime_nsec" | "inode.__i_mtime.tv_nsec" | "inode.i_mtime.tv_nsec";
    files: false, "task_struct.files";
    descriptor_table: false, "files_struct.fdt";
    descriptors: false, "fdtable.fd";
}
