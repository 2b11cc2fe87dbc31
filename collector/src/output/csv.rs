//! Writes a report as CSV: one line per row, one per delay, and then the total. What was not measured is left empty.

use std::io::{self, Write};

use super::{Destination, LazyReport, Sink, human};
use crate::formula::Metric;
use crate::model::{By, HistogramKind, InputKind, Need, Value, timestamp};
use crate::report::{DelayRow, Figures, Label, ProcessDetails, Report, Row};
use crate::text::word;

const LABELS: [&str; 15] = [
    "start",
    "duration_ns",
    "kind",
    "name",
    "pid",
    "tid",
    "cpu",
    "cgroup",
    "unit",
    "namespace",
    "pod",
    "container",
    "container_id",
    "pod_uid",
    "qos",
];
const STATISTICS: [&str; 7] = ["count", "sum", "p50", "p90", "p99", "p999", "max"];
/// The next columns, if delays are reported. A delay's other labels are those of its victim.
const DELAY: [&str; 6] = ["culprit_kind", "culprit_name", "culprit_pid", "culprit_cgroup", "relation", "delay_ns"];

/// The next columns, if rows are processes.
const PROCESS: [&str; 6] = ["ppid", "started_ns", "ended_ns", "exit_status", "args", "args_cut"];

pub struct CsvSink {
    out: Destination,
    is_first: bool,
}

impl CsvSink {
    pub fn new(out: Destination) -> Self {
        Self { out, is_first: true }
    }
}

impl Sink for CsvSink {
    fn write_report(&mut self, report: &LazyReport) -> anyhow::Result<()> {
        let with_header = std::mem::take(&mut self.is_first);
        self.out.stream(|out| write(&report.outline, report.rows(), report.delays(), with_header, out))
    }
}

/// Streams `rows` and `delays`, which are written in place of the report's own.
pub fn write(
    report: &Report,
    rows: impl Iterator<Item = Row>,
    delays: Option<impl Iterator<Item = DelayRow>>,
    with_header: bool,
    out: impl Write,
) -> io::Result<()> {
    // The columns must not change from one interval to the next, whatever is available in each.
    let has = |kind: &HistogramKind| {
        report.total.histograms.contains_key(kind.name()) || report.unavailable(kind.name()).is_some()
    };
    let histograms: Vec<_> = HistogramKind::ALL.into_iter().filter(has).collect();
    // The wall time and the histograms' statistics have columns of their own.
    let has_own_column = |metric: &Metric| match metric.as_input().map(|input| input.kind) {
        Some(InputKind::Quantity(quantity)) => quantity.is_wall_time(),
        Some(InputKind::Statistic(histogram, _)) => histograms.contains(&histogram),
        Some(InputKind::Custom) | None => false,
    };
    // The set `sleep` is last, so that it moves no column of a command that has it by default.
    let [main, sleeps] = [false, true].map(|is_sleep| {
        let is_of_set = |metric: &Metric| metric.as_input().is_some_and(|input| input.needs() == Need::SleepReasons);
        let metrics = report.metrics.iter().filter(|metric| !has_own_column(metric) && is_of_set(metric) == is_sleep);
        let histograms = histograms.iter().filter(|kind| (kind.needs() == Need::SleepReasons) == is_sleep);
        FigureColumns {
            metrics: metrics.map(|metric| metric.name.as_str()).collect(),
            histograms: histograms.map(|kind| kind.name()).collect(),
        }
    });
    let delay_columns = if delays.is_some() { DELAY.len() } else { 0 };
    let own_columns: &[_] = match report.by {
        By::Process => &PROCESS,
        By::ThreadName => &["process"],
        _ => &[],
    };
    let mut writer = csv::Writer::from_writer(out);
    if with_header {
        let last = ["estimated"].iter().chain(&DELAY[..delay_columns]).chain(own_columns).map(|name| name.to_string());
        writer.write_record(
            LABELS.iter().map(|name| name.to_string()).chain(main.headings()).chain(last).chain(sleeps.headings()),
        )?;
    }
    let mut write =
        |kind: String, label: &Label, process: &ProcessDetails, figures: &Figures, delay: [String; DELAY.len()]| {
            let head = [timestamp(report.start), report.duration_ns.to_string(), kind, text(&label.name)];
            let ids = [label.pid, label.tid, label.cpu].map(number);
            let names = [
                &label.cgroup,
                &label.unit,
                &label.namespace,
                &label.pod,
                &label.container,
                &label.container_id,
                &label.pod_uid,
                &label.qos,
            ]
            .map(|name| text(name.as_deref().unwrap_or("")));
            let incomplete = figures.histograms.iter().filter(|(_, of)| of.coverage.is_some());
            let estimated = (figures.estimated.keys().map(|name| name.to_string()))
                .chain(incomplete.map(|(name, _)| format!("{name}.*")))
                .collect::<Vec<_>>()
                .join(" ");
            let own = match report.by {
                By::Process => process_cells(process).into(),
                By::ThreadName => vec![text(label.process.as_deref().unwrap_or(""))],
                _ => Vec::new(),
            };
            let last = [estimated].into_iter().chain(delay.into_iter().take(delay_columns)).chain(own);
            writer.write_record(
                head.into_iter()
                    .chain(ids)
                    .chain(names)
                    .chain(main.cells(figures))
                    .chain(last)
                    .chain(sleeps.cells(figures)),
            )
        };
    let nobody = ProcessDetails::default();
    for row in rows {
        write(word(&row.label.kind), &row.label, &row.process, &row.figures, Default::default())?;
    }
    for DelayRow { victim, culprit, relation, wait_ns, estimated } in delays.into_iter().flatten() {
        let (kind, cgroup) = (word(&culprit.kind), text(culprit.cgroup.as_deref().unwrap_or("")));
        let delay = [kind, text(&culprit.name), number(culprit.pid), cgroup, word(&relation), wait_ns.to_string()];
        let estimated = estimated.into_iter().map(|estimate| ("delay_ns".into(), estimate)).collect();
        write("delay".into(), &victim, &nobody, &Figures { estimated, ..Figures::default() }, delay)?;
    }
    write("total".into(), &Label::other("total"), &nobody, &report.total, Default::default())?;
    writer.flush()
}

