//! What the running kernel can do. Vendors backport BPF wholesale, so each is probed for, and
//! none is taken from the version.

use aya::programs::ProgramType;
use aya::sys::{BpfHelper, is_helper_supported};

use super::btf::Btf;

#[derive(Clone, Copy, Debug, Default)]
pub struct Features {
    /// A program can have the running task with its type. From 5.11.
    pub typed_current: bool,
    /// A program can be linked to a perf event, with a cookie. From 5.15.
    pub perf_links: bool,
    /// A hash map has an allocator that is safe under the run queue's lock. From 6.1.
    pub allocates_anywhere: bool,
    /// A map's whole capacity counts against `RLIMIT_MEMLOCK`. Up to 5.10.
    pub locks_memory: bool,
    /// A task still has its memory at `sched_process_exit`.
    pub exits_with_memory: bool,
}

impl Features {
    /// Those that show in the kernel's types.
    pub(super) fn of_types(btf: &Btf) -> Self {
        Self {
            allocates_anywhere: btf.member("bpf_htab.ma").is_some(),
            locks_memory: btf.member("bpf_map.memory.pages").is_some(),
            // The tracepoint gained an argument in the same release that moved it ahead of the teardown.
            exits_with_memory: btf.tracepoint_arguments("sched_process_exit") > Some(1),
            ..Self::default()
        }
    }

    /// Adds those that take a trial, and so the privilege to load programs.
    pub(super) fn with_trials(self) -> Self {
        let typed_current = is_helper_supported(ProgramType::RawTracePoint, BpfHelper::BPF_FUNC_get_current_task_btf);
        Self {
            typed_current: typed_current.unwrap_or(false),
            perf_links: aya::features().bpf_perf_link() && aya::features().bpf_cookie(),
            ..self
        }
    }

    /// Why `what` cannot be had, if programs cannot be linked to perf events.
    pub fn against_perf_links(self, what: &str) -> Option<String> {
        (!self.perf_links).then(|| format!("{what} need BPF links to perf events, which came with Linux 5.15"))
    }
}
