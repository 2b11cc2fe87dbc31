//! Says what held threads up: in a few sentences, and as the table's section.

use std::cmp::Reverse;

use anstyle::Style;
use indexmap::IndexMap;

use super::grid::{BOLD, Column, DIM, grid, paragraph};
use super::human::{self, percent};
use crate::model::{Reason, Root, SHORTEST_STALL_NS, Stall, ThreadGroup, ThreadState, reason_phrase, timestamp};
use crate::report::{ChainRow, Explained};

const MOST_SLEEPS: usize = 6;
const MOST_ROOTS: usize = 3;
const MOST_STALLS: usize = 5;
const MOST_PARTS: usize = 8;
/// A smaller share gets no line.
const SLIVER: f64 = 0.01;

/// The sleeps of one group for one reason.
struct Sleep<'a> {
    victim: &'a ThreadGroup,
    reason: ThreadState,
    time_ns: u64,
    /// The part of that whose root was busy or held up itself.
    held_ns: u64,
    /// The waker of the largest part.
    waker: Option<&'a ThreadGroup>,
    /// The largest first, each with its share.
    roots: Vec<(&'a Root, f64)>,
}

/// A group's name, with its process where that differs.
pub fn who(ThreadGroup { name, process }: &ThreadGroup) -> String {
    if name == process { name.to_string() } else { format!("{name} ({process})") }
}

fn duration(ns: u64) -> String {
    human::duration(ns as f64)
}

/// The time of day, in UTC.
fn clock_time(stall: &Stall) -> String {
    timestamp(stall.at).split_once('T').map(|(_, time)| time.into()).unwrap_or_default()
}

/// The sums of `times`, the largest first.
fn ranked<K: std::hash::Hash + Eq>(times: impl Iterator<Item = (K, u64)>) -> IndexMap<K, u64> {
    let mut sums = IndexMap::<K, u64>::new();
    for (key, time_ns) in times {
        let sum_ns = sums.entry(key).or_default();
        *sum_ns = sum_ns.saturating_add(time_ns);
    }
    sums.sort_by_key(|_, time_ns| Reverse(*time_ns));
    sums
}

/// The sleeps that something held up, the most telling first. A wait for a child is the critical path's to explain.
fn sleeps(explained: &Explained) -> Vec<Sleep<'_>> {
    let mut rows = IndexMap::<_, Vec<&ChainRow>>::new();
    explained.chains.iter().for_each(|row| rows.entry((&row.chain.victim, row.chain.reason)).or_default().push(row));
    let sum_ns = |rows: &mut dyn Iterator<Item = &&ChainRow>| rows.map(|row| row.time_ns).fold(0, u64::saturating_add);
    let mut sleeps = Vec::from_iter(rows.into_iter().map(|((victim, reason), rows)| {
        let time_ns = sum_ns(&mut rows.iter());
        let is_held = |row: &&&ChainRow| {
            let is_stalled = |stall: &Stall| {
                (stall.state, &stall.root) == (reason, &row.chain.root) && stall.victim.group() == *victim
            };
            row.chain.root.state.is_busy_or_blocked() || explained.stalls.iter().any(is_stalled)
        };
        let waker = ranked(rows.iter().map(|row| (row.chain.waker.as_ref(), row.time_ns))).first().and_then(|it| *it.0);
        let roots = ranked(rows.iter().map(|row| (&row.chain.root, row.time_ns))).into_iter();
        let roots = roots.map(|(root, ns)| (root, ns as f64 / time_ns as f64)).filter(|(_, share)| *share >= SLIVER);
        let held_ns = sum_ns(&mut rows.iter().filter(is_held));
        Sleep { victim, reason, time_ns, held_ns, waker, roots: roots.take(MOST_ROOTS).collect() }
    }));
    let is_of_child = |sleep: &Sleep| sleep.reason == ThreadState::Asleep(Reason::Child);
    sleeps.retain(|sleep| sleep.held_ns > 0 && !sleep.roots.is_empty());
    sleeps.retain(|sleep| !is_of_child(sleep) || explained.critical_path.is_none());
    sleeps.sort_by_key(|sleep| Reverse(sleep.held_ns));
    let least_ns = sleeps.first().map_or(0.0, |first| first.held_ns as f64 * SLIVER);
    sleeps.into_iter().take(MOST_SLEEPS).filter(|sleep| sleep.held_ns as f64 >= least_ns).collect()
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

