//! Draws one of a report's histograms as text: bars for the total, and percentiles for each row.

use slicestat_common::bins::{Exponential, Linear, Scheme};

use super::grid::{ACCENT, BOLD, Column, grid, paragraph};
use super::human;
use super::table::{labels, metric_column};
use crate::model::{Bins, HistogramKind, Value};
use crate::report::{Bin, Distribution, Report};

const BAR_WIDTH: usize = 44;
/// With more exponential bins than this, each bar is a whole octave.
const MOST_BARS: u8 = 24;
pub const STATISTICS: [&str; 6] = ["mean", "p50", "p90", "p99", "p99.9", "max"];

pub fn draw(report: &Report, kind: HistogramKind) -> String {
    let Some(total) = report.total.histograms.get(kind.name()) else { return String::new() };
    let percentiles = |of: &Distribution| statistics(of, kind);
    let summary: Vec<_> =
        STATISTICS.iter().zip(percentiles(total)).map(|(name, value)| format!("{name} {value}")).collect();
    let mut text = format!("\n{}", paragraph(BOLD, &format!("{}: {} samples", kind.name(), human::exact(total.count))));
    if total.count == 0 {
        return text;
    }
    text += &paragraph(anstyle::Style::new(), &summary.join(", "));
    text += &bars(
        total,
        |edge| if total.scheme == Bins::Exponential { sample(Some(edge), kind) } else { human::exact(edge) },
    );

    let rows = || report.rows.iter().map(|row| row.figures.histograms.get(kind.name()));
    let mut columns = vec![Column::numbers(
        "SAMPLES",
        rows().map(|of| of.map_or(human::NONE.into(), |of| human::count(of.count as f64))),
    )];
    for (index, name) in STATISTICS.iter().enumerate().filter(|(_, name)| **name != "p99.9") {
        columns.push(Column::numbers(
            &name.to_uppercase(),
            rows().map(|of| of.map_or(human::NONE.into(), |of| percentiles(of)[index].clone())),
        ));
    }
    if kind == HistogramKind::SliceInstructions {
        columns.extend(
            [("cspki", "CSPKI"), ("voluntary_share", "VOLUNTARY")]
                .iter()
                .filter_map(|(name, heading)| metric_column(report, name, heading)),
        );
    }
    text + "\n" + &grid(&labels(report), &columns)
}

/// A value on the histogram's axis.
pub fn sample(value: Option<u64>, kind: HistogramKind) -> String {
    human::value(value.map(Value::Count), &kind.unit())
}

/// The values of [`STATISTICS`], marked as estimates if samples are missing.
pub fn statistics(of: &Distribution, kind: HistogramKind) -> [String; 6] {
    let show = |value: Option<u64>| {
        format!("{}{}", if value.and(of.coverage).is_some() { "~" } else { "" }, sample(value, kind))
    };
    let is_bound = !of.max_exact && of.max.is_some() && of.coverage.is_none();
    let max = if is_bound { format!("≤{}", show(of.max)) } else { show(of.max) };
    [show(of.sum.checked_div(of.count)), show(of.p50), show(of.p90), show(of.p99), show(of.p999), max]
}

fn bars(total: &Distribution, edge: impl Fn(u64) -> String) -> String {
    let bins = if total.scheme == Bins::Exponential {
        without_gaps(&total.bins, |span| if span < MOST_BARS { 1 } else { 4 })
    } else {
        total.bins.clone()
    };
    let columns = [
        Column::numbers("", bins.iter().map(|bin| edge(bin.lo))),
        Column::text("", bins.iter().map(|_| ".."), 2),
        Column::numbers("", bins.iter().map(|bin| bin.hi.map_or("overflow".into(), &edge))),
        Column::numbers("", bins.iter().map(|bin| human::exact(bin.count))),
        Column::numbers("", bins.iter().map(|bin| format!("{:.1}%", 100.0 * bin.count as f64 / total.count as f64))),
        bar_column(bins.iter().map(|bin| bin.count)),
    ];
    grid(&[], &columns)
}

pub fn bar_column(counts: impl Iterator<Item = u64> + Clone) -> Column {
    let tallest = counts.clone().max().unwrap_or(1);
    let bar = |count: u64| {
        let eighths = ((8 * BAR_WIDTH) as f64 * count as f64 / tallest as f64).ceil() as usize;
        "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
    };
    Column::text("", counts.map(bar), BAR_WIDTH).styled(ACCENT)
}

/// Merges bins into bars of equal width on the scheme's axis. There are at most `most` bars, or eight if that is more.
/// With exponential bins, zeros get the first bar.
pub fn even_bars(of: &Distribution, most: usize) -> Vec<Bin> {
    let step = |span: u8| usize::from(span).div_ceil(most.max(8) - 3).next_power_of_two();
    let (Some(first), Some(last)) = (of.bins.first(), of.bins.last()) else { return Vec::new() };
    if of.scheme == Bins::Exponential {
        return without_gaps(&of.bins, step);
    }
    let scheme = Linear { width: last.lo.checked_div(last.index.into()).or(last.hi).unwrap_or(1) };
    let step = step(last.index - first.index);
    let bar = |start: usize| Bin {
        index: start as u8,
        lo: scheme.lower_edge(start),
        hi: scheme.upper_edge(start + step - 1),
        count: of
            .bins
            .iter()
            .filter(|bin| (start..start + step).contains(&bin.index.into()))
            .map(|bin| bin.count)
            .fold(0, u64::saturating_add),
    };
    (first.index.into()..=last.index.into()).step_by(step).map(bar).collect()
}

/// Every exponential bin from the first to the last, so that the bars keep their shape. `step` says how many bins
/// make a bar, given their span.
fn without_gaps(bins: &[Bin], step: impl Fn(u8) -> usize) -> Vec<Bin> {
    let (zeros, rest) = bins.split_at(bins.iter().take_while(|bin| bin.index == 0).count());
    let (Some(first), Some(last)) = (rest.first(), rest.last()) else { return zeros.to_vec() };
    let step = step(last.index - first.index);
    // Bin 4n + 1 ends at a power of two.
    let end = |index: u8| (usize::from(index) - 1).next_multiple_of(step) + 1;
    let bar = |last: usize| Bin {
        index: last as u8,
        lo: Exponential.lower_edge((last + 1).saturating_sub(step)),
        hi: Exponential.upper_edge(last),
        count: rest.iter().filter(|bin| end(bin.index) == last).map(|bin| bin.count).fold(0, u64::saturating_add),
    };
    zeros.iter().copied().chain((end(first.index)..=end(last.index)).step_by(step).map(bar)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_counts_of_a_damaged_recording_do_not_overflow_a_bar() {
        let bin = |index: u8| {
            let lo = 10 * u64::from(index);
            Bin { index, lo, hi: Some(lo + 10), count: u64::MAX }
        };
        let of = Distribution {
            scheme: Bins::Linear { width: 10 },
            count: u64::MAX,
            sum: 0,
            max: None,
            max_exact: false,
            p50: None,
            p90: None,
            p99: None,
            p999: None,
            coverage: None,
            bins: [0, 1, 19].map(bin).into(),
        };
        assert_eq!(even_bars(&of, 8).iter().map(|bar| bar.count).collect::<Vec<_>>(), [u64::MAX, 0, 0, 0, u64::MAX]);
    }
}
