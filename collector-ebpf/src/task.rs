//! Reads a task's fields from its `task_struct`.

use aya_ebpf::helpers::{bpf_get_current_task, bpf_get_current_task_btf};
use slicestat_common::record::{Name, ProcessKey, Sum, Sums};
use slicestat_common::trace::{IDLE, OUTSIDER, Subject};

use crate::cgroup::Cgroup;
use crate::kernel::{Address, Object, Pointer, at, config, enabled, has, peek};

const TASK_UNINTERRUPTIBLE: u32 = 0x2;
const TASK_DEAD: u32 = 0x80;
const TASK_WAKING: u32 = 0x200;
/// Marks an idle kernel thread, whose uninterruptible sleep waits for nothing.
const TASK_NOLOAD: u32 = 0x400;
const PF_EXITING: u32 = 0x4;
const SIGNAL_GROUP_EXIT: u32 = 0x4;
const MAX_PID_NS_LEVEL: u32 = 32;

#[repr(transparent)]
#[derive(Clone, Copy, PartialEq)]
pub struct Task<P = Object>(pub P);

/// A run queue's clocks, as of its last tick, switch or wake-up.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct QueueClocks {
    pub now_ns: u64,
    /// The time since the boot that is in no task's runtime, because a hypervisor or an interrupt took it.
    pub left_out_ns: u64,
    /// The interrupts' part of that.
    pub irq_ns: u64,
}

impl Task<Address> {
    /// The running task, on any kernel.
    #[inline(always)]
    pub fn running() -> Self {
        // SAFETY: the helper takes no arguments.
        Self(Address(unsafe { bpf_get_current_task() }))
    }

    /// File, anonymous and shared pages. Zero for a task that has given up its memory.
    #[inline(always)]
    pub fn resident_pages(self) -> u64 {
        let mm = self.0.follow(at!(mm));
        if !has!(rss) || mm.is_null() {
            return 0;
        }
        let pages = |counter: u32| mm.read::<i64>(at!(rss) + counter * at!(rss_stride));
        (pages(0) + pages(1) + pages(3)).max(0) as u64
    }

    #[inline(always)]
    pub fn run_queue(self) -> Address {
        self.group_queue().map_or(Address(0), |queue| queue.follow(at!(rq)))
    }

    /// The parent's pid in the reader's namespace, or zero.
    #[inline(always)]
    pub fn parent_pid(self) -> u32 {
        Self(self.0.follow(at!(parent))).pid()
    }

    /// The peak of the memory that the task has now.
    #[inline(always)]
    pub fn peak_pages(self) -> u64 {
        self.resident_pages().max(self.0.follow(at!(mm)).read(at!(hiwater_rss)))
    }
}

impl<P: Pointer> Task<P> {
    /// Identifies the task until it is freed, even across the change of tid at an exec.
    #[inline(always)]
    pub fn address(self) -> Address {
        self.0.address()
    }

    /// Whether the program runs in this task.
    #[inline(always)]
    pub fn is_current(self) -> bool {
        self.address() == Task::running().address()
    }

    #[inline(always)]
    pub fn runtime_ns(self) -> u64 {
        self.0.read(at!(runtime))
    }

    /// The sum of the waits that have ended.
    #[inline(always)]
    pub fn run_delay_ns(self) -> u64 {
        self.0.read(at!(run_delay))
    }

    #[inline(always)]
    pub fn voluntary_switches(self) -> u64 {
        self.0.read(at!(nvcsw))
    }

    #[inline(always)]
    pub fn switches(self) -> u32 {
        (self.voluntary_switches() + self.0.read::<u64>(at!(nivcsw))) as u32
    }

    /// The queue of the task's CPU group on its CPU. A kernel without group scheduling has none.
    #[inline(always)]
    pub fn group_queue(self) -> Option<P> {
        (has!(cfs_rq) && has!(rq)).then(|| self.0.follow(at!(cfs_rq)))
    }

