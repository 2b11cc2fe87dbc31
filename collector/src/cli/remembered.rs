//! Stores a live report's options in a recording's header, and applies them as the defaults of later reports.

use std::time::Duration;

use anyhow::Result;
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, FromArgMatches};

use super::args::{LONGEST, MetricArgs, ReportArgs, SHORTEST};
use super::rate::{GUARANTEES, RateArgs, TARGETS};
use crate::error::refuse;
use crate::formula::Catalogue;
use crate::model::{By, HistogramKind};
use crate::recording::{Header, ReportOptions};

/// Records which options were typed on the command line, and adds none of its own. Flatten it before the others, since
/// clap removes values from the matches as it goes.
#[derive(Clone, Debug, Default)]
pub struct Given(ArgMatches);

impl FromArgMatches for Given {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(matches.clone()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.clone_from(matches);
        Ok(())
    }
}

impl Args for Given {
    fn augment_args(command: Command) -> Command {
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        command
    }
}

impl Given {
    /// Whether the option with this id was typed, and is not just at its default.
    pub fn has(&self, id: &str) -> bool {
        self.0.ids().any(|typed| typed == id) && self.0.value_source(id) == Some(ValueSource::CommandLine)
    }

    /// The options that were typed, among those that `top` shares with reports.
    pub fn typed_rows(&self, by: By, sort: &str, metrics: &MetricArgs) -> Result<ReportOptions> {
        Ok(ReportOptions {
            by: self.has("by").then(|| crate::text::word(&by)),
            sort: self.has("sort").then(|| sort.into()),
            ..metrics.stored()?
        })
    }

    /// The report options that were typed. The format and the output file are never recorded.
    pub fn typed(&self, args: &ReportArgs) -> Result<ReportOptions> {
        // Listing every field makes a new option a compile error here, until it is stored or explicitly ignored.
        let ReportArgs { by, sort, top, hist, metrics, rate, format: _, output: _ } = args;
        let RateArgs { metric, target, guarantee, rate_window, warmup } = rate;
        Ok(ReportOptions {
            top: *top,
            histograms: hist.iter().map(|kind| kind.name().into()).collect(),
            rate: metric.clone(),
            target_per_s: *target,
            guarantee_percent: self.has("guarantee").then_some(*guarantee),
            rate_window_ns: self.has("rate_window").then_some(rate_window.as_nanos() as u64),
            warmup_ns: self.has("warmup").then_some(warmup.as_nanos() as u64),
            ..self.typed_rows(*by, sort, metrics)?
        })
    }

    /// Returns `typed`, with the recorded live report's options filling in those that were not typed.
    pub fn over(&self, header: &Header, typed: &ReportArgs) -> ReportArgs {
        let (recorded, rate) = (&header.options, &typed.rate);
        let time = |ns, least| Some(Duration::from_nanos(ns)).filter(|time| (least..=LONGEST).contains(time));
        let by = self.default("by", recorded.by.as_deref(), |by| <By as clap::ValueEnum>::from_str(by, false).ok());
        let histograms = recorded
            .histograms
            .iter()
            .filter_map(|name| self.default("hist", Some(name.as_str()), HistogramKind::named));
        let guarantee =
            self.default("guarantee", recorded.guarantee_percent, |it| GUARANTEES.contains(&it).then_some(it));
        let window = self.default("rate_window", recorded.rate_window_ns, |ns| time(ns, SHORTEST));
        let warmup = self.default("warmup", recorded.warmup_ns, |ns| time(ns, Duration::ZERO));
        // A target is for one rate, so typing --rate drops the recorded one.
        let target = recorded.target_per_s.filter(|_| rate.metric.is_none());
        ReportArgs {
            by: by.unwrap_or(typed.by),
            sort: self.default("sort", recorded.sort.clone(), Some).unwrap_or_else(|| typed.sort.clone()),
            top: typed.top.or(recorded.top),
            hist: typed.hist.iter().copied().chain(histograms).collect(),
            metrics: with_recorded(&typed.metrics, &[header]),
            rate: RateArgs {
                metric: rate.metric.clone().or_else(|| recorded.rate.clone()),
                target: rate.target.or(self.default("target", target, |it| TARGETS.contains(&it).then_some(it))),
                guarantee: guarantee.unwrap_or(rate.guarantee),
                rate_window: window.unwrap_or(rate.rate_window),
                warmup: warmup.unwrap_or(rate.warmup),
            },
            format: typed.format,
            output: typed.output.clone(),
        }
    }

    /// The recorded value of an option that was not typed. It warns of a value that `read` does not accept.
    fn default<S, T>(&self, id: &str, recorded: Option<S>, read: impl FnOnce(S) -> Option<T>) -> Option<T> {
        let value = read(recorded.filter(|_| !self.has(id))?);
        if value.is_none() {
            log::warn!("the live report's --{} does not apply, and is left out", id.replace('_', "-"));
        }
        value
    }
}

impl MetricArgs {
    /// The form that a recording keeps, with the text of each file.
    pub fn stored(&self) -> Result<ReportOptions> {
        let mut metrics_files = Vec::new();
        for path in &self.metrics_file {
            // This is the file's second read, which would not work on a pipe.
            let Some(text) = path.is_file().then(|| std::fs::read_to_string(path).ok()).flatten() else {
                refuse!("cannot copy {} into the recording; give --metrics-file a plain file", path.display());
            };
            metrics_files.push((path.display().to_string(), text));
        }
        Ok(ReportOptions {
            metrics: self.metrics.clone(),
            definitions: self.define.clone(),
            metrics_files,
            ..ReportOptions::default()
        })
    }
}

/// The user's definitions in some recordings.
#[derive(Clone, Debug, Default)]
pub struct Definitions {
    files: Vec<(String, String)>,
    defines: Vec<String>,
}

impl Definitions {
    /// Adds the definitions to the catalogue, and returns their names. A definition is skipped if its name is taken, by
    /// a new formula of the user's or by a built-in metric of a later release.
    pub fn add_to(&self, catalogue: &mut Catalogue) -> Vec<String> {
        let mut loaded: Vec<_> = self.files.iter().map(|(path, text)| catalogue.load_text(path, text)).collect();
        loaded.extend(self.defines.iter().map(|text| catalogue.define(text).map(|name| vec![name])));
        let left_out = |error: &_| log::warn!("a recorded definition is left out: {error}");
        loaded.into_iter().flat_map(|names| names.inspect_err(left_out).unwrap_or_default()).collect()
    }
}

/// The metrics that the recordings were made with, and then those of `typed`.
pub fn with_recorded(typed: &MetricArgs, headers: &[&Header]) -> MetricArgs {
    fn distinct<'a, T: std::hash::Hash + Eq + ToOwned + ?Sized + 'a>(
        all: impl Iterator<Item = &'a T>,
    ) -> Vec<T::Owned> {
        all.collect::<indexmap::IndexSet<_>>().into_iter().map(T::to_owned).collect()
    }
    let options = || headers.iter().map(|header| &header.options);
    let name = |definition: &str| definition.split('=').next().map(|name| name.trim().to_owned());
    let mut defines = distinct(options().flat_map(|options| &options.definitions));
    defines.retain(|recorded| typed.define.iter().all(|new| name(new) != name(recorded)));
    let files = distinct(options().flat_map(|options| &options.metrics_files));
    let metrics = [distinct(options().flat_map(|options| &options.metrics)), typed.metrics.clone()].concat();
    MetricArgs { metrics, recorded: Definitions { files, defines }, ..typed.clone() }
}
