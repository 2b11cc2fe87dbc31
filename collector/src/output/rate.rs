//! Draws a rate analysis as text: its guarantees, histogram, time line, verdict and evidence.

use anstyle::Style;

use super::grid::{ACCENT, BOLD, Column, DIM, WARNING, grid, paragraph, styled};
use super::histogram::bar_column;
use super::human;
use crate::model::{Unit, Value, local_timestamp};
use crate::report::rate::{Activity, Evidence, Guarantee, MissedStretch, Rate, Verdict, WindowSummary};

const LINE_WIDTH: usize = 80;
const LINE_HEIGHT: usize = 3;
const MOST_MISSES: usize = 5;

pub fn draw(rate: &Rate) -> String {
    let windows = format!("{} windows of {}", human::exact(rate.samples), human::duration(rate.window_ns as f64));
    let mut text = format!("\n{}", paragraph(BOLD, &format!("Rate of {}: {windows}", rate.metric)));
    if rate.samples > 0 {
        text += &[guarantees(rate), histogram(rate), line(rate)].join("\n");
    }
    text.extend(misses(rate, MOST_MISSES).map(|misses| miss_table(&misses)));
    text.extend(rate.notes.iter().map(|note| paragraph(WARNING, note)));
    text.extend(verdict(rate).map(|verdict| format!("\n{}", paragraph(BOLD, &verdict))));
    text.extend(rate.evidence.as_ref().map(|found| evidence(rate, found)));
    text
}

/// The verdict and the cause in one line, if there is a target.
pub fn verdict(rate: &Rate) -> Option<String> {
    let target = rate.target?;
    let Some(verdict) = rate.verdict else { return Some("No verdict: some windows were not measured.".into()) };
    let (Some(value), false) = (rate.guarantee.value, verdict == Verdict::TooShort) else {
        return Some(format!(
            "too_short: a verdict takes {} whole windows. Measure for longer, or use a shorter --rate-window.",
            Verdict::FEWEST_SAMPLES
        ));
    };
    let missed = rate.evidence.as_ref().map(|found| {
        format!("{} of {} windows missed. ", human::exact(found.missed.windows), human::exact(rate.samples))
    });
    Some(format!(
        "{}: {}{} of windows held {}, which is {}% of the target of {}.{}",
        crate::text::word(&verdict),
        missed.unwrap_or_default(),
        format_args!("{}%", rate.guarantee.percent),
        per_second(rate, value),
        (100.0 * value / target).floor(),
        per_second(rate, target),
        rate.cause.map(|cause| format!(" Cause: {}.", crate::text::word(&cause))).unwrap_or_default()
    ))
}

pub fn per_second(rate: &Rate, value: f64) -> String {
    let amount = match rate.unit {
        Unit::Count if (100.0..1e7).contains(&value) => human::exact(value as u64),
        _ => human::value(Some(Value::Real(value)), &rate.unit),
    };
    amount + "/s"
}

/// When the target was missed, in words.
pub struct MissList {
    /// The cells of each stretch, under [`Self::HEADINGS`].
    pub rows: Vec<[String; 4]>,
    /// A sentence about the windows that are in no row.
    pub rest: Option<String>,
}

impl MissList {
    pub const HEADINGS: [&str; 4] = ["MISSED FROM", "TO", "WINDOWS", "RATE"];
}

/// The `most` stretches that fell shortest of the target. None if no window missed.
pub fn misses(rate: &Rate, most: usize) -> Option<MissList> {
    let (worst, others) = rate.missed.as_ref()?.worst(most, rate.target?);
    let row = |stretch: &MissedStretch| {
        [
            local_timestamp(stretch.start),
            local_timestamp(stretch.end),
            human::exact(stretch.windows),
            per_second(rate, stretch.rate()),
        ]
    };
    let rest =
        (others > 0).then(|| format!("Other windows that missed, in milder stretches: {}.", human::exact(others)));
    (!worst.is_empty()).then(|| MissList { rows: worst.iter().map(row).collect(), rest })
}

fn miss_table(MissList { rows, rest }: &MissList) -> String {
    let column = |(index, heading): (usize, &str)| {
        let cells = rows.iter().map(|row| row[index].clone());
        if index < 2 { Column::text(heading, cells, 30) } else { Column::numbers(heading, cells) }
    };
    let columns = Vec::from_iter(MissList::HEADINGS.into_iter().enumerate().map(column));
    format!("\n{}{}", grid(&[], &columns), rest.as_ref().map(|rest| paragraph(DIM, rest)).unwrap_or_default())
}

