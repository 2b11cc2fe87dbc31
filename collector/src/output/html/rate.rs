//! Draws a rate analysis in HTML: the time line against the target, the histogram and the evidence.

use maud::{Markup, html};

use super::chart::{Chart, bars, rectangle, shares, steps, value_axis};
use super::clock::{Piece, clock_axis};
use super::{card, cards};
use crate::model::local_timestamp;
use crate::output::human;
use crate::output::rate::{MissList, misses, per_second};
use crate::report::rate::{Activity, Evidence, Point, Rate, RateBin, Verdict};

const MOST_MISSES: usize = 10;

pub fn draw(rate: &Rate) -> Markup {
    let title = format!("{} per second", rate.metric);
    let windows = format!("{} windows of {}", human::exact(rate.samples), human::duration(rate.window_ns as f64));
    if rate.samples == 0 {
        return card(&title, "No whole window was measured.", html! {});
    }
    let held = [("in 99%", rate.p1), ("in 90%", rate.p10), ("in 50%", rate.p50)];
    let figures = [("min", rate.min)].into_iter().chain(held).chain([("max", rate.max), ("mean", rate.mean)]);
    let spread = html! {
        (histogram(rate).draw("Windows by their rate"))
        dl.statistics {
            @for (name, value) in figures {
                @if let Some(value) = value { div { dt { (name) } dd { (per_second(rate, value)) } } }
            }
        }
    };
    let charts = [
        card(&title, &windows, history(rate).draw(&format!("{title} over time"))),
        card("Windows by their rate", "And the rate that was held in a share of them", spread),
    ];
    html! {
        @if let Some(charts) = cards(charts) { (charts) }
        @if let Some(found) = &rate.evidence { (evidence(found)) }
        @if let Some(misses) = misses(rate, MOST_MISSES) { (miss_table(&misses)) }
    }
}

fn miss_table(MissList { rows, rest }: &MissList) -> Markup {
    let table = html! {
        div.scroll { table #missed {
            thead { tr { @for (index, heading) in MissList::HEADINGS.iter().enumerate() {
                th.text[index < 2] scope="col" { (heading) }
            } } }
            tbody { @for [start, end, windows, rate] in rows {
                tr { th scope="row" { (start) } td.text { (end) } td { (windows) } td { (rate) } }
            } }
        } }
    };
    card("When the target was missed", rest.as_deref().unwrap_or_default(), table)
}

fn history(rate: &Rate) -> Chart {
    let length_ns = rate.series.last().map_or(1, |last| last.start_ns.saturating_add(last.duration_ns));
    let span =
        |point: &Point| [0, point.duration_ns].map(|ns| point.start_ns.saturating_add(ns) as f64 / length_ns as f64);
    let peak = rate.series.iter().map(|point| point.mean()).chain(rate.target).fold(0.0, f64::max);
    let (top, y) = value_axis(peak, |value| per_second(rate, value));
    let path = |level: fn(&Point) -> f64| {
        // Windows that were not measured leave gaps.
        let runs = rate.series.chunk_by(|a, b| a.start_ns.saturating_add(a.duration_ns) >= b.start_ns);
        runs.map(|run| steps(run.iter().map(|point| (span(point), Some(level(point) / top))), false))
            .collect::<String>()
    };
    let is_miss = |point: &&Point| rate.target.is_some_and(|target| Verdict::of(point.min, target).is_miss());
    let is_merged = (rate.series.len() as u64) < rate.samples;
    let layers = [
        (
            "miss",
            "missed",
            rate.series.iter().filter(is_miss).map(|point| rectangle(span(point), [0.0, 1.0])).collect(),
        ),
        ("target", "target", steps([([0.0, 1.0], rate.target.map(|target| target / top))].into_iter(), false)),
        ("line slowest", "slowest window", if is_merged { path(|point| point.min) } else { String::new() }),
        ("line", "rate", path(|point| point.mean())),
    ];
    let layers = || layers.iter().filter(|(.., path)| !path.is_empty());
    let tip = |point: &Point| {
        let when = format!("{} for {}", local_timestamp(point.start), human::duration(point.duration_ns as f64));
        let slowest = is_merged.then(|| format!("slowest window: {}", per_second(rate, point.min)));
        (span(point), [when, per_second(rate, point.mean())].into_iter().chain(slowest).collect())
    };
    let piece = |point: &Point| Piece {
        span_ns: [point.start_ns, point.start_ns.saturating_add(point.duration_ns)],
        start: point.start,
    };
    Chart {
        x: clock_axis(&Vec::from_iter(rate.series.iter().map(piece))),
        y,
        paths: layers().map(|(class, _, path)| (class.to_string(), path.clone())).collect(),
        tips: rate.series.iter().map(tip).collect(),
        legend: layers().rev().map(|(class, name, _)| (class.to_string(), name.to_string())).collect(),
    }
}

fn histogram(rate: &Rate) -> Chart {
    let bar = |bin: &RateBin| {
        let range = format!("{} to {}", per_second(rate, bin.lo), per_second(rate, bin.hi));
        (bin.windows as f64, vec![range, format!("{} windows", human::exact(bin.windows))])
    };
    let tick = |(index, bin): (usize, &RateBin)| (index as f64 / rate.bins.len() as f64, per_second(rate, bin.lo));
    let x = rate.bins.iter().enumerate().step_by(3).map(tick).collect();
    Chart { x, ..bars(rate.bins.iter().map(bar).collect(), "c0", human::count) }
}

fn evidence(found: &Evidence) -> Markup {
    let sides =
        [("missed windows", Some(&found.missed.time)), ("held windows", found.held.as_ref().map(|held| &held.time))];
    let sides = sides.into_iter().chain([("the lost time", Some(&found.lost))]);
    let sides: Vec<_> = sides.filter_map(|(name, time)| Some((name, time?))).collect();
    let colours = Activity::ALL.into_iter().zip(["c0", "c5", "c4", "c2", "c1", "c3", "rest", "blank", "c6"]);
    let shown: Vec<_> = colours.filter(|(activity, _)| sides.iter().any(|(_, time)| time[*activity] > 0.0)).collect();
    let parts: Vec<_> =
        shown.iter().map(|(activity, class)| (class.to_string(), crate::text::word(activity))).collect();
    let bars = sides
        .iter()
        .map(|(name, time)| (name.to_string(), shown.iter().map(|(activity, _)| time[*activity]).collect()));
    card("Where the thread's time went", "", shares(&parts, &bars.collect::<Vec<_>>()))
}
