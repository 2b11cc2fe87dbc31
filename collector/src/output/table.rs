//! Renders a report as a table.

use indexmap::IndexMap;

use super::caveats::caveats;
use super::grid::{BOLD, Column, DIM, WARNING, WIDTH, grid, paragraph, shorten, styled};
use super::{Destination, LazyReport, Sink, histogram, human, rate};
use crate::formula::Metric;
use crate::model::{By, HistogramKind, ScopeKind, Unit, Value};
use crate::report::{DelayRow, Figures, Label, Relation, Report};

/// Culprits that are listed for one victim.
const CULPRITS: usize = 3;

/// What a table shows beyond its default columns.
#[derive(Clone, Debug, Default)]
pub struct Extras {
    pub metrics: Vec<String>,
    pub histograms: Vec<HistogramKind>,
}

pub struct TableSink {
    out: Destination,
    extras: Extras,
    is_first: bool,
}

impl TableSink {
    pub fn new(out: Destination, extras: Extras) -> Self {
        Self { out, extras, is_first: true }
    }
}

impl Sink for TableSink {
    fn write_report(&mut self, report: &LazyReport) -> anyhow::Result<()> {
        // A blank line sets the table off from the previous one, or from the command's own output.
        let gap = if std::mem::take(&mut self.is_first) && report.outline.command.is_none() { "" } else { "\n" };
        self.out.write(&format!("{gap}{}", render(&report.complete(), &self.extras)))
    }
}

pub fn render(report: &Report, extras: &Extras) -> String {
    let mut text = styled(BOLD, &title(report)) + "\n\n";
    if let Some(runs) = &report.runs {
        text += &super::runs::render(runs);
    } else if report.command.is_some() {
        text += &(totals(report) + "\n");
    }
    text += &rows(report, extras);
    text.extend(extras.histograms.iter().map(|&kind| histogram::draw(report, kind)));
    text.extend(report.delays.as_deref().map(delays));
    text.extend(report.rate.as_ref().map(rate::draw));
    let footnotes = footnotes(report, extras);
    if footnotes.is_empty() { text } else { text + "\n" + &footnotes }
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
        (.., ScopeKind::Pids | ScopeKind::Process | ScopeKind::Thread) => format!("pid {}", list(&scope.pids)),
    };
    let cpus = if scope.cpus.is_empty() { String::new() } else { format!(" on CPU {}", list(&scope.cpus)) };
    human::printable(&(subject + &cpus))
}

pub fn title(report: &Report) -> String {
    let ending = match report.exit_status {
        Some(status) => format!(", exit status {status}"),
        None => format!(" from {}", crate::model::timestamp(report.start)),
    };
    let mode = if report.user_only { ", counters in user mode only" } else { "" };
    let rest = format!(": {}{ending}{mode}", human::duration(report.duration_ns as f64));
    shorten(&subject(report), WIDTH - rest.chars().count()) + &rest
}

/// A value, marked if it is an estimate.
pub fn cell(figures: &Figures, metric: &Metric) -> String {
    let mark = if figures.estimated.contains_key(metric.name.as_str()) { "~" } else { "" };
    format!("{mark}{}", human::value(figures.get(&metric.name), &metric.unit))
}

/// Every metric that has a total, in two columns.
fn totals(report: &Report) -> String {
    let metrics: Vec<_> = report.metrics.iter().filter(|metric| report.get(&metric.name).is_some()).collect();
    let half = |metrics: &[&Metric]| {
        let values = metrics.iter().map(|metric| match report.get(&metric.name) {
            Some(Value::Count(count)) if metric.unit == Unit::Count && !report.is_estimated(&metric.name) => {
                human::exact(count)
            }
            _ => cell(&report.total, metric),
        });
        let names = metrics.iter().map(|metric| {
            metric.name.strip_suffix("_ns").or(metric.name.strip_suffix("_bytes")).unwrap_or(&metric.name)
        });
        [Column::numbers("", values).styled(BOLD), Column::text("", names, 26)]
    };
    let (left, right) = metrics.split_at(metrics.len().div_ceil(2));
    grid(&[], &[&half(left)[..], &[Column::text("", [""; 0], 0)], &half(right)].concat())
}

