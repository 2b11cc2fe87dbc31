//! Lays out the table's headings and rows.

use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::Top;
use super::rows::{Subject, ViewRow};
use super::snapshot::Snapshot;
use super::text::{cut, left, right};
use crate::model::By;
use crate::output::columns::MetricColumn;
use crate::output::grid::shorten;
use crate::output::human::printable;
use crate::output::table::{MOST_NAMESAKES, brief, cell, command_line, display_name};
use crate::output::time_bar::{self, Shade};
use crate::report::{Figures, ProcessDetails};

const NARROWEST_NAME: usize = 20;
const ID_WIDTH: usize = 8;
/// A gap, and the longest name that the kernel keeps.
const PROCESS_WIDTH: usize = 17;
/// The width of the bar and its reasons, for the least room that all columns must have together.
const TIME_WIDTHS: [(usize, usize); 3] = [(80, 36), (50, 2 + time_bar::LEAST_WIDTH), (32, 2 + time_bar::BAR_WIDTH)];
const ENDED: &str = " †";

/// The columns that fit. They scroll, so that the sorted one is always among them.
pub struct Layout<'a> {
    top: &'a Top,
    snapshot: &'a Snapshot,
    name_width: usize,
    id_width: usize,
    /// Each with its heading, its width, and whether the rows are sorted by it.
    columns: Vec<(MetricColumn<'a>, String, usize, bool)>,
    /// For each row's cgroup or process, where there is room.
    owner_width: usize,
    /// For what a row cannot be told from others without: its arguments, or a thread name's process.
    qualifier_width: usize,
    /// For the bar of each row's time, and its reasons for sleep.
    time_width: usize,
    has_more: bool,
}

impl<'a> Layout<'a> {
    pub fn new(top: &'a Top, snapshot: &'a Snapshot, width: usize) -> Self {
        let (all, sorted) = top.columns(snapshot);
        let is_task = matches!(top.by, By::Thread | By::Process);
        let (name_width, id_width) = match top.by {
            By::Cgroup => (NARROWEST_NAME.max(width / 3), 0),
            _ => (NARROWEST_NAME, if is_task { ID_WIDTH } else { 0 }),
        };
        let qualifier_width = match top.by {
            By::Process if top.reporter.setup.arguments => width / 3,
            By::ThreadName => PROCESS_WIDTH,
            _ => 0,
        };
        let room = width.saturating_sub(name_width + id_width + qualifier_width + 1);
        let has_time = snapshot.report.total.time.is_some() && top.by != By::Cpu;
        let time_width =
            TIME_WIDTHS.into_iter().find(|&(least_room, _)| has_time && room >= least_room).map_or(0, |it| it.1);
        let room = room - time_width;
        let column = |(index, column): (usize, MetricColumn<'a>)| {
            let mark = if index != sorted { "" } else { ["▼", "▲"][usize::from(top.is_reversed)] };
            let heading = shorten(&printable(column.heading), 24);
            let width = (heading.width() + 2).max(10);
            (column, format!("{mark}{heading}"), width, index == sorted)
        };
        let mut columns: Vec<_> = all.into_iter().enumerate().map(column).collect();
        let used =
            |columns: &[(MetricColumn, String, usize, bool)]| columns.iter().map(|column| column.2).sum::<usize>();
        let count = columns.len();
        while used(&columns) > room && columns.len() > 1 {
            columns.remove(if columns[columns.len() - 1].3 { 0 } else { columns.len() - 1 });
        }
        let (spare, has_more) = (room.saturating_sub(used(&columns)), columns.len() < count);
        let owner_width = if is_task && spare >= 12 && !has_more { spare } else { 0 };
        let (name_width, qualifier_width) = match qualifier_width {
            0 => (name_width + spare - owner_width, 0),
            _ => (name_width, qualifier_width + spare - owner_width),
        };
        Self { top, snapshot, name_width, id_width, columns, owner_width, qualifier_width, time_width, has_more }
    }

