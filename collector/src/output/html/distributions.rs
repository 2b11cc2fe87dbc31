//! Draws a report's distributions: heat maps over time, histograms and top-down bars.

use maud::{Markup, html};
use slicestat_common::bins::{Exponential, Scheme};

use super::chart::{Chart, Tick, bars, rectangle, round, shares};
use super::timeline::TimeStep;
use super::trends::{over_time, span};
use super::{card, cards, percent};
use crate::model::{Bins, HistogramKind, Unit, Value};
use crate::output::histogram::{STATISTICS, even_bars, sample, statistics};
use crate::output::human;
use crate::output::table::full_name;
use crate::report::{Bin, Distribution, Figures, Report};

const KINDS: [(HistogramKind, &str, &str); HistogramKind::COUNT] = [
    (HistogramKind::WaitNs, "Waits", "From becoming runnable to getting a CPU"),
    (HistogramKind::SliceNs, "Slices", "Time on a CPU between two switches"),
    (HistogramKind::SleepNs, "Sleeps", "From going to sleep to becoming runnable"),
    (HistogramKind::SliceInstructions, "Instructions per slice", "Instructions retired between two switches"),
    (HistogramKind::GcPauseNs, "Garbage collections", "The length of each pause"),
];

/// The shades of a heat map.
const SHADES: usize = 8;
/// The bins in one of its rows: half an octave.
const ROW_BINS: usize = 2;

/// The top-down shares, and what they are called. All but the last must be there.
pub const TOP_DOWN: [(&str, &str); 5] = [
    ("retiring", "retiring"),
    ("bad_speculation", "bad speculation"),
    ("frontend_bound", "front-end bound"),
    ("backend_bound", "back-end bound"),
    ("smt_contention", "SMT contention"),
];
const TOP_DOWN_ROWS: usize = 12;

/// The report's histograms that have samples, each with a title and a caption.
fn sampled(report: &Report) -> impl Iterator<Item = (HistogramKind, &Distribution, &'static str, String)> {
    KINDS.into_iter().filter_map(|(kind, title, meaning)| {
        let total = report.total.histograms.get(kind.name()).filter(|total| total.count > 0)?;
        let coverage = total.coverage.map(|share| format!(". ~ Only {} of the switches gave a sample", percent(share)));
        Some((kind, total, title, format!("{meaning}{}", coverage.unwrap_or_default())))
    })
}

pub fn heat_maps(report: &Report, history: &[TimeStep]) -> Option<Markup> {
    history.get(1)?;
    let times = sampled(report).filter(|(kind, ..)| kind.unit() == Unit::Nanoseconds);
    cards(times.map(|(kind, total, title, caption)| {
        card(title, &caption, heat_map(kind, total, history).draw(&format!("{title} over time")))
    }))
}

/// The x axis is time, the y axis a sample's value, and the shade is samples per second. Zeros get the bottom row.
fn heat_map(kind: HistogramKind, total: &Distribution, history: &[TimeStep]) -> Chart {
    let band = |bin: &Bin| usize::from(bin.index) / ROW_BINS;
    let above_zero = || total.bins.iter().filter(|bin| bin.index > 0).map(band);
    let (lowest, zeros) = (above_zero().next().unwrap_or(0), usize::from(total.bins[0].index == 0));
    let rows = above_zero().next_back().map_or(0, |highest| highest - lowest + 1) + zeros;
    let of = |step: &'_ TimeStep| step.figures.histograms.get(kind.name()).cloned();
    let rates = |step: &TimeStep| {
        let mut rates = vec![0.0; rows];
        for bin in of(step).iter().flat_map(|of| &of.bins) {
            let row = if bin.index == 0 { 0 } else { band(bin).saturating_sub(lowest) + zeros };
            rates[row.min(rows - 1)] += 1e9 * bin.count as f64 / step.duration_ns();
        }
        rates
    };
    let rates: Vec<_> = history.iter().map(rates).collect();
    let lit = || rates.iter().flatten().copied().filter(|rate| *rate > 0.0);
    let (least, most) = (lit().fold(f64::MAX, f64::min), lit().fold(0.0, f64::max));
    let mut paths: Vec<_> = (0..SHADES).map(|shade| (format!("heat h{shade}"), String::new())).collect();
    for (step, rates) in history.iter().zip(&rates) {
        for (row, rate) in rates.iter().enumerate().filter(|(_, rate)| **rate > 0.0) {
            let shade = (SHADES as f64 * (rate / least).ln() / (most / least).ln()) as usize;
            paths[shade.min(SHADES - 1)].1 +=
                &rectangle(span(history, step), [row, row + 1].map(|row| row as f64 / rows as f64));
        }
    }
    let tip = |at: usize| {
        let Some(of) = of(&history[at]) else { return Vec::new() };
        let lines = STATISTICS.iter().zip(statistics(&of, kind)).map(|(name, value)| format!("{name}: {value}"));
        [format!("{} samples", human::exact(of.count))].into_iter().chain(lines.filter(|_| of.count > 0)).collect()
    };
    let edges = [lowest, lowest + rows - zeros].map(|band| Exponential.lower_edge(band * ROW_BINS));
    let key = |shade: usize| {
        let label = match shade {
            0 => format!("{}/s", human::count(least)),
            _ if shade == SHADES - 1 => format!("{}/s", human::count(most)),
            _ => String::new(),
        };
        (format!("ramp h{shade}"), label)
    };
    let y = decades(kind, edges, zeros as f64 / rows as f64);
    Chart { y, paths, legend: (0..SHADES).map(key).collect(), ..over_time(history, tip) }
}