fn listed(mut parts: Vec<String>) -> String {
    let last = parts.pop().unwrap_or_default();
    if parts.is_empty() { last } else { format!("{} and {last}", parts.join(", ")) }
}

fn part(group: &ThreadGroup, state: ThreadState, share: f64) -> String {
    let doing = match state {
        ThreadState::Asleep(reason @ (Reason::Futex | Reason::Poll | Reason::Stream | Reason::Timer)) => {
            reason_phrase(reason).into()
        }
        state => state.phrase(),
    };
    format!("{} {doing} ({})", who(group), percent(share))
}

fn path_sentence(explained: &Explained) -> Option<String> {
    let sums = explained.critical_sums();
    let wall_ns = sums.iter().map(|(.., ns)| *ns).reduce(u64::saturating_add)?;
    let parts = sums.iter().map(|&(group, state, ns)| (group, state, ns as f64 / wall_ns as f64)).take(MOST_ROOTS);
    let parts = parts.filter(|(.., share)| *share >= SLIVER).map(|(group, state, share)| part(group, state, share));
    let parts = Some(listed(parts.collect())).filter(|parts| !parts.is_empty())?;
    Some(format!("The {} of wall time went to {parts}.", duration(wall_ns)))
}

/// As in "8 threads of http-worker-* lost up to 298 ms on a futex", and then when and why.
pub fn stall_sentence(stall: &Stall) -> (String, String) {
    let Stall { victim, state, time_ns, root, threads, .. } = stall;
    let loser = match threads {
        1 => format!("{} lost", who(&ThreadGroup { name: victim.name.clone(), process: victim.process.clone() })),
        _ => format!("{threads} threads of {} lost up to", who(&victim.group())),
    };
    let behind = if (&root.group, root.state) == (&victim.group(), *state) {
        String::new()
    } else {
        format!(", behind {}, which was {}", who(&root.group), root.state.phrase())
    };
    (format!("{loser} {} {}", duration(*time_ns), how(*state)), format!(" at {}{behind}.", clock_time(stall)))
}

fn sleep_sentence(Sleep { victim, reason, time_ns, roots, .. }: &Sleep) -> String {
    let slept = format!("In all, {} slept for {} {}", who(victim), duration(*time_ns), how(*reason));
    if matches!(roots[..], [(root, _)] if (&root.group, root.state) == (victim, *reason)) {
        return slept + ".";
    }
    format!(
        "{slept}, behind {}.",
        listed(roots.iter().map(|(root, share)| part(&root.group, root.state, *share)).collect())
    )
}

fn coverage_sentence(coverage: f64) -> String {
    let fix = if coverage < 0.99 { "; a larger --trace-buffer helps where events came too fast" } else { "" };
    format!("The trace covers {} of the time{fix}.", percent(coverage))
}

/// The explanation in short. Names are as the threads gave them.
pub fn sentences(explained: &Explained) -> Vec<String> {
    let stall = match explained.stalls.first().map(stall_sentence) {
        Some((what, why)) => Some(what + &why),
        None => (explained.coverage > 0.0)
            .then(|| format!("No stall of {} ms or more was seen.", SHORTEST_STALL_NS / 1_000_000)),
    };
    let sleep = sleeps(explained).first().map(sleep_sentence);
    [path_sentence(explained), stall, sleep, Some(coverage_sentence(explained.coverage))]
        .into_iter()
        .flatten()
        .collect()
}

