//! Draws the detail pane of one row: its recent history, its histograms and who delays it.

use std::cmp::Reverse;

use indexmap::IndexMap;
use ratatui::style::{Color, Stylize};
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::rows::{Subject, ViewRow};
use super::snapshot::Snapshot;
use super::text::{left, right};
use crate::model::{Granularity, HistogramKind, Interval, Key};
use crate::output::grid::{shorten, wrapped};
use crate::output::histogram::{even_bars, sample, statistics};
use crate::output::human::{self, printable};
use crate::output::table::{command_line, full_name, whose};
use crate::report::{DelayRow, Distribution, Figures, Relation, share_out};

const NARROWEST_HISTOGRAM: usize = 38;
const WIDEST_BAR: usize = 4;
const GAP: usize = 3;

/// `room` is shared with the table.
pub fn lines(
    snapshot: &Snapshot,
    row: &ViewRow,
    figures: &Figures,
    has_delays: bool,
    width: usize,
    room: usize,
) -> Vec<Line<'static>> {
    let (label, size) = (row.label(), (room / 10).clamp(1, 3));
    let place = label.cgroup.iter().filter(|_| label.pid.is_some()).map(|cgroup| format!(" in {cgroup}"));
    let process = row.process(&snapshot.interval);
    let parent = process.ppid.map(|ppid| format!("── child of {ppid} ")).unwrap_or_default();
    let status = process.exit_status.map(|status| format!(" with status {status}")).unwrap_or_default();
    let ending = snapshot.has_ended(row).then(|| format!(", ended{status}"));
    let title: String = [full_name(&label)].into_iter().chain(place).chain(ending).collect();
    let title = format!(" {} ", shorten(&printable(&title), width.saturating_sub(6)));
    let rule = format!("{parent:─<0$}", width.saturating_sub(title.width() + 2));
    let mut lines = vec![Line::from(vec!["──".dim(), title.bold(), rule.dim()])];

    let arguments = process.args.is_some().then(|| wrapped(&command_line(&process), width, 0));
    lines.extend(arguments.into_iter().flatten().take(2 * size).map(Line::from));

    let history = snapshot.history(row);
    for (index, (name, colour)) in [("CPU", Color::Cyan), ("wait", Color::Yellow)].into_iter().enumerate() {
        lines.extend(trend(name, colour, history.iter().map(|shares| shares[index]).collect(), width, size));
    }
    lines.extend(histograms(figures, width, size + 1));
    if !has_delays {
        lines.push("The recording does not say whom it waited for; that takes --delays.".dim().into());
        return lines;
    }
    lines.extend(culprits(
        row.grouping().map_or(&snapshot.interval, |by| snapshot.interval_by(by)),
        &row.subject,
        width,
        size + 2,
    ));
    lines
}

/// Columns of blocks, top line first. Anything above zero shows.
fn blocks(values: &[f64], height: usize) -> impl Iterator<Item = String> {
    let peak = values.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    let block = move |value: f64, line: usize| {
        let eighths = ((value / peak * (8 * height) as f64).ceil() as usize).saturating_sub(8 * line);
        [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][eighths.min(8)]
    };
    (0..height).rev().map(move |line| values.iter().map(|&value| block(value, line)).collect())
}

/// One column for each interval, the latest at the right.
fn trend(name: &str, colour: Color, mut shares: Vec<f64>, width: usize, height: usize) -> Vec<Line<'static>> {
    let room = width.saturating_sub(20);
    shares.drain(..shares.len().saturating_sub(room));
    let peak = format!(" peak {:.1}%", 100.0 * shares.iter().copied().fold(0.0, f64::max));
    let line = |(index, blocks): (usize, String)| {
        let (name, peak, past) =
            if index + 1 == height { (name, peak.clone(), "·") } else { ("", String::new(), " ") };
        Line::from(vec![left(name, 5).bold(), past.repeat(room - shares.len()).dim(), blocks.fg(colour), peak.dim()])
    };
    blocks(&shares, height).enumerate().map(line).collect()
}

/// Side by side, as many as fit.
fn histograms(figures: &Figures, width: usize, height: usize) -> Vec<Line<'static>> {
    let kinds: [_; HistogramKind::COUNT] = [
        HistogramKind::WaitNs,
        HistogramKind::SliceNs,
        HistogramKind::SleepNs,
        HistogramKind::SliceInstructions,
        HistogramKind::GcPauseNs,
    ];
    let present = kinds.into_iter().filter_map(|kind| Some((kind, figures.histograms.get(kind.name())?)));
    let shown: Vec<_> = present.take(((width + GAP) / (NARROWEST_HISTOGRAM + GAP - 1)).max(1)).collect();
    let each = ((width + GAP) / shown.len().max(1)).saturating_sub(GAP);
    let mut lines = vec![Line::default(); height + 2];
    for (kind, distribution) in shown {
        for (line, mut part) in lines.iter_mut().zip(histogram(kind, distribution, each, height)) {
            part.push_span(" ".repeat((each + GAP).saturating_sub(part.width())));
            line.extend(part.spans);
        }
    }
    lines
}

