//! The table of quantities: everything that is measured, and not computed by a formula.
//!
//! Reports, columns, exports, recordings, `slicestat list` and `docs/metrics.md` all derive from it. An entry has the
//! name, the unit, the aggregation, what must be collected, the rows that have it, the export name, where its value
//! comes from, the help, and any further sentences for the manual.

use slicestat_common::record::Sum;

use super::{Aggregation, Field, Need, Origin, Quantity, Rows};
use crate::model::{OffCpu, Reason, Stats, Unit};

macro_rules! table {
    ($($name:ident: $unit:ident, $aggregation:ident, needs $needs:ident, rows $rows:ident, export $export:literal,
        $origin:expr, $help:literal $(, $details:literal)?;)*) => {
        [$(Quantity {
            name: stringify!($name),
            unit: Unit::$unit,
            aggregation: Aggregation::$aggregation,
            needs: Need::$needs,
            rows: Rows::$rows,
            export: $export,
            origin: $origin,
            help: $help,
            details: concat!($($details)?),
        }),*]
    };
}

pub static QUANTITIES: &[Quantity] = &table! {
    cpu_ns: Nanoseconds, Sum, needs Nothing, rows All, export "cpu", task(Sum::CpuNs),
        "Time on a CPU",
        "It is the scheduler's own count. That of a running task is up to one timer tick behind.";
    wait_ns: Nanoseconds, Sum, needs Nothing, rows All, export "wait", task(Sum::WaitNs),
        "Time runnable and not on a CPU",
        "It includes throttling, and a wait that has not ended yet.";
    throttled_ns: Nanoseconds, Sum, needs CpuQuotas, rows Cgroups, export "throttled",
        Origin::Stored(Field::ThrottledNs),
        "Time for which a CPU limit held a cgroup back, summed over CPUs",
        "It is the figure in `cpu.stat`.";
    switches: Count, Sum, needs Nothing, rows All, export "switches",
        Origin::Derived(&[Sum::VoluntarySwitches, Sum::InvoluntarySwitches], |stats, _| Some(stats.switches())),
        "Switch-outs",
        "They are classed as the kernel classes them.";
    voluntary_switches: Count, Sum, needs Nothing, rows All, export "voluntary_switches", task(Sum::VoluntarySwitches),
        "Switch-outs in order to sleep",
        "A task's last one is voluntary.";
    involuntary_switches: Count, Sum, needs Nothing, rows All, export "involuntary_switches",
        task(Sum::InvoluntarySwitches),
        "Switch-outs while still runnable";
    migrations: Count, Sum, needs Nothing, rows All, export "migrations", task(Sum::Migrations),
        "Moves to another CPU";
    page_faults: Count, Sum, needs Nothing, rows All, export "page_faults",
        Origin::Derived(&[Sum::MinorFaults, Sum::MajorFaults], page_faults),
        "Minor and major page faults";
    minor_faults: Count, Sum, needs Nothing, rows All, export "minor_faults", task(Sum::MinorFaults),
        "Page faults that needed no I/O";
    major_faults: Count, Sum, needs Nothing, rows All, export "major_faults", task(Sum::MajorFaults),
        "Page faults that needed I/O";
    max_rss_bytes: Bytes, Maximum, needs Nothing, rows Tasks, export "max_rss", Origin::Stored(Field::PeakBytes),
        "A process's peak resident memory; over several processes, the largest",
        "The peak is that of the process's whole life, as `getrusage` gives it.";
    final_rss_bytes: Bytes, Maximum, needs MemoryAtExit, rows Tasks, export "final_rss",
        Origin::Stored(Field::FinalBytes),
        "A process's resident memory as it exited; over several processes, the largest",
        "Before Linux 6.16 it needs kprobes and Linux 5.11, and only `run` has it.";
    user_ns: Nanoseconds, Sum, needs Nothing, rows All, export "user",
        Origin::Sampled(TICKS, |stats, _| stats.sums[Sum::CpuNs].checked_sub(system_ns(stats))),
        "CPU time in user mode, by the share of timer ticks that fell there",
        "`getrusage` splits CPU time in the same way. Over a few ticks the split is rough.";
    system_ns: Nanoseconds, Sum, needs Nothing, rows All, export "system",
        Origin::Sampled(TICKS, |stats, _| Some(system_ns(stats))),
        "CPU time in the kernel, by the share of timer ticks that fell there";
    blocked_ns: Nanoseconds, Level, needs OneThread, rows Total, export "blocked",
        Origin::Derived(&[Sum::CpuNs, Sum::WaitNs], blocked_ns),
        "Wall time in which a single-threaded command neither ran nor waited to run",
        "It is `sleep_ns + steal_ns + irq_ns`, which tell the three apart.";
    uninterruptible_ns: Nanoseconds, Sum, needs Sleeps, rows Tasks, export "uninterruptible",
        task(Sum::UninterruptibleNs),
        "Time in uninterruptible sleeps that have ended";
    io_wait_ns: Nanoseconds, Sum, needs Sleeps, rows Tasks, export "io_wait", task(Sum::IoWaitNs),
        "The part of uninterruptible_ns spent waiting for I/O",
        "The kernel marks which sleeps those are.";
    sleep_ns: Nanoseconds, Sum, needs SleepReasons, rows Tasks, export "sleep",
        Origin::Derived(&[], |stats, _| Some(stats.sleep_ns())),
        "Time neither running nor runnable",
        "It includes a sleep that has not ended yet, and is the sum of the next nine.";
    sleep_futex_ns: Nanoseconds, Sum, needs SleepReasons, rows Tasks, export "sleep", asleep(Reason::Futex),
        "Time asleep on a futex: a lock, a condition variable or an idle pool";
    sleep_poll_ns: Nanoseconds, Sum, needs SleepReasons, rows Tasks, export "sleep", asleep(Reason::Poll),
        "Time asleep in epoll, poll, select or io_uring_enter";
    sleep_stream_ns: Nanoseconds, Sum, needs SleepReasons, rows Tasks, export "sleep", asleep(Reason::Stream),
        "Time asleep reading, writing, accepting or connecting on a pipe, socket or terminal",
        "A blocking read of an eventfd, a timerfd or a device counts here too.";
    sleep_disk_ns: Nanoseconds, Sum, needs SleepReasons, rows Tasks, export "sleep", asleep(Reason::Disk),
        "Time asleep on storage: I/O waits, fsync and its journal, and major faults";
    sleep_timer_ns: Nanoseconds, Sum, needs SleepReasons, rows Tasks, export "sleep", asleep(Reason::Timer),
        "Time asleep in nanosleep and its kin",
        "A wait with a time-out counts as that wait.";
    sleep_child_ns: Nanoseconds, Sum, needs SleepReasons, rows Tasks, export "sleep", asleep(Reason::Child),
        "Time asleep waiting for a child, vfork included";
    sleep_stopped_ns: Nanoseconds, Sum, needs SleepReasons, rows Tasks, export "sleep", asleep(Reason::Stopped),
        "Time stopped, traced or frozen";
    sleep_kernel_ns: Nanoseconds, Sum, needs SleepReasons, rows Tasks, export "sleep", asleep(Reason::Kernel),
        "Time in any other uninterruptible sleep";
    sleep_other_ns: Nanoseconds, Sum, needs SleepReasons, rows Tasks, export "sleep", asleep(Reason::Other),
        "Time in any other sleep",
        "That includes `pause`, System V semaphores and idle kernel threads.";
    steal_ns: Nanoseconds, Sum, needs SleepReasons, rows Tasks, export "steal",
        Origin::Stored(Field::OffCpu(OffCpu::Steal)),
        "Time that a hypervisor took from the running task",
        "It is unavailable where the kernel leaves it in `cpu_ns`.";
    irq_ns: Nanoseconds, Sum, needs SleepReasons, rows Tasks, export "irq", Origin::Stored(Field::OffCpu(OffCpu::Irq)),
        "Time that interrupts took from the running task",
        "It is unavailable where the kernel leaves it in `cpu_ns`.";
    lifetime_ns: Nanoseconds, Sum, needs SleepReasons, rows Tasks, export "lifetime",
        Origin::Derived(&[Sum::CpuNs], lifetime_ns),
        "Time for which threads existed, summed over the threads",
        "It is `cpu_ns + wait_ns + sleep_ns + steal_ns + irq_ns`.";
    gc_count: Count, Sum, needs Gc, rows Tasks, export "gc_count", Origin::Stored(Field::GcCount),
        "Garbage collections of CPython, HotSpot, Go and Node",
        "See [runtimes](runtimes.md).";
    gc_ns: Nanoseconds, Sum, needs Gc, rows Tasks, export "gc", Origin::Stored(Field::GcNs),
        "The wall time of their pauses";
    processes: Count, Level, needs Nothing, rows Names, export "processes",
        Origin::Derived(&[], |stats, _| stats.members.processes.map(u64::from)),
        "The distinct processes of a name",
        "See [rows](rows.md).";
    threads: Count, Level, needs Nothing, rows Names, export "threads",
        Origin::Derived(&[], |stats, _| stats.members.threads.map(u64::from)),
        "The distinct threads of a name";
    duration_ns: Nanoseconds, Sum, needs Nothing, rows All, export "duration", Origin::WallTime,
        "The wall time that the report covers";
};

