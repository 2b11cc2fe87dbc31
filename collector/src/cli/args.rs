//! The options that mean the same in every command that has them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use indexmap::IndexSet;
use slicestat_common::bins::Linear;

use super::rate::RateArgs;
use super::remembered::RecordedMetrics;
use super::status;
use crate::collect::{BUFFER_BYTES, CounterMode, MAX_THREADS, Options, Probe, Scope, TraceOptions};
use crate::error::Result;
use crate::formula::{Catalogue, Metric};
use crate::host::named_file::is_standard;
use crate::host::{Cpu, cpus, small_file};
use crate::model::{Bins, By, DEFAULT_METRICS, HistogramKind, Need, Quantity, RUN_METRICS, Setup};
use crate::output::table::Extras;
use crate::output::{Destination, Format};
use crate::pipeline::{Outcome, Pipeline};
use crate::report::{Reporter, View};

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Collection")]
pub struct CollectArgs {
    /// Count only work on these CPUs, as in 0-3,8
    #[arg(short = 'C', long, value_name = "CPUS", value_parser = parse_cpus)]
    pub cpus: Option<BTreeSet<u32>>,
    /// How hardware counters are read [default: exact for run, otherwise auto]
    #[arg(long, value_name = "MODE")]
    pub counters: Option<CounterMode>,
    /// Hardware counters leave out kernel mode
    #[arg(long)]
    pub user_only: bool,
    /// The bins of slice_instructions: exp, or linear:WIDTH
    #[arg(long, value_name = "SCHEME", value_parser = parse_bins)]
    pub bins: Option<Bins>,
    /// Find out who kept whom waiting
    #[arg(long)]
    pub delays: bool,
    /// Follow sleeps to their roots and list the worst stalls; for run, also the critical path. It implies --delays
    #[arg(long)]
    pub explain: bool,
    /// The size of each CPU's ring of switches and wake-ups, as in 64MB [default: 10MiB; less with over 4 CPUs]
    #[arg(long, value_name = "SIZE", value_parser = parse_trace_buffer)]
    pub trace_buffer: Option<u64>,
    /// Keep each process's arguments, cut at 4096 bytes. They can hold secrets, and are never exported
    #[arg(long = "args")]
    pub arguments: bool,
    /// Count hits as metric NAME: NAME=uprobe:PATH:SYMBOL, NAME=usdt:PATH:PROVIDER:PROBE or
    /// NAME=tracepoint:CATEGORY:EVENT
    #[arg(long = "probe", value_name = "NAME=PROBE")]
    pub probes: Vec<Probe>,
    /// The most threads that the kernel keeps accounts for [default: 131072; 32768 on Linux 5.10]
    #[arg(long, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(*MAX_THREADS.end())))]
    pub max_threads: Option<u32>,
}

impl CollectArgs {
    pub fn probe_names(&self) -> Vec<String> {
        self.probes.iter().map(|probe| probe.name.clone()).collect()
    }

    /// The setup as reports should see it. Delays that were collected only for cause analysis are hidden.
    pub fn shown(&self, setup: &Setup) -> Setup {
        Setup { delays: self.delays || self.explain, explains: self.explain, ..setup.clone() }
    }

    /// The trace's options, if `--explain` needs one or it `is_written`.
    pub fn trace(&self, is_written: bool) -> Option<TraceOptions> {
        let is_needed = self.explain || is_written;
        if self.trace_buffer.is_some() && !is_needed {
            log::warn!("--trace-buffer does nothing without --explain, --trace or --trace-dir");
        }
        is_needed.then(|| TraceOptions { buffer_bytes: self.trace_buffer, ..TraceOptions::default() })
    }

    /// The collection options that are needed to show `view`.
    pub fn options(&self, scope: Scope, view: &View, default_counters: CounterMode) -> Options {
        Options {
            scope,
            cpus: self.cpus.clone().unwrap_or_default(),
            delays: self.delays || self.explain,
            arguments: self.arguments,
            probes: self.probes.clone(),
            counters: self.counters.unwrap_or(default_counters),
            user_only: self.user_only,
            max_threads: self.max_threads,
            instruction_bins: self.bins.unwrap_or_default(),
            ..view.needs()
        }
    }
}

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Metrics")]
pub struct MetricArgs {
    /// Metrics and sets (cache, fp, topdown, branch, tlb, gc, sleep) to add to the defaults
    #[arg(short, long, value_name = "LIST", value_delimiter = ',')]
    pub metrics: Vec<String>,
    /// Add a metric of your own, as in 'per_fault=instructions/page_faults'
    #[arg(long, value_name = "NAME=FORMULA")]
    pub define: Vec<String>,
    /// Add the metrics of a TOML file
    #[arg(long, value_name = "FILE")]
    pub metrics_file: Vec<PathBuf>,
    #[arg(skip)]
    pub recorded: RecordedMetrics,
}

