//! `slicestat diff`: cuts two recordings into samples, compares them, and sets the exit status from the gates.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::args::{MetricArgs, TextFormat};
use super::outputs::{self, Standard};
use super::report::PartArgs;
use super::window::WindowArgs;
use super::{remembered, say, status};
use crate::analysis::diff::{self, Basis, GateOutcome, Recorded, Threshold};
use crate::error::refuse;
use crate::model::DEFAULT_METRICS;
use crate::output::{self, ReaderLeft};
use crate::pipeline::replay::{self, Replay};
use crate::recording::{Recording, Window};

#[derive(clap::Args)]
pub struct Args {
    /// The recording before the change
    before: PathBuf,
    /// The recording after it
    after: PathBuf,
    /// Exit with 123 if the metric has surely risen by more, and with 125 if that cannot be judged
    #[arg(long, value_name = "METRIC=5%", value_delimiter = ',')]
    fail_above: Vec<Threshold>,
    /// Compare commands by the second rather than by the run, as suits a server under load
    #[arg(long)]
    per_second: bool,
    /// How to write the comparison
    #[arg(long, default_value = "table")]
    format: TextFormat,
    /// Write it to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    window: WindowArgs,
    #[command(flatten)]
    scope: PartArgs,
    #[command(flatten)]
    metrics: MetricArgs,
}

/// What the two sides must have in common.
struct Terms {
    /// None if a sample is a run.
    sample_ns: Option<u64>,
    metrics: MetricArgs,
    probes: Vec<String>,
}

pub fn run(args: Args) -> Result<u8> {
    let open = |path: &Path| -> Result<_> {
        let recording = Recording::open(path)?;
        let window = args.window.window(&recording)?;
        Replay::open(recording, window)
    };
    let (before, after) = (open(&args.before)?, open(&args.after)?);
    let claims = outputs::of_recordings(&args.metrics, &[&before.recording, &after.recording]);
    let mut output = outputs::reports(claims, args.output.as_deref(), Standard::Output)?;
    let headers = [&before.header, &after.header];
    // Compare by run where possible: per second, twice the work in twice the time would look unchanged.
    let has_runs = |replay: &Replay| replay.header.command.is_some() && replay.window == Window::default();
    let basis = if !args.per_second && has_runs(&before) && has_runs(&after) { Basis::Runs } else { Basis::Intervals };
    let probes: indexmap::IndexSet<_> = headers.iter().flat_map(|header| header.setup.probes.clone()).collect();
    let terms = Terms {
        sample_ns: (basis == Basis::Intervals).then(|| replay::sample_ns([&before, &after])).transpose()?,
        metrics: remembered::with_recorded(&args.metrics, &headers),
        probes: probes.into_iter().collect(),
    };
    let diff = diff::compare(&side(before, &terms, &args)?, &side(after, &terms, &args)?, basis, &args.fail_above);

    let text = if args.format == TextFormat::Json { output::json(&diff)? } else { output::diff::render(&diff) };
    let written = output.write(&text);
    let are_messages_seen = if args.format == TextFormat::Json { output.file.is_stderr } else { output.is_shown() };
    if !are_messages_seen || written.is_err() {
        let verdicts = diff.gates.iter().filter(|gate| gate.outcome != GateOutcome::Passed).map(output::diff::verdict);
        diff.warnings.iter().cloned().chain(verdicts).for_each(|line| say(&line));
    }
    written.or_else(|error| error.downcast::<ReaderLeft>().map(drop))?;
    Ok(match diff.gates.iter().map(|gate| gate.outcome).max() {
        Some(GateOutcome::Failed) => status::MISSED,
        Some(GateOutcome::Unjudged) => status::NOT_MEASURED,
        Some(GateOutcome::Passed) | None => status::DONE,
    })
}

fn side(mut replay: Replay, terms: &Terms, args: &Args) -> Result<Recorded> {
    replay.narrow(args.scope.narrowing()?)?;
    let header = &mut replay.header;
    for probe in terms.probes.iter().filter(|probe| !header.setup.probes.contains(probe)) {
        header.setup.unavailable.insert(probe.clone(), "this probe was not set".into());
    }
    let (catalogue, asked) = terms.metrics.catalogue(&header.cpu()?, &terms.probes)?;
    let gated = || args.fail_above.iter().map(|limit| limit.metric.as_str());
    let defaults = DEFAULT_METRICS.into_iter().chain(terms.sample_ns.is_none().then_some("blocked_ns"));
    let metrics =
        catalogue.select(&defaults.chain(asked.iter().map(String::as_str)).chain(gated()).collect::<Vec<_>>())?;
    if let Some(set) = gated().find(|name| metrics.iter().all(|metric| metric.name != *name)) {
        refuse!("{set} is a set; give --fail-above one of its metrics");
    }

    // These split the blocking of runs. Judging them too would widen every other interval.
    let is_extra = |name: &&str| terms.sample_ns.is_none() && metrics.iter().all(|metric| metric.name != *name);
    let sleeps: Vec<_> = catalogue.sleep_set().filter(is_extra).collect();
    let mut recorded = replay.sample(&[metrics, catalogue.select(&sleeps)?].concat(), terms.sample_ns)?;
    recorded.samples.set_aside(&sleeps);
    Ok(recorded)
}
