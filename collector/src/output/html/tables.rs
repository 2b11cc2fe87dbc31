//! Shows a report's figures: the main totals as tiles, and everything in tables that the page's script can sort.

use maud::{Markup, html};

use super::card;
use crate::formula::Metric;
use crate::model::{By, Value};
use crate::output::columns::columns;
use crate::output::human::{self, printable};
use crate::output::table::{DETAILS, Extras, MOST_NAMESAKES, brief, cell, command_line, detail_cells, display_name};
use crate::report::{Figures, Label, ProcessDetails, Report, Runs};

const TILES: [(&str, &str); 8] = [
    ("cpu_percent", "CPU"),
    ("wait_ns", "Waiting"),
    ("wait_ns.p99", "Wait, p99"),
    ("switches", "Switches"),
    ("instructions", "Instructions"),
    ("ipc", "IPC"),
    ("page_faults", "Page faults"),
    ("max_rss_bytes", "Largest process"),
];

/// Longer arguments are shown in full in a tooltip.
const ARGUMENTS_WIDTH: usize = 48;

fn measured(report: &Report) -> impl Iterator<Item = &Metric> {
    report.metrics.iter().filter(|metric| report.get(&metric.name).is_some())
}

pub fn tiles(report: &Report) -> Markup {
    html! {
        dl.tiles {
            @for (name, title) in TILES {
                @if let Some(metric) = measured(report).find(|metric| metric.name == name) {
                    div data-tip=(printable(&metric.help)) { dt { (title) } dd { (cell(&report.total, metric)) } }
                }
            }
        }
    }
}

pub fn draw(report: &Report, extras: &Extras) -> Markup {
    html! { (rows(report, extras)) @if let Some(runs) = &report.runs { (spread(runs)) } (totals(report)) }
}

fn rows(report: &Report, extras: &Extras) -> Markup {
    let (title, name, id, owner) = match report.by {
        By::Thread => ("Threads", "THREAD", Some("TID"), Some("PROCESS")),
        By::Process => ("Processes", "PROCESS", Some("PID"), Some("CGROUP")),
        By::Cgroup => ("Cgroups", "CGROUP", None, None),
        By::Cpu => ("CPUs", "CPU", None, None),
        By::Name => ("Names", "NAME", None, None),
        By::ThreadName => ("Thread names", "THREAD", None, Some("PROCESS")),
    };
    let columns = columns(report, extras, report.by);
    let has_details = report.rows.iter().any(|row| row.process.ppid.is_some());
    let has_arguments = report.rows.iter().any(|row| row.process.args.is_some());
    let row = |label: &Label, process: &ProcessDetails, figures: &Figures| {
        let ProcessDetails { ppid, started_ns, ended_ns, exit_status, .. } = *process;
        let values = [ppid.map(u64::from), started_ns, ended_ns, exit_status.map(u64::from)];
        html! {
            tr {
                th scope="row" { (printable(&display_name(label))) }
                @if id.is_some() { td.dim data-value=[label.id()] { @if let Some(id) = label.id() { (id) } } }
                @if has_arguments { (arguments(report, label, process)) }
                @for column in &columns {
                    td data-value=[figures.get(&column.metric.name).map(Value::as_f64)] { (cell(figures, column.metric)) }
                }
                @if has_details {
                    @for (value, text) in values.iter().zip(detail_cells(process)) { td.dim data-value=[value] { (text) } }
                }
                @if owner.is_some() {
                    td.text.dim { (printable(label.process.as_ref().or(label.cgroup.as_ref()).map_or("", String::as_str))) }
                }
            }
        }
    };
    let table = html! {
        div.scroll.tall { table.sortable #rows {
            thead { tr {
                (heading(name, true, ""))
                @if let Some(id) = id { (heading(id, false, "")) }
                @if has_arguments { (heading("ARGUMENTS", true, "")) }
                @for column in &columns { (heading(column.heading, false, &column.metric.help)) }
                @if has_details { @for name in DETAILS { (heading(name, false, "")) } }
                @if let Some(owner) = owner { (heading(owner, true, "")) }
            } }
            tbody { @for it in &report.rows { (row(&it.label, &it.process, &it.figures)) } }
            tfoot { (row(&Label::other("total"), &ProcessDetails::default(), &report.total)) }
        } }
    };
    card(title, "Select a heading to sort by it", table)
}

fn arguments(report: &Report, label: &Label, process: &ProcessDetails) -> Markup {
    let namesakes = report.rows.iter().filter(|row| row.label.name == label.name).take(MOST_NAMESAKES);
    let namesakes: Vec<_> = namesakes.map(|row| command_line(&row.process)).collect();
    let line = command_line(process);
    let shown = brief(&line, &namesakes, ARGUMENTS_WIDTH);
    html! { td.text data-tip=[(shown != line).then_some(&line)] { (shown) } }
}

fn heading(name: &str, is_text: bool, help: &str) -> Markup {
    let help = (!help.is_empty()).then(|| printable(help));
    html! { th.text[is_text] scope="col" data-tip=[help] { button type="button" { (printable(name)) } } }
}

fn spread(runs: &Runs) -> Markup {
    let table = html! {
        div.scroll { table {
            thead { tr { th.text { "METRIC" } @for name in ["MEAN", "STDDEV", "MIN", "P50", "P90", "MAX"] { th { (name) } } } }
            tbody { @for (name, of) in &runs.metrics { tr {
                th scope="row" { (printable(name)) }
                @for value in [Some(of.mean), of.stddev, Some(of.min), Some(of.p50), Some(of.p90), Some(of.max)] {
                    td { @if of.estimated && value.is_some() { "~" } (human::value(value.map(Value::Real), &of.unit)) }
                }
            } } }
        } }
    };
    card(&format!("Per run, of {}", runs.count), "The rest of this page is about all runs together", table)
}

fn totals(report: &Report) -> Markup {
    let table = html! {
        div.scroll { table #totals {
            thead { tr { th.text { "METRIC" } th { "TOTAL" } th.text { "MEANING" } } }
            tbody { @for metric in measured(report) { tr {
                th scope="row" { (printable(&metric.name)) }
                td data-value=[report.get(&metric.name).map(Value::as_f64)] { (cell(&report.total, metric)) }
                td.text.dim { (printable(&metric.help)) }
            } } }
        } }
    };
    card("Totals", "Every metric that was measured", table)
}
