//! Checks that the user's probes can see the processes in scope. A probe on a file that a process does not run counts
//! nothing, and that must not pass for zero hits.

use std::collections::HashMap;
use std::io::{self, Read as _};
use std::sync::Arc;

use rustix::thread::{CapabilitySet, capabilities};
use slicestat_common::record::{PROBES, ProcessKey};

use super::probed_file::Replacement;
use super::targets::ProbeTargets;
use super::tracker::{ProcessId, id, is_remembered};
use super::{mapped, procfs};
use crate::host::monotonic_ns;
use crate::model::{Coverage, Interval};

/// A process may load a library at any time, so one that has run is inspected again. The pause before that is as long
/// as the process has been known, within these bounds.
const PAUSE_NS: (u64, u64) = (20_000_000, 10_000_000_000);

const COMPAT: &str = "the kernel fires no `syscalls` tracepoint for a 32-bit program: \
                      probe raw_syscalls:sys_enter, which counts all system calls";
const DROPPED: &str = "the probe has had no hit, and the agent has dropped the capabilities to see whether a process \
                       runs its file";

/// What a probe sees of one process.
#[derive(Clone, PartialEq)]
pub(super) enum Reach {
    /// The process does not run the probed file.
    Unmapped,
    Probed,
    /// The probe misses the process's hits, for this reason.
    Missed(Arc<str>),
}

/// What is known of the latest program of a process.
struct Program {
    exec_id: u32,
    /// For each probe. It is empty until the process has been inspected.
    reach: Vec<Reach>,
    /// Why the last inspection failed, other than that the process had ended.
    obstacle: Option<Arc<str>>,
    is_gone: bool,
    known_since_ns: u64,
    due_ns: u64,
    /// 0 until the process has been reaped. It is then 1, and grows by one at each snapshot.
    ended_for: u8,
}

pub(super) struct ReachCheck {
    targets: Arc<ProbeTargets>,
    programs: HashMap<ProcessId, Program>,
    replacements: [Option<Replacement>; PROBES],
    /// A bit for each probe whose file has been run in scope.
    used: u8,
    /// Whether a process has ended in this interval, so that it is not known what it ran last.
    has_unknown: bool,
    /// A bit for each probe that there has been a warning about.
    warned: u8,
    /// Whether other users' processes could be read at the start.
    could_read_all: bool,
}

impl ReachCheck {
    /// None if every probe sees every process.
    pub fn new(targets: &Arc<ProbeTargets>) -> Option<Self> {
        let (programs, replacements) = Default::default();
        let is_needed = targets.in_code() != 0 || targets.on_system_calls().next().is_some();
        is_needed.then(|| Self {
            targets: targets.clone(),
            programs,
            replacements,
            used: 0,
            has_unknown: false,
            warned: 0,
            could_read_all: can_read_all(),
        })
    }

    /// Looks at the probed files again. Call it before a batch of [`Self::coverage`].
    pub fn refresh(&mut self) {
        for (probe, file) in self.targets.files() {
            let replacement = file.replacement();
            if replacement.is_some() && self.replacements[probe].is_none() {
                self.programs.values_mut().for_each(|program| program.due_ns = 0);
            }
            self.replacements[probe] = replacement.or(self.replacements[probe].take());
        }
    }

    /// What the probes see of a process that has just run. Call it once they are attached to the process.
    pub fn coverage(&mut self, process_key: ProcessKey) -> Coverage {
        let now_ns = monotonic_ns();
        let known = self.programs.remove(&id(process_key)).filter(|known| known.exec_id >= process_key.exec_id);
        let mut program = known.unwrap_or_else(|| Program::new(process_key.exec_id, now_ns));
        if now_ns >= program.due_ns || !procfs::exists(process_key.pid) {
            program.update(process_key.pid, self.inspect(process_key.pid));
            program.due_ns = now_ns + (now_ns - program.known_since_ns).clamp(PAUSE_NS.0, PAUSE_NS.1);
        }
        self.has_unknown |= program.is_gone;
        let mut coverage = Coverage::default();
        let is_known = !program.is_gone && program.obstacle.is_none();
        for probe in 0..PROBES {
            let reason = match (program.reach.get(probe), &self.replacements[probe]) {
                (Some(Reach::Probed), _) => {
                    coverage.seen_probes |= 1 << probe;
                    continue;
                }
                (Some(Reach::Missed(reason)), _) => reason,
                (_, Some(replacement)) if !is_known => &replacement.reason,
                _ => continue,
            };
            coverage.late_probes |= 1 << probe;
            coverage.hide_probe(probe, reason);
            if self.warned & 1 << probe == 0 {
                self.warned |= 1 << probe;
                log::warn!("probe `{}` may miss hits: {reason}", self.targets.names()[probe]);
            }
        }
        self.used |= coverage.seen_probes;
        if !program.is_gone || !program.reach.is_empty() {
            self.programs.insert(id(process_key), program);
        }
        coverage
    }