/// Some metrics, followed by the statistics of some histograms.
struct FigureColumns<'a> {
    metrics: Vec<&'a str>,
    histograms: Vec<&'static str>,
}

impl FigureColumns<'_> {
    fn headings(&self) -> impl Iterator<Item = String> {
        let statistics = |histogram| STATISTICS.map(|statistic| format!("{histogram}.{statistic}"));
        self.metrics.iter().map(|name| name.to_string()).chain(self.histograms.iter().flat_map(statistics))
    }

    fn cells(&self, figures: &Figures) -> impl Iterator<Item = String> {
        let values = self.metrics.iter().map(|name| match figures.get(name) {
            Some(Value::Count(count)) => count.to_string(),
            other => number(other.map(Value::as_f64)),
        });
        let statistics = self.histograms.iter().flat_map(|name| {
            let of = figures.histograms.get(name);
            of.map_or([None; 7], |of| [Some(of.count), Some(of.sum), of.p50, of.p90, of.p99, of.p999, of.max])
                .map(number)
        });
        values.chain(statistics)
    }
}

fn process_cells(process: &ProcessDetails) -> [String; PROCESS.len()] {
    let ProcessDetails { ppid, started_ns, ended_ns, exit_status, args, args_cut } = process;
    let (line, is_cut) = args.as_ref().map(|args| (text(&args.join(" ")), args_cut)).unzip();
    [number(*ppid), number(*started_ns), number(*ended_ns), number(*exit_status), number(line), number(is_cut)]
}

fn number(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// Escapes text so that a spreadsheet does not run it as a formula, and a terminal does not interpret it.
fn text(text: &str) -> String {
    let quote = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    quote.to_owned() + &text.split('\n').map(human::printable).collect::<Vec<_>>().join("\n")
}
