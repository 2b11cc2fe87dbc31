//! Lays out the critical path, the stalls and the sleeps.

use super::sleeps::{Sleep, sleeps};
use super::{SLIVER, clock_time, duration, who};
use crate::model::Stall;
use crate::output::grid::{BOLD, Column, DIM, grid, paragraph};
use crate::output::human::percent;
use crate::report::Explained;

const MOST_PARTS: usize = 8;
const MOST_STALLS: usize = 5;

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
        Column::text("STALLED AT", shown.iter().map(|stall| clock_time(stall.at)), 18),
        Column::text("THREAD", shown.iter().map(victim), 30),
        Column::text("STATE", shown.iter().map(|stall| stall.state.name()), 9),
        Column::numbers("FOR", shown.iter().map(|stall| duration(stall.time_ns))).styled(BOLD),
        Column::text("ROOT", shown.iter().map(|stall| &stall.root.group.name), 20),
        Column::text("WAS", shown.iter().map(|stall| stall.root.state.name()), 9),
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
        Column::text("WAS", roots().map(|(root, _)| root.state.name()), 9),
        Column::numbers("SHARE", roots().map(|(_, share)| percent(*share))),
    ];
    (!sleeps.is_empty()).then(|| grid(&[], &columns))
}
