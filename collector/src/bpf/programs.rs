//! Loads the kernel programs with a [`Config`], and attaches them. Dropping them detaches everything.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Mutex;

use anyhow::{Context, Result, anyhow, bail, ensure};
use aya::maps::{Map, MapData};
use aya::programs::{BtfTracePoint, Iter, KProbe, PerfEvent, Program, ProgramError, RawTracePoint};
use aya::{Ebpf, EbpfLoader};
use slicestat_common::config::{ABSENT, Config, Offsets};

use super::call_reasons::call_reasons;
use super::specialise::specialise;
use super::{Features, MapShape, btf, features, maps, offsets};
use crate::error::{ErrorKind, Failure};
use crate::host::privileges::{LOCKDOWN, Privileges, raise_locked_memory};
use crate::host::{file_limit, release};
use crate::sys;

const KERNEL_BTF: &str = "/sys/kernel/btf/vmlinux";
/// The descriptors needed for the maps, programs and links, including our own duplicate of each.
const DESCRIPTORS: usize = 100;
/// The size of a task's kernel stack, unless a page is larger.
const STACK_BYTES: u32 = 16 << 10;
/// More would wait for the slowest program.
const MOST_LOADING_THREADS: usize = 6;
const SLEEPING_LOCK: &str = "this PREEMPT_RT kernel can hang when a BPF program writes to a ring buffer from the \
                             scheduler; use one with the fix for CVE-2024-50138";
const NO_PER_CPU_VARIABLES: &str = "a trace cannot tell wakers from interrupts here: this kernel's per-CPU variables are not \
                                    in its BTF, and /proc/kallsyms does not show them; run as root with CAP_SYSLOG, \
                                    or collect without a trace";
static OBJECT: &[u8] = aya::include_bytes_aligned!("slicestat.bpf.o");

/// The major and minor version of a kernel release.
fn version(release: &str) -> (u32, u32) {
    let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map(|number| number.parse().unwrap_or(0));
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}

/// Since 7.0 a task can be preempted in a tracepoint's program. Until it resumes, its CPU skips that program.
fn skips_programs(release: &str) -> bool {
    version(release) >= (7, 0)
}

/// The loaded object. Its programs are verified one by one, as they are needed.
pub struct Kernel {
    ebpf: Ebpf,
    /// The attach points in the kernel's BTF. They take megabytes, so [`Kernel::finish_loading`] frees it.
    btf: Option<aya::Btf>,
    pub config: Config,
    pub offsets: Offsets,
    pub features: Features,
}

impl Kernel {
    /// Creates the maps. `shape` chooses their sizes and types for this kernel, and may add to the configuration.
    pub fn open(mut config: Config, shape: impl FnOnce(Features, &mut Config) -> Vec<MapShape>) -> Result<Self> {
        let privileges = Privileges::of_this_thread();
        if let Some(obstacle) = privileges.against_bpf() {
            bail!(Failure::new(ErrorKind::PermissionDenied, obstacle));
        }
        file_limit::make_room(DESCRIPTORS, "the kernel programs")
            .map_err(|reason| Failure::new(ErrorKind::ResourceLimit, reason))?;
        let is_traced = config.trace_bits != 0;
        // aya's loader parses all of the kernel's BTF, though we have no use for that. From aya 0.15, which needs
        // Rust 1.98, it no longer does.
        let (mut loader, types) = std::thread::scope(|scope| {
            let types = scope.spawn(move || read_types(is_traced));
            let mut loader = EbpfLoader::new();
            loader.btf(None);
            (loader, types.join())
        });
        let (btf, offsets, features) = types.map_err(|_| anyhow!("cannot parse {KERNEL_BTF}"))??;
        let memory_limit = features.locks_memory.then(raise_locked_memory).flatten();
        let too_low = |error: &std::io::Error| {
            let reason = memory_limit.as_ref().filter(|_| error.raw_os_error() == Some(libc::EPERM));
            reason.map(|reason| Failure::new(ErrorKind::ResourceLimit, reason))
        };
        sys::try_bpf().map_err(|error| too_low(&error).unwrap_or_else(|| refusal(&privileges, &error)))?;
        let features = features.with_trials();
        let mut object = maps::reshape(OBJECT, &shape(features, &mut config))?;
        config.allocates_anywhere = features.allocates_anywhere.into();
        config.typed_current = features.typed_current.into();
        config.task_registers = features.task_registers.into();
        config.registers_offset = STACK_BYTES.max(rustix::param::page_size() as u32) - features.registers_bytes;
        config.false_waits = (offsets.sched_delayed != ABSENT).into();
        config.skips_programs = skips_programs(&release()).into();
        let log_level = if log::log_enabled!(log::Level::Info) { u8::MAX } else { 0 };
        let call_reasons = call_reasons();
        let constants = [
            ("CALL_REASONS", bytemuck::cast_slice(call_reasons.as_flattened())),
            ("CONFIG", bytemuck::bytes_of(&config)),
            ("OFFSETS", bytemuck::bytes_of(&offsets)),
            (aya_log::LEVEL, bytemuck::bytes_of(&log_level)),
        ];
        specialise(OBJECT, bytemuck::cast_slice_mut(&mut object), &constants)?;
        for (name, value) in constants {
            loader.override_global(name, value, true);
        }
        let ebpf = loader.load(bytemuck::cast_slice(&object)).map_err(|error| {
            let error = anyhow!(error);
            let limit = error.chain().find_map(|cause| too_low(cause.downcast_ref()?));
            limit.map_or_else(|| error.context("cannot create the BPF maps"), Into::into)
        })?;
        Ok(Self { ebpf, btf: Some(btf), config, offsets, features })
    }