/// The sentences, as a table opens with them.
pub fn lead(explained: &Explained) -> String {
    sentences(explained).iter().map(|text| paragraph(Style::new(), &human::printable(text))).collect::<String>() + "\n"
}

/// The table's section.
pub fn render(explained: &Explained) -> String {
    let blocks = [path_grid(explained), stall_grid(&explained.stalls), sleep_grid(&sleeps(explained))];
    blocks.into_iter().flatten().map(|block| format!("\n{block}")).collect()
}

fn path_grid(explained: &Explained) -> Option<String> {
    let sums = explained.critical_sums();
    let wall_ns = sums.iter().map(|(.., ns)| *ns).reduce(u64::saturating_add)?;
    let share = |ns: u64| ns as f64 / wall_ns as f64;
    let (shown, rest) =
        sums.split_at(sums.iter().take(MOST_PARTS).take_while(|it| share(it.2) >= SLIVER / 2.0).count());
    let mut lines = Vec::from_iter(shown.iter().map(|(group, state, ns)| (who(group), state.name(), *ns)));
    lines.extend(
        rest.iter().map(|it| it.2).reduce(u64::saturating_add).map(|ns| (format!("({} more)", rest.len()), "", ns)),
    );
    let columns = [
        Column::text("CRITICAL PATH", lines.iter().map(|line| &line.0), 40),
        Column::text("STATE", lines.iter().map(|line| line.1), 9),
        Column::numbers("TIME", lines.iter().map(|line| duration(line.2))).styled(BOLD),
        Column::numbers("SHARE", lines.iter().map(|line| percent(share(line.2)))),
    ];
    Some(grid(&[], &columns))
}

fn stall_grid(stalls: &[Stall]) -> Option<String> {
    let (shown, rest) = stalls.split_at(stalls.len().min(MOST_STALLS));
    let victim = |Stall { victim, threads, .. }: &Stall| match threads - 1 {
        0 => format!("{} ({})", victim.name, victim.tid),
        more => format!("{} ({}) +{more}", victim.name, victim.tid),
    };
    let columns = [
        Column::text("STALLED AT", shown.iter().map(clock_time), 13),
        Column::text("THREAD", shown.iter().map(victim), 30),
        Column::text("STATE", shown.iter().map(|stall| stall.state.name()), 9),
        Column::numbers("FOR", shown.iter().map(|stall| duration(stall.time_ns))).styled(BOLD),
        Column::text("ROOT", shown.iter().map(|stall| &stall.root.group.name), 20),
        Column::text("", shown.iter().map(|stall| stall.root.state.name()), 9),
    ];
    let more = if rest.is_empty() { String::new() } else { paragraph(DIM, "JSON and HTML list more stalls.") };
    (!shown.is_empty()).then(|| grid(&[], &columns) + &more)
}

fn sleep_grid(sleeps: &[Sleep]) -> Option<String> {
    let roots = || sleeps.iter().flat_map(|sleep| &sleep.roots);
    // A sleep's own cells stand on the line of its first root.
    let cells = |cell: fn(&Sleep) -> String| {
        sleeps.iter().flat_map(move |sleep| {
            (0..sleep.roots.len()).map(move |line| if line == 0 { cell(sleep) } else { String::new() })
        })
    };
    let columns = [
        Column::text("ASLEEP", cells(|sleep| sleep.victim.name.to_string()), 18),
        Column::text("REASON", cells(|sleep| sleep.reason.name().into()), 9),
        Column::numbers("TIME", cells(|sleep| duration(sleep.time_ns))).styled(BOLD),
        Column::text("WOKEN BY", cells(|sleep| sleep.waker.map_or("(interrupt)", |waker| &waker.name).into()), 18),
        Column::text("ROOT", roots().map(|(root, _)| &root.group.name), 18),
        Column::text("", roots().map(|(root, _)| root.state.name()), 9),
        Column::numbers("SHARE", roots().map(|(_, share)| percent(*share))),
    ];
    (!sleeps.is_empty()).then(|| grid(&[], &columns))
}
