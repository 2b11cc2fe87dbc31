//! Attaches probes to the processes in scope as their events arrive, and tracks how well each process is covered.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use slicestat_common::probes::{FileId, ProcessEvent, event_kind};
use slicestat_common::record::ProcessKey;

use super::files::{FileContent, Files, version};
use super::link::Link;
use super::program::{GcProgram, Program};
use super::runtime::{Hook, Runtime};
use super::targets::ProbeTargets;
use super::{mapped, procfs};
use crate::host::monotonic_ns;
use crate::model::Coverage;
use crate::sys::RawMap;

/// An ended process or program is kept until its `ended_for` exceeds this, because its last accounts may still
/// arrive.
const REMEMBERED_FOR: u8 = 3;

/// How many retired hooks may wait for removal. The kernel removes them one at a time, in about 60 ms each.
const MAX_RETIRED: usize = 128;
/// A removal delays any new hook, so removals wait until no new hook has been needed for this long.
const QUIET_NS: u64 = 500_000_000;
const TOO_FAST: &str = "processes came and went faster than the kernel can remove their hooks: \
                        watch the whole host, where a runtime is hooked once for all";
const NO_MAIN_THREAD: &str = "a process's main thread has exited, and the kernel stops that process's probes with it: \
                              watch the whole host";

/// The `running_from_ns` of a held process, which does not run until it has been probed.
const HELD: u64 = u64::MAX;

/// The pid and start time of a process.
pub(super) type ProcessId = (u32, u64);

/// What is to be attached to the processes.
pub(super) struct Wanted {
    /// The program and the targets of the user's probes, if each process needs links for them.
    pub targets: Option<(OwnedFd, Arc<ProbeTargets>)>,
    pub gc: Option<GcProgram>,
}

#[derive(Default)]
struct Process {
    /// The programs that the process has run, by exec id. A program's accounts may arrive after the next exec.
    programs: HashMap<u32, Program>,
    counter_links: Vec<Link>,
    /// Until when it may have run without them.
    uncounted_until_ns: u64,
    /// Why it goes on without them.
    unprobed: Option<Arc<str>>,
    /// 0 while the process runs. It is then 1, and grows by one at each snapshot.
    ended_for: u8,
}

/// The links of ended processes and programs. They are slow to drop, so that is done when nothing is more urgent.
#[derive(Default)]
struct Retired {
    links: Vec<Link>,
    hooks: Vec<Hook>,
    /// When a process last wanted hooks.
    wanted_ns: u64,
}

pub(super) struct Tracker {
    wanted: Wanted,
    files: Files,
    /// The files for which the kernel programs need not hold a process.
    inspected: RawMap<FileId, u8>,
    processes: HashMap<ProcessId, Process>,
    retired: Retired,
    /// Why a process could not be given the user's probes, other than that it had ended.
    pub failure: Option<anyhow::Error>,
}

impl Tracker {
    pub fn new(wanted: Wanted, inspected: RawMap<FileId, u8>) -> Self {
        Self {
            wanted,
            files: Files::default(),
            inspected,
            processes: HashMap::new(),
            retired: Retired::default(),
            failure: None,
        }
    }

    pub fn handle(&mut self, event: &ProcessEvent) {
        let ProcessEvent { process, parent, file, .. } = *event;
        let running_from_ns = if event.held != 0 { HELD } else { event.at_ns };
        let contents = match (event.kind, &self.wanted.gc) {
            (_, None) | (event_kind::VFORKED, _) => Vec::new(),
            (event_kind::THREADED, Some(gc_program)) => {
                let program = self.processes.get_mut(&id(process)).and_then(|it| it.programs.get_mut(&process.exec_id));
                return program.into_iter().for_each(|program| program.start(gc_program, process.pid, running_from_ns));
            }
            (event_kind::FORKED, _) => self.inherit(parent).unwrap_or_else(|| self.scan(process.pid)),
            (event_kind::EXECUTED, _) => {
                vec![self.identify(process.pid, file, || Ok(vec![mapped::executable(process.pid)?]))]
            }
            _ => {
                self.adopt(process);
                // If the file is not mapped yet, it is opened through the process's descriptor. Once that is
                // closed, it is opened through the mapping.
                let opened = || mapped::opened(process.pid, event.descriptor, file.version.bytes);
                let candidates = || opened().map_or_else(|| mapped::candidates(process.pid), |file| Ok(vec![file]));
                vec![self.identify(process.pid, file, candidates)]
            }
        };
        self.attach(process, contents, running_from_ns);
    }

    /// Probes a process for which there was no event: one that was already running, or has moved into the scope.
    pub fn adopt(&mut self, process_key: ProcessKey) {
        if self.program(process_key).is_none() {
            let contents = if self.wanted.gc.is_some() { self.scan(process_key.pid) } else { Vec::new() };
            self.attach(process_key, contents, 0);
        }
    }

