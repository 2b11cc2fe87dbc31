//! Draws charts of the totals over time.

use maud::Markup;

use super::chart::{Chart, steps, value_axis};
use super::clock::{Piece, clock_axis};
use super::timeline::{TimeStep, busiest};
use super::{card, cards};
use crate::formula::Metric;
use crate::model::{By, Value, local_timestamp};
use crate::output::grid::shorten;
use crate::output::human;
use crate::output::table::Extras;
use crate::report::Report;

/// Names that have a colour of their own.
const COLOURS: usize = 6;
const METRICS: [&str; 5] = ["switches", "wait_ns.p99", "instructions", "ipc", "throttled_ns"];

/// None if there is only one point.
pub fn draw(report: &Report, extras: &Extras, history: &[TimeStep]) -> Option<Markup> {
    history.get(1)?;
    let loads = busiest(history.iter().flat_map(|step| step.loads).map(|(name, load)| (name.as_str(), *load)));
    let names: Vec<_> = loads.iter().take(COLOURS).map(|(name, _)| name.as_str()).collect();
    let split = match report.by {
        By::Thread | By::ThreadName => "by thread name".into(),
        By::Process | By::Name => "by process name".to_owned(),
        By::Cpu => "by CPU".into(),
        By::Cgroup => "by cgroup".into(),
    };
    let cpu = stack(history, &names, ("cpu_ns", 0), |cpus| format!("{:.1}%", 100.0 * cpus));
    let wait = stack(history, &names, ("wait_ns", 1), human::count);
    let stacks = [
        card("On a CPU", &format!("100% is one CPU, {split}"), cpu.draw("CPU use over time")),
        card("Waiting for a CPU", &format!("Mean number of tasks, {split}"), wait.draw("Waiting over time")),
    ];
    let chosen: indexmap::IndexSet<_> = METRICS.into_iter().chain(extras.metrics.iter().map(String::as_str)).collect();
    let metrics = chosen.into_iter().filter_map(|name| report.metrics.iter().find(|metric| metric.name == name));
    cards(stacks.into_iter().chain(metrics.filter_map(|metric| line(history, metric))))
}

/// A chart with time along the bottom, and a tooltip for each step.
pub fn over_time(history: &[TimeStep], tip: impl Fn(usize) -> Vec<String>) -> Chart {
    let tip = |(index, step): (usize, &TimeStep)| {
        let when = format!("{} for {}", local_timestamp(step.start), human::duration(step.duration_ns()));
        (span(history, step), [vec![when], tip(index)].concat())
    };
    let pieces = Vec::from_iter(history.iter().map(|step| Piece { span_ns: step.span_ns, start: step.start }));
    Chart { x: clock_axis(&pieces), tips: history.iter().enumerate().map(tip).collect(), ..Chart::default() }
}

fn length_ns(history: &[TimeStep]) -> u64 {
    history.last().map_or(0, |last| last.span_ns[1]).max(1)
}

/// Where a step lies on the time axis.
pub fn span(history: &[TimeStep], step: &TimeStep) -> [f64; 2] {
    step.span_ns.map(|ns| ns as f64 / length_ns(history) as f64)
}

/// A stacked chart of a metric over wall time, split by name. `index` selects CPU time or wait time from the loads.
fn stack(history: &[TimeStep], names: &[&str], (metric, index): (&str, usize), show: fn(f64) -> String) -> Chart {
    let parts = |step: &TimeStep| {
        let of = |name: &&str| step.loads.iter().find(|load| load.0 == *name).map_or(0.0, |load| load.1[index] as f64);
        let mut parts: Vec<_> = names.iter().map(of).collect();
        let total = step.figures.get(metric).map_or(0.0, Value::as_f64);
        parts.push((total - parts.iter().sum::<f64>()).max(0.0));
        parts.into_iter().map(|ns| ns / step.duration_ns()).collect::<Vec<_>>()
    };
    let parts: Vec<_> = history.iter().map(parts).collect();
    let (top, y) = value_axis(parts.iter().map(|parts| parts.iter().sum()).fold(0.0, f64::max), show);
    let keys = names.iter().enumerate().map(|(colour, name)| (format!("c{colour}"), shorten(name, 48)));
    let has_rest = parts.iter().any(|parts| parts[names.len()] > 0.0);
    let legend: Vec<_> = keys.chain(has_rest.then(|| ("rest".into(), "others".into()))).collect();
    // Each layer reaches down to zero, behind those below it.
    let layer = |(layer, (class, _)): (usize, &(String, String))| {
        let level = |parts: &[f64]| Some(parts[..=layer].iter().sum::<f64>() / top);
        (class.clone(), steps(history.iter().zip(&parts).map(|(at, parts)| (span(history, at), level(parts))), true))
    };
    let tip = |at: usize| {
        let shown = legend.iter().zip(&parts[at]).filter(|(_, part)| **part > 0.0);
        let lines = shown.map(|((_, name), part)| format!("{name}: {}", show(*part)));
        [format!("all: {}", show(parts[at].iter().sum()))].into_iter().chain(lines).collect()
    };
    let chart = over_time(history, tip);
    Chart { y, paths: legend.iter().enumerate().rev().map(layer).collect(), legend, ..chart }
}

/// A count is shown per second. None if the metric never has a value but zero.
fn line(history: &[TimeStep], metric: &Metric) -> Option<Markup> {
    let is_rate = metric.is_counter();
    let value = |step: &TimeStep| {
        Some(step.figures.get(&metric.name)?.as_f64() * if is_rate { 1e9 / step.duration_ns() } else { 1.0 })
    };
    let values: Vec<_> = history.iter().map(value).collect();
    let (least, peak) =
        values.iter().flatten().fold((0.0, 0.0), |(least, peak), value| (value.min(least), value.max(peak)));
    if least == peak {
        return None;
    }
    let show = |value: f64| human::value(Some(Value::Real(value)), &metric.unit);
    // A user's formula can go below zero.
    let (range, y) = value_axis(peak - least, |height| show(least + height));
    let y = y.into_iter().map(|(place, label)| (place, if place == 0.0 && least < 0.0 { show(least) } else { label }));
    let level = |(step, value): (_, &Option<f64>)| (span(history, step), value.map(|value| (value - least) / range));
    let path = |is_area| steps(history.iter().zip(&values).map(level), is_area);
    let is_estimated = |step: &TimeStep| step.figures.estimated.contains_key(metric.name.as_str());
    let mark = |is_estimated| if is_estimated { "~" } else { "" };
    let tip = |at: usize| {
        let shown =
            |value| format!("{}{}{}", mark(is_estimated(&history[at])), show(value), if is_rate { "/s" } else { "" });
        vec![values[at].map_or("no value".into(), shown)]
    };
    let paths = vec![("wash".into(), path(true)), ("line".into(), path(false))];
    let chart = Chart { y: y.collect(), paths, ..over_time(history, tip) };
    let title = format!(
        "{}{}{}",
        mark(history.iter().any(is_estimated)),
        metric.name,
        if is_rate { " per second" } else { "" }
    );
    Some(card(&title, &metric.help, chart.draw(&format!("{title} over time"))))
}
