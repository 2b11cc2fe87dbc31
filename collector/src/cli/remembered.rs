//! The options of a live report go into a recording's header, and come out as the defaults of its later reports.

use anyhow::Result;
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, FromArgMatches};

use super::args::{MetricArgs, ReportArgs};
use crate::error::refuse;
use crate::formula::Catalogue;
use crate::host::Cpu;
use crate::recording::Header;

/// How often snapshots were taken.
pub const INTERVAL: &str = "interval";
/// How many runs were asked for.
pub const REPEAT: &str = "repeat";
const METRICS: &str = "metrics";
const DEFINE: &str = "define";
/// Those that are added to rather than replaced, and those that a recording must have no say in.
const NOT_DEFAULTS: [&str; 5] = [METRICS, DEFINE, "metrics-file", "format", "output"];

/// Adds no option to a command, and sees which of the others were typed.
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
    /// The long name and each value of what was typed of [`ReportArgs`]. Flatten this before them: clap takes values
    /// out of the matches as it goes.
    pub fn report_options(&self) -> Vec<(String, String)> {
        let mut options = Vec::new();
        for (id, name) in remembered() {
            if self.0.ids().any(|typed| *typed == id) && self.0.value_source(&id) == Some(ValueSource::CommandLine) {
                let values = self.0.get_raw(&id).into_iter().flatten();
                options.extend(values.map(|value| (name.clone(), value.to_string_lossy().into())));
            }
        }
        options
    }

    /// `typed`, with the live report's options wherever it has none.
    pub fn over(&self, header: &Header, typed: &ReportArgs) -> ReportArgs {
        let mut options = self.report_options();
        for (_, name) in remembered() {
            // A target is for one rate.
            if options.iter().all(|(typed, _)| *typed != name) && !(name == "target" && typed.rate.metric.is_some()) {
                options.extend(header.option(&name).map(|value| (name.clone(), value.into())));
            }
        }
        let words = options.iter().map(|(name, value)| format!("--{name}={value}"));
        let merged = command().try_get_matches_from(words).and_then(|matches| ReportArgs::from_arg_matches(&matches));
        let merged = merged.unwrap_or_else(|error| {
            log::warn!("the options of the live report do not apply, and are left out: {}", error.kind());
            typed.clone()
        });
        let metrics = with_recorded(&typed.metrics, &[header]);
        ReportArgs { format: typed.format, output: typed.output.clone(), metrics, ..merged }
    }
}

fn command() -> Command {
    ReportArgs::augment_args(Command::new("report").no_binary_name(true))
}

/// The id and the long name of each option that is remembered.
fn remembered() -> Vec<(String, String)> {
    let named = |arg: &clap::Arg| Some((arg.get_id().to_string(), arg.get_long()?.to_owned()));
    command().get_arguments().filter_map(named).filter(|(_, name)| !NOT_DEFAULTS.contains(&name.as_str())).collect()
}

pub fn store_metrics(metrics: &MetricArgs, header: &mut Header) -> Result<()> {
    for (name, values) in [(METRICS, &metrics.metrics), (DEFINE, &metrics.define)] {
        header.options.extend(values.iter().map(|value| (name.into(), value.clone())));
    }
    for path in &metrics.metrics_file {
        // It has been read once already, which a pipe allows only once.
        let Some(text) = path.is_file().then(|| std::fs::read_to_string(path).ok()).flatten() else {
            refuse!("cannot copy {} into the recording; give --metrics-file a plain file", path.display());
        };
        header.metrics_files.push((path.display().to_string(), text));
    }
    Ok(())
}

/// The user's definitions in some recordings.
#[derive(Clone, Debug, Default)]
pub struct Definitions {
    files: Vec<(String, String)>,
    defines: Vec<String>,
}

impl Definitions {
    /// Adds them, and gives their names. One whose name is taken gives way: to a new formula of the user's, or to a
    /// metric that a later release has built in.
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
    let values = |name| distinct(headers.iter().flat_map(|header| header.option(name)));
    let name = |definition: &str| definition.split('=').next().map(|name| name.trim().to_owned());
    let mut defines = values(DEFINE);
    defines.retain(|recorded| typed.define.iter().all(|new| name(new) != name(recorded)));
    let files = distinct(headers.iter().flat_map(|header| &header.metrics_files));
    let metrics = [values(METRICS), typed.metrics.clone()].concat();
    MetricArgs { metrics, recorded: Definitions { files, defines }, ..typed.clone() }
}

/// The CPU that a recording was made on.
pub fn cpu(header: &Header) -> Result<Cpu> {
    let model = &header.setup.host.cpu_model;
    let cpu = Cpu::named(model).or_else(|_| {
        log::warn!("this slicestat does not know the CPU {model}, so it has only the generic metrics for it");
        Cpu::named("generic")
    })?;
    Ok(cpu.with_events(header.events.iter().chain(header.setup.plan.events()).cloned()))
}

/// Whether a recording is of `run --repeat`.
pub fn is_repeated(header: &Header) -> bool {
    header.option(REPEAT).any(|runs| runs != "1")
}
