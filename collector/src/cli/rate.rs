//! The `--rate` options. They set the goal of the rate analysis, and what must be collected for it.

use std::ops::RangeInclusive;
use std::time::Duration;

use slicestat_common::record::Sum;

use super::args::parse_duration;
use super::remembered::Given;
use super::status;
use crate::analysis::rate::Goal;
use crate::collect::Options;
use crate::error::{Result, refuse};
use crate::formula::Metric;
use crate::model::{Field, Granularity};
use crate::report::rate::{Rate, Verdict};

pub const TARGETS: RangeInclusive<f64> = 1e-3..=1e15;
pub const GUARANTEES: RangeInclusive<f64> = 1.0..=100.0;
const SHORTEST_WINDOW: Duration = Duration::from_millis(10);
/// A running task's CPU time is up to a 4 ms tick late, which in a shorter window could fake a miss.
const SHORTEST_CPU_TIME_WINDOW: Duration = Duration::from_millis(100);

const WARMUP_RUNS: &str = "for unmeasured first runs of a command, use --warmup-runs N";

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Rate")]
pub struct RateArgs {
    /// Show how this counter's rate per second was distributed
    #[arg(long = "rate", value_name = "METRIC")]
    pub metric: Option<String>,
    /// Judge that rate against N per second, and find the cause of a miss, which exits with 123
    #[arg(long, visible_alias = "rps", value_name = "N", requires = "metric")]
    #[arg(value_parser = parse_target, allow_negative_numbers = true)]
    pub target: Option<f64>,
    /// The share of the windows that must hold the target
    #[arg(long, value_name = "PERCENT", default_value = "99", requires = "metric")]
    #[arg(value_parser = parse_percent, allow_negative_numbers = true)]
    pub guarantee: f64,
    /// The time over which each sample of the rate is taken
    #[arg(long, value_name = "TIME", default_value = "1s", requires = "metric")]
    #[arg(value_parser = parse_duration, allow_hyphen_values = true)]
    pub rate_window: Duration,
    /// Leave this much of the start out of the rate
    #[arg(long, value_name = "TIME", default_value = "0s")]
    #[arg(value_parser = parse_warmup, allow_hyphen_values = true)]
    pub warmup: Duration,
}

impl RateArgs {
    /// Deals with the options that were typed without `--rate`. clap lets them pass beside `--repeat`, which rules a
    /// rate out. Scripts may have those there that do no harm, so they get a warning.
    pub fn check(&self, given: &Given, is_repeated: bool) -> Result<()> {
        if self.metric.is_some() {
            return Ok(());
        }
        if given.has("target") {
            refuse!("--target judges a --rate, which takes a single run; leave out --repeat, or else --target");
        }
        for id in ["guarantee", "rate_window"].into_iter().filter(|id| given.has(id)) {
            log::warn!("--{} does nothing without --rate", id.replace('_', "-"));
        }
        match (given.has("warmup"), is_repeated) {
            (true, true) => log::warn!("--warmup does nothing without --rate; {WARMUP_RUNS}"),
            (true, false) => refuse!("--warmup leaves out the start of a --rate; {WARMUP_RUNS}"),
            (false, _) => {}
        }
        Ok(())
    }

    /// The goal, if there is one. `metrics` are those of the report.
    pub fn goal(&self, metrics: &[Metric]) -> Result<Option<Goal>> {
        let Some(name) = self.metric.as_deref().map(str::trim) else { return Ok(None) };
        let Some(metric) = metrics.iter().find(|metric| metric.name == name) else {
            refuse!("{name} is a set, and has no rate; choose one of its metrics");
        };
        if !metric.is_counter() && metric.unsupported().is_none() {
            refuse!(
                "{name} does not add up over time, so it has no rate; choose a counter, such as a probe or switches"
            );
        }
        let is_cpu_time = metric.quantities().any(|quantity| quantity.reads(Field::Task(Sum::CpuNs)));
        let shortest = if is_cpu_time { SHORTEST_CPU_TIME_WINDOW } else { SHORTEST_WINDOW };
        if self.rate_window < shortest {
            refuse!("{name} cannot be sampled that finely; use a --rate-window of {shortest:?} or more");
        }
        Ok(Some(Goal {
            metric: metric.clone(),
            target: self.target,
            guarantee_percent: self.guarantee,
            window_ns: self.rate_window.as_nanos() as u64,
            warmup_ns: self.warmup.as_nanos() as u64,
        }))
    }

    /// Reports and rate windows share their snapshots, so one length must be a multiple of the other.
    pub fn check_interval(&self, interval: Option<Duration>) -> Result<()> {
        let (Some(interval), Some(_), window) = (interval, &self.metric, self.rate_window) else { return Ok(()) };
        if !interval.max(window).as_nanos().is_multiple_of(interval.min(window).as_nanos()) {
            refuse!("-i is {interval:?} and --rate-window is {window:?}; make one a multiple of the other");
        }
        Ok(())
    }

    /// Adds the collection options for accurately timed windows and, if there is a target, for cause analysis.
    pub fn equip(&self, options: Options) -> Options {
        let options = Options { punctual: self.metric.is_some(), ..options };
        if self.target.is_none() {
            options
        } else {
            Options { granularity: Granularity::Thread, sleeps: true, sleep_reasons: true, delays: true, ..options }
        }
    }
}

pub fn exit_status(rate: &Rate) -> u8 {
    match rate.verdict {
        Some(Verdict::Met) => status::DONE,
        Some(Verdict::Bottleneck | Verdict::Severe) => status::MISSED,
        None if rate.target.is_none() && (rate.samples > 0 || rate.unmeasured == 0) => status::DONE,
        Some(Verdict::TooShort) | None => status::NOT_MEASURED,
    }
}

fn parse_target(text: &str) -> Result<f64, &'static str> {
    let target = text.replace('_', "").parse().ok().filter(|target| TARGETS.contains(target));
    target.ok_or("write a number per second from 0.001 to 1e15, as in 10000 or 2.5e9")
}

fn parse_percent(text: &str) -> Result<f64, &'static str> {
    let percent = text.strip_suffix('%').unwrap_or(text).parse().ok().filter(|percent| GUARANTEES.contains(percent));
    percent.ok_or("write a percentage from 1 to 100, as in 99.9")
}

fn parse_warmup(text: &str) -> Result<Duration, String> {
    if humantime::parse_duration(text) == Ok(Duration::ZERO) {
        return Ok(Duration::ZERO);
    }
    parse_duration(text).map_err(|error| format!("{error}; {WARMUP_RUNS}"))
}