    /// The scheduler's clock on the task's CPU, as of its last tick, switch or wake-up.
    #[inline(always)]
    pub fn queue_clock_ns(self) -> u64 {
        self.group_queue().map_or(0, |queue| queue.follow(at!(rq)).read(at!(rq_clock)))
    }

    /// The clocks of the task's CPU, or zeros. An update in between the reads makes `left_out_ns` too large rather than
    /// too small.
    #[inline(always)]
    pub fn queue_clocks(self) -> QueueClocks {
        let Some(queue) = self.group_queue().filter(|_| has!(rq_task_clock)) else { return QueueClocks::default() };
        let rq = queue.follow(at!(rq));
        let (task_clock_ns, now_ns): (u64, u64) = (rq.read(at!(rq_task_clock)), rq.read(at!(rq_clock)));
        let irq_ns = if has!(rq_irq_time) { rq.read(at!(rq_irq_time)) } else { 0 };
        QueueClocks { now_ns, left_out_ns: now_ns.wrapping_sub(task_clock_ns), irq_ns }
    }

    /// An upper bound on when the task last ran, by the scheduler's clock. `None` if that is unknown.
    #[inline(always)]
    pub fn last_ran_ns(self) -> Option<u64> {
        let clocks = self.queue_clocks();
        // It is zero for a new task, and for one that has just changed CPU.
        let ran_ns: u64 = self.0.read(at!(exec_start));
        (ran_ns != 0 && clocks.now_ns != 0).then_some(ran_ns + clocks.left_out_ns)
    }

    /// Fills in the sums that the kernel keeps itself.
    #[inline(always)]
    pub fn read_sums(self, sums: &mut Sums) {
        let mut set = |sum: Sum, value| sums[sum] = value;
        // The length makes it an error to leave one out.
        let _: [(); Sum::READ_FROM_TASK] = [
            set(Sum::CpuNs, self.runtime_ns()),
            set(Sum::WaitNs, self.run_delay_ns()),
            set(Sum::VoluntarySwitches, self.voluntary_switches()),
            set(Sum::InvoluntarySwitches, self.0.read(at!(nivcsw))),
            set(Sum::Migrations, self.0.read(at!(migrations))),
            set(Sum::MinorFaults, self.0.read(at!(min_flt))),
            set(Sum::MajorFaults, self.0.read(at!(maj_flt))),
            set(Sum::UserTicksNs, self.0.read(at!(utime))),
            set(Sum::SystemTicksNs, self.0.read(at!(stime))),
        ];
    }

    #[inline(always)]
    pub fn leader(self) -> Self {
        Self(self.0.follow(at!(leader)))
    }

    /// The thread's id in the initial namespace, which is unique among live tasks.
    #[inline(always)]
    pub fn host_tid(self) -> u32 {
        self.0.read(at!(tid))
    }

    #[inline(always)]
    pub fn host_pid(self) -> u32 {
        self.0.read(at!(tgid))
    }

    /// The thread's id in the reader's namespace. Zero outside it, and for the idle tasks.
    #[inline(always)]
    pub fn tid(self) -> u32 {
        if enabled!(pid_namespace) { nested_pid(self.0.read(at!(thread_pid))) } else { self.host_tid() }
    }

    /// The thread's id in a trace, which tells the idle tasks from those outside the namespace.
    #[inline(always)]
    pub fn traced_tid(self) -> u32 {
        match self.tid() {
            IDLE if enabled!(pid_namespace) && self.host_tid() != IDLE => OUTSIDER,
            tid => tid,
        }
    }

    /// Fills in what a trace may show of the task, whose [`traced_tid`](Self::traced_tid) is `tid`.
    #[inline(always)]
    pub fn describe(self, tid: u32, subject: &mut Subject) {
        if tid == OUTSIDER {
            *subject = Subject { tid, ..bytemuck::zeroed() };
        } else {
            (subject.tid, subject.pid) = (tid, self.pid());
            (subject.name, subject.process_name) = (self.name(), self.leader().name());
        }
    }

    #[inline(always)]
    pub fn is_exiting(self) -> bool {
        self.0.read::<u32>(at!(flags)) & PF_EXITING != 0
    }

