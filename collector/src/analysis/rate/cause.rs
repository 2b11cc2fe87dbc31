//! Finds why a rate missed its target, by comparing the windows that missed with those that held.
//!
//! If a window did 60% of the work, it needed 60% of its time for that, and the rest counts as lost. The cause is the
//! activity that took most of the lost time.

use super::windows::{CauseAnalysis, WindowSums};
use crate::model::{Granularity, Reason, Root, ThreadGroup, ThreadState, reason_name, reason_phrase};
use crate::report::Label;
use crate::report::rate::{Activity, Cause, Evidence, TimeBreakdown, TopCulprit, WindowSummary};

/// The share of the lost time that a cause must account for.
const CLEAR: f64 = 0.6;
/// A thread counts as saturated if at most this share of its time was spare. The margin allows for CPU
/// time being up to a tick late.
const SPARE: f64 = 0.15;
/// The share of blocked time that must be marked as I/O for I/O to be the cause. It is low because waits for a
/// filesystem journal's commit are not marked.
const MARKED_IO: f64 = 0.05;
/// The least share of stolen time, or change in instructions or IPC, that is worth a mention.
const NOTABLE: f64 = 0.1;

impl WindowSummary {
    fn of(sums: &WindowSums) -> Self {
        let ratio = |over: f64, under: f64| Some(over / under).filter(|ratio| ratio.is_normal());
        Self {
            windows: sums.windows,
            rate: 1e9 * sums.count / sums.duration_ns,
            time: sums.spent_ns.shares(),
            instructions_per_count: ratio(sums.instructions, sums.count),
            ipc: ratio(sums.instructions, sums.cycles),
        }
    }

    fn is_saturated(&self) -> bool {
        let off_cpu = [Activity::Asleep, Activity::Blocked, Activity::Unaccounted];
        off_cpu.map(|activity| self.time[activity]).iter().sum::<f64>() <= SPARE
    }
}

