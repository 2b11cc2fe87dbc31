//! Sums a report and its time line up in a few sentences. Each states only what the figures show.

use maud::{Markup, html};

use super::distributions::{TOP_DOWN, slots};
use super::timeline::TimeStep;
use super::{delays, percent};
use crate::model::Value;
use crate::output::caveats::caveats;
use crate::output::human::{self, printable};
use crate::output::table::{Extras, delay_time, full_name};
use crate::report::rate::Verdict;
use crate::report::{DelayRow, Figures, Label, Relation, Report, Row};

/// A share of the time that is worth a warning.
const NOTABLE: f64 = 0.1;
/// How many times the mean a peak must be.
const PEAK: f64 = 2.0;

/// Findings are listed in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
enum Tone {
    Bad,
    Warning,
    Good,
    Fact,
}

/// Its tone, a headline, and what there is to add.
type Finding = (Tone, String, String);

pub fn draw(report: &Report, extras: &Extras, history: &[TimeStep]) -> Markup {
    let findings = [exit, rate, waiting, culprit, throttling, collections, top_down, cpu].map(|find| find(report));
    let mut findings: Vec<_> = findings.into_iter().chain([peak(report, history)]).flatten().collect();
    findings.sort_by_key(|(tone, ..)| *tone);
    let notes = report.notes.iter().chain(report.rate.iter().flat_map(|rate| &rate.notes));
    html! {
        ul.findings {
            @for (tone, headline, more) in findings {
                li class=(crate::text::word(&tone)) { b { (printable(&headline)) } " " (printable(&more)) }
            }
            @for note in notes { li.warning { (printable(note)) } }
            @for caveat in caveats(report, extras, |_| true) { li.caveat { (printable(&caveat)) } }
        }
    }
}

fn amount(figures: &Figures, metric: &str) -> Option<f64> {
    figures.get(metric).map(Value::as_f64).filter(|amount| *amount > 0.0)
}

/// Names a row that has a large part of a metric's total. It does not claim to be the largest, since a larger row may
/// have been folded into `(other)`.
fn large_part(report: &Report, metric: &str) -> String {
    let rows = report.rows.iter().filter(|row| row.label.kind != Label::default().kind && report.rows.len() > 1);
    let largest = rows.filter_map(|row| Some((amount(&row.figures, metric)?, row))).max_by(|a, b| a.0.total_cmp(&b.0));
    let sentence = |((part, row), total): ((f64, &Row), f64)| {
        format!(" {} accounts for {} of it.", full_name(&row.label), percent(part / total))
    };
    largest.zip(amount(&report.total, metric)).map(sentence).unwrap_or_default()
}

fn exit(report: &Report) -> Option<Finding> {
    let status = report.exit_status.filter(|status| *status != 0)?;
    Some((Tone::Bad, format!("The command ended with exit status {status}."), String::new()))
}

fn rate(report: &Report) -> Option<Finding> {
    let rate = report.rate.as_ref()?;
    let (tone, outcome) = match rate.verdict {
        Some(Verdict::Met) => (Tone::Good, "met its target"),
        Some(Verdict::Bottleneck | Verdict::Severe) => (Tone::Bad, "missed its target"),
        Some(Verdict::TooShort) | None => (Tone::Warning, "could not be judged"),
    };
    let verdict = crate::output::rate::verdict(rate)?;
    let evidence = rate.evidence.as_ref().map_or("", |found| &found.summary);
    Some((tone, format!("The rate of {} {outcome}.", rate.metric), format!("{verdict} {evidence}")))
}

fn cpu(report: &Report) -> Option<Finding> {
    let Some(cpu_ns) = amount(&report.total, "cpu_ns") else {
        return Some((Tone::Fact, "No time on a CPU was counted.".into(), String::new()));
    };
    let cpus = if report.scope.cpus.is_empty() { report.host.cpus as usize } else { report.scope.cpus.len() };
    let used = human::count(cpu_ns / report.duration_ns.max(1) as f64);
    let more = format!("That is {} of CPU time.{}", human::duration(cpu_ns), large_part(report, "cpu_ns"));
    Some((Tone::Fact, format!("Tasks used {used} of {cpus} CPUs on average."), more))
}

