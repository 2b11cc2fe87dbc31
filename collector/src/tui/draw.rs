//! Draws one frame from the state of the view.

use ratatui::Frame;
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;

use super::layout::Layout;
use super::replay::Position;
use super::rows::ViewRow;
use super::snapshot::Snapshot;
use super::text::{cut, right};
use super::{Mode, Top, VIEWS, detail, explanation, help, screen};
use crate::model::By;
use crate::output::caveats::caveats;
use crate::output::explanation::sentences;
use crate::output::findings::Summary;
use crate::output::grid::{shorten, wrapped};
use crate::output::human::{self, printable};
use crate::output::table::{self, cell};
use crate::report::Figures;
use crate::report::rollup::total_of_cpus;

/// Above the rows: the title, the totals, the views and the headings. Below them: a caveat and the keys.
const FRAME_LINES: usize = 6;

impl Top {
    pub fn draw(&mut self, frame: &mut Frame) {
        let (width, height) = (usize::from(frame.area().width), usize::from(frame.area().height));
        let mut lines = match (self.shown.take(), self.mode) {
            (None, _) if self.position.is_some() => vec!["This interval cannot be read.".yellow().into()],
            (None, _) => vec!["Measuring…".dim().into()],
            (Some(snapshot), mode) => {
                let lines = if let Mode::Help(first) = mode {
                    let (columns, is_live) = (self.columns(&snapshot).0, self.position.is_none());
                    let mut lines = help::lines(&snapshot.report, &self.extras, &columns, is_live, width);
                    let first = first.min((lines.len() + 1).saturating_sub(height));
                    self.mode = Mode::Help(first);
                    lines.split_off(first.min(lines.len()))
                } else if let Mode::Explanation(first) = mode {
                    self.explanation(&snapshot, first, width, height)
                } else {
                    self.page(&snapshot, width, height)
                };
                self.shown = Some(snapshot);
                lines
            }
        };
        lines.resize(height.saturating_sub(1), Line::default());
        lines.push(self.prompt());
        frame.render_widget(Paragraph::new(lines), frame.area());
    }

    /// The title stays, and the rest is scrolled to its line `first`.
    fn explanation(&mut self, snapshot: &Snapshot, first: usize, width: usize, height: usize) -> Vec<Line<'static>> {
        let lines = explanation::lines(snapshot, &self.filter.to_lowercase(), width, height);
        self.page = height.saturating_sub(3).max(1);
        let first = first.min(lines.len().saturating_sub(self.page));
        self.mode = Mode::Explanation(first);
        let heading = [title(snapshot, width), self.marks().collect()];
        heading.into_iter().chain(lines.into_iter().skip(first)).collect()
    }

    fn page(&mut self, snapshot: &Snapshot, width: usize, height: usize) -> Vec<Line<'static>> {
        let (rows, cursor) = self.rows(snapshot);
        let figures =
            |row: &ViewRow| self.reporter.figures_of(&snapshot.report, &snapshot.interval, &row.stats, Some(self.by));
        let room = height.saturating_sub(FRAME_LINES);
        let detail = rows.get(cursor).filter(|_| self.has_detail);
        let detail = detail
            .map(|row| detail::lines(snapshot, row, &figures(row), self.has_delays, width, room))
            .unwrap_or_default();
        let report = &snapshot.report;
        let complaint = self.position.as_ref().and_then(|position| position.complaint.clone());
        let note = complaint.or_else(screen::last_aside).or(report.notes.last().cloned());
        let findings = if detail.is_empty() {
            findings(snapshot, self.has_delays, note.as_slice(), width, room)
        } else {
            Vec::new()
        };
        let page = room.saturating_sub(detail.len() + findings.len()).max(1);
        let scroll = self.scroll.min(rows.len().saturating_sub(page)).clamp((cursor + 1).saturating_sub(page), cursor);

        // CPUs are read a moment after tasks, and do not include unfinished waits, so their rows have their own total.
        let of_cpus = (self.by == By::Cpu && self.reporter.setup.per_cpu)
            .then(|| total_of_cpus(&snapshot.interval, &self.reporter.setup.isolated_cpus))
            .map(|total| self.reporter.figures_of(report, &snapshot.interval, &total, None));
        let mut lines = vec![
            title(snapshot, width),
            totals(snapshot, of_cpus.as_ref().unwrap_or(&report.total)),
            self.views(rows.len(), width),
        ];
        let layout = Layout::new(self, snapshot, width);
        lines.push(layout.headings());
        let on_screen = rows.iter().enumerate().skip(scroll).take(page);
        lines.extend(on_screen.map(|(index, row)| layout.row(row, &figures(row), index == cursor)));
        if rows.is_empty() {
            let why =
                if self.filter.is_empty() { "Nothing ran in this interval." } else { "No row matches the filter." };
            lines.push(self.lack(snapshot).unwrap_or(why).dim().into());
        }
        lines.resize(4 + page, Line::default());
        lines.extend(detail.into_iter().chain(findings));
        let caveat = caveats(report, &self.extras, |_| true).pop().map(|caveat| (caveat, Style::new().dim()));
        let note = note.map(|note| (note, Style::new().yellow())).or(caveat);
        lines.extend(note.map(|(text, style)| Line::styled(cut(&printable(&text), width), style)));
        (self.scroll, self.page) = (scroll, page);
        lines
    }

    fn views(&self, rows: usize, width: usize) -> Line<'static> {
        let tab = |(index, (by, name))| {
            let style = if by == self.by { Style::new().cyan().reversed().bold() } else { Style::new().dim() };
            Span::styled(format!(" {} {name} ", index + 1), style)
        };
        let mut line: Line = VIEWS.into_iter().enumerate().map(tab).collect();
        line.extend(self.marks());
        let count = format!("{} row{}", human::exact(rows as u64), if rows == 1 { "" } else { "s" });
        line.push_span(right(&count, width.saturating_sub(line.width())).dim());
        line
    }

    /// Shows that the screen is paused or filtered.
    fn marks(&self) -> impl Iterator<Item = Span<'static>> {
        let paused = self.is_paused.then(|| [" ".into(), " PAUSED ".yellow().reversed().bold()]);
        let filter = format!(" /{}", shorten(&printable(&self.filter), 14)).yellow();
        paused.into_iter().flatten().chain((!self.filter.is_empty()).then_some(filter))
    }

    fn prompt(&self) -> Line<'static> {
        let hints: &[_] = match self.mode {
            Mode::Table if self.position.is_some() => {
                &[("[ ]", "step"), ("{ }", "jump"), ("t", "time"), ("Space", "play"), ("?", "help"), ("q", "quit")]
            }
            Mode::Explanation(_) if self.position.is_some() => {
                &[("↑↓", "scroll"), ("[ ]", "step"), ("Space", "play"), ("Esc", "back"), ("q", "quit")]
            }
            Mode::GoTo => &[("Enter", "go"), ("Esc", "back")],
            Mode::Table => &[
                ("↑↓", "select"),
                ("Enter", "detail"),
                ("e", "why"),
                ("←→", "sort"),
                ("/", "filter"),
                ("Space", "pause"),
                ("?", "help"),
                ("q", "quit"),
            ],
            Mode::Filter => &[("Enter", "keep"), ("Esc", "clear")],
            Mode::Help(_) => &[("↑↓", "scroll"), ("Esc", "back")],
            Mode::Explanation(_) => &[("↑↓", "scroll"), ("Space", "pause"), ("Esc", "back"), ("q", "quit")],
        };
        let typed = (self.mode == Mode::Filter).then(|| format!("Filter: {}█  ", printable(&self.filter)).yellow());
        let hints = hints.iter().filter(|(key, _)| *key != "e" || self.reporter.setup.explains);
        let hints = hints.flat_map(|(key, does)| [key.cyan().bold(), format!(" {does}  ").dim()]);
        let position =
            self.position.as_ref().map(|Position { frame, frames, is_playing, typed, .. }| match self.mode {
                Mode::GoTo => format!("Go to (16:22, 30s, -5m): {}█  ", printable(typed)).yellow(),
                _ => format!("{} {}/{frames}  ", if *is_playing { '▶' } else { '■' }, frame + 1).yellow().bold(),
            });
        typed.or(position).into_iter().chain(hints).collect()
    }
}

