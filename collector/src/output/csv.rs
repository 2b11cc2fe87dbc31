//! Writes a report as CSV: one line per row, one per delay, and then the total. What was not measured is left empty.

use std::io::{self, Write};

use super::{Destination, LazyReport, Sink, human};
use crate::formula::Metric;
use crate::model::{HistogramKind, InputKind, Value, timestamp};
use crate::report::{DelayRow, Figures, Label, Report, Row};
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
/// The last columns, if delays are reported. A delay's other labels are those of its victim.
const DELAY: [&str; 6] = ["culprit_kind", "culprit_name", "culprit_pid", "culprit_cgroup", "relation", "delay_ns"];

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
    let histograms: Vec<_> = HistogramKind::ALL.into_iter().filter(has).map(HistogramKind::name).collect();
    // The wall time and the histograms' statistics have columns of their own.
    let has_own_column = |metric: &Metric| match metric.as_input().map(|input| input.kind) {
        Some(InputKind::Quantity(quantity)) => quantity.is_wall_time(),
        Some(InputKind::Statistic(histogram, _)) => histograms.contains(&histogram.name()),
        Some(InputKind::Custom) | None => false,
    };
    let metrics: Vec<_> =
        report.metrics.iter().filter(|metric| !has_own_column(metric)).map(|metric| metric.name.as_str()).collect();
    let delay_columns = if delays.is_some() { DELAY.len() } else { 0 };
    let mut writer = csv::Writer::from_writer(out);
    if with_header {
        let statistics =
            histograms.iter().flat_map(|histogram| STATISTICS.map(|statistic| format!("{histogram}.{statistic}")));
        let last = ["estimated"].iter().chain(&DELAY[..delay_columns]).map(|name| name.to_string());
        writer
            .write_record(LABELS.iter().chain(&metrics).map(|name| name.to_string()).chain(statistics).chain(last))?;
    }
    let mut write = |kind: String, label: &Label, figures: &Figures, delay: [String; DELAY.len()]| {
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
        let values = metrics.iter().map(|name| match figures.get(name) {
            Some(Value::Count(count)) => count.to_string(),
            other => number(other.map(Value::as_f64)),
        });
        let statistics = histograms.iter().flat_map(|name| {
            let of = figures.histograms.get(name);
            of.map_or([None; 7], |of| [Some(of.count), Some(of.sum), of.p50, of.p90, of.p99, of.p999, of.max])
                .map(number)
        });
        let incomplete = figures.histograms.iter().filter(|(_, of)| of.coverage.is_some());
        let estimated = (figures.estimated.keys().map(|name| name.to_string()))
            .chain(incomplete.map(|(name, _)| format!("{name}.*")))
            .collect::<Vec<_>>()
            .join(" ");
        let last = [estimated].into_iter().chain(delay.into_iter().take(delay_columns));
        writer.write_record(head.into_iter().chain(ids).chain(names).chain(values).chain(statistics).chain(last))
    };
    for row in rows {
        write(word(&row.label.kind), &row.label, &row.figures, Default::default())?;
    }
    for DelayRow { victim, culprit, relation, wait_ns, estimated } in delays.into_iter().flatten() {
        let (kind, cgroup) = (word(&culprit.kind), text(culprit.cgroup.as_deref().unwrap_or("")));
        let delay = [kind, text(&culprit.name), number(culprit.pid), cgroup, word(&relation), wait_ns.to_string()];
        let estimated = estimated.into_iter().map(|estimate| ("delay_ns".into(), estimate)).collect();
        write("delay".into(), &victim, &Figures { estimated, ..Figures::default() }, delay)?;
    }
    write("total".into(), &Label::other("total"), &report.total, Default::default())?;
    writer.flush()
}

fn number(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// Escapes text so that a spreadsheet does not run it as a formula, and a terminal does not interpret it.
fn text(text: &str) -> String {
    let quote = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    quote.to_owned() + &text.split('\n').map(human::printable).collect::<Vec<_>>().join("\n")
}
