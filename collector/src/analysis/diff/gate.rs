//! Checks a metric's change against a `--fail-above` threshold. A metric that was not measured never passes.

use std::str::FromStr;

use indexmap::IndexMap;
use serde::Serialize;

use super::{Change, FEWEST_SAMPLES};

/// The fewest samples with which a gate passes when its confidence interval includes the threshold. With fewer, the
/// interval is so wide that even a doubling may not lie above the threshold.
const SAMPLES_TO_PASS_UNDECIDED: usize = 5;

#[derive(Clone, Debug, Serialize)]
pub struct Threshold {
    pub metric: String,
    pub limit_percent: f64,
}

impl FromStr for Threshold {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.split_once('=').and_then(|(metric, limit)| {
            let limit_percent = limit.trim().strip_suffix('%')?.parse().ok()?;
            (0.0..=1e6).contains(&limit_percent).then(|| Self { metric: metric.trim().into(), limit_percent })
        });
        parts.ok_or("write a metric and a percentage that is not negative, as in cpu_ns=5%")
    }
}

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum GateOutcome {
    Passed,
    Unjudged,
    Failed,
}

#[derive(Debug, Serialize)]
pub struct Gate {
    #[serde(flatten)]
    pub limit: Threshold,
    pub outcome: GateOutcome,
    /// Whether the interval includes the limit.
    pub inconclusive: bool,
    pub reason: String,
}

pub fn check(
    limit: &Threshold,
    changes: &IndexMap<String, Change>,
    unavailable: &IndexMap<String, String>,
    has_failure: bool,
    is_strict: bool,
) -> Gate {
    let gate =
        |outcome, reason: &str| Gate { limit: limit.clone(), outcome, inconclusive: false, reason: reason.into() };
    let inconclusive = |outcome, fix: &str| Gate {
        inconclusive: true,
        ..gate(outcome, &format!("the interval includes the limit; {fix}"))
    };
    let Some(change) = changes.get(&limit.metric) else {
        return gate(
            GateOutcome::Unjudged,
            unavailable.get(&limit.metric).map_or("it was not measured", String::as_str),
        );
    };
    let most = 1.0 + limit.limit_percent / 100.0;
    let is_same = change.before == change.after;
    let is_steady = change.interval_percent.map_or(change.before == 0.0, |[low, high]| low == high);
    match change.ratio {
        _ if has_failure => gate(GateOutcome::Unjudged, "the command failed, and so may have skipped its work"),
        None => gate(GateOutcome::Unjudged, &format!("it takes {FEWEST_SAMPLES} samples on each side")),
        Some(_) if change.before < 0.0 => gate(GateOutcome::Unjudged, "a negative value has no change in percent"),
        Some(ratio) if ratio.is_above(most) => gate(GateOutcome::Failed, "the whole interval lies above the limit"),
        Some(ratio) if ratio.is_below(most) => gate(GateOutcome::Passed, "the whole interval lies below the limit"),
        Some(_) if is_same && is_steady => gate(GateOutcome::Passed, "it has not changed"),
        Some(_) if change.interval_percent.is_none() => {
            gate(GateOutcome::Unjudged, "it has no interval, since the value before is too noisy to tell from zero")
        }
        Some(_) if change.samples < SAMPLES_TO_PASS_UNDECIDED && !is_same => inconclusive(
            GateOutcome::Unjudged,
            &format!("fewer than {SAMPLES_TO_PASS_UNDECIDED} samples count, so take more"),
        ),
        Some(_) if is_strict => inconclusive(GateOutcome::Unjudged, "more samples would narrow it"),
        Some(_) => inconclusive(GateOutcome::Passed, "more samples would narrow it. Only --strict fails on that"),
    }
}
