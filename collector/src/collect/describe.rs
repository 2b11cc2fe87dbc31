//! Derives the kernel programs' configuration from the [`Options`], and describes the collection for reports.

use anyhow::{Context, Result};
use slicestat_common::config::{ABSENT, Config, Offsets};
use slicestat_common::record::record_bytes;
use slicestat_common::sleeps::left_out;
use slicestat_common::table::NOTES_BYTES;

use super::Options;
use super::flush::Flush;
use super::record::Layout;
use crate::bpf::Kernel;
use crate::host::cgroups::{Cgroups, NOT_MOUNTED};
use crate::host::{Cpu, cpus, pid_namespace};
use crate::model::{Bins, Host, Need, Quantity, Setup};

pub fn configure(options: &Options, scope: u32, layout: Layout, cgroup_id: u64) -> Config {
    Config {
        scope,
        counters: (layout.event_groups > 0).into(),
        probes: layout.probes.into(),
        delays: options.delays.into(),
        sleeps: options.sleeps.into(),
        sleep_reasons: layout.sleeps.into(),
        sleeps_offset: if layout.sleeps {
            (NOTES_BYTES + record_bytes(layout.event_groups > 0, layout.probes, false)) as u32
        } else {
            0
        },
        may_detach: options.may_detach().into(),
        children: options.has_children().into(),
        arguments: options.arguments.into(),
        per_cpu: (options.per_cpu || !options.cpus.is_empty()).into(),
        some_cpus: (!options.cpus.is_empty()).into(),
        unflushed_cpus: layout.has_unflushed_cpus.into(),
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
        rss_error_bytes: None,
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
    if !kernel.has_queue_clock() {
        let reason = "this kernel's run queues cannot be read without CONFIG_FAIR_GROUP_SCHED";
        setup.unavailable.extend(options.delays.then(|| ("delays".into(), reason.into())));
        setup.notes.push(format!("A wait counts only once it has ended: {reason}."));
    }
    if !options.sleeps {
        setup.mark_unmet(Need::Sleeps, "sleeps were not timed; ask for this metric when collecting");
    }
    let may_probe = options.launches && kernel.features.typed_current;
    let sees_memory =
        kernel.features.exits_with_memory || may_probe && kernel.attach_kprobe("before_exit", "do_exit").is_ok();
    if kernel.offsets.rss == ABSENT {
        let memory = Quantity::all().filter(|quantity| quantity.is_resident_memory());
        let reason = "this kernel counts resident memory in a way that slicestat does not know";
        setup.unavailable.extend(memory.map(|quantity| (quantity.name.into(), reason.into())));
    } else if !sees_memory {
        let fix = if kernel.features.typed_current { "`run` sees it with kprobes" } else { "it takes Linux 5.11" };
        setup.mark_unmet(Need::MemoryAtExit, &format!("this kernel frees a task's memory before we can see it; {fix}"));
    }
}

/// Records in `setup` which metrics of the set `sleep` cannot be measured.
pub fn note_absent_sleeps(setup: &mut Setup, kernel: &Kernel, options: &Options, flush: &Flush) {
    let absence = if !options.sleep_reasons && options.trace.is_none() {
        "sleeps were not timed; ask for `-m sleep` when collecting"
    } else if !options.times_sleep_reasons() {
        "a sleep is on no CPU; leave out -C"
    } else if !kernel.has_queue_clock() || kernel.offsets.rq_task_clock == ABSENT {
        "this kernel's run queues cannot be read without CONFIG_FAIR_GROUP_SCHED"
    } else {
        let left_out = flush.left_out_of_runtime();
        let kinds = [
            (left_out::STEAL, "steal_ns", "this kernel knows of no stolen time, so any that there is counts as cpu_ns"),
            (left_out::IRQ, "irq_ns", "this kernel counts interrupts as cpu_ns (it lacks CONFIG_IRQ_TIME_ACCOUNTING)"),
        ];
        let in_runtime = kinds.into_iter().filter(|(bit, ..)| left_out & bit == 0);
        return setup.unavailable.extend(in_runtime.map(|(_, name, reason)| (name.into(), reason.into())));
    };
    setup.mark_unmet(Need::SleepReasons, absence);
}

/// By how much the kernel's count of a process's resident memory can be off.
///
/// From Linux 6.2 each CPU holds back up to a batch of pages in each of three counters: file, anonymous and shared.
/// Before that a counter is one word, and each thread holds some back, so there is no fixed bound.
pub fn rss_error_bytes(offsets: &Offsets, cpus: u32) -> Option<u64> {
    let (cpus, page_bytes) = (u64::from(cpus), rustix::param::page_size() as u64);
    (offsets.rss_stride > 8).then(|| 3 * cpus * (2 * cpus).max(32) * page_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_error_in_resident_memory_grows_with_the_square_of_the_cpus() {
        let pages = |rss_stride, cpus| {
            let offsets = Offsets { rss_stride, ..bytemuck::Zeroable::zeroed() };
            rss_error_bytes(&offsets, cpus).map(|bytes| bytes / rustix::param::page_size() as u64)
        };
        assert_eq!(
            [pages(40, 2), pages(40, 16), pages(40, 128), pages(8, 128)],
            [Some(192), Some(1536), Some(98_304), None]
        );
    }
}
