//! Draws charts as SVG. Positions are fractions of the plot, from its bottom left, so that a chart stretches to any
//! width and its text does not.

use std::fmt::Write;

use maud::{Markup, html};

use crate::output::human::printable;

/// A position on an axis, and its label.
pub type Tick = (f64, String);

/// The units of a path, along either side of the plot.
const SIDE: f64 = 1000.0;

#[derive(Default)]
pub struct Chart {
    pub x: Vec<Tick>,
    pub y: Vec<Tick>,
    /// Each with its classes, from the back to the front.
    pub paths: Vec<(String, String)>,
    /// Tooltips: a range of the x axis, and the lines to show when the pointer is in it.
    pub tips: Vec<([f64; 2], Vec<String>)>,
    /// Each with its class.
    pub legend: Vec<(String, String)>,
}

impl Chart {
    pub fn draw(&self, description: &str) -> Markup {
        html! {
            svg.chart role="img" aria-label=(printable(description)) {
                @for (place, label) in &self.y {
                    line.grid x1="0" x2="100%" y1=(share(1.0 - place)) y2=(share(1.0 - place)) {}
                    text.y x="-8" y=(share(1.0 - place)) { (label) }
                }
                @for (place, label) in &self.x { text.x x=(share(*place)) y="100%" dy="18" { (label) } }
                svg viewBox={ "0 0 " (SIDE) " " (SIDE) } preserveAspectRatio="none" {
                    @for (class, path) in &self.paths { path class=(class) d=(path) {} }
                }
                @for ([from, to], lines) in &self.tips {
                    rect.probe x=(share(*from)) width=(share(to - from)) height="100%" data-tip=(tip(lines)) {}
                }
            }
            (legend(&self.legend))
        }
    }
}

pub fn share(place: f64) -> String {
    format!("{:.2}%", 100.0 * place)
}

pub fn tip(lines: &[String]) -> String {
    lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n")
}

pub fn legend(keys: &[(String, String)]) -> Markup {
    html! {
        @if !keys.is_empty() { ul.legend { @for (class, name) in keys { li { i class=(class) {} (printable(name)) } } } }
    }
}

/// An axis from zero to a round number that is at least `peak`. Returns that number and the ticks.
pub fn value_axis(peak: f64, label: impl Fn(f64) -> String) -> (f64, Vec<Tick>) {
    let peak = if peak.is_normal() { peak } else { 1.0 };
    let decade = 10f64.powf((peak / 5.0).log10().floor());
    let step = [1.0, 2.0, 5.0].map(|digit| digit * decade).into_iter().find(|step| peak <= 5.0 * step);
    let step = step.unwrap_or(10.0 * decade);
    let steps = (peak / step).ceil().clamp(1.0, 6.0);
    let tick =
        |index| (f64::from(index) / steps, if index == 0 { "0".into() } else { round(label(f64::from(index) * step)) });
    (steps * step, (0..=steps as u8).map(tick).collect())
}

/// Drops trailing zeros: `2.50 ms` becomes `2.5 ms`.
pub fn round(label: String) -> String {
    let (number, unit) = label.split_at(label.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(label.len()));
    if number.contains('.') { number.trim_end_matches('0').trim_end_matches('.').to_owned() + unit } else { label }
}

fn x(place: f64) -> f64 {
    (place * SIDE * 10.0).round() / 10.0
}

fn y(place: f64) -> f64 {
    ((1.0 - place) * SIDE).round()
}

/// A step line over adjacent spans, or the area below it. A span without a level leaves a gap.
pub fn steps(levels: impl Iterator<Item = ([f64; 2], Option<f64>)>, is_area: bool) -> String {
    let (mut path, levels) = (String::new(), levels.collect::<Vec<_>>());
    for run in levels.split(|(_, level)| level.is_none()) {
        let Some(([from, _], Some(first))) = run.first() else { continue };
        let _ = write!(path, "M{} {}", x(*from), y(if is_area { 0.0 } else { *first }));
        for ([_, to], level) in run {
            let _ = write!(path, "V{}H{}", y(level.unwrap_or(0.0)), x(*to));
        }
        path.extend(is_area.then(|| format!("V{SIDE}Z")));
    }
    path
}

pub fn rectangle([left, right]: [f64; 2], [bottom, top]: [f64; 2]) -> String {
    format!("M{} {}H{}V{}H{0}Z", x(left), y(bottom), x(right), y(top))
}

/// Bars of equal width, each with its height and its tip.
pub fn bars(bars: Vec<(f64, Vec<String>)>, class: &str, label: impl Fn(f64) -> String) -> Chart {
    let (top, y) = value_axis(bars.iter().map(|bar| bar.0).fold(0.0, f64::max), label);
    let (width, mut path, mut tips) = (1.0 / bars.len() as f64, String::new(), Vec::new());
    for (index, (height, tip)) in bars.into_iter().enumerate() {
        let left = index as f64 * width;
        // A lone sample in the tail is what people look for, so every bar is tall enough to see.
        let bar = rectangle([left + 0.08 * width, left + 0.92 * width], [0.0, (height / top).max(0.008)]);
        path.extend((height > 0.0).then_some(bar));
        tips.push(([left, left + width], tip));
    }
    Chart { y, paths: vec![(class.into(), path)], tips, ..Chart::default() }
}

/// One stacked bar for each name. Each of the `parts` is a class and a name, and a bar has a share from 0
/// to 1 for each part.
pub fn shares(parts: &[(String, String)], bars: &[(String, Vec<f64>)]) -> Markup {
    html! {
        div.shares {
            @for (name, shares) in bars {
                span { (printable(name)) }
                svg role="img" aria-label=(printable(name)) {
                    @let whole = shares.iter().sum::<f64>().max(1.0);
                    @for (index, (&part, (class, what))) in shares.iter().zip(parts).enumerate() {
                        @let from = shares[..index].iter().sum::<f64>() / whole;
                        rect class=(class) x=(share(from)) width=(share(part.max(0.0) / whole)) height="100%"
                            data-tip=(tip(&[name.clone(), format!("{what}: {:.1}%", 100.0 * part)])) {}
                        @if part >= 0.12 { text x=(share(from + part / whole / 2.0)) y="50%" { (super::percent(part)) } }
                    }
                }
            }
        }
        (legend(parts))
    }
}