/// The histograms, in the order of [`HistogramKind`].
static HISTOGRAMS: [Quantity; HistogramKind::COUNT] = table! {
    slice_instructions: Count, Sum, needs ExactCounters, rows All, export "slice_instructions", Origin::EachSwitch,
        "Instructions between two context switches",
        "It needs exact counters.";
    slice_ns: Nanoseconds, Sum, needs Nothing, rows All, export "slice_duration", Origin::EachSwitch,
        "Time on a CPU between two context switches";
    wait_ns: Nanoseconds, Sum, needs Nothing, rows All, export "wait_duration", Origin::EachSwitch,
        "Time that a runnable task waited for a CPU",
        "The sample is the wait before the slice that ends.";
    gc_pause_ns: Nanoseconds, Sum, needs Gc, rows Tasks, export "gc_pause_duration", Origin::EachPause,
        "Length of a garbage collector's pause",
        "It comes with `gc_count` and `gc_ns`.";
    sleep_ns: Nanoseconds, Sum, needs SleepReasons, rows Tasks, export "sleep_duration", Origin::EachSleep,
        "Length of a sleep",
        "It comes with the set `sleep`. The sample is the sleep before the slice that ends.";
};

/// The fields that are not exposed as metrics, with their names in recordings.
pub(super) const UNLISTED: &[(&str, Field)] = &[
    ("user_ticks_ns", Field::Task(Sum::UserTicksNs)),
    ("system_ticks_ns", Field::Task(Sum::SystemTicksNs)),
    ("untimed_waits", Field::Task(Sum::UntimedWaits)),
    ("estimated_sleep_ns", Field::OffCpu(OffCpu::Estimated)),
    ("idle_futex_ns", Field::OffCpu(OffCpu::Idle(Reason::Futex))),
    ("idle_poll_ns", Field::OffCpu(OffCpu::Idle(Reason::Poll))),
    ("idle_stream_ns", Field::OffCpu(OffCpu::Idle(Reason::Stream))),
    ("idle_timer_ns", Field::OffCpu(OffCpu::Idle(Reason::Timer))),
    ("idle_child_ns", Field::OffCpu(OffCpu::Idle(Reason::Child))),
    ("idle_other_ns", Field::OffCpu(OffCpu::Idle(Reason::Other))),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HistogramKind {
    SliceInstructions,
    SliceNs,
    WaitNs,
    GcPauseNs,
    SleepNs,
}

impl HistogramKind {
    pub const COUNT: usize = 5;
    pub const ALL: [Self; Self::COUNT] =
        [Self::SliceInstructions, Self::SliceNs, Self::WaitNs, Self::GcPauseNs, Self::SleepNs];

    pub fn quantity(self) -> &'static Quantity {
        &HISTOGRAMS[self as usize]
    }
}