    /// Whether its process has begun to exit as a whole.
    #[inline(always)]
    pub fn is_in_group_exit(self) -> bool {
        self.0.follow(at!(signal)).read::<u32>(at!(signal_flags)) & SIGNAL_GROUP_EXIT != 0
    }

    /// The process's id in the reader's namespace, or zero.
    #[inline(always)]
    pub fn pid(self) -> u32 {
        if enabled!(pid_namespace) { self.leader().tid() } else { self.host_pid() }
    }

    #[inline(always)]
    pub fn start_ns(self) -> u64 {
        self.0.read(at!(start_time))
    }

    /// Whether this is the thread that started at `start_ns`, rather than a later one at the same address. A thread
    /// that execs takes over its process's start time.
    #[inline(always)]
    pub fn started_at(self, start_ns: u64, process_key: &ProcessKey) -> bool {
        self.start_ns() == start_ns || self.start_ns() == process_key.start_ns
    }

    #[inline(always)]
    pub fn exec_id(self) -> u32 {
        self.0.read(at!(exec_id))
    }

    #[inline(always)]
    pub fn process_key(self) -> ProcessKey {
        ProcessKey {
            start_ns: self.leader().start_ns(),
            cgroup_id: self.cgroup().id(),
            pid: self.pid(),
            exec_id: self.exec_id(),
        }
    }

    #[inline(always)]
    pub fn name(self) -> Name {
        bytemuck::cast([self.0.read::<u64>(at!(comm)), self.0.read(at!(comm) + 8)])
    }

    #[inline(always)]
    pub fn threads(self) -> u32 {
        self.0.follow(at!(signal)).read(at!(signal_threads))
    }

    #[inline(always)]
    pub fn cgroup(self) -> Cgroup<P> {
        Cgroup(self.0.follow(at!(cgroups)).follow(at!(default_cgroup)))
    }

    /// Changes when the task changes cgroup, and takes one load where the cgroup's id takes four.
    #[inline(always)]
    pub fn cgroup_stamp(self) -> u64 {
        self.0.read(at!(cgroups))
    }

    /// The peak of the memory that its process gave up at an exec or an exit.
    #[inline(always)]
    pub fn earlier_peak_pages(self) -> u64 {
        self.0.follow(at!(signal)).read(at!(signal_maxrss))
    }
}

impl Task {
    /// The running task as a typed pointer, which needs Linux 5.11.
    #[inline(always)]
    pub fn current() -> Self {
        // SAFETY: the helper takes no arguments.
        Self(Object(unsafe { bpf_get_current_task_btf() }.cast()))
    }

    /// For reads that need not be fast. On Linux 6.12 the verifier searches all of the kernel's types several
    /// times for each pointer that is loaded from a typed task, which would be most of the start-up.
    #[inline(always)]
    pub fn untyped(self) -> Task<Address> {
        Task(self.address())
    }

    #[inline(always)]
    pub fn is_dead(self) -> bool {
        self.0.read::<u32>(at!(state)) == TASK_DEAD
    }

    /// Whether its parent has waited for it. A task that has not been reaped is not freed while this program runs.
    #[inline(always)]
    pub fn is_reaped(self) -> bool {
        self.0.read::<u64>(at!(thread_pid)) == 0
    }

    #[inline(always)]
    fn has_bit(self, byte: u32, bit: u32) -> bool {
        (u32::from(self.0.read::<u8>(byte)) >> bit) & 1 != 0
    }

    /// The task's state. Another CPU can begin to wake a task that is still leaving its own, which replaces the state.
    /// The scheduler has noted by then whether that sleep was uninterruptible.
    #[inline(always)]
    pub fn sleep_state(self) -> u32 {
        match self.0.read(at!(state)) {
            TASK_WAKING if self.has_bit(at!(adds_to_load), at!(adds_to_load_bit)) => TASK_UNINTERRUPTIBLE,
            state => state,
        }
    }

    #[inline(always)]
    pub fn is_uninterruptible(self) -> bool {
        is_uninterruptible(self.sleep_state())
    }

