//! Builds the help page for a report and its columns.

use ratatui::style::Stylize;
use ratatui::text::Line;

use super::text::left;
use crate::output::caveats::caveats;
use crate::output::columns::MetricColumn;
use crate::output::grid::wrapped;
use crate::output::human::printable;
use crate::output::table::Extras;
use crate::output::time_bar;
use crate::report::Report;

const KEYS: [(&str, &str); 9] = [
    ("1-6 Tab", "Threads, processes, cgroups, CPUs, process names, thread names"),
    ("↑ ↓ j k", "Select a row; also PgUp, PgDn, Home and End"),
    ("Enter", "Show or hide the row's history, histograms and who delays it"),
    ("e", "With --explain: the worst recent stalls, and the roots of sleeps"),
    ("← → < >", "Sort by another column, and scroll to it"),
    ("r", "Reverse the order"),
    ("/", "Filter by part of a name or cgroup, or by an id"),
    ("Esc", "Hide the detail; then clear the filter and the selection"),
    ("q Ctrl-C", "Quit"),
];

const LIVE_KEYS: [(&str, &str); 1] = [("Space p", "Pause the screen. Collection goes on.")];
const REPLAY_KEYS: [(&str, &str); 4] = [
    ("[ ]", "Step to the previous or the next interval"),
    ("{ }", "Jump by a tenth of the recording"),
    ("t", "Go to a time: 16:22, 30s after the start, -5m before the end"),
    ("Space p", "Play or stop"),
];

const MARKS: [(&str, &str); 2] =
    [("†", "The task has exited, or has gone on to another program"), ("~", "An estimate: sampled, or scaled up")];

const TERM_WIDTH: usize = 14;

pub fn lines(
    report: &Report,
    extras: &Extras,
    columns: &[MetricColumn],
    is_live: bool,
    width: usize,
) -> Vec<Line<'static>> {
    let entry = |(term, meaning): (&str, &str)| {
        let term = left(&format!("  {} ", printable(term)), TERM_WIDTH);
        let line = |(index, text): (usize, String)| {
            Line::from(vec![left(if index == 0 { &term } else { "" }, TERM_WIDTH).cyan(), text.into()])
        };
        wrapped(meaning, width.saturating_sub(TERM_WIDTH), 0).into_iter().enumerate().map(line).collect::<Vec<_>>()
    };
    let mut lines = vec![Line::from("Keys".bold())];
    let of_time: &[_] = if is_live { &LIVE_KEYS } else { &REPLAY_KEYS };
    lines.extend(KEYS.iter().chain(of_time).copied().flat_map(entry));
    lines.push("Figures, each for one interval".bold().into());
    lines.extend(
        columns.iter().map(|column| (column.heading, column.metric.help.as_str())).chain(MARKS).flat_map(entry),
    );
    if let Some(time) = &report.total.time {
        let meaning = [time_bar::legend(), time_bar::idle_note(time).unwrap_or_default()].join(" ");
        lines.extend(entry((time_bar::HEADING, meaning.trim_end())));
    }
    let notes = [caveats(report, extras, |_| true), report.notes.clone()].concat();
    lines.extend((!notes.is_empty()).then(|| "Notes".bold().into()));
    lines.extend(notes.iter().flat_map(|note| wrapped(note, width, 2)).map(Line::from));
    lines
}