/// The columns that identify each row.
pub fn labels(report: &Report) -> Vec<Column> {
    label_columns(report.by, report.rows.iter().map(|row| &row.label))
}

fn label_columns<'a>(by: By, labels: impl Iterator<Item = &'a Label> + Clone) -> Vec<Column> {
    let names = |heading, width| Column::text(heading, labels.clone().map(display_name), width);
    let ids = |heading| {
        Column::numbers(heading, labels.clone().map(|label| label.id().map(|id| id.to_string()).unwrap_or_default()))
            .styled(DIM)
    };
    let pods = labels
        .clone()
        .any(|label| label.pod.is_some())
        .then(|| Column::text("POD", labels.clone().map(|label| container_name(label).unwrap_or_default()), 30));
    match by {
        By::Thread => [names("THREAD", 24), ids("TID")].into_iter().chain(pods).collect(),
        By::Process => [names("PROCESS", 24), ids("PID")].into_iter().chain(pods).collect(),
        By::Cgroup => vec![names("CGROUP", 38)],
        By::Cpu => vec![names("CPU", 12)],
    }
}

/// The name to show. A container is shown by its Kubernetes names.
pub fn display_name(label: &Label) -> String {
    container_name(label).filter(|_| label.pid.is_none()).unwrap_or_else(|| label.name.clone())
}

/// `NAMESPACE/POD/CONTAINER`. A pod's sandbox has no name, and goes by the start of its id.
fn container_name(label: &Label) -> Option<String> {
    let container = label.container.as_deref().or_else(|| label.container_id.as_ref()?.get(..12));
    let pod = [label.namespace.as_deref()?, label.pod.as_deref()?];
    Some(pod.into_iter().chain(container).collect::<Vec<_>>().join("/"))
}

/// A task with its id, as in `nginx (812)`.
pub fn full_name(label: &Label) -> String {
    display_name(label) + &label.tid.or(label.pid).map(|id| format!(" ({id})")).unwrap_or_default()
}

/// None if the metric is unavailable.
pub fn metric_column(report: &Report, name: &str, heading: &str) -> Option<Column> {
    column_of(report, report.rows.iter().map(|row| &row.figures), name, heading)
}

fn column_of<'a>(
    report: &Report,
    rows: impl Iterator<Item = &'a Figures>,
    name: &str,
    heading: &str,
) -> Option<Column> {
    let metric = report.metrics.iter().find(|metric| metric.name == name && report.unavailable(name).is_none())?;
    Some(Column::numbers(heading, rows.map(|figures| cell(figures, metric))))
}

fn rows(report: &Report, extras: &Extras) -> String {
    // A command's totals stand above its rows.
    let total_label = Label::other("total");
    let total = report.command.is_none().then_some((&total_label, &report.total));
    let rows = report.rows.iter().map(|row| (&row.label, &row.figures)).chain(total);
    let figures = || rows.clone().map(|(_, figures)| figures);
    let metric = |name, heading| column_of(report, figures(), name, heading);
    let cpu_percent = |figures: &Figures| {
        let percent = figures.get("cpu_ns").map(|cpu_ns| 100.0 * cpu_ns.as_f64() / report.duration_ns as f64);
        let mark = if figures.estimated.contains_key("cpu_ns") { "~" } else { "" };
        percent.filter(|percent| percent.is_finite()).map_or(human::NONE.into(), |it| format!("{mark}{it:.1}"))
    };
    let wait_p99 = |figures: &Figures| {
        let Some(waits) = figures.histograms.get("wait_ns") else { return human::NONE.into() };
        let [_, _, _, p99, ..] = histogram::statistics(waits, HistogramKind::WaitNs);
        p99
    };
    let throttled = report.by == By::Cgroup && report.get("throttled_ns").is_some_and(|ns| ns.as_f64() > 0.0);
    let defaults = [
        ("cpu_percent", Some(Column::numbers("CPU %", figures().map(cpu_percent)).styled(BOLD))),
        ("wait_ns", metric("wait_ns", "WAIT")),
        ("wait_ns.p99", Some(Column::numbers("WAIT P99", figures().map(wait_p99)))),
        ("throttled_ns", metric("throttled_ns", "THROTTLED").filter(|_| throttled)),
        ("switches", metric("switches", "SWITCHES")),
        ("instructions", metric("instructions", "INSTRUCTIONS")),
        ("ipc", metric("ipc", "IPC")),
    ];
    let mut columns: IndexMap<_, _> = defaults.into_iter().filter_map(|(name, column)| Some((name, column?))).collect();
    for name in &extras.metrics {
        if let Some(column) = metric(name, name) {
            columns.entry(name).or_insert(column);
        }
    }
    grid(&label_columns(report.by, rows.clone().map(|(label, _)| label)), &columns.into_values().collect::<Vec<_>>())
}