    /// Passes a program through the verifier. `hook` is the tracepoint or iterator that it is for.
    pub fn load(&mut self, name: &str, hook: &str) -> Result<OwnedFd> {
        let btf = self.btf.as_ref().context("the programs have been loaded already")?;
        let program = self.ebpf.program_mut(name).with_context(|| format!("the object has no program {name}"))?;
        load_afresh(program, name, hook, btf)
    }

    /// Loads several programs at once, since verifying them is most of the start-up. They are begun in the order given,
    /// so the slowest should come first. A name that is given twice gets two copies.
    pub fn load_all(&mut self, wanted: &[(&str, &str)]) -> Result<Vec<OwnedFd>> {
        let btf = self.btf.as_ref().context("the programs have been loaded already")?;
        let mut programs = Vec::from_iter(self.ebpf.programs_mut());
        programs.sort_by_key(|(name, _)| Reverse(wanted.iter().position(|(wanted, _)| wanted == name)));
        let programs = Mutex::new(programs);
        let next = || programs.lock().ok()?.pop();
        let work = || {
            let mut loaded = Vec::new();
            while let Some((name, program)) = next() {
                let copies = wanted.iter().enumerate().filter(|(_, (wanted, _))| *wanted == name);
                loaded.extend(copies.map(|(index, (_, hook))| (index, load_afresh(program, name, hook, btf))));
            }
            loaded
        };
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_LOADING_THREADS);
        let loaded: BTreeMap<_, _> = std::thread::scope(|scope| {
            let start = |_| std::thread::Builder::new().spawn_scoped(scope, work).ok();
            let others = Vec::from_iter((1..threads).filter_map(start));
            work().into_iter().chain(others.into_iter().flat_map(|other| other.join().unwrap_or_default())).collect()
        });
        ensure!(loaded.len() == wanted.len(), "the object lacks one of {wanted:?}");
        loaded.into_values().collect()
    }

    /// Loads a tracepoint's program and attaches it. Dropping the returned link detaches it.
    pub fn attach(&mut self, name: &str, tracepoint: &str) -> Result<OwnedFd> {
        let program = self.load(name, tracepoint)?;
        sys::attach_tracepoint(program.as_fd(), 0).with_context(|| format!("cannot attach to {tracepoint}"))
    }

    /// Attaches a kprobe for as long as this value lives.
    pub fn attach_kprobe(&mut self, name: &str, function: &str) -> Result<()> {
        self.load(name, function)?;
        let program: &mut KProbe = self.ebpf.program_mut(name).context("it was just loaded")?.try_into()?;
        program.attach(function, 0).with_context(|| format!("cannot attach to {function}"))?;
        Ok(())
    }

    pub fn take_map(&mut self, name: &str) -> Result<Map> {
        self.ebpf.take_map(name).with_context(|| format!("the object has no map {name}"))
    }

    pub fn map_mut(&mut self, name: &str) -> Result<&mut Map> {
        self.ebpf.map_mut(name).with_context(|| format!("the object has no map {name}"))
    }

    /// A map's descriptor, for what aya's typed maps do not offer.
    pub fn map_fd(&self, name: &str) -> Result<OwnedFd> {
        let data: &MapData = match self.ebpf.map(name) {
            Some(Map::Array(data) | Map::HashMap(data) | Map::PerCpuArray(data) | Map::PerfEventArray(data)) => data,
            _ => bail!("the object has no plain map {name}"),
        };
        Ok(data.fd().as_fd().try_clone_to_owned()?)
    }

    /// Whether the programs can read a run queue's clock. They reach it through a task's group.
    pub fn has_queue_clock(&self) -> bool {
        self.offsets.cfs_rq != ABSENT && self.offsets.rq != ABSENT
    }

    /// The reader of the programs' diagnostics.
    pub fn logger(&mut self) -> Result<aya_log::EbpfLogger<&'static dyn log::Log>> {
        Ok(aya_log::EbpfLogger::init(&mut self.ebpf)?)
    }

    /// Frees what only loading needs.
    pub fn finish_loading(&mut self) {
        self.btf = None;
        sys::release_free_memory();
    }
}

