//! Builds the page of `--explain`: the leading sentences, the worst recent stalls, and the chains of the interval.

use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::snapshot::Snapshot;
use super::text::{left, right};
use crate::model::{Chain, Stall, ThreadGroup, ThreadState};
use crate::output::explanation::{clock_time, sentences, who};
use crate::output::grid::{shorten, wrapped};
use crate::output::human::{self, printable};
use crate::report::ChainRow;

/// So that the first chains fit on a small screen too.
const FEWEST_STALLS: usize = 5;
const MOST_CHAINS: usize = 200;
/// Chains that were held up go before idleness, unless the largest of them is this many times as long.
const SLIVER: u64 = 100;
const GAP: usize = 2;

#[derive(Clone, Copy, PartialEq)]
enum Cell {
    /// It is shortened if room is scarce.
    Name,
    Word,
    Time,
}

/// `filter` is in lower case, and chooses among the victims.
pub fn lines(snapshot: &Snapshot, filter: &str, width: usize, height: usize) -> Vec<Line<'static>> {
    let paragraph = |text: &str, style| wrapped(text, width, 0).into_iter().map(move |line| Line::styled(line, style));
    let Some(explained) = &snapshot.report.explanation else {
        let reason = snapshot.report.unavailable("explanation").unwrap_or("start top with --explain");
        return paragraph(&format!("No explanation: {reason}."), Style::new()).collect();
    };
    let is_chosen = |names: [&str; 2]| names.iter().any(|name| name.to_lowercase().contains(filter));
    let mut lines = Vec::from_iter(sentences(explained).iter().flat_map(|text| paragraph(text, Style::new().bold())));

    let (since, stalls) = snapshot.recent_stalls(|Stall { victim, .. }| is_chosen([&victim.name, &victim.process]));
    let title = if stalls.is_empty() { "No stall was seen" } else { "The worst stalls" };
    lines.extend([Line::default(), format!("{title} since {}", clock_time(since)).cyan().into()]);
    lines.extend(stall_table(&stalls[..stalls.len().min(FEWEST_STALLS.max(height / 4))], width));

    let chains = explained.chains.iter().filter(|row| is_chosen([&row.chain.victim.name, &row.chain.victim.process]));
    let mut chains = Vec::from_iter(chains.map(|row| (row, is_held_up(&row.chain, &explained.stalls))));
    let least_ns = chains.iter().find(|(_, is_held_up)| *is_held_up).map_or(0, |(largest, _)| largest.time_ns / SLIVER);
    chains.sort_by_key(|(row, is_held_up)| !is_held_up || row.time_ns < least_ns);
    let title = if chains.is_empty() { "No sleep ended" } else { "The sleeps that ended" };
    lines.extend([Line::default(), format!("{title} in the interval").cyan().into()]);
    let (shown, rest) = chains.split_at(chains.len().min(MOST_CHAINS));
    lines.extend(chain_table(shown, width));
    lines.extend((!rest.is_empty()).then(|| format!("({} more)", rest.len()).dim().into()));
    lines
}

/// Whether a sleep is known to be more than idleness.
fn is_held_up(Chain { victim, reason, root, .. }: &Chain, stalls: &[Stall]) -> bool {
    let is_of_chain = |stall: &Stall| (stall.state, &stall.root) == (*reason, root) && stall.victim.group() == *victim;
    root.state.is_busy_or_blocked() || stalls.iter().any(is_of_chain)
}

fn stall_table(stalls: &[Stall], width: usize) -> Vec<Line<'static>> {
    use Cell::{Name, Time, Word};
    let row = |Stall { at, victim, state, time_ns, root, threads }: &Stall| {
        let more = if *threads > 1 { format!(" +{}", threads - 1) } else { String::new() };
        let (thread, time) = (format!("{} ({}){more}", victim.name, victim.tid), human::duration(*time_ns as f64));
        ([clock_time(*at), thread, state.name().into(), time, who(&root.group), root.state.name().into()], Style::new())
    };
    let columns = [("AT", Word), ("THREAD", Name), ("STATE", Word), ("FOR", Time), ("ROOT", Name), ("", Word)];
    table(columns, stalls.iter().map(row).collect(), width)
}

fn chain_table(chains: &[(&ChainRow, bool)], width: usize) -> Vec<Line<'static>> {
    use Cell::{Name, Time, Word};
    let row =
        |&(ChainRow { chain: Chain { victim, reason, waker, root }, time_ns }, is_held_up): &(&ChainRow, bool)| {
            // Room is scarce, so the process is named again only where it is another.
            let name =
                |group: &ThreadGroup| if group.process == victim.process { group.name.to_string() } else { who(group) };
            let nobody = if root.state == ThreadState::Unknown { human::NONE } else { "(interrupt)" };
            let (time, waker) = (human::duration(*time_ns as f64), waker.as_ref().map_or(nobody.into(), name));
            let cells = [who(victim), reason.name().into(), time, waker, name(&root.group), root.state.name().into()];
            (cells, if is_held_up { Style::new() } else { Style::new().dim() })
        };
    let columns = [("ASLEEP", Name), ("REASON", Word), ("TIME", Time), ("WOKEN BY", Name), ("ROOT", Name), ("", Word)];
    table(columns, chains.iter().map(row).collect(), width)
}

/// Nothing if there are no rows.
fn table<const N: usize>(
    columns: [(&str, Cell); N],
    mut rows: Vec<([String; N], Style)>,
    width: usize,
) -> Vec<Line<'static>> {
    if rows.is_empty() {
        return Vec::new();
    }
    rows.iter_mut().flat_map(|(cells, _)| cells).for_each(|cell| *cell = printable(cell));
    rows.insert(0, (columns.map(|(heading, _)| heading.into()), Style::new().dim()));
    let mut widths: [usize; N] =
        std::array::from_fn(|index| rows.iter().map(|(cells, _)| cells[index].width()).max().unwrap_or(0));
    for _ in width..widths.iter().sum::<usize>() + GAP * (N - 1) {
        let names = widths.iter_mut().zip(columns).filter(|(_, (_, cell))| *cell == Cell::Name);
        names.map(|(width, _)| width).max().into_iter().for_each(|widest| *widest = widest.saturating_sub(1));
    }
    let span = |((text, (_, cell)), width): ((String, (&str, Cell)), usize)| -> Span {
        let align = if cell == Cell::Time { right } else { left };
        (align(&shorten(&text, width), width) + &" ".repeat(GAP)).into()
    };
    let line = |(cells, style): ([String; N], Style)| {
        cells.into_iter().zip(columns).zip(widths).map(span).collect::<Line>().style(style)
    };
    rows.into_iter().map(line).collect()
}
