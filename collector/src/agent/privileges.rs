//! Drops the capabilities that the agent no longer needs once its session has attached.
//!
//! Capabilities are per thread, so this must happen before any other thread starts. The exception is the session's own
//! thread for probing new processes, which drops its capabilities as it starts.

use std::path::Path;

use anyhow::{Context, Result};
use rustix::fs::{Access, AtFlags, CWD, accessat};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use crate::collect::Session;
use crate::host::privileges::Privileges;

/// Permanently drops the capabilities that are not needed, and returns those that are kept. `directories` stay writable.
pub fn shed(session: &Session, directories: &[&Path]) -> Result<CapabilitySet> {
    let held = Privileges::of_this_thread().capabilities;
    // CAP_SYS_ADMIN can stand in for CAP_BPF or CAP_PERFMON.
    let narrow = |capability| if held.contains(capability) { capability } else { CapabilitySet::SYS_ADMIN };
    empty_bounding_set(held);
    let mut kept = CapabilitySet::empty();
    // Counters are reopened when a CPU comes online, and when load is shed.
    if session.setup.plan.group_count() > 0 {
        // Some distributions' kernels want CAP_SYS_ADMIN at a high `perf_event_paranoid`, and upstream's never do.
        set(held & CapabilitySet::PERFMON, held)?;
        let is_enough = held.contains(CapabilitySet::PERFMON) && session.may_open_counters();
        kept |= if is_enough || !held.contains(CapabilitySet::SYS_ADMIN) {
            CapabilitySet::PERFMON
        } else {
            CapabilitySet::SYS_ADMIN
        };
    }
    // A new process is inspected and probed by whichever thread sees it first.
    if session.follows_processes() {
        kept |= for_probing(held);
    }
    set(CapabilitySet::empty(), held)?;
    // Without the capability, older kernels refuse access even to a map that is already open.
    if session.exits_are_complete().is_err() {
        kept |= narrow(CapabilitySet::BPF);
    }
    let in_full = Access::READ_OK | Access::WRITE_OK | Access::EXEC_OK;
    if directories.iter().any(|&directory| accessat(CWD, directory, in_full, AtFlags::EACCESS).is_err()) {
        kept |= CapabilitySet::DAC_OVERRIDE;
    }
    kept &= held;
    keep_only(kept)?;
    Ok(kept)
}

/// Drops capabilities in the thread that probes new processes, keeping only those for probing.
pub fn shed_in_follower() -> Result<()> {
    let held = Privileges::of_this_thread().capabilities;
    empty_bounding_set(held);
    keep_only(for_probing(held))
}

/// The capabilities in `held` that are needed to read, probe and lease the files of any process.
fn for_probing(held: CapabilitySet) -> CapabilitySet {
    let or_else = |first, others| if held.contains(first) { first } else { others };
    let hook = or_else(
        CapabilitySet::SYS_ADMIN,
        CapabilitySet::BPF | CapabilitySet::PERFMON | CapabilitySet::CHECKPOINT_RESTORE,
    );
    // By default Docker grants only the broader CAP_DAC_OVERRIDE.
    let read = or_else(CapabilitySet::DAC_READ_SEARCH, CapabilitySet::DAC_OVERRIDE);
    held & (hook | read | CapabilitySet::SYS_PTRACE | CapabilitySet::LEASE)
}

fn empty_bounding_set(held: CapabilitySet) {
    if held.contains(CapabilitySet::SETPCAP) {
        for bit in 0..64 {
            // It fails for the numbers that this kernel does not know.
            let _ = thread::remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << bit));
        }
    }
}

fn keep_only(kept: CapabilitySet) -> Result<()> {
    set(kept, kept)?;
    thread::set_no_new_privs(true).context("cannot give up new privileges")
}

/// The inheritable set is emptied, which also clears the ambient set.
fn set(effective: CapabilitySet, permitted: CapabilitySet) -> Result<()> {
    thread::set_capabilities(None, CapabilitySets { effective, permitted, inheritable: CapabilitySet::empty() })
        .context("cannot drop capabilities; allow capset() in the seccomp profile")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn probing_keeps_a_stand_in_only_for_what_is_not_held() {
        let common = CapabilitySet::SYS_ADMIN | CapabilitySet::SYS_PTRACE | CapabilitySet::LEASE;
        let root = CapabilitySet::all();
        assert_eq!(for_probing(root), common | CapabilitySet::DAC_READ_SEARCH);
        assert_eq!(for_probing(root - CapabilitySet::DAC_READ_SEARCH), common | CapabilitySet::DAC_OVERRIDE);
        let narrow = CapabilitySet::BPF | CapabilitySet::PERFMON;
        assert_eq!(for_probing(narrow | CapabilitySet::NET_ADMIN), narrow);
    }
}