impl MetricArgs {
    /// The CPU's metrics with the user's own, and the names of all that the user asked for.
    pub fn catalogue(&self, cpu: &Cpu, probes: &[String]) -> Result<(Catalogue, Vec<String>)> {
        let mut catalogue = Catalogue::with_inputs(cpu, probes.iter().map(String::as_str))?;
        let listed = self.metrics.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty());
        let mut asked: Vec<_> = listed.chain(probes.iter().cloned()).collect();
        for path in &self.metrics_file {
            asked.extend(load_metrics_file(&mut catalogue, path)?);
        }
        for definition in &self.define {
            asked.push(catalogue.define(definition)?);
        }
        asked.extend(self.recorded.define_in(&mut catalogue));
        let asked = [self.recorded.names_in(&catalogue), asked].concat();
        Ok((catalogue, asked))
    }
}

/// Loads a file, or standard input for `-`, and returns the names of its metrics.
pub fn load_metrics_file(catalogue: &mut Catalogue, path: &Path) -> Result<Vec<String>> {
    Ok(if is_standard(path) {
        catalogue.load_text("standard input", &small_file::read(path, "metrics file")?)?
    } else {
        catalogue.load_file(path)?
    })
}

/// The formats of what is not a report.
#[derive(clap::ValueEnum, Clone, Copy, PartialEq)]
pub enum TextFormat {
    Table,
    Json,
}

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Report")]
pub struct ReportArgs {
    /// What a row is
    #[arg(long, value_name = "ROW", default_value = "process")]
    pub by: By,
    /// Sort rows by this metric, largest first
    #[arg(long, value_name = "METRIC", default_value = "cpu_ns")]
    pub sort: String,
    /// Fold the rows after the first N into one [default: 20 for a table, 500 for HTML, otherwise all]
    #[arg(long, value_name = "N")]
    pub top: Option<usize>,
    /// Draw a histogram in the table
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = histogram_parser())]
    pub hist: Vec<HistogramKind>,
    /// How to write reports
    #[arg(long, default_value = "table")]
    pub format: Format,
    /// Write reports to this file, or with - to standard output
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub metrics: MetricArgs,
    #[command(flatten)]
    pub rate: RateArgs,
}

/// What a command reports without being asked, beyond the defaults.
#[derive(Clone, Copy, Default)]
pub struct More {
    /// The metrics that suit a command's whole run.
    pub of_run: bool,
    /// The set `sleep`.
    pub sleeps: bool,
}

/// The metrics that were `asked` for. A bar shows the set `sleep`, so that gets no columns as a whole.
pub fn extra_columns(catalogue: &Catalogue, asked: &[&str]) -> Result<Vec<String>> {
    let named = |name: &&str| -> Result<Vec<String>> {
        let metrics = catalogue.select(&[name])?;
        let is_in_bar =
            |metric: &&Metric| metrics.len() > 1 && metric.quantity().is_some_and(Quantity::is_of_sleep_set);
        Ok(metrics.iter().filter(|metric| !is_in_bar(metric)).map(|metric| metric.name.clone()).collect())
    };
    let names: IndexSet<_> = asked.iter().map(named).collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
    Ok(names.into_iter().collect())
}

impl ReportArgs {
    /// What to report: the defaults, `more` of the command's own, and what the user asked for.
    pub fn view(&self, cpu: &Cpu, probes: &[String], more: More) -> Result<(View, Extras)> {
        let (catalogue, asked) = self.metrics.catalogue(cpu, probes)?;
        self.view_in(&catalogue, &asked, more)
    }