/// At least one window must have missed.
pub fn find(analysis: &CauseAnalysis, metric: &str, target: f64) -> (Cause, Evidence) {
    let missed = WindowSummary::of(&analysis.missed);
    let held = (analysis.held.windows > 0).then(|| WindowSummary::of(&analysis.held));
    let lost = lost_time(&missed, held.as_ref(), target).shares();
    let main = main_activity(&lost);
    let lost_sleep = main.and_then(|activity| sleep_reason(analysis, activity));
    let reason = lost_sleep.map(|(reason, _)| reason);
    let is_marked = analysis.missed.io_wait_ns >= MARKED_IO * analysis.missed.spent_ns[Activity::Blocked];
    let is_io = is_marked || reason == Some(Reason::Disk);

    let main_worker = analysis.workers.main().filter(|task| task.thread.is_some());
    let thread = analysis.threads.first().map(|(label, _)| label);
    let thread = thread.or(main_worker.map(|task| Label::of(task, Granularity::Thread)));
    let subject = thread.as_ref().map_or("The work".into(), |thread| format!("Thread {}", name(thread)));
    let spent = |activity: Activity, how: &str| {
        let usual = held.as_ref().map(|held| format!(", against {} in the others", percent(held.time[activity])));
        let share = percent(missed.time[activity]);
        format!("{subject} {how} for {share} of the time in the missed windows{}.", usual.unwrap_or_default())
    };
    let culprit = analysis.culprits.first().filter(|_| main == Some(Activity::Waiting));
    let culprit = culprit.map(|(label, wait_ns)| TopCulprit { label, wait_ns });
    let blame = match &culprit {
        Some(TopCulprit { label, .. }) if label.pid == thread.as_ref().and_then(|thread| thread.pid) => {
            " It waited most for its own process's threads, which need more CPUs.".into()
        }
        Some(TopCulprit { label, .. }) => format!(" The top culprit is {}.", name(label)),
        None => String::new(),
    };
    let asleep = reason.map_or("was asleep".into(), |reason| format!("was asleep, mostly {},", reason_phrase(reason)));
    let (cause, how, remark) = match main {
        Some(Activity::Running) if missed.is_saturated() => (Cause::CpuBound, "ran", " It had no time to spare."),
        Some(Activity::Running) => (Cause::Unknown, "ran", " That is much for the work done, but left time to spare."),
        Some(Activity::Probes) => (Cause::ProbeOverhead, "ran our probes", " Probe something that is hit less often."),
        Some(Activity::Gc) => (Cause::Gc, "was paused for garbage collection", ""),
        Some(Activity::Blocked) if is_io => (Cause::IoWait, "was blocked on I/O", ""),
        Some(Activity::Blocked) => (Cause::Unknown, "was blocked in the kernel", " Little of that was marked as I/O."),
        Some(Activity::Waiting) => (Cause::CpuContention, "waited for a CPU", blame.as_str()),
        Some(Activity::Throttled) => (Cause::Throttled, "was held back by its cgroup's CPU limit", ""),
        Some(Activity::Asleep) => (Cause::Asleep, asleep.as_str(), limit(reason)),
        Some(Activity::Stolen) => (Cause::Unknown, "lost its CPU to the hypervisor or to interrupts", ""),
        Some(Activity::Unaccounted) | None => (Cause::Unknown, "", ""),
    };
    let has_root = matches!(cause, Cause::Asleep | Cause::IoWait);
    let root = thread.as_ref().zip(lost_sleep).filter(|_| has_root).and_then(|(thread, (reason, lost_ns))| {
        let victim = ThreadGroup::of(&thread.name, &thread.process.as_deref()?.into());
        // If no window held, all of the sleep has been taken for lost.
        let share = if held.is_some() { 1.0 } else { 1.0 - missed.rate / target };
        analysis.roots.find(&victim, reason, lost_ns.min(share * analysis.missed.duration_ns))
    });
    let remark = match (&root, analysis.is_explained) {
        (Some(root), _) => root_sentence(root),
        (None, Some(true)) if has_root => {
            format!("{remark} The trace does not show its root: that sleep has not ended, or was not covered.")
        }
        (None, Some(false)) if cause == Cause::Asleep => format!("{remark} Measure with --explain to find its root."),
        (None, _) => remark.into(),
    };
    let whose = thread.as_ref().map_or(String::new(), |thread| format!(" Thread {} was analysed.", name(thread)));
    let mut summary = match (main, analysis.blind_spot) {
        (Some(Activity::Unaccounted), Some(reason)) => {
            format!("The lost time cannot be accounted for: {reason}.{whose}")
        }
        (Some(activity), _) => spent(activity, how) + &remark,
        (None, _) => format!("No one activity took {} of the lost time.{whose}", percent(CLEAR)),
    };
    if main != Some(Activity::Stolen) && lost[Activity::Stolen] >= NOTABLE {
        summary += &format!(" The hypervisor or interrupts took {} of the lost time.", percent(lost[Activity::Stolen]));
    }
    if thread.is_some() && analysis.workers.is_empty() {
        summary += &format!(" No thread had any {metric}, so this is the busiest of all.");
    }
    summary.extend(held.iter().map(|held| efficiency(&missed, held, metric)));
    (cause, Evidence { summary, thread, culprit, reason: reason.map(reason_name), root, missed, held, lost })
}

/// A busy hypervisor steals time at each wake-up, on top of whatever the trouble is. So an activity that took more than
/// was stolen is judged by its share of the rest.
fn main_activity(lost: &TimeBreakdown) -> Option<Activity> {
    let stolen = lost[Activity::Stolen];
    let is_clear = |share: f64| share >= if share > stolen { CLEAR * (1.0 - stolen) } else { CLEAR };
    Activity::ALL.into_iter().find(|&activity| is_clear(lost[activity]))
}