    pub fn headings(&self) -> Line<'static> {
        let (name, id, owner) = match self.top.by {
            By::Thread => ("THREAD", "TID", "PROCESS"),
            By::Process => ("PROCESS", "PID", "CGROUP"),
            By::Cgroup => ("CGROUP", "", ""),
            By::Cpu => ("CPU", "", ""),
            By::Name => ("NAME", "", ""),
            By::ThreadName => ("THREAD", "", ""),
        };
        let qualifier = if self.top.by == By::Process { "ARGUMENTS" } else { "PROCESS" };
        let mut line = Line::from(left(name, self.name_width) + &right(id, self.id_width));
        line.push_span(text_cell(qualifier, self.qualifier_width));
        for (_, heading, width, is_sorted) in &self.columns {
            line.push_span(Span::styled(
                right(heading, *width),
                if *is_sorted { Style::new().cyan() } else { Style::new() },
            ));
        }
        line.push_span(text_cell(time_bar::HEADING, self.time_width));
        line.extend([text_cell(owner, self.owner_width), if self.has_more { "›" } else { " " }.into()]);
        line.bold().underlined()
    }

    pub fn row(&self, row: &ViewRow, figures: &Figures, is_selected: bool) -> Line<'static> {
        let label = row.label();
        let name = match &row.subject {
            Subject::Cgroup(Some(_)) => "(its own tasks)".into(),
            Subject::Subtree(path) if label.pod.is_none() && !row.branch.is_empty() => {
                path.rsplit('/').next().unwrap_or(path).into()
            }
            _ => display_name(&label),
        };
        let (has_ended, branch) = (self.snapshot.has_ended(row), cut(&row.branch, self.name_width / 2));
        let mark = if has_ended { ENDED } else { "" };
        let name = shorten(&printable(&name), self.name_width - branch.width() - mark.width()) + mark;
        let id = label.id().filter(|_| self.id_width > 0).map(|id| id.to_string()).unwrap_or_default();
        let name = left(&name, self.name_width - branch.width());
        let mut line = Line::from(vec![branch.dim(), name.into(), right(&id, self.id_width).dim()]);
        let qualifier = label.process.clone().unwrap_or_else(|| self.arguments(row));
        line.push_span(text_cell(&qualifier, self.qualifier_width));
        for (column, _, width, is_sorted) in &self.columns {
            let style = if *is_sorted { Style::new().bold() } else { Style::new() };
            line.push_span(Span::styled(right(&cell(figures, column.metric), *width), style));
        }
        line.extend(self.time(figures));
        line.extend([
            text_cell(&label.process.or(label.cgroup).unwrap_or_default(), self.owner_width).dim(),
            " ".into(),
        ]);
        match (is_selected, has_ended) {
            (true, _) => line.spans.into_iter().map(highlight).collect(),
            (_, true) => line.magenta(),
            _ => line,
        }
    }

    fn time(&self, figures: &Figures) -> Vec<Span<'static>> {
        let Some(time) = figures.time.as_ref().filter(|_| self.time_width > 0) else {
            return vec![" ".repeat(self.time_width).into()];
        };
        let bar = time_bar::bar(time).map(|(shade, cells)| match shade {
            Shade::Running => cells.cyan(),
            Shade::Runnable => cells.yellow(),
            Shade::Blocked => cells.red(),
            Shade::Asleep => cells.dim(),
        });
        let room = self.time_width - 2 - time_bar::BAR_WIDTH;
        let reasons = left(&format!(" {}", time_bar::reasons(time, room.saturating_sub(1))), room);
        ["  ".into()].into_iter().chain(bar).chain((room > 0).then(|| reasons.into())).collect()
    }

    fn arguments(&self, row: &ViewRow) -> String {
        let interval = &self.snapshot.interval;
        let Some(own) = row.task.process.as_ref().filter(|own| own.life.arguments.is_some()) else {
            return String::new();
        };
        let processes = interval.entries.values().filter_map(|entry| entry.task.process.as_ref());
        let namesakes = processes.filter(|other| other.name == own.name && other.pid != own.pid).take(MOST_NAMESAKES);
        let namesakes: Vec<_> = namesakes.map(|it| command_line(&ProcessDetails::of(&it.life, interval))).collect();
        brief(&command_line(&row.process(interval)), &namesakes, self.qualifier_width.saturating_sub(2))
    }
}

/// Reverses a span of the selected row. A bar stays as it is, since reversed cells would read as their opposites.
fn highlight(span: Span<'static>) -> Span<'static> {
    let is_bar =
        Shade::ALL.iter().any(|shade| !span.content.is_empty() && span.content.replace(shade.cell(), "").is_empty());
    if is_bar { span } else { span.not_dim().reversed() }
}

/// Text after a gap. It is empty if `width` has no room for that.
fn text_cell(text: &str, width: usize) -> Span<'static> {
    let Some(room) = width.checked_sub(2) else { return Span::default() };
    format!("  {}", left(&shorten(&printable(text), room), room)).into()
}
