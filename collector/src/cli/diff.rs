//! `slicestat diff`: cuts two recordings, or two stretches of one, into samples and compares them.

use std::path::PathBuf;

use anyhow::Result;

use super::args::MetricArgs;
use super::report::PartArgs;
use super::verdict::{Compared, VerdictArgs};
use super::window::WindowArgs;
use super::{outputs, remembered};
use crate::analysis::diff::{Basis, Recorded};
use crate::error::refuse;
use crate::pipeline::replay::{self, Replay};
use crate::recording::{Recording, Window};

#[derive(clap::Args)]
pub struct Args {
    /// The recording before the change
    #[arg(value_name = "BEFORE")]
    first: PathBuf,
    /// The recording after it [default: the same, with --before and --after]
    #[arg(value_name = "AFTER")]
    second: Option<PathBuf>,
    /// Take this stretch of the first recording, as in 02:00..02:30. Times are written as for --from
    #[arg(long, value_name = "FROM..TO", allow_hyphen_values = true, conflicts_with_all = ["from", "to"])]
    before: Option<WindowArgs>,
    /// Take this stretch of the second recording, or of the only one
    #[arg(long, value_name = "FROM..TO", allow_hyphen_values = true, conflicts_with_all = ["from", "to"])]
    after: Option<WindowArgs>,
    /// Compare commands by the second rather than by the run, as suits a server under load
    #[arg(long)]
    per_second: bool,
    #[command(flatten)]
    verdict: VerdictArgs,
    #[command(flatten)]
    window: WindowArgs,
    #[command(flatten)]
    scope: PartArgs,
    #[command(flatten)]
    metrics: MetricArgs,
}

/// What the two sides must have in common.
struct Terms {
    basis: Basis,
    /// None if a sample is a run.
    sample_ns: Option<u64>,
    metrics: MetricArgs,
    probes: Vec<String>,
}

pub fn run(args: Args) -> Result<u8> {
    if args.second.is_none() && (args.before.is_none() || args.after.is_none()) {
        refuse!("name two recordings, or two stretches of one, as in --before 02:00..02:30 --after 03:00..03:30");
    }
    let first = Recording::open(&args.first)?;
    let second = args.second.as_deref().map_or_else(|| Ok(first.clone()), Recording::open)?;
    let open = |recording: Recording, stretch: &Option<WindowArgs>| -> Result<_> {
        let window = stretch.as_ref().unwrap_or(&args.window).window(&recording)?;
        Replay::open(recording, window)
    };
    let (before, after) = (open(first, &args.before)?, open(second, &args.after)?);
    let output = args.verdict.open(outputs::of_recordings(&args.metrics, &[&before.recording, &after.recording]))?;
    let headers = [&before.header, &after.header];
    // Compare by run where possible: per second, twice the work in twice the time would look unchanged.
    let has_runs = |replay: &Replay| replay.header.command.is_some() && replay.window == Window::default();
    let basis = if !args.per_second && has_runs(&before) && has_runs(&after) { Basis::Runs } else { Basis::Intervals };
    let probes: indexmap::IndexSet<_> = headers.iter().flat_map(|header| header.setup.probes.clone()).collect();
    let terms = Terms {
        basis,
        sample_ns: (basis == Basis::Intervals).then(|| replay::sample_ns([&before, &after])).transpose()?,
        metrics: remembered::with_recorded(&args.metrics, &headers),
        probes: probes.into_iter().collect(),
    };
    args.verdict.judge([side(before, &terms, &args)?, side(after, &terms, &args)?], basis, false, output)
}

fn side(mut replay: Replay, terms: &Terms, args: &Args) -> Result<Recorded> {
    replay.narrow(args.scope.narrowing()?)?;
    let header = &mut replay.header;
    for probe in terms.probes.iter().filter(|probe| !header.setup.probes.contains(probe)) {
        header.setup.unavailable.insert(probe.clone(), "this probe was not set".into());
    }
    let (catalogue, asked) = terms.metrics.catalogue(&header.cpu()?, &terms.probes)?;
    let Compared { metrics, aside } = args.verdict.compared(&catalogue, &asked, terms.basis)?;
    let mut recorded = replay.sample(&metrics, terms.sample_ns)?;
    recorded.samples.set_aside(&aside);
    Ok(recorded)
}
