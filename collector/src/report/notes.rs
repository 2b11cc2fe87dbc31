//! Writes the sentences that a reader of a report should know: on throttling, losses, probes and the trace.

use std::time::Duration;

use slicestat_common::record::Sum;

use super::probes;
use crate::model::{By, Interval, Setup, Stats};

const THROTTLING_END: &str = ". Throttled time counts as waiting.";

/// `total` is the interval's.
pub fn notes(setup: &Setup, interval: &Interval, total: &Stats, by: By) -> Vec<String> {
    // Rows of cgroups have their throttled time.
    let throttling = (by != By::Cgroup && total.throttled_ns > 0).then(|| throttling(interval, total.throttled_ns));
    let own = throttling.into_iter().chain(losses(interval, total));
    setup.notes.iter().cloned().chain(own).chain(probes::notes(setup, total)).collect()
}

/// Why a trace covers only part of an interval, and the fix.
pub fn on_partial_trace(interval: &Interval) -> String {
    if interval.unhooked_ns > 0 {
        "The agent traced only in windows; a larger --budget, or no --duty, covers more.".into()
    } else {
        "If the trace missed bursts of events, a larger --trace-buffer covers more.".into()
    }
}

fn throttling(interval: &Interval, total_ns: u64) -> String {
    let time = |ns| format!("{:.1?}", Duration::from_nanos(ns));
    let named = interval
        .entries
        .values()
        .filter_map(|entry| Some((entry.stats.throttled_ns, &entry.task.cgroup.as_ref()?.path)));
    let what = match named.max() {
        Some((ns, path)) if ns == total_ns => format!("A CPU limit throttled {path} for {}", time(ns)),
        Some((ns @ 1.., path)) => {
            format!("CPU limits throttled cgroups for {}, and {path} for {} of that", time(total_ns), time(ns))
        }
        _ => format!("CPU limits throttled cgroups for {}", time(total_ns)),
    };
    what + THROTTLING_END
}

/// Whether a note is the one on throttled time.
pub fn is_on_throttling(note: &str) -> bool {
    note.ends_with(THROTTLING_END)
}

fn losses(interval: &Interval, total: &Stats) -> impl Iterator<Item = String> {
    let lost = interval.lost;
    let losses = [
        (
            lost.accounts,
            "accounts ended while the kernel had no room to keep them. Their sums are in (other), and their samples are \
             in no histogram; raise --max-threads",
        ),
        (
            lost.tasks,
            "tasks found the table of accounts full. Until there was room, their sums went to (other), and they gave no \
             samples; raise --max-threads",
        ),
        (lost.counter_reads, "counter reads failed. Nothing was credited for them, and the counts were scaled"),
        (
            total.sums[Sum::UntimedWaits],
            "waits are left out of wait_ns, because this kernel counted the sleep before each as part of it",
        ),
    ];
    let losses = losses.into_iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}."));
    losses
        .chain(interval.incompleteness.is_any().then(|| "Rows that may lack some work are marked as estimates.".into()))
}
