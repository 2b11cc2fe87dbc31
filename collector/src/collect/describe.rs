//! Derives the kernel programs' configuration from the [`Options`], and describes the collection for reports.

use anyhow::{Context, Result};
use slicestat_common::config::{ABSENT, Config};

use super::Options;
use super::record::Layout;
use crate::bpf::Kernel;
use crate::host::cgroups::{Cgroups, NOT_MOUNTED};
use crate::host::{Cpu, cpus, pid_namespace};
use crate::model::{Bins, Host, Need, Setup};

pub fn configure(options: &Options, scope: u32, layout: Layout, cgroup_id: u64) -> Config {
    Config {
        scope,
        counters: (layout.event_groups > 0).into(),
        probes: layout.probes.into(),
        delays: options.delays.into(),
        sleeps: options.sleeps.into(),
        per_cpu: (options.per_cpu || !options.cpus.is_empty()).into(),
        some_cpus: (!options.cpus.is_empty()).into(),
        launch_pid: options.launch_pid.unwrap_or(0),
        pid_namespace: pid_namespace(),
        cgroup_id,
        instruction_bin_width: if let Bins::Linear { width } = options.instruction_bins { width } else { 0 },
        ..bytemuck::Zeroable::zeroed()
    }
}

pub fn describe_host(cpu: &Cpu) -> Result<Host> {
    let name = rustix::system::uname().nodename().to_string_lossy().into_owned();
    Ok(Host {
        name,
        kernel: crate::host::release(),
        cpu_model: cpu.model().into(),
        cpus: cpus::online().context("cannot list the CPUs")?.len() as u32,
    })
}

/// Records in `setup` what cannot be measured with this kernel and these options.
pub fn note_absences(setup: &mut Setup, kernel: &mut Kernel, options: &Options, cgroups: &Cgroups) {
    if !cgroups.is_mounted() {
        setup.unavailable.insert("cgroup".into(), NOT_MOUNTED.into());
    }
    if kernel.offsets.group_quota == ABSENT {
        setup.mark_unmet(Need::CpuQuotas, "this kernel has no CPU limits (CONFIG_CFS_BANDWIDTH)");
    }
    if !options.sleeps {
        setup.mark_unmet(Need::Sleeps, "sleeps were not timed; ask for this metric when collecting");
    }
    let may_probe = options.launch_pid.is_some() && kernel.features.typed_current;
    let sees_memory =
        kernel.features.exits_with_memory || may_probe && kernel.attach_kprobe("before_exit", "do_exit").is_ok();
    if !sees_memory || kernel.offsets.rss == ABSENT {
        let fix = if sees_memory || kernel.features.typed_current {
            "`run` sees it with kprobes"
        } else {
            "it takes Linux 5.11"
        };
        setup.mark_unmet(Need::MemoryAtExit, &format!("this kernel frees a task's memory before we can see it; {fix}"));
    }
}
