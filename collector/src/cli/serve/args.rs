//! The options of `serve`. Each can also be a key of its configuration file.

use std::path::PathBuf;
use std::time::Duration;

use crate::agent::ListenAddress;
use crate::cli::args::{CollectArgs, MetricArgs, histogram_parser, parse_duration};
use crate::cli::scope::ScopeArgs;
use crate::collect::Shedding;
use crate::model::{By, HistogramKind};

const EXAMPLES: &str = "\
Examples:
  slicestat serve                                       Every cgroup, at http://127.0.0.1:19464/metrics
  slicestat serve --listen 0.0.0.0:19464 -m cache       For a Prometheus on another host, with cache misses
  slicestat serve --listen :19464                       On every IPv4 and IPv6 address
  slicestat serve --otlp-endpoint http://localhost:4318 Also push to an OpenTelemetry collector
  slicestat serve --trace-dir dumps --trigger disk=1s   Dump the recent trace when a thread stalls
  slicestat serve --config serve.toml --check           See whether a configuration is valid";

#[derive(clap::Args, Clone, Debug)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Take options from a TOML file, whose keys are their names. The command line overrides it
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Check the options and exit, which needs no privileges
    #[arg(long)]
    pub check: bool,
    /// Where to answer /metrics, /healthz and /readyz
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:19464")]
    pub listen: ListenAddress,
    /// The share of all CPUs that the kernel programs may take, or off [default: 0.5%]
    #[arg(long, value_name = "PERCENT", value_parser = parse_budget, allow_hyphen_values = true)]
    budget: Option<Budget>,
    /// In place of a budget, attach the switch hook for fixed windows, as in 10s/60s
    #[arg(long, value_name = "ON/PERIOD", value_parser = parse_duty, conflicts_with = "budget")]
    duty: Option<Shedding>,
    /// What a row is
    #[arg(long, value_name = "ROW", default_value = "cgroup", help_heading = "Series")]
    pub by: By,
    /// The most rows that get series of their own; the rest add up in (other)
    #[arg(long, value_name = "N", default_value = "500", help_heading = "Series")]
    #[arg(value_parser = clap::value_parser!(u32).range(..=100_000))]
    pub max_rows: u32,
    /// How long a dead row's series stay; make it longer than the scrape interval
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = parse_duration, help_heading = "Series")]
    pub linger: Duration,
    /// The histograms that have classic buckets in every row, and not only in total
    #[arg(long, value_name = "NAME", default_value = "wait_ns", help_heading = "Series")]
    #[arg(value_delimiter = ',', value_parser = histogram_parser())]
    pub hist: Vec<HistogramKind>,
    #[command(flatten)]
    pub otlp: super::otlp::OtlpArgs,
    #[command(flatten)]
    pub archive: super::archive::ArchiveArgs,
    #[command(flatten)]
    pub flight: super::flight::FlightArgs,
    #[command(flatten)]
    pub scope: ScopeArgs,
    #[command(flatten)]
    pub collect: CollectArgs,
    #[command(flatten)]
    pub metrics: MetricArgs,
}

/// A share of the host's CPUs, or no limit.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Budget(Option<f64>);

impl Args {
    pub fn shedding(&self) -> Option<Shedding> {
        let Budget(share) = self.budget.unwrap_or(Budget(Some(0.005)));
        self.duty.or(share.map(|share| Shedding::Budget { share }))
    }
}

fn parse_budget(text: &str) -> Result<Budget, &'static str> {
    match text.strip_suffix('%').and_then(|percent| percent.trim().parse::<f64>().ok()) {
        None if text == "off" => Ok(Budget(None)),
        Some(percent) if percent > 0.0 && percent <= 100.0 => Ok(Budget(Some(percent / 100.0))),
        _ => Err("write a percentage above 0 and up to 100, as in 0.5%, or off"),
    }
}

fn parse_duty(text: &str) -> Result<Shedding, String> {
    let (on, period) = text.split_once('/').ok_or("write the window and its period, as in 10s/60s")?;
    let (on, period) = (parse_duration(on.trim())?, parse_duration(period.trim())?);
    if on > period {
        return Err("the window cannot be longer than its period; write it first, as in 10s/60s".into());
    }
    Ok(Shedding::Duty { on, period })
}
