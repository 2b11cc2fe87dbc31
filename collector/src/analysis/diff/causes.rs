//! Splits the change in time between two recordings into parts that add up to it, such as IPC and waiting.

use indexmap::IndexMap;
use serde::Serialize;

use super::{Basis, Blocking, BlockingTimes, Change};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TimePart {
    Instructions,
    Ipc,
    Frequency,
    /// Frequency and kernel time cannot be separated if the counters exclude kernel mode.
    FrequencyOrKernel,
    /// Instructions, IPC and frequency together, if they were not counted.
    Cpu,
    Waiting,
    Blocking,
    /// Blocking and overlap between threads cannot be separated if several threads ran at once.
    BlockingOrOverlap,
}

/// The time before and after, and the parts of its change. For runs it is the wall time. For intervals it is the time
/// per second spent running or waiting for a CPU.
#[derive(Debug, Serialize)]
pub struct TimeSplit {
    pub before_ns: f64,
    pub after_ns: f64,
    pub parts_ns: IndexMap<TimePart, f64>,
    /// The largest part, if the change is significant.
    pub cause: Option<TimePart>,
    /// The part `blocking` by its reasons, for a command with one thread.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub blocking_ns: IndexMap<Blocking, f64>,
    /// If the cause is blocking, the reason that explains most of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Blocking>,
}

pub fn split(
    changes: &IndexMap<String, Change>,
    basis: Basis,
    user_only: bool,
    blocking: Option<&BlockingTimes>,
) -> Option<TimeSplit> {
    let (cpu, wait) = (changes.get("cpu_ns")?, changes.get("wait_ns")?);
    let (busy_before_ns, busy_after_ns) = (cpu.before + wait.before, cpu.after + wait.after);
    let mut parts_ns =
        cpu_parts(changes, cpu, user_only).unwrap_or_else(|| [(TimePart::Cpu, cpu.after - cpu.before)].into());
    parts_ns.insert(TimePart::Waiting, wait.after - wait.before);
    let (before_ns, after_ns) = match basis {
        Basis::Intervals => (busy_before_ns, busy_after_ns),
        Basis::Runs => {
            let wall = changes.get("duration_ns")?;
            // Work that runs on several threads at once adds proportionally less to the wall time.
            let threads = (busy_before_ns / wall.before).max(1.0);
            parts_ns.values_mut().for_each(|part_ns| *part_ns /= threads);
            let rest =
                if changes.contains_key("blocked_ns") { TimePart::Blocking } else { TimePart::BlockingOrOverlap };
            parts_ns.insert(rest, wall.after - wall.before - parts_ns.values().sum::<f64>());
            (wall.before, wall.after)
        }
    };
    let sign = (after_ns - before_ns).signum();
    let (&largest, &largest_ns) = parts_ns.iter().max_by(|a, b| (sign * a.1).total_cmp(&(sign * b.1)))?;
    let evidence = match (basis, largest) {
        (Basis::Runs, _) => changes.get("duration_ns")?,
        (Basis::Intervals, TimePart::Waiting) => wait,
        (Basis::Intervals, _) => cpu,
    };
    let cause = Some(largest).filter(|_| evidence.significant == Some(true));
    let is_one_thread = parts_ns.contains_key(&TimePart::Blocking);
    let is_blocking = matches!(cause, Some(TimePart::Blocking | TimePart::BlockingOrOverlap));
    Some(TimeSplit {
        before_ns,
        after_ns,
        parts_ns,
        cause,
        blocking_ns: blocking.filter(|_| is_one_thread).map(BlockingTimes::changes_ns).unwrap_or_default(),
        reason: blocking.filter(|_| is_blocking).and_then(|blocking| blocking.main(largest_ns, is_one_thread)),
    })
}

/// Splits the change in CPU time, which is instructions / IPC / frequency. Each factor's log ratio is weighted by the
/// logarithmic mean of the two times, so there is no remainder and the order of the factors does not matter.
fn cpu_parts(changes: &IndexMap<String, Change>, cpu: &Change, user_only: bool) -> Option<IndexMap<TimePart, f64>> {
    let growth = |change: &Change| Some((change.after / change.before).ln()).filter(|growth| growth.is_finite());
    let (instructions, cycles) = (growth(changes.get("instructions")?)?, growth(changes.get("cycles")?)?);
    let time = growth(cpu)?;
    let weight_ns = if time == 0.0 { cpu.before } else { (cpu.after - cpu.before) / time };
    let frequency = if user_only { TimePart::FrequencyOrKernel } else { TimePart::Frequency };
    let parts =
        [(TimePart::Instructions, instructions), (TimePart::Ipc, cycles - instructions), (frequency, time - cycles)];
    Some(parts.map(|(cause, growth)| (cause, weight_ns * growth)).into())
}