/// What a culprit is to its victim, as in `same cgroup`. Empty unless it is a task.
pub fn whose(relation: Relation) -> String {
    match relation {
        Relation::Throttled | Relation::Unattributed => String::new(),
        _ => crate::text::word(&relation).replace('_', " "),
    }
}

/// A part of the wait of the row's victim, marked if its delays are estimates.
pub fn delay_time(row: &DelayRow, wait_ns: f64) -> String {
    format!("{}{}", if row.estimated.is_some() { "~" } else { "" }, human::duration(wait_ns))
}

fn delays(delays: &[DelayRow]) -> String {
    let mut lines = Vec::new();
    for rows in delays.chunk_by(|a, b| a.victim == b.victim) {
        let waited_ns: u64 = rows.iter().map(|row| row.wait_ns).fold(0, u64::saturating_add);
        let (tasks, others): (Vec<_>, Vec<_>) =
            rows.iter().partition(|row| !matches!(row.relation, Relation::Throttled | Relation::Unattributed));
        let (shown, folded) = tasks.split_at(tasks.len().min(CULPRITS));
        let line = |row: &&DelayRow| (full_name(&row.culprit), whose(row.relation), row.wait_ns);
        let more = (!folded.is_empty()).then(|| {
            (
                format!("({} more)", folded.len()),
                String::new(),
                folded.iter().map(|row| row.wait_ns).fold(0, u64::saturating_add),
            )
        });
        for (index, (culprit, whose, wait_ns)) in
            shown.iter().map(line).chain(more).chain(others.iter().map(line)).enumerate()
        {
            let victim = if index == 0 { full_name(&rows[0].victim) } else { String::new() };
            let lost = delay_time(&rows[0], wait_ns as f64);
            let share = format!("{:.0}%", 100.0 * wait_ns as f64 / waited_ns as f64);
            lines.push([victim, culprit, whose, lost, share]);
        }
    }
    let cells = |index: usize| lines.iter().map(move |line| line[index].clone());
    let columns = [
        Column::text("VICTIM", cells(0), 32),
        Column::text("WAITED FOR", cells(1), 32),
        Column::text("", cells(2), 12).styled(DIM),
        Column::numbers("LOST", cells(3)).styled(BOLD),
        Column::numbers("SHARE", cells(4)),
    ];
    format!("\n{}", grid(&[], &columns))
}

fn footnotes(report: &Report, extras: &Extras) -> String {
    let has_column = |name: &str| {
        ["cpu_ns", "wait_ns", "switches", "instructions", "ipc"].contains(&name)
            || extras.metrics.iter().any(|it| it == name)
    };
    let caveats = caveats(report, extras, has_column).into_iter().map(|caveat| paragraph(DIM, &caveat));
    caveats.chain(report.notes.iter().map(|note| paragraph(WARNING, note))).collect()
}
