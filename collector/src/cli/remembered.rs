//! Stores a live report's options in a recording's header, and applies them as the defaults of later reports.

use std::time::Duration;

use anyhow::Result;
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, FromArgMatches};

use super::args::{LONGEST, MetricArgs, ReportArgs, SHORTEST};
use super::rate::{GUARANTEES, RateArgs, TARGETS};
use crate::error::refuse;
use crate::formula::Catalogue;
use crate::host::named_file::is_standard;
use crate::host::small_file;
use crate::model::{By, HistogramKind};
use crate::recording::{Header, ReportOptions};
use crate::text::quoted;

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

    /// Undoes the recorded `--sort` and `--rate` of `merged` if their metrics are not in the catalogue.
    pub fn drop_unknown(&self, merged: &mut ReportArgs, typed: &ReportArgs, catalogue: &Catalogue) {
        if !self.has("sort") && !is_known(catalogue, &merged.sort, "--sort") {
            merged.sort.clone_from(&typed.sort);
        }
        let recorded_rate = merged.rate.metric.as_ref().filter(|_| typed.rate.metric.is_none());
        if recorded_rate.is_some_and(|metric| !is_known(catalogue, metric, "--rate")) {
            merged.rate = typed.rate.clone();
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
            // This is the file's second read, which would not work on a named pipe.
            let Some(text) =
                (path.is_file() || is_standard(path)).then(|| small_file::read(path, "metrics file").ok()).flatten()
            else {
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

/// The metrics that some recordings were made with: the user's definitions, and the names given to `-m`.
#[derive(Clone, Debug, Default)]
pub struct RecordedMetrics {
    files: Vec<(String, String)>,
    definitions: Vec<String>,
    names: Vec<String>,
}

impl RecordedMetrics {
    /// Adds the definitions, and returns their names. It leaves out one whose name is taken, by a new formula of the
    /// user's or by a metric that has since been built in, and one that uses a metric of a later release.
    pub fn define_in(&self, catalogue: &mut Catalogue) -> Vec<String> {
        let load = |catalogue: &mut Catalogue, index: usize| match self.files.get(index) {
            Some((path, text)) => catalogue.load_text(path, text),
            None => catalogue.define(&self.definitions[index - self.files.len()]).map(|name| vec![name]),
        };
        // Definitions may use each other in any order, so they can be checked only once all are there.
        let mut trial = catalogue.clone();
        let tried: Vec<_> =
            (0..self.files.len() + self.definitions.len()).map(|index| load(&mut trial, index)).collect();
        let mut defined = Vec::new();
        for (index, names) in tried.into_iter().enumerate() {
            let checked = names.and_then(|names| names.iter().try_for_each(|name| trial.check(name)));
            match checked.and_then(|()| load(catalogue, index)) {
                Ok(names) => defined.extend(names),
                Err(error) => log::warn!("a recorded definition is left out: {error}"),
            }
        }
        defined
    }

    /// The names that were given to `-m`, without those that the catalogue does not know.
    pub fn names_in(&self, catalogue: &Catalogue) -> Vec<String> {
        let names = self.names.iter().map(|name| name.trim()).filter(|name| !name.is_empty());
        names.filter(|name| is_known(catalogue, name, "-m")).map(String::from).collect()
    }
}

/// Warns if a metric of the live report is not in the catalogue, as when a later release made the recording.
fn is_known(catalogue: &Catalogue, name: &str, option: &str) -> bool {
    let is_known = catalogue.has(name.trim());
    if !is_known {
        log::warn!("the live report's {option} {} is left out: this slicestat has no such metric", quoted(name));
    }
    is_known
}

/// `typed`, with the metrics that the recordings were made with.
pub fn with_recorded(typed: &MetricArgs, headers: &[&Header]) -> MetricArgs {
    fn distinct<'a, T: std::hash::Hash + Eq + Clone + 'a>(all: impl Iterator<Item = &'a T>) -> Vec<T> {
        all.collect::<indexmap::IndexSet<_>>().into_iter().cloned().collect()
    }
    let options = || headers.iter().map(|header| &header.options);
    let name = |definition: &str| definition.split('=').next().map(|name| name.trim().to_owned());
    let mut definitions = distinct(options().flat_map(|options| &options.definitions));
    definitions.retain(|recorded| typed.define.iter().all(|new| name(new) != name(recorded)));
    let files = distinct(options().flat_map(|options| &options.metrics_files));
    let names = distinct(options().flat_map(|options| &options.metrics));
    MetricArgs { recorded: RecordedMetrics { files, definitions, names }, ..typed.clone() }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::host::Cpu;

    #[derive(Parser)]
    struct Typed {
        #[command(flatten)]
        given: Given,
        #[command(flatten)]
        report: ReportArgs,
    }

    #[test]
    fn the_options_of_a_later_release_are_left_out_and_the_rest_apply() {
        let options = ReportOptions {
            by: Some("later".into()),
            sort: Some("later_ns".into()),
            top: Some(3),
            histograms: vec!["later_ns".into(), "wait_ns".into()],
            rate: Some("later_ns".into()),
            target_per_s: Some(5.0),
            metrics: vec!["later_ns".into(), "major_faults".into()],
            definitions: ["a=b+1", "b=later_ns", "c=d", "d=switches"].map(String::from).into(),
            ..ReportOptions::default()
        };
        let Typed { given, report } = Typed::parse_from(["report"]);
        let mut merged = given.over(&Header { options, ..Header::default() }, &report);
        let (catalogue, asked) = merged.metrics.catalogue(&Cpu::named("generic").unwrap(), &[]).unwrap();
        given.drop_unknown(&mut merged, &report, &catalogue);
        let (view, extras) = merged.view_in(&catalogue, &asked, Default::default()).unwrap();
        assert_eq!((view.by, view.sort.as_str(), view.top), (By::Process, "cpu_ns", Some(3)));
        assert_eq!(
            (extras.metrics.join(","), extras.histograms),
            ("major_faults,c,d".into(), vec![HistogramKind::WaitNs])
        );
        assert_eq!((merged.rate.metric, merged.rate.target), (None, None));
    }
}