fn guarantees(rate: &Rate) -> String {
    let show = |value: Option<f64>| value.map_or(human::NONE.into(), |value| per_second(rate, value));
    let mut levels = vec![(99.0, rate.p1), (90.0, rate.p10), (50.0, rate.p50)];
    levels.push((rate.guarantee.percent, rate.guarantee.value));
    levels.sort_by(|a, b| b.0.total_cmp(&a.0));
    levels.dedup_by_key(|(percent, _)| *percent);
    let remark = |percent: f64| {
        let is_minimum = percent < 100.0 && Guarantee::spared_windows(percent, rate.samples) == 0;
        if is_minimum { "too few windows to differ from the minimum" } else { "" }
    };
    let columns = [
        Column::text("", levels.iter().map(|_| "at least"), 8),
        Column::numbers("", levels.iter().map(|(_, value)| show(*value))).styled(BOLD),
        Column::text("", levels.iter().map(|(percent, _)| format!("in {percent}% of windows")), 30),
        Column::text("", levels.iter().map(|(percent, _)| remark(*percent)), 50).styled(DIM),
    ];
    let summary = format!("mean {}, min {}, max {}", show(rate.mean), show(rate.min), show(rate.max));
    paragraph(Style::new(), &summary) + &grid(&[], &columns)
}

fn histogram(rate: &Rate) -> String {
    let bins = || rate.bins.iter();
    let columns = [
        Column::numbers("", bins().map(|bin| per_second(rate, bin.lo))),
        Column::text("", bins().map(|_| ".."), 2),
        Column::numbers("", bins().map(|bin| per_second(rate, bin.hi))),
        Column::numbers("", bins().map(|bin| human::exact(bin.windows))),
        bar_column(bins().map(|bin| bin.windows)),
    ];
    grid(&[], &columns)
}

/// Each column shows the slowest of its windows, so that no stall is averaged away.
fn line(rate: &Rate) -> String {
    let (Some(first), Some(last)) = (rate.series.first(), rate.series.last()) else { return String::new() };
    let points = rate.series.len();
    let width = if points > LINE_WIDTH { LINE_WIDTH } else { points * (LINE_WIDTH / points).min(4) };
    let slowest = |column: usize| {
        let (from, to) = (column * points / width, (column + 1) * points / width);
        rate.series[from..to.max(from + 1)].iter().map(|point| point.min).fold(f64::INFINITY, f64::min)
    };
    let rates: Vec<_> = (0..width).map(slowest).collect();
    let top = rates.iter().copied().chain(rate.target).fold(0.0, f64::max);
    let labels = [per_second(rate, top), "0".into()];
    let margin = labels[0].chars().count();
    let row = |label: &str, style, cells: &str| {
        format!("{} {}\n", styled(DIM, &format!("{label:>margin$}")), styled(style, cells.trim_end()))
    };
    let mut text = String::new();
    for level in (0..LINE_HEIGHT).rev() {
        let cell = |rate: &f64| {
            let eighths = ((8 * LINE_HEIGHT) as f64 * rate / top).round() as usize;
            [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][eighths.saturating_sub(8 * level).min(8)]
        };
        let label = if level == LINE_HEIGHT - 1 {
            &labels[0]
        } else if level == 0 {
            &labels[1]
        } else {
            ""
        };
        text += &row(label, ACCENT, &format!("│{}", rates.iter().map(cell).collect::<String>()));
    }
    let missed = |value: &f64| rate.target.is_some_and(|target| Verdict::of(*value, target).is_miss());
    let axis: String = rates.iter().map(|value| if missed(value) { '×' } else { '─' }).collect();
    let legend = if rates.iter().any(missed) { " × missed" } else { "" };
    let [from, to] =
        [first.start_ns, last.start_ns.saturating_add(last.duration_ns)].map(|ns| format!("{:.1} s", ns as f64 / 1e9));
    let times = format!(" {from} {to:>0$}", width.saturating_sub(from.len() + 1));
    text + &row("", Style::new(), &format!("└{axis}{legend}")) + &row("", DIM, &times)
}

fn evidence(rate: &Rate, found: &Evidence) -> String {
    let sides = || std::iter::once(&found.missed).chain(&found.held);
    let names = ["missed"].into_iter().chain(found.held.as_ref().map(|_| "held")).chain(["lost time"]);
    let optional = |heading, figure: fn(&WindowSummary) -> Option<f64>, unit: Unit| {
        let cells = sides().map(|side| human::value(figure(side).map(Value::Real), &unit));
        sides().any(|side| figure(side).is_some()).then(|| Column::numbers(heading, cells))
    };
    let activities = Activity::ALL.into_iter().filter_map(|activity| {
        let shares = || sides().map(|side| side.time[activity]).chain([found.lost[activity]]);
        let cells = shares().map(|share| format!("{:.0}%", 100.0 * share));
        shares()
            .any(|share| share >= 0.005)
            .then(|| Column::numbers(&crate::text::word(&activity).to_uppercase(), cells))
    });
    let columns: Vec<_> = [
        Column::numbers("WINDOWS", sides().map(|side| human::exact(side.windows))),
        Column::numbers("RATE", sides().map(|side| per_second(rate, side.rate))),
    ]
    .into_iter()
    .chain(activities)
    .chain(optional("INSTRUCTIONS EACH", |side| side.instructions_per_count, Unit::Count))
    .chain(optional("IPC", |side| side.ipc, Unit::Ratio))
    .collect();
    paragraph(Style::new(), &found.summary) + "\n" + &grid(&[Column::text("", names, 9)], &columns)
}