    /// Returns what holds for the scope as a whole, including the processes that slept throughout the interval.
    pub fn end_interval(&mut self, interval: &Interval) -> Coverage {
        let mut coverage = Coverage::default();
        for (&(pid, _), program) in self.programs.iter_mut().filter(|(_, program)| program.ended_for == 0) {
            if procfs::exists(pid) {
                continue;
            }
            // It may have loaded a library since it was last inspected.
            (program.ended_for, self.has_unknown) = (1, true);
            for (probe, replacement) in self.replacements.iter().enumerate() {
                if let Some(replacement) =
                    replacement.as_ref().filter(|_| program.reach.get(probe) != Some(&Reach::Probed))
                {
                    coverage.late_probes |= 1 << probe;
                    coverage.hide_probe(probe, &replacement.reason);
                }
            }
        }
        self.programs.retain(|_, program| is_remembered(&mut program.ended_for));
        let has_unknown = std::mem::take(&mut self.has_unknown);
        let running = || self.programs.values().filter(|program| program.ended_for == 0 && !program.is_gone);
        for (probe, file) in self.targets.files() {
            let mut is_seen = has_unknown && self.replacements[probe].is_none() && file.may_have_been_opened();
            for reach in running().filter_map(|program| program.reach.get(probe)) {
                match reach {
                    Reach::Probed => is_seen = true,
                    Reach::Missed(reason) => coverage.hide_probe(probe, reason),
                    Reach::Unmapped => {}
                }
            }
            let mut all_stats = interval.entries.values().map(|entry| &entry.stats).chain([&interval.remainder]);
            is_seen |= all_stats.any(|stats| stats.probe_count(probe) > 0);
            coverage.seen_probes |= u8::from(is_seen) << probe;
            self.used |= coverage.seen_probes;
            if self.used & 1 << probe == 0 {
                coverage.unused_probes |= 1 << probe;
                if let Some(reason) = running().find_map(|program| program.obstacle.clone()) {
                    let has_dropped = self.could_read_all && !can_read_all();
                    coverage.hide_probe(probe, &if has_dropped { DROPPED.into() } else { reason });
                }
            }
        }
        coverage
    }

    /// A miss is believed only if it is found twice, since the process may exec or unload a library meanwhile.
    fn inspect(&self, pid: u32) -> io::Result<Vec<Reach>> {
        let once = || {
            let code = mapped::code(pid)?;
            if code.is_empty() && !procfs::is_kernel_thread(pid) {
                return Err(io::ErrorKind::NotFound.into());
            }
            let mut reach = vec![Reach::Unmapped; PROBES];
            for (probe, file) in self.targets.files() {
                reach[probe] = file.reach(pid, &code, self.replacements[probe].as_ref())?;
            }
            for probe in self.targets.on_system_calls().filter(|_| !code.is_empty()) {
                reach[probe] = if is_32_bit(pid)? { Reach::Missed(COMPAT.into()) } else { Reach::Probed };
            }
            Ok(reach)
        };
        once().and_then(|reach| if reach.iter().any(|it| matches!(it, Reach::Missed(_))) { once() } else { Ok(reach) })
    }
}

impl Program {
    fn new(exec_id: u32, known_since_ns: u64) -> Self {
        Self { exec_id, reach: Vec::new(), obstacle: None, is_gone: false, known_since_ns, due_ns: 0, ended_for: 0 }
    }

    /// What was found earlier stands if the process can no longer be inspected.
    fn update(&mut self, pid: u32, inspection: io::Result<Vec<Reach>>) {
        self.obstacle = inspection.as_ref().err().and_then(|error| procfs::obstacle(pid, error));
        self.is_gone = inspection.is_err() && self.obstacle.is_none();
        if let Ok(reach) = inspection {
            self.reach = reach;
        }
    }
}

fn is_32_bit(pid: u32) -> io::Result<bool> {
    let mut header = [0; 5];
    mapped::executable(pid)?.read_exact(&mut header)?;
    Ok(header[4] == object::elf::ELFCLASS32)
}

fn can_read_all() -> bool {
    capabilities(None).is_ok_and(|sets| sets.effective.contains(CapabilitySet::SYS_PTRACE))
}