    /// The same, from the result of [`MetricArgs::catalogue`].
    pub fn view_in(&self, catalogue: &Catalogue, asked: &[String], more: More) -> Result<(View, Extras)> {
        let sort = Some(self.sort.as_str()).filter(|sort| *sort != "cpu_ns");
        let has_histogram = |need| self.hist.iter().any(|kind| kind.needs() == need);
        let sets = [(Need::Gc, "gc"), (Need::SleepReasons, "sleep")].into_iter().filter(|set| has_histogram(set.0));
        let of_rows = self.by.metrics().iter().copied();
        let asked: Vec<_> = of_rows
            .chain(asked.iter().map(String::as_str))
            .chain(sort)
            .chain(self.rate.metric.as_deref())
            .chain(sets.map(|(_, name)| name))
            .collect();

        let of_run: &[_] = if more.of_run { &RUN_METRICS } else { &[] };
        let sleeps: Vec<_> = catalogue.sleep_set().filter(|_| more.sleeps).collect();
        let view = View {
            by: self.by,
            metrics: catalogue.select(&[&DEFAULT_METRICS, of_run, self.format.metrics(), &asked, &sleeps].concat())?,
            sort: self.sort.clone(),
            top: self.top.or(self.format.default_rows()),
        };
        self.rate.goal(&view.metrics)?;
        Ok((view, Extras { metrics: extra_columns(catalogue, &asked)?, histograms: self.hist.clone() }))
    }

    /// The pipeline that writes these reports to `out`: one for each stretch of `every`, or else one at the end.
    pub fn pipeline(
        &self,
        mut reporter: Reporter,
        extras: Extras,
        out: Destination,
        every: Option<Duration>,
    ) -> Result<Pipeline> {
        self.rate.check_interval(every)?;
        // Scripts rely on the rows of forks.
        let is_for_people = !matches!(self.format, Format::Json | Format::Csv);
        reporter.joins_forks = is_for_people && matches!(self.by, By::Process | By::Thread);
        let (goal, sink) = (self.rate.goal(&reporter.metrics)?, self.format.sink(out, &reporter, extras, every));
        Ok(Pipeline::new(reporter, vec![sink], every, goal))
    }
}

pub fn exit_status(outcome: &Outcome) -> u8 {
    match outcome.rate.as_deref().map_or(status::DONE, super::rate::exit_status) {
        status::DONE if outcome.has_lost_intervals => status::NOT_MEASURED,
        status => status,
    }
}

pub fn histogram_parser() -> impl TypedValueParser<Value = HistogramKind> {
    PossibleValuesParser::new(HistogramKind::ALL.map(HistogramKind::name))
        .try_map(|name| HistogramKind::named(&name).ok_or("no such histogram"))
}

pub fn parse_cpus(list: &str) -> Result<BTreeSet<u32>, &'static str> {
    cpus::parse(list).ok_or("write CPU numbers and rising ranges, as in 0-3,8")
}

pub fn parse_bins(scheme: &str) -> Result<Bins, String> {
    match scheme.strip_prefix("linear:").map(|width| width.replace([',', '_'], "").parse()) {
        None if scheme == "exp" => Ok(Bins::Exponential),
        Some(Ok(width @ 1..=Linear::MAX_WIDTH)) => Ok(Bins::Linear { width }),
        _ => Err(format!(
            "write exp, or linear:WIDTH with a whole number from 1 to {}, as in linear:50000",
            Linear::MAX_WIDTH
        )),
    }
}

pub fn parse_size(text: &str) -> Result<u64, &'static str> {
    let units = [("MB", 1e6), ("GB", 1e9), ("MiB", 1024f64.powi(2)), ("GiB", 1024f64.powi(3))];
    let in_unit = |(unit, bytes): (&str, f64)| Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * bytes);
    let bytes = units.into_iter().find_map(in_unit).filter(|bytes| (1e6..1e18).contains(bytes));
    bytes.map(|bytes| bytes as u64).ok_or("write at least 1MB, in MB, GB, MiB or GiB, as in 500MB")
}

fn parse_trace_buffer(text: &str) -> Result<u64, &'static str> {
    parse_size(text).ok().filter(|bytes| BUFFER_BYTES.contains(bytes)).ok_or("write from 1MB to 1GiB, as in 64MB")
}

pub const SHORTEST: Duration = Duration::from_millis(1);
pub const LONGEST: Duration = Duration::from_secs(10 * 366 * 86_400);

/// A length of time from a millisecond to ten years.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(_) if text.contains('M') => Err("M would be months; write m for minutes".into()),
        Ok(duration) if (SHORTEST..=LONGEST).contains(&duration) => Ok(duration),
        Ok(_) => Err("it must be from 1ms to 10 years".into()),
        Err(_) => Err("write a number with a unit, as in 500ms, 10s or 5m".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_capital_m_is_never_taken_for_months() {
        assert_eq!(parse_duration("1m30s"), Ok(Duration::from_secs(90)));
        for text in ["5M", "1M30s", "1h 5M 2s"] {
            assert!(parse_duration(text).is_err_and(|error| error.contains("months")), "{text}");
        }
    }
}
