//! Compares the samples of two recordings. It finds each metric's change, where the time went and each gate's verdict,
//! and has no side effects.

mod blocking;
mod causes;
mod change;
mod gate;
mod paired;
mod selection;
mod statistics;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::time::SystemTime;

use indexmap::{IndexMap, IndexSet};
use serde::{Serialize, Serializer};

pub use self::blocking::Blocking;
use self::blocking::BlockingTimes;
pub use self::causes::{TimePart, TimeSplit};
pub use self::change::Change;
pub use self::gate::{Gate, GateOutcome, Threshold};
use self::paired::PairedRatio;
use self::selection::Selection;
pub use self::statistics::FEWEST_SAMPLES;
use crate::model::{Counting, Host, Setup, timestamp};
use crate::report::{MetricSamples, MetricSeries};

/// The probability that all of a diff's confidence intervals hold at once. If each of twenty had 95%, one
/// would usually be wrong.
pub const CONFIDENCE: f64 = 0.95;
/// A change is significant if its whole confidence interval lies beyond this. Machines drift by as much
/// between two recordings.
pub const LEAST_CHANGE: f64 = 0.01;

/// What a sample is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    Runs,
    /// Counts and times are per second.
    Intervals,
}

/// How to compare.
pub struct Rules<'a> {
    pub basis: Basis,
    /// Whether the sides ran in turns, so that their samples are pairs.
    pub are_interleaved: bool,
    pub limits: &'a [Threshold],
    /// Whether a gate whose interval includes its limit is unjudged.
    pub is_strict: bool,
}

