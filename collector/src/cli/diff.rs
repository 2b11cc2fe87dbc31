//! `slicestat diff`: two recordings in, cut into samples; their comparison and the gates' exit status out.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::args::MetricArgs;
use super::list::Format;
use super::output::ReaderLeft;
use super::report::{PartArgs, open_output};
use super::window::WindowArgs;
use super::{remembered, say, status};
use crate::analysis::diff::{self, Basis, Outcome, Recorded, Threshold};
use crate::error::refuse;
use crate::model::DEFAULT_METRICS;
use crate::output;
use crate::recording::{Item, Reader, Recording, Window};
use crate::report::MetricSamples;

/// Recorded intervals are joined until the shorter recording has about this many samples. Long samples depend less on
/// their neighbours.
const SAMPLES: u64 = 20;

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
    format: Format,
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

struct Source {
    recording: Recording,
    window: Window,
    reader: Reader,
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
        Ok(Source { reader: Reader::open(&recording, window)?, recording, window })
    };
    let (before, after) = (open(&args.before)?, open(&args.after)?);
    let mut output = open_output(args.output.as_deref(), &[&before.recording, &after.recording])?;
    let headers = [&before.reader.header, &after.reader.header];
    // A command that does twice the work in twice the time has not changed by the second.
    let has_runs = |source: &Source| source.reader.header.command.is_some() && source.window == Window::default();
    let basis = if !args.per_second && has_runs(&before) && has_runs(&after) { Basis::Runs } else { Basis::Intervals };
    let probes: indexmap::IndexSet<_> = headers.iter().flat_map(|header| header.setup.probes.clone()).collect();
    let terms = Terms {
        sample_ns: (basis == Basis::Intervals).then(|| sample_ns([&before, &after])).transpose()?,
        metrics: remembered::with_recorded(&args.metrics, &headers),
        probes: probes.into_iter().collect(),
    };
    let diff = diff::compare(&side(before, &terms, &args)?, &side(after, &terms, &args)?, basis, &args.fail_above);

    let text = if args.format == Format::Json { output::json(&diff)? } else { output::diff::render(&diff) };
    output.write(&text).or_else(|error| error.downcast::<ReaderLeft>().map(drop))?;
    if args.format == Format::Json || args.output.is_some() {
        let verdicts = diff.gates.iter().filter(|gate| gate.outcome != Outcome::Passed).map(output::diff::verdict);
        diff.warnings.iter().cloned().chain(verdicts).for_each(|line| say(&line));
    }
    Ok(match diff.gates.iter().map(|gate| gate.outcome).max() {
        Some(Outcome::Failed) => status::MISSED,
        Some(Outcome::Unjudged) => status::NOT_MEASURED,
        Some(Outcome::Passed) | None => status::DONE,
    })
}

/// One length for both, since a peak or a percentile depends on it.
fn sample_ns(sources: [&Source; 2]) -> Result<u64> {
    let (mut longest_interval_ns, mut shortest_ns) = (0, u64::MAX);
    for source in sources {
        let extent = source.recording.extent(source.window)?;
        longest_interval_ns = longest_interval_ns.max(extent.duration_ns / extent.intervals);
        shortest_ns = shortest_ns.min(extent.duration_ns);
    }
    Ok(longest_interval_ns.max(shortest_ns / SAMPLES))
}

fn side(Source { recording, mut reader, .. }: Source, terms: &Terms, args: &Args) -> Result<Recorded> {
    let (path, mut header) = (recording.path.display().to_string(), reader.header.clone());
    let narrowing = args.scope.narrowing()?;
    narrowing.describe(&mut header)?;
    for probe in terms.probes.iter().filter(|probe| !header.setup.probes.contains(probe)) {
        header.setup.unavailable.insert(probe.clone(), "this probe was not set".into());
    }
    let (catalogue, asked) = terms.metrics.catalogue(&remembered::cpu(&header)?, &terms.probes)?;
    let gated = || args.fail_above.iter().map(|limit| limit.metric.as_str());
    let defaults = DEFAULT_METRICS.into_iter().chain(terms.sample_ns.is_none().then_some("blocked_ns"));
    let metrics =
        catalogue.select(&defaults.chain(asked.iter().map(String::as_str)).chain(gated()).collect::<Vec<_>>())?;
    if let Some(set) = gated().find(|name| metrics.iter().all(|metric| metric.name != *name)) {
        refuse!("{set} is a set; give --fail-above one of its metrics");
    }

    let mut samples = MetricSamples::new(header.setup.clone(), &metrics)?;
    let (mut is_found, mut has_failure, mut left_out) = (false, false, 0);
    let is_repeated = remembered::is_repeated(&header);
    while let Some(item) = reader.next()? {
        match (item, terms.sample_ns) {
            (Item::Interval(mut interval), sample_ns) => {
                is_found |= narrowing.apply(&mut interval);
                samples.extend(&interval);
                if sample_ns.is_some_and(|ns| samples.pending_ns().saturating_add(interval.duration_ns / 2) >= ns) {
                    samples.end(true);
                }
            }
            (Item::End { .. }, Some(sample_ns)) => samples.end(samples.pending_ns() > sample_ns / 2),
            (Item::End { exit_status, is_whole }, None) => {
                let has_failed = exit_status.is_some_and(|status| status != 0);
                let is_sound = is_whole && !(has_failed && is_repeated);
                samples.end(is_sound);
                (has_failure, left_out) = (has_failure || has_failed, left_out + usize::from(!is_sound));
            }
        }
    }
    match terms.sample_ns {
        _ if !is_found => refuse!("nothing in {path} lies in that scope; `slicestat report` shows what there is"),
        None if samples.count() == 0 => refuse!("{path} holds no whole run that succeeded; record it again"),
        Some(_) if samples.count() == 0 => refuse!("{path} is shorter than the other's intervals; record for longer"),
        Some(_) => samples.make_per_second(metrics.iter().filter(|metric| metric.is_counter())),
        None => {}
    }
    let mut notes = reader.notes();
    notes.extend(has_failure.then(|| format!("The command failed in {path}.")));
    notes.extend(
        (left_out > 0).then(|| format!("Runs of {path} that failed or are not whole are left out: {left_out}.")),
    );
    Ok(Recorded { path, setup: header.setup, command: header.command, samples, has_failure, notes })
}
