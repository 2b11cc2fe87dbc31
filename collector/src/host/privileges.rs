//! Explains why a system call was refused, and how to fix it.

use std::fs::read_to_string;
use std::io::{self, ErrorKind};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CapabilitySet, capabilities};

pub const LOCKDOWN: &str =
    "kernel lockdown is set to confidentiality, which forbids BPF tracing; boot with lockdown=integrity";

/// Raises `RLIMIT_MEMLOCK` as far as allowed. If a limit remains, returns the message to show should the kernel
/// refuse to create maps.
pub fn raise_locked_memory() -> Option<String> {
    setrlimit(Resource::Memlock, Rlimit { current: None, maximum: None }).err()?;
    let maximum = getrlimit(Resource::Memlock).maximum;
    let _ = setrlimit(Resource::Memlock, Rlimit { current: maximum, maximum });
    Some(format!(
        "this kernel counts BPF maps as locked memory, and the limit of {} KiB is too low; lift it \
         (ulimit -l unlimited, LimitMEMLOCK=infinity), or add CAP_SYS_RESOURCE",
        maximum? / 1024
    ))
}

/// The settings that decide whether this process may use BPF and perf events.
#[derive(Clone, Debug)]
pub struct Privileges {
    pub capabilities: CapabilitySet,
    pub in_user_namespace: bool,
    pub under_seccomp: bool,
    pub locked_down: bool,
    pub perf_event_paranoid: i32,
}

impl Privileges {
    pub fn of_this_thread() -> Self {
        let read = |path| read_to_string(path).unwrap_or_default();
        let uid_map = read("/proc/self/uid_map");
        Self {
            capabilities: capabilities(None).map_or(CapabilitySet::empty(), |sets| sets.effective),
            in_user_namespace: !uid_map.is_empty() && !uid_map.split_whitespace().eq(["0", "0", "4294967295"]),
            under_seccomp: super::procfs::has_seccomp_filter(),
            locked_down: read("/sys/kernel/security/lockdown").contains("[confidentiality]"),
            perf_event_paranoid: read("/proc/sys/kernel/perf_event_paranoid").trim().parse().unwrap_or(2),
        }
    }

    fn has(&self, capability: CapabilitySet) -> bool {
        self.capabilities.intersects(capability | CapabilitySet::SYS_ADMIN)
    }

    /// Explains why the programs cannot be loaded, if that is certain without trying.
    pub fn against_bpf(&self) -> Option<String> {
        let needed = [(CapabilitySet::BPF, "CAP_BPF"), (CapabilitySet::PERFMON, "CAP_PERFMON")];
        let missing: Vec<_> = needed.iter().filter(|(needed, _)| !self.has(*needed)).map(|(_, name)| *name).collect();
        if !missing.is_empty() {
            let missing = missing.join(" and ");
            Some(format!("this process lacks {missing}; run it with sudo, or give it CAP_BPF and CAP_PERFMON"))
        } else if self.in_user_namespace {
            Some(
                "capabilities in a user namespace do not allow BPF tracing; run it in the host's user namespace".into(),
            )
        } else if self.locked_down {
            Some(LOCKDOWN.into())
        } else {
            None
        }
    }

    /// Explains why `call` failed although the process has the required capabilities.
    pub fn explain_refusal(&self, call: &str, error: &io::Error) -> String {
        let refused = error.kind() == ErrorKind::PermissionDenied;
        let absent = error.raw_os_error() == Some(libc::ENOSYS);
        if self.under_seccomp && (refused || absent) {
            format!("a seccomp filter refuses {call}(); allow it in the container's or the service's profile")
        } else if absent {
            format!("this kernel was built without {call}(); use one that has it")
        } else if refused {
            format!("a security module refuses {call}(); look for a denial in the audit log")
        } else {
            format!("{call}() failed: {error}")
        }
    }

    /// Why a counter could not be opened on a CPU.
    pub fn explain_counter(&self, error: &io::Error) -> String {
        let level = self.perf_event_paranoid;
        match error.raw_os_error() {
            Some(libc::EACCES) if level > 2 && !self.capabilities.contains(CapabilitySet::SYS_ADMIN) => {
                format!("kernel.perf_event_paranoid is {level}; lower it to 2, or add CAP_SYS_ADMIN")
            }
            _ => self.explain_refusal("perf_event_open", error),
        }
    }
}