/// One of the two recordings.
pub struct Recorded {
    /// None if the runs were not kept in a file.
    pub path: Option<String>,
    /// When it was, if only a stretch of the recording is compared.
    pub stretch: Option<Range<SystemTime>>,
    pub setup: Setup,
    pub command: Option<Vec<String>>,
    /// There is at least one sample.
    pub samples: MetricSamples,
    /// Whether a run of its command ended with a failure.
    pub has_failure: bool,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Diff {
    schema: u32,
    version: &'static str,
    pub before: Summary,
    pub after: Summary,
    pub basis: Basis,
    pub paired: bool,
    pub confidence: f64,
    pub metrics: IndexMap<String, Change>,
    pub time: Option<TimeSplit>,
    pub gates: Vec<Gate>,
    pub unavailable: IndexMap<String, String>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Summary {
    pub path: Option<String>,
    #[serde(flatten, serialize_with = "from_and_to")]
    pub stretch: Option<Range<SystemTime>>,
    host: Host,
    pub command: Option<Vec<String>>,
    counters: Counting,
    user_only: bool,
    pub samples: usize,
    /// The numbers, from 1, of the samples that the means leave out.
    pub left_out: Vec<usize>,
}

fn from_and_to<S: Serializer>(stretch: &Option<Range<SystemTime>>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(stretch.iter().flat_map(|it| [("from", timestamp(it.start)), ("to", timestamp(it.end))]))
}

pub fn compare(mut sides: [Recorded; 2], rules: &Rules) -> Diff {
    let (selections, is_paired) = select(&sides, rules);
    let [before, after] = &sides;
    let both = |name: &String| before.series(name).ok().zip(after.series(name).ok());
    // Bonferroni's correction.
    let confidence = 1.0 - (1.0 - CONFIDENCE) / before.samples.series.keys().filter_map(both).count() as f64;
    // Each metric trims the rounds by its own ratios, and so needs them all.
    let pair =
        |name: &String| Some((name.clone(), both(name).and_then(|it| PairedRatio::new(it.0, it.1, confidence))?));
    let paired: IndexMap<_, _> = before.samples.series.keys().filter(|_| is_paired).filter_map(pair).collect();

    let [before_summary, after_summary] = [0, 1].map(|side| sides[side].summary(&selections[side]));
    for (side, selection) in sides.iter_mut().zip(&selections) {
        side.samples.retain(|index| !selection.left_out.contains(&index));
    }
    let [before, after] = &sides;
    let (mut metrics, mut unavailable) = (IndexMap::new(), IndexMap::new());
    for name in before.samples.series.keys() {
        match (before.series(name), after.series(name)) {
            (Ok(old), Ok(new)) => {
                metrics.insert(name.clone(), Change::new(old, new, paired.get(name).copied(), confidence));
            }
            (Err(reason), Err(_)) => drop(unavailable.insert(name.clone(), reason.into())),
            (Err(reason), _) => drop(unavailable.insert(name.clone(), format!("before, {reason}"))),
            (_, Err(reason)) => drop(unavailable.insert(name.clone(), format!("after, {reason}"))),
        }
    }
    let has_failure = before.has_failure || after.has_failure;
    let user_only = before.setup.user_only || after.setup.user_only;
    let blocking = BlockingTimes::of(&before.samples, &after.samples);
    let check = |limit| gate::check(limit, &metrics, &unavailable, has_failure, rules.is_strict);
    let [of_before, of_after] = selections.map(|selection| selection.warnings);
    let warnings = [mismatches(before, after), of_before, of_after, before.notes.clone(), after.notes.clone()];
    Diff {
        schema: 1,
        version: env!("CARGO_PKG_VERSION"),
        before: before_summary,
        after: after_summary,
        basis: rules.basis,
        paired: is_paired,
        confidence: CONFIDENCE,
        time: causes::split(&metrics, rules.basis, user_only, blocking.as_ref()),
        gates: rules.limits.iter().map(check).collect(),
        metrics,
        unavailable,
        // Two stretches of one recording have the same flaws.
        warnings: IndexSet::<_>::from_iter(warnings.concat()).into_iter().collect(),
    }
}

/// Which samples of each side count, and whether they are compared in pairs.
fn select([before, after]: &[Recorded; 2], rules: &Rules) -> ([Selection; 2], bool) {
    if rules.basis == Basis::Intervals {
        return (Default::default(), false);
    }
    match if rules.are_interleaved { selection::of_rounds(before, after) } else { Err(None) } {
        Ok(rounds) => ([rounds.clone(), rounds], true),
        Err(warning) => {
            let mut of_after = selection::of_runs(after, "After", rules.limits);
            of_after.warnings.extend(warning);
            ([selection::of_runs(before, "Before", rules.limits), of_after], false)
        }
    }
}

impl Recorded {
    /// A metric's values, or why it has none.
    fn series(&self, name: &str) -> Result<&MetricSeries, &str> {
        let series = self.samples.series.get(name).filter(|series| series.values.iter().any(Option::is_some));
        series.ok_or_else(|| self.samples.unavailable.get(name).map_or("no sample has a value", String::as_str))
    }

    fn summary(&self, selection: &Selection) -> Summary {
        Summary {
            path: self.path.clone(),
            stretch: self.stretch.clone(),
            host: self.setup.host.clone(),
            command: self.command.clone(),
            counters: self.samples.counting,
            user_only: self.setup.user_only,
            samples: self.samples.count(),
            left_out: selection.left_out.iter().map(|index| index + 1).collect(),
        }
    }
}

/// What differs between the recordings, other than what was measured.
fn mismatches(before: &Recorded, after: &Recorded) -> Vec<String> {
    let facts = |Recorded { setup, samples, .. }: &Recorded| {
        let mode = if setup.user_only { "user mode only" } else { "user and kernel mode" };
        [
            ("CPUs", setup.host.cpu_model.clone()),
            ("numbers of CPUs", setup.host.cpus.to_string()),
            ("kernels", setup.host.kernel.clone()),
            ("counter modes", format!("{:?}", samples.counting).to_lowercase()),
            ("counted modes", mode.into()),
            ("scopes", crate::text::word(&setup.scope.kind)),
            ("choices of -C", format!("{:?}", setup.scope.cpus)),
            ("probes", format!("{:?}", setup.probes)),
        ]
    };
    let differing = facts(before).into_iter().zip(facts(after)).filter(|(old, new)| old != new);
    let warning = |((what, old), (_, new))| {
        format!("The recordings come from different {what}, {old} before and {new} after, which may explain a change.")
    };
    differing.map(warning).collect()
}
