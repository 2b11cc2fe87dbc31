//! The metrics that are measured rather than computed. Each is declared here, once.

use slicestat_common::record::Sum;

use super::evaluator::Evaluator;
use super::{By, EstimateKind};
use crate::error::Result;
use crate::formula::Catalogue;
use crate::formula::Metric;
use crate::host::Cpu;
use crate::model::HistogramKind;
use crate::model::Unit;

/// In every report.
pub const DEFAULT_METRICS: [&str; 15] = [
    "instructions",
    "cycles",
    "ipc",
    "cpu_ns",
    "wait_ns",
    "throttled_ns",
    "switches",
    "voluntary_switches",
    "involuntary_switches",
    "voluntary_share",
    "instructions_per_switch",
    "cspki",
    "migrations",
    "page_faults",
    "max_rss_bytes",
];

/// Also in the report of a command.
pub const RUN_METRICS: [&str; 6] =
    ["final_rss_bytes", "minor_faults", "major_faults", "user_ns", "system_ns", "blocked_ns"];

pub const PERCENTILES: [(&str, f64); 4] = [("p50", 0.5), ("p90", 0.9), ("p99", 0.99), ("p999", 0.999)];

pub struct Input {
    pub name: &'static str,
    unit: Unit,
    help: &'static str,
    pub read: fn(&Evaluator) -> Option<u64>,
}

macro_rules! inputs {
    ($($name:literal, $unit:ident, $help:literal, $read:expr;)*) => {
        pub static INPUTS: &[Input] = &[$(Input { name: $name, unit: Unit::$unit, help: $help, read: $read }),*];
    };
}

inputs! {
    "cpu_ns", Nanoseconds, "Time on a CPU", |row| row.sum(Sum::CpuNs);
    "wait_ns", Nanoseconds, "Time runnable and not on a CPU", |row| row.sum(Sum::WaitNs);
    "throttled_ns", Nanoseconds, "Time for which a CPU limit held a cgroup back, summed over CPUs",
        |row| row.by.is_none_or(|by| by == By::Cgroup).then_some(row.stats.throttled_ns);
    "switches", Count, "Switch-outs", |row| Some(row.stats.switches());
    "voluntary_switches", Count, "Switch-outs in order to sleep", |row| row.sum(Sum::VoluntarySwitches);
    "involuntary_switches", Count, "Switch-outs while still runnable", |row| row.sum(Sum::InvoluntarySwitches);
    "migrations", Count, "Moves to another CPU", |row| row.sum(Sum::Migrations);
    "page_faults", Count, "Minor and major page faults", |row| row.sum(Sum::MinorFaults)?.checked_add(row.sum(Sum::MajorFaults)?);
    "minor_faults", Count, "Page faults that needed no I/O", |row| row.sum(Sum::MinorFaults);
    "major_faults", Count, "Page faults that needed I/O", |row| row.sum(Sum::MajorFaults);
    "max_rss_bytes", Bytes, "A process's peak resident memory; over several processes, the largest",
        |row| Some(row.stats.peak_bytes).filter(|&bytes| bytes > 0);
    "final_rss_bytes", Bytes, "A process's resident memory as it exited; over several processes, the largest",
        |row| Some(row.stats.final_bytes).filter(|&bytes| bytes > 0);
    "user_ns", Nanoseconds, "CPU time in user mode, by the share of timer ticks that fell there",
        |row| row.sum(Sum::CpuNs)?.checked_sub(system_ns(row)?);
    "system_ns", Nanoseconds, "CPU time in the kernel, by the share of timer ticks that fell there", system_ns;
    "blocked_ns", Nanoseconds, "Wall time in which a single-threaded command neither ran nor waited to run",
        |row| row.is_whole_thread.then(|| row.interval.duration_ns.saturating_sub(row.stats.sums[Sum::CpuNs]).saturating_sub(row.stats.sums[Sum::WaitNs]));
    "uninterruptible_ns", Nanoseconds, "Time in uninterruptible sleeps that have ended", |row| row.task_sum(Sum::UninterruptibleNs);
    "io_wait_ns", Nanoseconds, "The part of uninterruptible_ns spent waiting for I/O", |row| row.task_sum(Sum::IoWaitNs);
    "gc_count", Count, "Garbage collections of CPython, HotSpot, Go and Node", |row| row.gc_count();
    "gc_ns", Nanoseconds, "The wall time of their pauses", |row| row.gc_ns();
    "duration_ns", Nanoseconds, "The wall time that the report covers", |row| Some(row.interval.duration_ns);
}

/// Splits the exact CPU time as `getrusage` does, which gives it all to user mode if no tick fell.
fn system_ns(row: &Evaluator) -> Option<u64> {
    row.mark_estimated(EstimateKind::Sampled, 1.0);
    let [cpu, user, system] =
        [Sum::CpuNs, Sum::UserTicksNs, Sum::SystemTicksNs].map(|index| u128::from(row.stats.sums[index]));
    Some((cpu * system).checked_div(user + system).unwrap_or(0) as u64)
}

/// Whether any of the metrics needs sleeps to be timed, which costs a little at every switch.
pub fn needs_sleeps(metrics: &[Metric]) -> bool {
    metrics.iter().flat_map(Metric::inputs).any(|input| ["uninterruptible_ns", "io_wait_ns"].contains(&input.as_str()))
}

/// The metrics of a CPU, with every input declared, and `counters` of the user's beside them.
pub fn catalogue<'a>(cpu: &Cpu, counters: impl IntoIterator<Item = &'a str>) -> Result<Catalogue> {
    let mut catalogue = Catalogue::new(cpu);
    for input in INPUTS {
        catalogue.declare(input.name, input.unit.clone(), input.help)?;
    }
    for kind in HistogramKind::ALL {
        let (name, unit) = (kind.name(), kind.unit());
        for (suffix, share) in PERCENTILES {
            catalogue.declare(
                &format!("{name}.{suffix}"),
                unit.clone(),
                &format!("Percentile {} of {name}", 1000.0 * share / 10.0),
            )?;
        }
        catalogue.declare(
            &format!("{name}.max"),
            unit,
            &format!("The largest sample of {name}, or its bin's upper edge"),
        )?;
    }
    for name in counters {
        catalogue.declare(name, Unit::Count, "A count of the user's own")?;
    }
    Ok(catalogue)
}
