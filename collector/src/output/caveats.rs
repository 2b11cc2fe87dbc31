//! Explains in sentences why a report lacks a figure, and how its estimates were made.

use indexmap::{IndexMap, IndexSet};

use super::human;
use super::table::Extras;
use crate::model::{InputKind, Need, Unit, Value};
use crate::report::{Estimate, EstimateKind, Report};

/// One sentence for each reason why something that was asked for is absent, and for each kind of estimate. The
/// estimates are those of the total, and those of rows in the metrics that `has_column` accepts.
pub fn caveats(report: &Report, extras: &Extras, has_column: impl Fn(&str) -> bool) -> Vec<String> {
    let coverage = report.total.histograms.get("wait_ns").and_then(|waits| waits.coverage);
    let percentiles =
        coverage.map(|share| format!("~ percentiles: from {:.1}% of the switches.", percent_down(share, 0.1)));
    let coverages = || report.delays.iter().flatten().filter_map(|row| row.estimated?.coverage);
    let least = coverages().filter(|&share| share > 0.0).reduce(f64::min);
    let delays = [
        least.map(|share| {
            format!("~ delays: scaled up from {:.0}% of a victim's wait or more.", percent_down(share, 1.0))
        }),
        coverages()
            .any(|share| share == 0.0)
            .then(|| "~ (unattributed): some victims waited only between windows.".into()),
    ];
    absences(report, extras, &["instructions", "ipc", "cgroup", "sleep_ns"])
        .into_iter()
        .chain(estimates(report, has_column))
        .chain(percentiles)
        .chain(delays.into_iter().flatten())
        .collect()
}

/// One sentence for each reason why something that was asked for has no value.
pub fn absences(report: &Report, extras: &Extras, defaults: &[&str]) -> Vec<String> {
    let asked =
        defaults.iter().copied().chain(["delays", "explanation"]).chain(extras.metrics.iter().map(String::as_str));
    let mut absent = IndexMap::<&str, IndexSet<&str>>::new();
    for name in asked.chain(extras.histograms.iter().map(|kind| kind.name())) {
        if let Some(reason) = report.unavailable(name).or(report.total.unavailable.get(name).map(String::as_str)) {
            absent.entry(reason).or_default().insert(name);
        }
    }
    absent.iter().map(|(reason, names)| format!("No {}: {reason}.", list(names))).collect()
}

fn estimates(report: &Report, has_column: impl Fn(&str) -> bool) -> Vec<String> {
    let mut kinds = IndexMap::<EstimateKind, (IndexSet<&str>, f64)>::new();
    let of_rows = report.rows.iter().flat_map(|row| &row.figures.estimated).filter(|(name, _)| has_column(name));
    for (name, Estimate { how, coverage }) in report.total.estimated.iter().chain(of_rows) {
        let (names, least) = kinds.entry(*how).or_insert((IndexSet::new(), 1.0));
        names.insert(name);
        *least = least.min(coverage.unwrap_or(1.0));
    }
    kinds.sort_keys();
    let sentence = |(how, (names, coverage)): (EstimateKind, (IndexSet<&str>, f64))| {
        let percent = percent_down(coverage, 1.0);
        let how = match how {
            EstimateKind::Sampled => "sampled".into(),
            EstimateKind::Scaled => format!("scaled up from {percent:.0}% of the time or more"),
            EstimateKind::Split => format!("from events counted at different times, each for {percent:.0}% or more"),
            EstimateKind::Partial => format!("may be too low, since {}", shortfall(report, &names)),
            EstimateKind::Approximate => {
                let error = human::value(report.host.rss_error_bytes.map(Value::Count), &Unit::Bytes);
                format!("no larger than the error in the kernel's count, which is up to {error} here")
            }
        };
        format!("~ {}: {how}.", list(&names))
    };
    kinds.into_iter().map(sentence).collect()
}

/// Why the metrics of these names may be too low.
fn shortfall(report: &Report, names: &IndexSet<&str>) -> &'static str {
    let mut inputs = report.metrics.iter().filter(|metric| names.contains(&*metric.name)).flat_map(|it| it.inputs());
    let has_probes = inputs.any(|input| matches!(input.kind, InputKind::Custom) || input.needs() == Need::Gc);
    match (report.has_lost_work, report.has_untimed_waits, has_probes) {
        (true, ..) => "some work was lost",
        (_, true, true) => "some waits could not be timed, or the probes did not see everything",
        (_, true, false) => "some waits could not be timed",
        (_, false, _) => "the probes did not see everything",
    }
}

fn list(names: &IndexSet<&str>) -> String {
    names.iter().copied().collect::<Vec<_>>().join(", ")
}

/// A share as a percentage, rounded down to a multiple of `step`, so that "or more" holds and a part is never 100%.
fn percent_down(share: f64, step: f64) -> f64 {
    // 100 times 0.29 is a little under 29.
    (100.0 * share / step + 1e-9).floor() * step
}

#[cfg(test)]
mod tests {
    use super::percent_down;

    #[test]
    fn a_coverage_is_never_rounded_up() {
        assert_eq!([0.29, 0.678, 0.9999, 1.0].map(|share| percent_down(share, 1.0)), [29.0, 67.0, 99.0, 100.0]);
        assert_eq!(format!("{:.1}", percent_down(0.9999, 0.1)), "99.9");
    }
}
