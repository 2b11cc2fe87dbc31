//! Renders a report as a table, for a terminal or in Markdown.

mod culprits;
mod delays;
mod labels;
mod processes;
mod rows;
mod said;

pub use self::culprits::culprit_lines;
use self::culprits::culprits;
use self::delays::delays;
pub use self::delays::{culprit_is, delay_time, victims, waited_ns, whose};
pub use self::labels::{display_name, full_name, labels};
pub use self::processes::{DETAILS, MOST_NAMESAKES, brief, command_line, detail_cells};
pub use self::rows::{LEAST_PART, cell, is_part_of_sleep, metric_column};
use self::rows::{rows, totals};
pub use self::said::Said;
use super::caveats::caveats;
use super::findings::Summary;
use super::grid::{BOLD, DIM, WARNING, WIDTH, shorten};
use super::{Destination, LazyReport, Markup, Sink, explanation, histogram, human, rate, time_bar};
use crate::model::{By, HistogramKind, LossCounts, ScopeKind};
use crate::report::Report;

const WAIT_MEANING: &str = "WAIT is time spent waiting for a CPU, while ready to run.";

/// What a table shows beyond its default columns.
#[derive(Clone, Debug, Default)]
pub struct Extras {
    pub metrics: Vec<String>,
    pub histograms: Vec<HistogramKind>,
}

pub struct TableSink {
    out: Destination,
    extras: Extras,
    markup: Markup,
    is_first: bool,
    said: Said,
}

impl TableSink {
    pub fn new(out: Destination, extras: Extras, markup: Markup) -> Self {
        Self { out, extras, markup, is_first: true, said: Said::default() }
    }
}

impl Sink for TableSink {
    fn write_report(&mut self, report: &LazyReport) -> anyhow::Result<()> {
        // A blank line sets the table off from the previous one, or from the command's own output.
        let gap = if std::mem::take(&mut self.is_first) && report.outline.command.is_none() { "" } else { "\n" };
        self.out.write(&format!("{gap}{}", render(report, &self.extras, self.markup, &mut self.said)))
    }
}

pub fn render(report: &LazyReport, extras: &Extras, markup: Markup, said: &mut Said) -> String {
    let (summary, mut report) = (report.summary(), report.complete());
    let caveats = drop_repeats(&mut report, extras, said);
    let body = figures(&report, extras, markup) + &markup.verbatim(details(&report, &summary, extras));
    markup.join([body, remarks(&report, &summary, &caveats, markup)])
}

fn figures(report: &Report, extras: &Extras, markup: Markup) -> String {
    let lead = report.explanation.as_ref().map(|explained| explanation::lead(explained, markup));
    let rows = rows(report, extras, markup);
    let rest = match (&report.runs, &report.command) {
        (Some(runs), _) => super::runs::render(runs, &report.metrics, markup) + &rows,
        (None, Some(_)) => markup.join([totals(report, markup), rows]),
        (None, None) => rows,
    };
    markup.title(&title(report)) + &markup.join([lead.unwrap_or_default(), rest])
}

/// The sections below the rows, laid out for a terminal.
fn details(report: &Report, summary: &Summary, extras: &Extras) -> String {
    let mut text = processes::processes(report);
    text.extend(extras.histograms.iter().map(|&kind| histogram::draw(report, kind)));
    text.extend(report.explanation.as_ref().map(explanation::render));
    if let (Some(ranking), Some(rows)) = (&summary.culprits, &report.delays) {
        text += &(culprits(ranking) + &delays(rows, ranking, report.duration_ns));
    }
    text.extend(report.rate.as_ref().map(rate::draw));
    text
}

/// What was measured.
pub fn subject(report: &Report) -> String {
    let list = |numbers: &[u32]| numbers.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
    let scope = &report.scope;
    let subject = match (&report.command, &scope.cgroup, scope.kind) {
        (Some(command), ..) => command.join(" "),
        (_, Some(cgroup), _) => format!("cgroup {cgroup}"),
        (.., ScopeKind::Host) => report.host.name.clone(),
        (.., ScopeKind::PidNamespace) => format!("{}, this pid namespace", report.host.name),
        (.., ScopeKind::Cgroup) => "a cgroup".into(),
        (.., ScopeKind::Pod) => "the pod".into(),
        (.., ScopeKind::Command) => "the command".into(),
        (.., ScopeKind::Other) => "a scope that this release does not know".into(),
        (.., ScopeKind::Pids) if scope.children => format!("pid {} and descendants", list(&scope.pids)),
        (.., ScopeKind::Pids | ScopeKind::Process | ScopeKind::Thread) => format!("pid {}", list(&scope.pids)),
    };
    let cpus = if scope.cpus.is_empty() { String::new() } else { format!(" on CPU {}", list(&scope.cpus)) };
    human::printable(&(subject + &cpus))
}

pub fn title(report: &Report) -> String {
    let ending = match report.exit_status {
        Some(status) => format!(", exit status {status}"),
        None => format!(" from {}", crate::model::local_timestamp(report.start)),
    };
    let mode = if report.user_only { ", counters in user mode only" } else { "" };
    let rest = format!(": {}{ending}{mode}", human::duration(report.duration_ns as f64));
    shorten(&subject(report), WIDTH - rest.chars().count()) + &rest
}

/// Takes the notes that were said already out of `report`, and returns the caveats that were not.
fn drop_repeats(report: &mut Report, extras: &Extras, said: &mut Said) -> Vec<String> {
    let has_column = |name: &str| {
        ["cpu_ns", "wait_ns", "switches", "instructions", "ipc"].contains(&name)
            || extras.metrics.iter().any(|it| it == name)
    };
    let mut caveats = [meanings(report), caveats(report, extras, has_column)].concat();
    said.keep_new(&mut caveats);
    let mut new_notes = report.notes.clone();
    said.keep_new(&mut new_notes);
    // A loss is news even if its count is the same as the previous one's.
    if report.lost == LossCounts::default() {
        report.notes = new_notes;
    }
    report.rate.iter_mut().for_each(|rate| said.keep_new(&mut rate.notes));
    said.end_table();
    caveats
}

/// How to read the table.
fn meanings(report: &Report) -> Vec<String> {
    let time = report.total.time.as_ref().filter(|_| report.by != By::Cpu || report.command.is_none());
    let of_bars = time.into_iter().flat_map(|time| [Some(time_bar::legend()), time_bar::idle_note(time)]).flatten();
    [WAIT_MEANING.into()].into_iter().chain(of_bars).chain(labels::folding_hint(report)).collect()
}

/// The findings, the caveats and the notes.
fn remarks(report: &Report, summary: &Summary, caveats: &[String], markup: Markup) -> String {
    let findings = summary.for_terminal(report, &report.notes);
    let groups = [(BOLD, &findings[..]), (DIM, caveats), (WARNING, &report.notes)];
    groups.iter().flat_map(|(style, texts)| texts.iter().map(|text| markup.paragraph(*style, text))).collect()
}
