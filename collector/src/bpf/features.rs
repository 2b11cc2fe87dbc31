//! Detects the running kernel's BPF features. Vendors backport BPF wholesale, so each feature is probed for and
//! none is inferred from the version.

use aya::programs::ProgramType;
use aya::sys::{BpfHelper, is_helper_supported};

use super::btf::Btf;

#[derive(Clone, Copy, Debug, Default)]
pub struct Features {
    /// A program can get a typed pointer to the running task. From 5.11.
    pub typed_current: bool,
    /// A program can be linked to a perf event, with a cookie. From 5.15.
    pub perf_links: bool,
    /// A program can get a task's saved registers. From 5.15.
    pub task_registers: bool,
    /// A hash map has an allocator that is safe under the run queue's lock. From 6.1.
    pub allocates_anywhere: bool,
    /// The size of a task's saved registers, which lie at the top of its stack.
    pub registers_bytes: u32,
    /// A map's whole capacity counts against `RLIMIT_MEMLOCK`. Up to 5.10.
    pub locks_memory: bool,
    /// A task still has its memory at `sched_process_exit`.
    pub exits_with_memory: bool,
}

impl Features {
    /// Detects the features that are visible in the kernel's BTF.
    pub(super) fn of_types(btf: &Btf) -> Self {
        Self {
            allocates_anywhere: btf.member("bpf_htab.ma").is_some(),
            registers_bytes: btf.struct_bytes("pt_regs").unwrap_or(0),
            locks_memory: btf.member("bpf_map.memory.pages").is_some(),
            // The tracepoint gained an argument in the same release that moved it ahead of the teardown.
            exits_with_memory: btf.tracepoint_arguments("sched_process_exit") > Some(1),
            ..Self::default()
        }
    }

    /// Adds the features that are detected by loading a test program, which needs privileges.
    pub(super) fn with_trials(self) -> Self {
        let has = |helper| is_helper_supported(ProgramType::RawTracePoint, helper).unwrap_or(false);
        Self {
            typed_current: has(BpfHelper::BPF_FUNC_get_current_task_btf),
            task_registers: has(BpfHelper::BPF_FUNC_task_pt_regs),
            perf_links: aya::features().bpf_perf_link() && aya::features().bpf_cookie(),
            ..self
        }
    }

    /// Explains why `what` is unavailable, if this kernel cannot link programs to perf events.
    pub fn against_perf_links(self, what: &str) -> Option<String> {
        (!self.perf_links).then(|| format!("{what} need BPF links to perf events, which came with Linux 5.15"))
    }
}

/// On `PREEMPT_RT` a `spinlock_t` is a mutex. Every program that sends a record would take it where it must not sleep.
pub(super) fn ring_buffer_lock_sleeps(btf: &Btf) -> bool {
    btf.member("bpf_ringbuf.spinlock.lock.wait_lock").is_some()
}