    #[inline(always)]
    pub fn is_in_iowait(self) -> bool {
        self.has_bit(at!(in_iowait), at!(in_iowait_bit))
    }

    #[inline(always)]
    pub fn is_frozen(self) -> bool {
        has!(frozen) && self.has_bit(at!(frozen), at!(frozen_bit))
    }

    /// Whether the task is alive, and neither on a CPU nor waiting for one.
    #[inline(always)]
    pub fn is_asleep(self) -> bool {
        !self.is_on_cpu() && (!self.is_on_queue() || self.is_dequeue_delayed()) && !self.is_dead()
    }

    #[inline(always)]
    pub fn is_in_exec(self) -> bool {
        has!(in_execve) && self.has_bit(at!(in_execve), at!(in_execve_bit))
    }

    #[inline(always)]
    pub fn is_on_cpu(self) -> bool {
        has!(on_cpu) && self.0.read::<u8>(at!(on_cpu)) != 0
    }

    /// When the task joined its present run queue, by that queue's clock. Zero unless it waits.
    #[inline(always)]
    pub fn queued_at_ns(self) -> u64 {
        self.0.read(at!(last_queued))
    }

    #[inline(always)]
    pub fn cpu(self) -> u32 {
        if has!(cpu) { self.0.read(at!(cpu)) } else { 0 }
    }

    /// When the task last got a CPU, by that CPU's scheduler clock.
    #[inline(always)]
    pub fn arrived_at_ns(self) -> u64 {
        self.0.read(at!(last_arrival))
    }

    #[inline(always)]
    pub fn is_on_queue(self) -> bool {
        self.0.read::<u8>(at!(on_rq)) != 0
    }

    /// Whether the task sleeps, but is still on its run queue.
    #[inline(always)]
    pub fn is_dequeue_delayed(self) -> bool {
        enabled!(false_waits) && self.0.read::<u8>(at!(sched_delayed)) != 0
    }

    /// Whether the task sleeps only until it has been moved, as after it has changed its own affinity or has begun an
    /// exec. Its CPU's stopper thread moves it, and then wakes it.
    #[inline(always)]
    pub fn awaits_own_move(self) -> bool {
        // A stopper is a kernel thread named `migration/CPU`.
        let Task(mover) = Task::running();
        let is_stopper =
            mover.read::<u64>(at!(comm)) == u64::from_le_bytes(*b"migratio") && mover.follow(at!(mm)).is_null();
        is_stopper && self.is_uninterruptible() && !self.is_in_iowait()
    }

    /// When the kernel started the wait clock of this task although it sleeps, or zero.
    #[inline(always)]
    pub fn queued_asleep_at_ns(self) -> u64 {
        let queued_at_ns = self.queued_at_ns();
        if enabled!(false_waits) && (!self.is_on_queue() || self.is_dequeue_delayed()) { queued_at_ns } else { 0 }
    }

    /// The wait that has not ended yet. Read it after the run delay, so that a wait which ends in
    /// between is missed for now rather than counted twice.
    #[inline(always)]
    pub fn open_wait_ns(self) -> u64 {
        let clock_ns = self.untyped().queue_clock_ns();
        let queued_at_ns = self.queued_at_ns();
        if queued_at_ns == 0 || self.queued_asleep_at_ns() != 0 { 0 } else { clock_ns.saturating_sub(queued_at_ns) }
    }
}

#[inline(always)]
pub fn is_uninterruptible(state: u32) -> bool {
    state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD) == TASK_UNINTERRUPTIBLE
}

/// The number that the `struct pid` at this address has in the reader's namespace, or zero.
#[inline(never)]
fn nested_pid(pid: u64) -> u32 {
    let deepest: u32 = peek(pid, at!(pid_level));
    for level in 1..=deepest.min(MAX_PID_NS_LEVEL) {
        let upid = pid + u64::from(at!(pid_numbers) + level * at!(upid_stride));
        if u64::from(peek::<u32>(peek(upid, at!(upid_ns)), at!(namespace_inode))) == config!(pid_namespace) {
            return peek(upid, 0);
        }
    }
    0
}
