//! Accumulates the figures of one exported row, from the time when it got its series.

use std::time::SystemTime;

use super::columns::Column;
use super::delays::{RowDelays, RowId};
use super::estimate::{Amount, BinCounts, FilledTotal, Growth};
use super::family::Pair;
use crate::model::{Aggregation, By, HistogramKind, Need, Value};
use crate::report::{Basis, Figures, Label};

pub struct SeriesRow {
    pub id: RowId,
    pub labels: Vec<Pair>,
    /// None for the rows that are there from the start.
    pub start: Option<SystemTime>,
    /// The time since it was last known to be alive.
    pub quiet_ns: u64,
    /// By column.
    pub cells: Vec<Cell>,
    /// By [`HistogramKind`].
    pub histograms: [FilledTotal<BinCounts>; HistogramKind::COUNT],
    pub delays: RowDelays,
}

pub enum Cell {
    /// None if none of its work could be measured, as for `gc` in a process without a garbage collector.
    Sum(Option<f64>),
    Estimated {
        total: FilledTotal<f64>,
        /// The CPU time of the work that was filled in.
        unmeasured_cpu_ns: f64,
    },
    Largest(Option<f64>),
    Latest(Option<f64>),
}

impl Cell {
    pub fn value(&self) -> Option<f64> {
        match self {
            Self::Estimated { total, .. } => total.total().copied(),
            Self::Sum(value) | Self::Largest(value) | Self::Latest(value) => *value,
        }
    }
}

impl SeriesRow {
    pub fn new(id: RowId, labels: Vec<Pair>, start: Option<SystemTime>, columns: &[Column]) -> Self {
        let cell = |column: &Column| match column.aggregation {
            Aggregation::Sum => match Basis::of(&column.metric) {
                Some(basis) => Cell::Estimated { total: FilledTotal::new(basis), unmeasured_cpu_ns: 0.0 },
                None => Cell::Sum(Some(0.0)),
            },
            Aggregation::Maximum => Cell::Largest(None),
            Aggregation::Level => Cell::Latest(None),
        };
        Self {
            id,
            labels,
            start,
            quiet_ns: 0,
            cells: columns.iter().map(cell).collect(),
            histograms: HistogramKind::ALL.map(|_| FilledTotal::new(Basis::Switches)),
            delays: RowDelays::new(),
        }
    }

    /// Adds one interval's work. `parts` is empty if the row was idle, and may hold many report rows for `(other)`.
    pub fn push(&mut self, parts: &[&Figures], columns: &[Column]) {
        for (cell, Column { metric, .. }) in self.cells.iter_mut().zip(columns) {
            let mut values = parts.iter().filter_map(|part| number(part, &metric.name));
            match cell {
                Cell::Sum(total) => {
                    let earlier = total.filter(|&total| total > 0.0 || parts.is_empty());
                    *total = values.chain(earlier).reduce(|total, value| total + value);
                }
                Cell::Estimated { total, unmeasured_cpu_ns } => {
                    let growth = |basis| sum(parts, |part| counted(part, &metric.name, basis));
                    total.push(growth(total.basis));
                    *unmeasured_cpu_ns += growth(Basis::CpuTime).unmeasured;
                }
                Cell::Largest(largest) => *largest = values.chain(*largest).reduce(f64::max),
                Cell::Latest(latest) => *latest = values.next().filter(|_| parts.len() == 1),
            }
        }
        for (estimate, kind) in self.histograms.iter_mut().zip(HistogramKind::ALL) {
            estimate.push(sum(parts, |part| sampled(part, kind)));
        }
    }
}

/// The labels of a row of a report. `(other)` has a value only for the first.
///
/// Kubernetes discovery gives a target the `namespace`, `pod` and `container` of the agent. With `honor_labels`,
/// Prometheus adds them to every series that lacks them, unless the series has them with an empty value. A sidecar's
/// rows are left to take the first two, which are true of them.
pub fn labels(label: &Label, by: By, is_sidecar: bool) -> Vec<Pair> {
    let number = |id: Option<u32>| id.map(|id| id.to_string());
    let of_pod = |name: &Option<String>| name.clone().or((!is_sidecar).then(String::new));
    let first = match by {
        By::Thread | By::ThreadName => ("thread", Some(label.name.clone())),
        By::Process | By::Name => ("process", Some(label.name.clone())),
        By::Cgroup => ("cgroup", Some(label.name.clone())),
        By::Cpu => ("cpu", number(label.cpu).or(Some(label.name.clone()))),
    };
    let rest = [
        ("tid", number(label.tid)),
        ("process", label.process.clone()),
        ("pid", number(label.pid)),
        ("cgroup", label.cgroup.clone().filter(|_| by != By::Cgroup)),
        ("unit", label.unit.clone()),
        ("namespace", of_pod(&label.namespace)),
        ("pod", of_pod(&label.pod)),
        ("container", Some(label.container.clone().unwrap_or_default())),
        ("container_id", label.container_id.clone()),
        ("pod_uid", label.pod_uid.clone()),
        ("qos", label.qos.clone()),
    ];
    std::iter::once(first).chain(rest).filter_map(|(name, value)| Some((name, value?))).collect()
}

fn number(figures: &Figures, metric: &str) -> Option<f64> {
    figures.get(metric).map(Value::as_f64)
}

fn sum<T: Amount>(parts: &[&Figures], growth: impl Fn(&Figures) -> Growth<T>) -> Growth<T> {
    let mut total = Growth::default();
    parts.iter().for_each(|part| total.add(&growth(part), 1.0));
    total
}

fn counted(figures: &Figures, metric: &str, basis: Basis) -> Growth<f64> {
    let value = number(figures, metric);
    let coverage =
        value.map_or(0.0, |_| figures.estimated.get(metric).and_then(|estimate| estimate.coverage).unwrap_or(1.0));
    Growth::of_scaled(&value.unwrap_or(0.0), number(figures, basis.metric()).unwrap_or(0.0), coverage)
}

fn sampled(figures: &Figures, kind: HistogramKind) -> Growth<BinCounts> {
    let switches = number(figures, "switches").filter(|_| kind.needs() != Need::Gc).unwrap_or(0.0);
    let Some(histogram) = figures.histograms.get(kind.name()) else {
        return Growth { unmeasured: switches, ..Growth::default() };
    };
    let counts = histogram.bins.iter().map(|bin| (bin.index, bin.count as f64)).collect();
    let measured = if kind == HistogramKind::SleepNs {
        switches * histogram.coverage.unwrap_or(1.0)
    } else {
        histogram.count as f64
    };
    let unmeasured = histogram.coverage.map_or(0.0, |_| (switches - measured).max(0.0));
    Growth { amount: BinCounts { sum: histogram.sum as f64, counts }, measured, unmeasured }
}