fn load_afresh(program: &mut Program, name: &str, hook: &str, btf: &aya::Btf) -> Result<OwnedFd> {
    let loaded = match program {
        Program::BtfTracePoint(program) => {
            // An earlier copy stays loaded, because its caller holds a duplicate of the descriptor.
            let _ = program.unload();
            BtfTracePoint::load(program, hook, btf)
        }
        Program::Iter(program) => Iter::load(program, hook, btf),
        Program::RawTracePoint(program) => RawTracePoint::load(program),
        Program::PerfEvent(program) => PerfEvent::load(program),
        Program::KProbe(program) => KProbe::load(program),
        Program::UProbe(program) => program.load(),
        Program::TracePoint(program) => program.load(),
        Program::FEntry(program) => program.load(hook, btf),
        _ => bail!("{name} is of an unexpected type"),
    };
    loaded.map_err(|error| explain_load(name, error))?;
    Ok(program.fd()?.as_fd().try_clone_to_owned()?)
}

/// Fails unless this kernel describes its types, and has every field that collection needs. It takes no privileges.
pub fn check_kernel() -> Result<()> {
    inspect_types(|_, _| Ok(()))
}

fn read_types(is_traced: bool) -> Result<(aya::Btf, Offsets, Features)> {
    inspect_types(|types, mut offsets| {
        if is_traced && offsets::resolve_per_cpu(types, &mut offsets).is_none() {
            bail!(Failure::new(ErrorKind::Unsupported, NO_PER_CPU_VARIABLES));
        }
        Ok((aya::Btf::parse(&types.attach_points(), aya::Endianness::default())?, offsets, Features::of_types(types)))
    })
}

fn inspect_types<T>(then: impl FnOnce(&btf::Btf, Offsets) -> Result<T>) -> Result<T> {
    let unsupported = |message: String| Failure::new(ErrorKind::Unsupported, message);
    let bytes = std::fs::read(KERNEL_BTF).map_err(|error| {
        unsupported(format!(
            "cannot read {KERNEL_BTF}; mount sysfs, or use a kernel built with CONFIG_DEBUG_INFO_BTF: {error}"
        ))
    })?;
    let types = btf::Btf::parse(&bytes).ok_or_else(|| unsupported(format!("{KERNEL_BTF} is not BTF")))?;
    if features::ring_buffer_lock_sleeps(&types) {
        bail!(unsupported(SLEEPING_LOCK.into()));
    }
    let offsets = offsets::resolve(&types).map_err(|error| unsupported(error.to_string()))?;
    then(&types, offsets)
}

fn explain_load(name: &str, error: ProgramError) -> anyhow::Error {
    let ProgramError::LoadError { io_error, verifier_log } = &error else {
        return anyhow!(error).context(format!("cannot load {name}"));
    };
    let verifier_log = verifier_log.to_string();
    log::debug!("the verifier's log of {name}:\n{verifier_log}");
    let reason = verifier_log.lines().rev().find(|line| {
        !line.is_empty() && !["processed ", "verification time", "stack depth"].iter().any(|end| line.starts_with(end))
    });
    match reason {
        // Without securityfs, as in a container, this helper's absence is the only sign of lockdown.
        Some(reason)
            if reason.starts_with("unknown func bpf_probe_read") || reason.contains("helper bpf_probe_read") =>
        {
            Failure::new(ErrorKind::PermissionDenied, LOCKDOWN).into()
        }
        Some(reason) => {
            let message =
                format!("Linux {} rejects the program {name}: {reason}; -vv prints the verifier's log", release());
            Failure::new(ErrorKind::Unsupported, message).into()
        }
        None => refusal(&Privileges::of_this_thread(), io_error).into(),
    }
}

/// Explains why `bpf()` failed.
fn refusal(privileges: &Privileges, error: &std::io::Error) -> Failure {
    let kind = match error.raw_os_error() {
        Some(libc::ENOSYS) if !privileges.under_seccomp => ErrorKind::Unsupported,
        Some(libc::ENOSYS | libc::EPERM | libc::EACCES) => ErrorKind::PermissionDenied,
        _ => ErrorKind::Other,
    };
    Failure::new(kind, privileges.explain_refusal("bpf", error))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_kernels_with_a_fault_get_its_remedy() {
        let releases = ["6.1.0-50-arm64", "6.12.122+deb12", "7.0-rc1", "7.12.0"];
        assert_eq!(releases.map(super::skips_programs), [false, false, true, true]);
    }
}