    /// Inspects every running process again, because the event for a library may have been lost.
    pub fn rescan(&mut self) {
        self.retire_ended();
        let mut running = Vec::new();
        for (&(pid, start_ns), process) in self.processes.iter().filter(|_| self.wanted.gc.is_some()) {
            let programs = process.programs.iter().filter(|(_, program)| program.ended_for == 0);
            running.extend(programs.map(|(&exec_id, _)| ProcessKey { start_ns, cgroup_id: 0, pid, exec_id }));
        }
        for process_key in running {
            let contents = self.scan(process_key.pid);
            self.attach(process_key, contents, 0);
        }
    }

    /// Finds the processes whose own links no longer fire. The kernel ties such a link to the main thread.
    pub fn check_main_threads(&mut self) {
        for (&(pid, _), process) in &mut self.processes {
            let has_links =
                !process.counter_links.is_empty() || process.programs.values().any(|it| !it.hooks.is_empty());
            if has_links && procfs::outlives_main_thread(pid) {
                (process.uncounted_until_ns, process.unprobed) = (u64::MAX, Some(NO_MAIN_THREAD.into()));
                process.programs.values_mut().for_each(|program| program.lose_hooks(NO_MAIN_THREAD));
            }
        }
    }

    /// How well the process has been covered since `from_ns`.
    pub fn coverage(&mut self, process_key: ProcessKey, from_ns: u64) -> Coverage {
        self.adopt(process_key);
        let process = &self.processes[&id(process_key)];
        process.coverage(&process.programs[&process_key.exec_id], &self.wanted, from_ns)
    }

    /// Returns the combined coverage since `from_ns` of all running processes. Forgets those that ended long enough
    /// ago for their last accounts to have arrived.
    pub fn end_interval(&mut self, from_ns: u64) -> Coverage {
        self.retire_ended();
        let mut running = Coverage::default();
        for process in self.processes.values() {
            for program in process.programs.values().filter(|program| program.ended_for == 0) {
                running.add(&process.coverage(program, &self.wanted, from_ns));
            }
        }
        self.processes.retain(|_, process| {
            process.programs.retain(|_, program| is_remembered(&mut program.ended_for));
            is_remembered(&mut process.ended_for)
        });
        running
    }

    /// Releases what no process uses any more. The result is slow to drop.
    pub fn sweep(&mut self) -> impl Sized + use<> {
        self.retire_ended();
        self.check_main_threads();
        if let Some(gc_program) = &self.wanted.gc {
            for (&(pid, _), process) in &mut self.processes {
                process.programs.values_mut().for_each(|program| program.check_start(gc_program, pid));
            }
        }
        let (ids, contents) = self.files.sweep();
        ids.iter().for_each(|id| drop(self.inspected.remove(id)));
        contents
    }

    /// Takes one link that no process uses any more. It is slow to drop.
    pub fn take_retired(&mut self) -> Option<impl Sized + use<>> {
        let link = self.retired.links.pop();
        let is_due = monotonic_ns() - self.retired.wanted_ns > QUIET_NS || self.retired.hooks.len() > MAX_RETIRED;
        let hook = (link.is_none() && is_due).then(|| self.retired.hooks.pop()).flatten();
        (link.is_some() || hook.is_some()).then_some((link, hook))
    }

    fn retire_ended(&mut self) {
        for (&(pid, _), process) in self.processes.iter_mut().filter(|(_, it)| it.ended_for == 0) {
            if !procfs::exists(pid) {
                process.ended_for = 1;
                self.retired.links.append(&mut process.counter_links);
                self.retired
                    .hooks
                    .extend(process.programs.values_mut().flat_map(|it| it.end(self.wanted.gc.as_ref(), pid)));
            }
        }
    }

    fn program(&self, process_key: ProcessKey) -> Option<&Program> {
        self.processes.get(&id(process_key))?.programs.get(&process_key.exec_id)
    }

    fn inherit(&self, parent: ProcessKey) -> Option<Vec<FileContent>> {
        self.program(parent).filter(|program| program.ended_for == 0).map(Program::inherited_contents)
    }

    fn scan(&mut self, pid: u32) -> Vec<FileContent> {
        let contents = mapped::candidates(pid)
            .and_then(|files| files.into_iter().map(|file| self.inspect(file, pid, None)).collect());
        contents.unwrap_or_else(|error| vec![unreadable(pid, &error)])
    }

    /// Inspects the file that the kernel programs know as `id`, which should be one of `candidates`.
    fn identify(&mut self, pid: u32, id: FileId, candidates: impl FnOnce() -> io::Result<Vec<File>>) -> FileContent {
        self.files.recall(id).unwrap_or_else(|| {
            let content = candidates().and_then(|files| {
                // Unless the process was held, it may have executed another program since the event.
                let is_same_version = |file: &File| file.metadata().is_ok_and(|it| version(&it) == id.version);
                self.inspect(files.into_iter().find(is_same_version).ok_or(io::ErrorKind::NotFound)?, pid, Some(id))
            });
            if content.as_ref().is_ok_and(|content| !content.is_per_process()) {
                // If the map is full, the only cost is that processes are held needlessly.
                let _ = self.inspected.set(&id, &[0]);
            }
            content.unwrap_or_else(|error| unreadable(pid, &error))
        })
    }