fn waiting(report: &Report) -> Option<Finding> {
    let wait_ns = amount(&report.total, "wait_ns")?;
    let share = wait_ns / (wait_ns + amount(&report.total, "cpu_ns").unwrap_or(0.0));
    let headline = format!("Tasks spent {} of their runnable time waiting for a CPU.", percent(share));
    let hint = if share >= NOTABLE && report.delays.is_none() { " Collect with --delays to see for whom." } else { "" };
    let more = format!("That is {} in all.{}{hint}", human::duration(wait_ns), large_part(report, "wait_ns"));
    Some((if share >= NOTABLE { Tone::Warning } else { Tone::Fact }, headline, more))
}

/// The victim and culprit with the longest wait.
fn culprit(report: &Report) -> Option<Finding> {
    let all = report.delays.as_ref()?;
    let is_other = |row: &&DelayRow| row.relation != Relation::SameProcess && row.victim != row.culprit;
    let blamed = all.iter().filter(is_other).filter_map(|row| Some((row, delays::relation(row.relation)?)));
    let (worst, relation) = blamed.max_by_key(|(row, _)| row.wait_ns)?;
    let (wait_ns, waited_ns) = (worst.wait_ns as f64, delays::sum(all.iter().filter(|row| row.victim == worst.victim)));
    let [victim, culprit] = [&worst.victim, &worst.culprit].map(full_name);
    Some((
        if wait_ns >= NOTABLE * report.duration_ns as f64 { Tone::Warning } else { Tone::Fact },
        format!("{victim} waited {} for {culprit}.", delay_time(worst, wait_ns)),
        format!("That is {} of its waiting, for {relation}.", percent(wait_ns / waited_ns)),
    ))
}

fn throttling(report: &Report) -> Option<Finding> {
    let headline =
        format!("CPU limits held cgroups back for {}.", human::duration(amount(&report.total, "throttled_ns")?));
    let more = format!("That is summed over CPUs, and counts as waiting.{}", large_part(report, "throttled_ns"));
    Some((Tone::Warning, headline, more))
}

fn collections(report: &Report) -> Option<Finding> {
    let (gc_ns, count) = (amount(&report.total, "gc_ns")?, amount(&report.total, "gc_count")?);
    let mark = if report.is_estimated("gc_ns") { "~" } else { "" };
    let tone = if gc_ns >= NOTABLE * report.duration_ns as f64 { Tone::Warning } else { Tone::Fact };
    let headline =
        format!("Garbage collection took {mark}{}, in {mark}{} pauses.", human::duration(gc_ns), human::count(count));
    Some((tone, headline, large_part(report, "gc_ns")))
}

fn top_down(report: &Report) -> Option<Finding> {
    let shares = slots(&report.total)?;
    let (lost, (metric, name)) = shares.iter().zip(TOP_DOWN).skip(1).max_by(|a, b| a.0.total_cmp(b.0))?;
    let show = |metric, share| format!("{}{}", if report.is_estimated(metric) { "~" } else { "" }, percent(share));
    let headline = format!("{} of the pipeline's slots did useful work.", show("retiring", shares[0]));
    Some((Tone::Fact, headline, format!("The largest loss is {name}, at {}.", show(metric, *lost))))
}

fn peak(report: &Report, history: &[TimeStep]) -> Option<Finding> {
    let mean = amount(&report.total, "wait_ns")? / report.duration_ns.max(1) as f64;
    let waiting = history.iter().filter_map(|at| Some((amount(&at.figures, "wait_ns")? / at.duration_ns(), at)));
    let (tasks, at) =
        waiting.max_by(|a, b| a.0.total_cmp(&b.0)).filter(|(tasks, _)| *tasks >= (PEAK * mean).max(0.5))?;
    let [start, length] = [at.span_ns[0] as f64, at.duration_ns()].map(human::duration);
    Some((
        Tone::Fact,
        if at.span_ns[0] == 0 { "Waiting peaked at the start.".into() } else { format!("Waiting peaked {start} in.") },
        format!(
            "For {length}, a mean of {} tasks waited, against {} overall.",
            human::count(tasks),
            human::count(mean)
        ),
    ))
}