fn histogram(kind: HistogramKind, of: &Distribution, width: usize, height: usize) -> Vec<Line<'static>> {
    let [_, p50, _, p99, ..] = statistics(of, kind);
    let summary = if of.count == 0 { "no samples".into() } else { format!("p50 {p50}, p99 {p99}") };
    let mut lines = vec![Line::from(vec![kind.name().bold(), format!(" {summary}").dim()])];

    let bars = even_bars(of, width);
    let columns = width.min(WIDEST_BAR * bars.len());
    let counts: Vec<_> = (0..columns).map(|column| bars[column * bars.len() / columns].count as f64).collect();
    let colour = if kind == HistogramKind::WaitNs { Color::Yellow } else { Color::Cyan };
    lines.extend(blocks(&counts, height).map(|blocks| blocks.fg(colour).into()));
    let axis = bars.first().zip(bars.last()).map(|(first, last)| {
        let low = match bars.get(1) {
            Some(second) if first.hi == Some(0) => format!("0, {}", sample(Some(second.lo), kind)),
            _ => sample(Some(first.lo), kind),
        };
        let high = last.hi.map_or("overflow".into(), |hi| sample(Some(hi), kind));
        format!("{low} {}", right(&high, counts.len().saturating_sub(low.width() + 1)))
    });
    lines.push(axis.unwrap_or_default().dim().into());
    lines
}

/// Always `height` lines, so that the table above keeps its size.
fn culprits(interval: &Interval, subject: &Subject, width: usize, height: usize) -> Vec<Line<'static>> {
    let (heading, victim, granularity) = match subject {
        Subject::Task(key) => {
            let heading = if key.thread.is_some() { "its process waited for" } else { "waited for" };
            (heading, Subject::Task(Key { thread: None, ..key.clone() }), Granularity::Process)
        }
        Subject::Cpu(_) | Subject::Remainder => {
            ("delays are kept for tasks and cgroups", subject.clone(), Granularity::Process)
        }
        _ => ("waited for", subject.clone(), Granularity::Cgroup),
    };
    let mut waits = IndexMap::<_, u64>::new();
    for DelayRow { culprit, relation, wait_ns, .. } in share_out(&excerpt(interval, &victim), granularity, None) {
        *waits.entry((culprit, relation)).or_default() += wait_ns;
    }
    waits.sort_by_key(|_, wait_ns| Reverse(*wait_ns));
    let waited_ns = waits.values().sum::<u64>() as f64;
    let name_width = width.saturating_sub(heading.len() + 30).clamp(8, 44);
    let line = |((culprit, relation), wait_ns): ((_, Relation), u64)| {
        vec![
            format!("{:4.0}%", 100.0 * wait_ns as f64 / waited_ns).yellow().bold(),
            right(&human::duration(wait_ns as f64), 9).into(),
            format!("  {} ", shorten(&printable(&full_name(&culprit)), name_width)).into(),
            whose(relation).dim(),
        ]
    };
    let mut rows: Vec<Vec<Span>> = waits.into_iter().map(line).collect();
    if rows.is_empty() && !matches!(subject, Subject::Cpu(_) | Subject::Remainder) {
        rows.push(vec![" nobody".dim()]);
    }
    rows.resize(height, Vec::new());
    let line = |(index, row)| {
        [left(if index == 0 { heading } else { "" }, heading.len()).bold()].into_iter().chain(row).collect()
    };
    rows.into_iter().enumerate().map(line).collect()
}

/// The part of an interval that is about one victim.
fn excerpt(interval: &Interval, victim: &Subject) -> Interval {
    let mut excerpt = Interval::new(interval.start, interval.granularity);
    let entries = interval.entries.iter().filter(|(key, _)| victim.covers(key));
    excerpt.entries = entries.map(|(key, entry)| (key.clone(), entry.clone())).collect();
    let delays = interval.delays.iter().filter(|((key, ..), _)| victim.covers(key));
    excerpt.delays = delays.map(|(key, delay)| (key.clone(), delay.clone())).collect();
    excerpt
}