fn title(snapshot: &Snapshot, width: usize) -> Line<'static> {
    let title = shorten(&table::title(&snapshot.report), width.saturating_sub(10));
    Line::from(vec!["slicestat ".cyan().bold(), title.bold()])
}

/// The explanation's sentences and the findings. `room` is shared with the table.
fn findings(snapshot: &Snapshot, has_delays: bool, notes: &[String], width: usize, room: usize) -> Vec<Line<'static>> {
    let explained = snapshot.report.explanation.as_ref().map(sentences).unwrap_or_default();
    let found = Summary::live(&snapshot.report, &snapshot.interval, has_delays).for_terminal(&snapshot.report, notes);
    [paragraphs(&explained, width, room / 3), paragraphs(&found, width, room / 4)].concat()
}

/// As many whole texts as fit in `height` lines. If the first does not, it is cut.
fn paragraphs(texts: &[String], width: usize, height: usize) -> Vec<Line<'static>> {
    let mut lines = Vec::new();
    for paragraph in texts.iter().map(|text| wrapped(text, width, 0)) {
        if lines.len() + paragraph.len() > height {
            break;
        }
        lines.extend(paragraph);
    }
    if lines.is_empty() && height > 0 {
        lines.extend(texts.first().map(|text| cut(&printable(text), width)));
    }
    lines.into_iter().map(|line| line.bold().into()).collect()
}

fn totals(snapshot: &Snapshot, figures: &Figures) -> Line<'static> {
    let report = &snapshot.report;
    let capacity = format!(" of {}%", 100 * snapshot.cpus);
    let totals = [
        ("cpu_percent", "CPU", capacity.as_str()),
        ("wait_ns", "wait", ""),
        ("wait_ns.p99", "p99", ""),
        ("throttled_ns", "throttled", ""),
        ("switches", "switches", ""),
        ("ipc", "IPC", ""),
    ];
    let total = |(name, before, after): (&str, &str, &str)| {
        figures.get(name).filter(|value| name != "throttled_ns" || value.as_f64() > 0.0)?;
        let metric = report.metrics.iter().find(|metric| metric.name == name)?;
        Some([format!("{before} ").dim(), cell(figures, metric).bold(), format!("{after}   ").dim()])
    };
    totals.into_iter().filter_map(total).flatten().collect()
}
