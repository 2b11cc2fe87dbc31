//! Loads the kernel programs, and makes the sources that the options call for.

use std::time::SystemTime;

use anyhow::Result;
use slicestat_common::config::scope;

use super::arguments::ProcessArguments;
use super::delays::Delays;
use super::describe::{configure, describe_host, note_absences, note_absent_sleeps, rss_error_bytes};
use super::hooks::Hooks;
use super::interruptible::InterruptibleCpus;
use super::per_cpu::CpuAccounts;
use super::pmu::{Pmu, PmuProbe};
use super::probes::{ProbeTargets, Probes};
use super::record::Layout;
use super::session::Sources;
use super::shedding::Shedder;
use super::source::{Scan, Source, State};
use super::tasks::Tasks;
use super::tasks::table::Table;
use super::trace::{Rings, TraceReader, Triggers};
use super::{Options, Scope};
use crate::bpf::{Kernel, MapShape};
use crate::host::cgroups::Cgroups;
use crate::host::{Cpu, cpus, monotonic_ns, update_own_runtime};
use crate::model::{Interval, ScopeInfo, Setup};
use crate::sys::RawMap;

/// A collection that is counting.
pub struct Started {
    pub setup: Setup,
    pub sources: Sources,
    pub state: State,
    pub follows_processes: bool,
    /// When its first interval began.
    pub began_ns: u64,
    pub trace: Option<TraceReader>,
    pub triggers: Option<Triggers>,
    pub logger: aya_log::EbpfLogger<&'static dyn log::Log>,
    pub kernel: Kernel,
}

pub fn start(options: &Options, cpu: &Cpu) -> Result<Started> {
    // Check the options before anything is loaded.
    let (scope, kind, chosen) = options.tasks()?;
    options.check()?;
    let mut cgroups = Cgroups::of_this_process();
    let subtree = if let Scope::Cgroup(path) = &options.scope { Some(cgroups.resolve(path)?) } else { None };
    let targets = ProbeTargets::locate(&options.probes)?;
    let interruptible = InterruptibleCpus::new(options, cgroups.mount_point());
    let pmu_probe = PmuProbe::take(options, cpu, &interruptible)?;
    let layout = Layout {
        event_groups: pmu_probe.plan.group_count(),
        probes: options.has_probes(),
        sleeps: options.times_sleep_reasons(),
        instruction_bins: options.instruction_bins,
        has_unflushed_cpus: !interruptible.isolated.is_empty(),
    };
    let (cgroup_id, cgroup) = subtree.unzip();
    let mut setup = Setup {
        host: describe_host(cpu)?,
        scope: ScopeInfo {
            kind,
            pids: chosen.clone(),
            children: options.has_children(),
            cgroup,
            cpus: options.cpus.iter().copied().collect(),
        },
        user_only: options.user_only,
        instruction_bins: options.instruction_bins,
        plan: pmu_probe.plan.clone(),
        per_cpu: options.per_cpu,
        isolated_cpus: interruptible.isolated.iter().copied().collect(),
        delays: options.delays,
        requested: Some(options.requested()),
        arguments: options.arguments,
        notes: pmu_probe.notes.clone(),
        ..Setup::default()
    };
    setup.notes.extend(interruptible.note(layout.event_groups > 0, options.per_cpu));

    let mut config = configure(options, scope, layout, cgroup_id.unwrap_or(0));
    let rings = options.trace.as_ref().map(|trace| Rings::plan(trace, &mut config)).transpose()?;
    let (table, last_cpu) = (Table::plan(options, layout), cpus::possible()?.last().copied().unwrap_or(0));
    let mut shapes = vec![
        MapShape::new("CHOSEN", chosen.len() as u32),
        MapShape::new("EXCLUDED", last_cpu + 1),
        MapShape::new("LAST_SWITCH", last_cpu + 1),
    ];
    shapes.extend(rings.iter().flat_map(Rings::shapes));
    let mut kernel = Kernel::open(config, |features, config| [shapes, table.shape(features, config)].concat())?;
    table.free_slots(&mut kernel)?;
    let chosen_map = RawMap::<u32, u64>::new(kernel.map_fd("CHOSEN")?)?;
    chosen.iter().try_for_each(|id| chosen_map.set(id, &[0]))?;

    let mut optional: Vec<Box<dyn Source>> = Vec::new();
    if config.per_cpu != 0 {
        // It also tells the kernel programs which CPUs count, so it comes before they are attached.
        let accounts = CpuAccounts::new(&kernel, &options.cpus, &interruptible.isolated, layout)?;
        optional.extend(options.per_cpu.then(|| Box::new(accounts) as _));
    }
    if options.delays {
        optional.push(Box::new(Delays::new(&kernel)?));
    }
    setup.notes.extend(options.children_note());
    let hooks = Hooks::attach(&mut kernel, options.may_detach(), interruptible)?;
    let trace =
        rings.zip(hooks.traced()).map(|(rings, traced)| TraceReader::new(&kernel, rings, traced)).transpose()?;
    let triggers = (config.triggers != 0).then(|| Triggers::new(&mut kernel)).transpose()?;
    let pmu = Pmu::new(pmu_probe, &mut kernel, &hooks.flush, options, setup.host.cpus)?;
    note_absences(&mut setup, &mut kernel, options, &cgroups);
    note_absent_sleeps(&mut setup, &kernel, options, &hooks.flush);
    setup.host.rss_error_bytes = rss_error_bytes(&kernel.offsets, setup.host.cpus);
    cgroups.walk();
    let mut tasks = Tasks::new(&mut kernel, layout, &hooks)?;
    if options.arguments {
        optional.push(Box::new(ProcessArguments::new(&mut kernel)?));
    }
    let mut probes = Probes::start(targets, options.gc, &mut kernel, &mut setup)?;
    let logger = kernel.logger()?;
    kernel.finish_loading();

    let (processes_read, follows_processes) = (probes.covers_processes().then(Vec::new), probes.follows_processes());
    let mut state = State { interval: Interval::new(SystemTime::now(), options.granularity), cgroups, processes_read };
    let began_ns = monotonic_ns();
    if scope != scope::LAUNCH {
        update_own_runtime();
        tasks.iterate(&mut state, Scan::Changes)?;
        probes.read(&mut state, Scan::Changes)?;
    }
    let shedder = Shedder::start(hooks, pmu, options, &kernel, &mut setup)?;
    if layout.probes && scope != scope::LAUNCH {
        // A process is probed once its account has been read.
        tasks.read(&mut state, Scan::Full)?;
        probes.read(&mut state, Scan::Full)?;
        probes.check()?;
    }
    optional.push(Box::new(probes));
    Ok(Started {
        setup,
        sources: Sources { shedder, tasks, optional },
        state,
        follows_processes,
        began_ns,
        trace,
        triggers,
        logger,
        kernel,
    })
}
