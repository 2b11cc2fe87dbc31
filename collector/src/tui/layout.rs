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
use crate::output::table::{cell, display_name};
use crate::report::Figures;

const NARROWEST_NAME: usize = 20;
const ID_WIDTH: usize = 8;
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
        let room = width.saturating_sub(name_width + id_width + 1);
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
        Self { top, snapshot, name_width: name_width + spare - owner_width, id_width, columns, owner_width, has_more }
    }

    pub fn headings(&self) -> Line<'static> {
        let (name, id, owner) = match self.top.by {
            By::Thread => ("THREAD", "TID", "PROCESS"),
            By::Process => ("PROCESS", "PID", "CGROUP"),
            By::Cgroup => ("CGROUP", "", ""),
            By::Cpu => ("CPU", "", ""),
        };
        let mut line = Line::from(left(name, self.name_width) + &right(id, self.id_width));
        for (_, heading, width, is_sorted) in &self.columns {
            line.push_span(Span::styled(
                right(heading, *width),
                if *is_sorted { Style::new().cyan() } else { Style::new() },
            ));
        }
        line.extend([self.owner(owner), if self.has_more { "›" } else { " " }.into()]);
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
        let (has_ended, branch) = (self.snapshot.has_ended(&row.subject), cut(&row.branch, self.name_width / 2));
        let mark = if has_ended { ENDED } else { "" };
        let name = shorten(&printable(&name), self.name_width - branch.width() - mark.width()) + mark;
        let id = label.id().filter(|_| self.id_width > 0).map(|id| id.to_string()).unwrap_or_default();
        let name = left(&name, self.name_width - branch.width());
        let mut line = Line::from(vec![branch.dim(), name.into(), right(&id, self.id_width).dim()]);
        for (column, _, width, is_sorted) in &self.columns {
            let style = if *is_sorted { Style::new().bold() } else { Style::new() };
            line.push_span(Span::styled(right(&cell(figures, column.metric), *width), style));
        }
        line.extend([self.owner(&label.process.or(label.cgroup).unwrap_or_default()).dim(), " ".into()]);
        match (is_selected, has_ended) {
            (true, _) => line.spans.into_iter().map(|span| span.not_dim().reversed()).collect(),
            (_, true) => line.magenta(),
            _ => line,
        }
    }

    fn owner(&self, name: &str) -> Span<'static> {
        let Some(room) = self.owner_width.checked_sub(2) else { return Span::default() };
        format!("  {}", left(&shorten(&printable(name), room), room)).into()
    }
}
