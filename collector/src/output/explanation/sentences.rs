//! Sums an explanation up in a few sentences. Names are as the threads gave them.

use super::sleeps::{Sleep, sleeps};
use super::{SLIVER, clock_time, duration, who};
use crate::model::{Reason, Root, SHORTEST_STALL_NS, Stall, ThreadGroup, ThreadState, reason_phrase};
use crate::output::human::percent;
use crate::report::Explained;

/// The most parts of the critical path that a sentence names.
const MOST_PARTS: usize = 3;

pub fn sentences(explained: &Explained) -> Vec<String> {
    let none = || format!("No stall of {} ms or more was seen.", SHORTEST_STALL_NS / 1_000_000);
    let stall = explained.stalls.first().map(stall_sentence).map(|(what, why)| what + &why);
    let stall = stall.or_else(|| (explained.coverage > 0.0).then(none));
    let sleeps = sleeps(explained);
    let sleep = sleeps.first().filter(|sleep| sleep.has_stall || explained.critical_path.is_none());
    let is_partial = explained.is_partial();
    let sleep =
        sleep.map(|sleep| format!("{}, {}", if is_partial { "In that part" } else { "In all" }, sleep_sentence(sleep)));
    let mut all = Vec::from_iter([path_sentence(explained), stall, sleep].into_iter().flatten());
    let coverage = percent(explained.coverage);
    if is_partial {
        all.insert(0, format!("The trace covers only {coverage} of the time."));
    } else {
        all.push(format!("The trace covers {coverage} of the time."));
    }
    all
}

/// As in "8 threads of http-worker-* lost up to 298 ms on a futex", and then when and why.
pub fn stall_sentence(stall: &Stall) -> (String, String) {
    let Stall { victim, state, time_ns, root, threads, .. } = stall;
    let (group, tid) = (victim.group(), victim.tid);
    let loser = match threads {
        1 if victim.name == victim.process => format!("{} ({tid}) lost", victim.name),
        1 => format!("{} ({tid}, in {}) lost", victim.name, victim.process),
        _ => format!("{threads} threads of {} lost up to", who(&group)),
    };
    let behind = if is_own(root, &group, *state) {
        String::new()
    } else {
        format!(", behind {}, which was {}", seen_from(&group, &root.group), root.state.root_phrase())
    };
    (format!("{loser} {} {}", duration(*time_ns), how(*state)), format!(" at {}{behind}.", clock_time(stall.at)))
}

fn sleep_sentence(Sleep { victim, reason, time_ns, roots, .. }: &Sleep) -> String {
    let slept = format!("{} slept for {} {}", who(victim), duration(*time_ns), how(*reason));
    if matches!(roots[..], [(root, _)] if is_own(root, victim, *reason)) {
        return slept + ".";
    }
    let of_group = |roots: &[(&Root, f64)]| {
        let states = roots.iter().map(|(root, share)| format!("{} ({})", root.state.root_phrase(), percent(*share)));
        format!("{}, which was {}", seen_from(victim, &roots[0].0.group), listed(states.collect(), "or"))
    };
    let mut grouped = roots.clone();
    grouped.sort_by_key(|(root, _)| roots.iter().position(|(first, _)| first.group == root.group));
    let parts = Vec::from_iter(grouped.chunk_by(|one, other| one.0.group == other.0.group).map(of_group));
    format!("{slept}, behind {}.", parts.join(", and behind "))
}

fn path_sentence(explained: &Explained) -> Option<String> {
    let part = |&(group, state, ns): &(&ThreadGroup, ThreadState, u64)| {
        let doing = match state {
            ThreadState::Asleep(Reason::Futex | Reason::Poll | Reason::Stream | Reason::Timer) => how(state),
            state => state.phrase(),
        };
        let share = ns as f64 / explained.duration_ns as f64;
        let what = if *group == ThreadGroup::gap() {
            "what the trace missed".into()
        } else {
            format!("{} {doing}", who(group))
        };
        (share >= SLIVER).then(|| format!("{what} ({})", percent(share)))
    };
    let parts = Vec::from_iter(explained.critical_sums().iter().take(MOST_PARTS).filter_map(part));
    (!parts.is_empty())
        .then(|| format!("The {} of wall time went to {}.", duration(explained.duration_ns), listed(parts, "and")))
}

fn is_own(root: &Root, victim: &ThreadGroup, state: ThreadState) -> bool {
    let is_own_cause = state.is_busy_or_blocked() || state == ThreadState::Unknown;
    is_own_cause && (&root.group, root.state) == (victim, state)
}

fn seen_from(victim: &ThreadGroup, root: &ThreadGroup) -> String {
    if root == victim { format!("another {}", root.name) } else { who(root) }
}

/// Completes "lost 5 ms" and "slept for 5 ms".
fn how(state: ThreadState) -> String {
    match state {
        ThreadState::Asleep(reason) => reason_phrase(reason).into(),
        ThreadState::Throttled => "to a CPU quota".into(),
        ThreadState::Unknown => "for an unknown reason".into(),
        state => state.phrase(),
    }
}

fn listed(mut parts: Vec<String>, conjunction: &str) -> String {
    let last = parts.pop().unwrap_or_default();
    if parts.is_empty() { last } else { format!("{} {conjunction} {last}", parts.join(", ")) }
}
