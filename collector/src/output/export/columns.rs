//! Chooses the metrics to export, and the name and type of each.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::family::Pair;
use crate::error::{Result, refuse};
use crate::formula::{Catalogue, Metric};
use crate::model::{
    Aggregation, DEFAULT_METRICS, HistogramKind, Need, Quantity, Reason, Unit, reason_metric, reason_name,
};

/// Default ratios that are not exported, since a query can compute them. Without them, 501 rows stay under 15,000
/// series, including the 15 series of a classic histogram.
const LEFT_OUT: [&str; 3] = ["voluntary_share", "instructions_per_switch", "cspki"];

/// Name prefixes that are reserved for other metric families.
const RESERVED: [&str; 3] = ["agent_", "scope_", "delay_"];

pub struct Column {
    pub metric: Metric,
    pub stem: String,
    pub aggregation: Aggregation,
}

impl Column {
    /// The reasons for sleep are one family, with a label to tell them apart.
    pub(super) fn reason_label(&self) -> Option<Pair> {
        Some(("reason", reason_name(self.metric.quantity()?.sleep_reason()?).into()))
    }
}

pub struct Columns(pub(super) Vec<Column>);

impl Columns {
    /// The defaults and what was `asked` for, with the parts of every ratio.
    pub fn new(mut catalogue: Catalogue, asked: &[String]) -> Result<Self> {
        let defaults = DEFAULT_METRICS.into_iter().filter(|name| !LEFT_OUT.contains(name));
        let mut wanted: Vec<_> = defaults.map(String::from).chain(asked.iter().cloned()).collect();
        let mut columns = IndexMap::new();
        while !wanted.is_empty() {
            let names = std::mem::take(&mut wanted);
            for metric in catalogue.select(&names.iter().map(String::as_str).collect::<Vec<_>>())? {
                // Wall time is the same for every series.
                let is_wall_time =
                    matches!(metric.inputs(), [only] if only.quantity().is_some_and(Quantity::is_wall_time));
                if is_wall_time || columns.contains_key(&metric.name) {
                    continue;
                }
                // Beside its reasons, the whole sleep would count twice in a sum over the family.
                if metric.quantity().is_some_and(|quantity| quantity.name == "sleep_ns") {
                    wanted.extend(Reason::ALL.map(reason_metric));
                    continue;
                }
                let column = Column { stem: stem(&metric), aggregation: aggregation(&metric), metric };
                if column.aggregation == Aggregation::Level && column.metric.unsupported().is_none() {
                    wanted.extend(catalogue.operands(&column.metric.name)?);
                }
                columns.insert(column.metric.name.clone(), column);
            }
        }
        columns.sort_by_key(|_, column| column.reason_label().is_some());
        let columns = Self(columns.into_values().collect());
        columns.check_names()?;
        Ok(columns)
    }

    pub fn metrics(&self) -> Vec<Metric> {
        self.0.iter().map(|column| column.metric.clone()).collect()
    }

    /// Prometheus refuses a whole scrape in which two families share a name. OTLP's names have no suffixes.
    fn check_names(&self) -> Result<()> {
        let mut owners = HashMap::new();
        let has_sleep = self.0.iter().any(|column| column.metric.needs(Need::SleepReasons));
        let kinds = HistogramKind::ALL.into_iter().filter(|kind| has_sleep || *kind != HistogramKind::SleepNs);
        let histograms: Vec<_> = kinds.map(|kind| kind.quantity().export).collect();
        for Column { metric, stem, aggregation } in self.0.chunk_by(is_one_family).map(|family| &family[0]) {
            let exported = super::prometheus::name(stem, &metric.unit, *aggregation == Aggregation::Sum);
            let own = exported.strip_prefix("slicestat_").unwrap_or_default();
            if let Some(taken) = RESERVED.iter().chain(&histograms).find(|taken| own.starts_with(**taken)) {
                refuse!("{} cannot be exported, as slicestat_{taken}* is taken; rename it", metric.name);
            }
            for exported in [exported, super::otlp::name(stem)] {
                if let Some(owner) = owners.insert(exported.clone(), &metric.name) {
                    refuse!("{owner} and {} would both be exported as {exported}; rename one", metric.name);
                }
            }
        }
        Ok(())
    }
}

pub(super) fn is_one_family(a: &Column, b: &Column) -> bool {
    a.reason_label().is_some() && b.reason_label().is_some()
}

/// The export name of a quantity, or else one made from the metric's name: `wait_ns.p99` becomes `p99_wait`.
fn stem(metric: &Metric) -> String {
    if let Some(quantity) = metric.quantity() {
        return quantity.export.into();
    }
    let (name, statistic) = metric.name.split_once('.').unwrap_or((&metric.name, ""));
    let bare = match metric.unit {
        Unit::Nanoseconds => name.strip_suffix("_ns"),
        Unit::Bytes => name.strip_suffix("_bytes"),
        _ => None,
    };
    let name = bare.unwrap_or(name);
    if statistic.is_empty() { name.into() } else { format!("{statistic}_{name}") }
}

fn aggregation(metric: &Metric) -> Aggregation {
    match metric.quantity() {
        Some(quantity) => quantity.aggregation,
        None if metric.is_counter() && !metric.quantities().any(Quantity::is_wall_time) => Aggregation::Sum,
        None => Aggregation::Level,
    }
}
