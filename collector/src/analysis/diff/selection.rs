//! Chooses the runs that a comparison rests on, so that a few odd ones do not decide it, and says which were left out.
//!
//! Many odd runs are a different matter: they may be the very change that is looked for, and so they count.

use std::collections::BTreeSet;

use super::paired::{log_ratios, middle_rounds};
use super::{FEWEST_SAMPLES, Recorded, Threshold};
use crate::report::{LEAST_OUTLIER_SHARE, Outliers, far_from_median};

/// More outliers than this, or than a third of the runs, count. Fewer never amount to a significant change.
const MOST_LEFT_OUT: usize = 5;
/// Chance gives each command about half of the odd rounds. They count if it takes this many standard deviations.
const LOPSIDED: f64 = 2.5;

#[derive(Clone, Default)]
pub struct Selection {
    /// The indices of the samples that the means leave out.
    pub left_out: BTreeSet<usize>,
    pub warnings: Vec<String>,
}

/// For one recording, by itself. `side` is what the warnings call it.
pub fn of_runs(recorded: &Recorded, side: &str, limits: &[Threshold]) -> Selection {
    let outliers = Outliers::of(&recorded.samples, limits.iter().map(|limit| limit.metric.as_str()));
    let (count, others, mut selection) = (recorded.samples.count(), outliers.others(), Selection::default());
    if let Some(ratio) = outliers.first_run_ratio {
        let is_spared = count > FEWEST_SAMPLES;
        selection.left_out.extend(is_spared.then_some(0));
        selection.warnings.push(slow_first_run(side, ratio, if is_spared { "is left out" } else { "counts" }));
    }
    if others.is_empty() {
        return selection;
    }
    selection.warnings.push(if outliers.runs.len() <= MOST_LEFT_OUT.min(count / 3) {
        selection.left_out.extend(&others);
        let numbers = Vec::from_iter(others.iter().map(|index| (index + 1).to_string())).join(", ");
        let runs = if others.len() == 1 { "run" } else { "runs" };
        format!(
            "{side}, outliers are left out: {runs} {numbers} of {count}. If the machine is busy at times, \
             `slicestat compare` is less affected."
        )
    } else {
        format!("{side}, {} of {count} runs lie far from the others. That is too many to leave out.", others.len())
    });
    selection
}

/// For two commands that ran in turns. An error, with the warning, if they are not to be compared in pairs.
pub fn of_rounds(before: &Recorded, after: &Recorded) -> Result<Selection, Option<String>> {
    let [old, new] = [before, after].map(|side| side.samples.series.get("duration_ns"));
    let logs = old.zip(new).and_then(|(old, new)| log_ratios(old, new)).ok_or(None)?;
    let (count, middle) = (logs.len(), middle_rounds(&logs));
    let odd = far_from_median(&logs, LEAST_OUTLIER_SHARE.ln_1p());
    let of_after = odd.iter().filter(|&&round| logs[round] > logs[middle[middle.len() / 2]]).count();
    let of_before = odd.len() - of_after;
    let seen = format!("Outliers in {count} rounds: {of_before} before, and {of_after} after.");
    if of_after.abs_diff(of_before) as f64 > LOPSIDED * (odd.len() as f64).sqrt() {
        return Err(Some(format!("{seen} That is too uneven for chance, so the runs are not compared in pairs.")));
    }
    let cold = |(side, recorded): (&str, &Recorded)| {
        Some(slow_first_run(side, Outliers::of(&recorded.samples, []).first_run_ratio?, "does not decide"))
    };
    let mut warnings = Vec::from_iter([("Before", before), ("After", after)].into_iter().filter_map(cold));
    let is_more = odd.iter().any(|&round| round > 0 || warnings.is_empty());
    warnings.extend(is_more.then(|| format!("{seen} A busy machine causes them.")));
    Ok(Selection { left_out: (0..count).filter(|round| !middle.contains(round)).collect(), warnings })
}

fn slow_first_run(side: &str, ratio: f64, fate: &str) -> String {
    format!(
        "{side}, the first run took {ratio:.1} times as long as the median, as with a cold cache. It {fate}; \
         --warmup-runs 1 avoids such a run."
    )
}