    fn inspect(&mut self, file: File, pid: u32, id: Option<FileId>) -> io::Result<FileContent> {
        self.files.inspect(file, pid, id, self.wanted.gc.as_ref().filter(|it| it.takes_all).map(|it| &it.program))
    }

    fn attach(&mut self, process_key: ProcessKey, mut contents: Vec<FileContent>, running_from_ns: u64) {
        for content in &mut contents {
            self.limit_retired_hooks(content, running_from_ns == HELD);
        }
        let gc_program = self.wanted.gc.as_ref();
        let process = self
            .processes
            .entry(id(process_key))
            .or_insert_with(|| Process::new(process_key.pid, &self.wanted, &mut self.failure));
        for (_, earlier) in process.programs.iter_mut().filter(|&(&exec_id, _)| exec_id < process_key.exec_id) {
            // A link survives an exec. If the runtime copies its code at start-up, it would copy the breakpoints
            // too, so those links are dropped at once.
            let hooks = earlier.end(gc_program, process_key.pid).into_iter();
            self.retired.hooks.extend(hooks.filter(|hook| !hook.runtime.traits.copies_its_code));
        }
        let program = process.programs.entry(process_key.exec_id).or_default();
        for (content, gc_program) in contents.into_iter().filter_map(|content| Some((content, gc_program?))) {
            program.map(content, gc_program, process_key.pid, running_from_ns);
        }
    }

    /// Bounds the number of retired hooks. At the limit, a held process waits while some are removed, and any other
    /// process gets no hooks.
    fn limit_retired_hooks(&mut self, content: &mut FileContent, is_held: bool) {
        let FileContent::Runtime(runtime) = &*content else { return };
        self.unhook_overwritten(runtime);
        if !content.is_per_process() {
            return;
        }
        let retired = self.retired.hooks.len();
        if retired > MAX_RETIRED && !is_held {
            *content = FileContent::Hidden(TOO_FAST.into());
            return;
        }
        self.retired.hooks.truncate(retired.saturating_sub(runtime.hooks()).max(MAX_RETIRED));
        self.retired.wanted_ns = monotonic_ns();
    }

    /// Removes the hooks on the file that `newer` has overwritten. The kernel keeps its copy of a probed
    /// instruction for as long as any link to that offset exists.
    fn unhook_overwritten(&mut self, newer: &Runtime) {
        let programs = self.processes.values_mut().flat_map(|process| process.programs.values_mut());
        for hooks in programs.map(|program| &mut program.hooks).chain([&mut self.retired.hooks]) {
            hooks.retain(|hook| !hook.runtime.is_overwritten_by(newer));
        }
    }
}

impl Process {
    /// Attaches the user's probes to the process, if it needs its own links. They survive its execs.
    fn new(pid: u32, wanted: &Wanted, failure: &mut Option<anyhow::Error>) -> Self {
        let Some((program, targets)) = &wanted.targets else { return Self::default() };
        let error = match targets.link_code(program, Some(pid)) {
            Ok(counter_links) => return Self { counter_links, uncounted_until_ns: monotonic_ns(), ..Self::default() },
            Err(error) => error,
        };
        let unprobed = if error.downcast_ref().and_then(io::Error::raw_os_error) == Some(libc::ESRCH) {
            procfs::outlives_main_thread(pid).then(|| NO_MAIN_THREAD.into())
        } else {
            Some(format!("{:#}", failure.insert(error)).into())
        };
        Self { uncounted_until_ns: u64::MAX, unprobed, ..Self::default() }
    }

    fn coverage(&self, program: &Program, wanted: &Wanted, from_ns: u64) -> Coverage {
        let mut coverage = program.coverage(from_ns);
        if let Some((_, targets)) = wanted.targets.as_ref().filter(|_| self.uncounted_until_ns > from_ns) {
            coverage.late_probes = targets.in_code();
            if let Some(reason) = &self.unprobed {
                targets.files().for_each(|(probe, _)| coverage.hide_probe(probe, reason));
            }
        }
        coverage
    }
}

/// Advances `ended_for` by one snapshot if it has begun to count, and returns whether to keep its owner.
pub(super) fn is_remembered(ended_for: &mut u8) -> bool {
    *ended_for += u8::from(*ended_for > 0);
    *ended_for <= REMEMBERED_FOR
}

pub(super) fn id(process_key: ProcessKey) -> ProcessId {
    (process_key.pid, process_key.start_ns)
}

fn unreadable(pid: u32, error: &io::Error) -> FileContent {
    FileContent::Hidden(procfs::obstacle(pid, error).unwrap_or("the program ended before it could be inspected".into()))
}