/// A logarithmic axis between two edges. Zeros take the first part of it.
fn decades(kind: HistogramKind, edges: [u64; 2], zeros: f64) -> Vec<Tick> {
    let [low, high] = edges.map(|edge| edge.max(1) as f64);
    let tick = |value: u64| {
        let place = zeros + (1.0 - zeros) * (value as f64 / low).ln() / (high / low).ln();
        (place, round(sample(Some(value), kind)))
    };
    let powers = (0..13).map(|power| 10u64.pow(power)).filter(|value| (low..=high).contains(&(*value as f64)));
    let mut ticks: Vec<_> = powers.map(tick).collect();
    if ticks.len() < 2 {
        ticks = edges.map(|edge| tick(edge.max(1))).into();
    }
    // Labels must not run into each other.
    let step = ticks.len().div_ceil(6);
    let ticks = ticks
        .into_iter()
        .step_by(step)
        .filter(|(place, _)| place.is_finite() && (zeros == 0.0 || *place > zeros / 2.0 + 0.1));
    (zeros > 0.0).then(|| (zeros / 2.0, "0".into())).into_iter().chain(ticks).collect()
}

pub fn histograms(report: &Report) -> Option<Markup> {
    cards(sampled(report).map(|(kind, total, title, caption)| {
        let figures = STATISTICS.into_iter().zip(statistics(total, kind));
        let content = html! {
            (histogram(kind, total).draw(title))
            dl.statistics {
                @for (name, value) in [("samples", human::count(total.count as f64))].into_iter().chain(figures) {
                    div { dt { (name) } dd { (value) } }
                }
            }
        };
        card(title, &caption, content)
    }))
}

fn histogram(kind: HistogramKind, total: &Distribution) -> Chart {
    let bins = even_bars(total, 80);
    let show = |edge| sample(Some(edge), kind);
    let bar = |bin: &Bin| {
        let range = match bin.hi {
            Some(0) => "0".into(),
            Some(hi) => format!("{} to {}", show(bin.lo), show(hi)),
            None => format!("above {}", show(bin.lo)),
        };
        let share = bin.count as f64 / total.count as f64;
        (share, vec![range, format!("{} samples, {}", human::exact(bin.count), percent(share))])
    };
    let x = if total.scheme == Bins::Exponential {
        let (zeros, last) = (usize::from(bins[0].index == 0), bins[bins.len() - 1]);
        let edges = [bins.get(zeros).map_or(0, |first| first.lo), Exponential.lower_edge(usize::from(last.index) + 1)];
        decades(kind, edges, zeros as f64 / bins.len() as f64)
    } else {
        let tick = |(index, bin): (usize, &Bin)| (index as f64 / bins.len() as f64, round(show(bin.lo)));
        bins.iter().enumerate().step_by(bins.len().div_ceil(5)).map(tick).collect()
    };
    let class = if kind == HistogramKind::WaitNs { "c1" } else { "c0" };
    Chart { x, ..bars(bins.iter().map(bar).collect(), class, |share| format!("{:.1}%", 100.0 * share)) }
}

/// The top-down shares of some work, in the order of [`TOP_DOWN`]. None unless they make a whole.
pub fn slots(figures: &Figures) -> Option<Vec<f64>> {
    let shares: Vec<_> = TOP_DOWN.iter().map_while(|(metric, _)| figures.get(metric).map(Value::as_f64)).collect();
    (shares.len() + 1 >= TOP_DOWN.len()).then_some(shares)
}

pub fn top_down(report: &Report) -> Option<Markup> {
    let bar = |name: String, figures: &Figures| {
        let is_estimated = TOP_DOWN.iter().any(|(metric, _)| figures.estimated.contains_key(*metric));
        Some((name + if is_estimated { " ~" } else { "" }, slots(figures)?))
    };
    let total = bar("total".into(), &report.total)?;
    let part = |(colour, (_, name)): (_, (_, &str))| (format!("c{colour}"), name.to_owned());
    let parts: Vec<_> = [2, 3, 4, 0, 5].into_iter().zip(TOP_DOWN).take(total.1.len()).map(part).collect();
    let rows = report.rows.iter().filter_map(|row| bar(full_name(&row.label), &row.figures)).take(TOP_DOWN_ROWS);
    let bars: Vec<_> = [total].into_iter().chain(rows).collect();
    Some(card("Pipeline slots", "What became of each chance to issue an operation", shares(&parts, &bars)))
}