const TICKS: &[Sum] = &[Sum::CpuNs, Sum::UserTicksNs, Sum::SystemTicksNs];

const fn task(sum: Sum) -> Origin {
    Origin::Stored(Field::Task(sum))
}

const fn asleep(reason: Reason) -> Origin {
    Origin::Stored(Field::OffCpu(OffCpu::Asleep(reason)))
}

fn lifetime_ns(stats: &Stats, _: u64) -> Option<u64> {
    [stats.sums[Sum::WaitNs], stats.sleep_ns(), stats.taken_ns()]
        .into_iter()
        .try_fold(stats.sums[Sum::CpuNs], u64::checked_add)
}

fn page_faults(stats: &Stats, _: u64) -> Option<u64> {
    stats.sums[Sum::MinorFaults].checked_add(stats.sums[Sum::MajorFaults])
}

/// Splits the exact CPU time as `getrusage` does, which gives it all to user mode if no tick fell.
fn system_ns(stats: &Stats) -> u64 {
    let [cpu, user, system] = [Sum::CpuNs, Sum::UserTicksNs, Sum::SystemTicksNs].map(|sum| u128::from(stats.sums[sum]));
    (cpu * system).checked_div(user + system).unwrap_or(0) as u64
}

fn blocked_ns(stats: &Stats, duration_ns: u64) -> Option<u64> {
    Some(duration_ns.saturating_sub(stats.sums[Sum::CpuNs]).saturating_sub(stats.sums[Sum::WaitNs]))
}

// Checks the table against the kernel programs' sums, at compile time.
const _: () = {
    let (mut entries, mut index) = ([0; Sum::COUNT], 0);
    while index < QUANTITIES.len() {
        if let Quantity { origin: Origin::Stored(Field::Task(sum)), aggregation, rows, .. } = QUANTITIES[index] {
            entries[sum as usize] += 1;
            assert!(matches!(aggregation, Aggregation::Sum), "a per-thread sum aggregates as a sum");
            let cpus_have_it = (sum as usize) < Sum::READ_FROM_TASK;
            assert!(matches!(rows, Rows::All) == cpus_have_it, "CPUs have the sums read from the task, and no others");
        }
        index += 1;
    }
    index = 0;
    while index < UNLISTED.len() {
        if let Field::Task(sum) = UNLISTED[index].1 {
            entries[sum as usize] += 1;
        }
        index += 1;
    }
    index = 0;
    while index < Sum::COUNT {
        assert!(entries[index] == 1, "each `Sum` of the kernel programs needs one entry in the table of quantities");
        index += 1;
    }
};