/// The reason that took most of the lost time, and how many nanoseconds, if that went to sleep and sleeps were timed by
/// reason.
fn sleep_reason(CauseAnalysis { missed, held, .. }: &CauseAnalysis, activity: Activity) -> Option<(Reason, f64)> {
    let reasons: &[Reason] = match activity {
        Activity::Asleep => &Reason::ALL,
        Activity::Blocked => &[Reason::Disk, Reason::Kernel, Reason::Child, Reason::Stopped],
        _ => return None,
    };
    let work = if held.count > 0.0 { missed.count / held.count } else { 0.0 };
    let lost_ns = |reason: Reason| missed.sleep_ns[reason as usize] - work * held.sleep_ns[reason as usize];
    let losses = reasons.iter().map(|&reason| (reason, lost_ns(reason)));
    losses.filter(|&(_, lost_ns)| lost_ns > 0.0).max_by(|(_, a), (_, b)| a.total_cmp(b))
}

fn root_sentence(Root { group: ThreadGroup { name, process }, state }: &Root) -> String {
    let who = if name == process { name.to_string() } else { format!("{name} ({process})") };
    match state {
        ThreadState::Unknown => format!(" The trace follows that sleep as far as {who}, and does not show its root."),
        _ => format!(" The main root of that sleep is {who}, which was {}.", state.root_phrase()),
    }
}

/// What limits a thread that sleeps for this reason.
fn limit(reason: Option<Reason>) -> &'static str {
    match reason {
        Some(Reason::Futex) => " The limit is a lock, or the thread that gives it work.",
        Some(Reason::Poll | Reason::Stream) => " The limit is its client or something downstream.",
        Some(Reason::Other) | None => " The limit is its client, a lock or something downstream.",
        Some(_) => "",
    }
}

/// The time that each activity took in the missed windows, beyond what the work done in them needed.
fn lost_time(missed: &WindowSummary, held: Option<&WindowSummary>, target: f64) -> TimeBreakdown {
    let needed = match held {
        Some(held) => TimeBreakdown::from_fn(|activity| held.time[activity] * missed.rate / held.rate),
        None => needed_at_best(&missed.time, missed.rate / target),
    };
    let mut lost = TimeBreakdown::from_fn(|activity| missed.time[activity] - needed[activity]);
    // Windows that held pay for the probes too, so comparing with them hides that the thread would have met the target
    // without probes.
    if missed.is_saturated() && missed.time[Activity::Probes] >= 1.0 - missed.rate / target {
        lost[Activity::Probes] += std::mem::take(&mut lost[Activity::Running]);
    }
    lost
}

/// Estimates the needed time when no window held the target. A thread that met the target would have had only `budget`
/// for the same work. That goes first to running, then to the work's other costs, and then to sleep. Waiting for a CPU
/// and stolen time are never needed.
fn needed_at_best(time: &TimeBreakdown, mut budget: f64) -> TimeBreakdown {
    use Activity::{Asleep, Blocked, Gc, Probes, Running, Unaccounted};
    let mut needed = TimeBreakdown::default();
    for group in [&[Running][..], &[Probes, Gc, Blocked], &[Asleep, Unaccounted]] {
        let spent: f64 = group.iter().map(|&activity| time[activity]).sum();
        let kept = if spent > budget { budget / spent } else { 1.0 };
        group.iter().for_each(|&activity| needed[activity] = kept * time[activity]);
        budget = (budget - spent).max(0.0);
    }
    needed
}

/// Says whether the instructions per count or the IPC changed in the missed windows. It needs a PMU.
pub fn efficiency(missed: &WindowSummary, held: &WindowSummary, metric: &str) -> String {
    let change = |now: Option<f64>, usual: Option<f64>| {
        Some(match now? / usual? - 1.0 {
            change if change.abs() < NOTABLE => "stayed level".into(),
            change => format!("{} by {}", if change > 0.0 { "rose" } else { "fell" }, percent(change.abs())),
        })
    };
    let instructions = change(missed.instructions_per_count, held.instructions_per_count);
    let instructions = instructions.filter(|_| metric != "instructions");
    let sentences = [
        instructions.map(|change| format!(" Instructions per count of {metric} {change}.")),
        change(missed.ipc, held.ipc).map(|change| format!(" IPC {change}.")),
    ];
    sentences.into_iter().flatten().collect()
}

fn name(label: &Label) -> String {
    label.id().map_or_else(|| label.name.clone(), |id| format!("{} ({id})", label.name))
}

fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}
