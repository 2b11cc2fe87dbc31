//! Renders a diff as a table, for a terminal or in Markdown.

use indexmap::IndexMap;

use super::grid::{BOLD, Column, DIM, WARNING};
use super::{Markup, human};
use crate::analysis::diff::{
    Basis, Blocking, Change, Diff, FEWEST_SAMPLES, Gate, GateOutcome, LEAST_CHANGE, Summary, TimePart, TimeSplit,
};
use crate::model::{Value, local_timestamp, reason_phrase};

/// A time that moved by more than this share, though not significantly, is called too noisy and not unchanged.
const EVIDENT_SHARE: f64 = 0.1;

pub fn render(diff: &Diff, markup: Markup) -> String {
    let side = |name, summary| markup.paragraph(DIM, &format!("{name} {}", source(summary, diff.basis)));
    markup.join([
        markup.paragraph(BOLD, &headline(diff)) + &side("Before:", &diff.before) + &side("After: ", &diff.after),
        diff.time.as_ref().map(|time| parts(time, diff.basis, markup)).unwrap_or_default(),
        changes(&diff.metrics, markup),
        footnotes(diff, markup),
        diff.gates.iter().map(|gate| markup.paragraph(BOLD, &verdict(gate))).collect(),
    ])
}

fn source(Summary { path, stretch, command, samples, .. }: &Summary, basis: Basis) -> String {
    let path = path.as_ref().map(|path| format!("{path}, ")).unwrap_or_default();
    let what = if basis == Basis::Runs { "run" } else { "interval" };
    let command = command.as_ref().map(|words| format!(" of {}", words.join(" "))).unwrap_or_default();
    let when = stretch.as_ref().map(|it| format!(" from {} to {}", local_timestamp(it.start), local_timestamp(it.end)));
    format!("{path}{samples} {what}{}{command}{}", if *samples == 1 { "" } else { "s" }, when.unwrap_or_default())
}

pub fn verdict(Gate { limit, outcome, inconclusive, reason }: &Gate) -> String {
    let outcome = match outcome {
        _ if *inconclusive => "is inconclusive",
        GateOutcome::Passed => "passed",
        GateOutcome::Unjudged => "cannot be judged",
        GateOutcome::Failed => "FAILED",
    };
    format!("{}={}% {outcome}: {reason}.", limit.metric, limit.limit_percent)
}

/// Whether the time changed, and then why, or what else did.
fn headline(diff: &Diff) -> String {
    let is_of_runs = diff.basis == Basis::Runs;
    let span = |time: &TimeSplit| {
        let [before, after] = [time.before_ns, time.after_ns].map(|ns| human::duration(ns) + per(!is_of_runs));
        format!("from {before} to {after}")
    };
    if let Some(time @ &TimeSplit { before_ns, after_ns, cause: Some(cause), reason, .. }) = diff.time.as_ref() {
        let words = if is_of_runs { ["Faster", "Slower"] } else { ["Less busy", "Busier"] };
        let (word, added_ns) = (words[usize::from(after_ns > before_ns)], after_ns - before_ns);
        let more = if added_ns < 0.0 { "less" } else { "more" };
        let why = match reason {
            Some(reason @ Blocking::Asleep(_)) => format!("{more} blocking, {}", blocking_phrase(reason)),
            Some(taken) => format!("{more} time {}", blocking_phrase(taken)),
            None => phrase(cause, added_ns).into(),
        };
        return format!("{word}, {}. The main cause: {why}.", span(time));
    }
    let fix = if is_of_runs { "take more runs, with --repeat" } else { "compare a longer time" };
    if diff.metrics.values().all(|change| change.significant.is_none()) {
        return format!("Too few samples to tell change from noise: it takes {FEWEST_SAMPLES} on each side, so {fix}.");
    }
    let what = if is_of_runs { "wall time" } else { "CPU and waiting time" };
    let lacks_interval = diff.metrics.get("duration_ns").is_some_and(|wall| wall.interval_percent.is_none());
    let time = match &diff.time {
        None => format!("The {what} was not compared."),
        Some(time) if lacks_interval || (time.after_ns / time.before_ns - 1.0).abs() > EVIDENT_SHARE => {
            format!("The {what} went {}, but is too noisy to judge; {fix}.", span(time))
        }
        Some(time) => format!("No significant change in {what}, {}.", span(time)),
    };
    let significant = diff.metrics.iter().filter(|(_, change)| change.significant == Some(true));
    let names = Vec::from_iter(significant.map(|(name, _)| name.as_str()));
    if names.is_empty() { time } else { format!("{time} A significant change in {}.", names.join(", ")) }
}

/// What a part that adds this much time is called.
fn phrase(cause: TimePart, added_ns: f64) -> &'static str {
    let [longer, shorter] = match cause {
        TimePart::Instructions => ["more instructions", "fewer instructions"],
        TimePart::Ipc => ["lower IPC", "higher IPC"],
        TimePart::Frequency => ["lower frequency", "higher frequency"],
        TimePart::FrequencyOrKernel => ["lower frequency or more kernel time", "higher frequency or less kernel time"],
        TimePart::Cpu => ["more CPU time", "less CPU time"],
        TimePart::Waiting => ["more waiting for a CPU", "less waiting for a CPU"],
        TimePart::Blocking => ["more blocking", "less blocking"],
        TimePart::BlockingOrOverlap => ["more blocking or less in parallel", "less blocking or more in parallel"],
    };
    if added_ns < 0.0 { shorter } else { longer }
}

fn blocking_phrase(kind: Blocking) -> &'static str {
    match kind {
        Blocking::Asleep(reason) => reason_phrase(reason),
        Blocking::Steal => "stolen by the hypervisor",
        Blocking::Irq => "taken by interrupts",
    }
}

fn parts(time: &TimeSplit, basis: Basis, markup: Markup) -> String {
    // Blocking is the last part, so its reasons follow it.
    let parts = time.parts_ns.iter().map(|(&cause, &ns)| (phrase(cause, ns).to_owned(), ns));
    let reasons = time.blocking_ns.iter().map(|(&kind, &ns)| (format!("  {}", blocking_phrase(kind)), ns));
    let (names, times): (Vec<_>, Vec<_>) =
        parts.chain(reasons).chain([("in all".into(), time.after_ns - time.before_ns)]).unzip();
    let signed = |ns: f64| format!("{}{}", if ns.round() > 0.0 { "+" } else { "" }, human::duration(ns.round() + 0.0));
    let times = times.into_iter().map(signed);
    let heading = if basis == Basis::Runs { "WALL TIME PER RUN" } else { "CPU AND WAITING TIME PER SECOND" };
    markup.grid(&[Column::text(heading, names, 40)], &[Column::numbers("CHANGE", times).styled(BOLD)])
}

fn per(second: bool) -> &'static str {
    if second { "/s" } else { "" }
}

fn percent(percent: f64) -> String {
    if percent.abs() < 1000.0 { format!("{percent:+.1}%") } else { format!("{percent:+.0}%") }
}

fn changes(changes: &IndexMap<String, Change>, markup: Markup) -> String {
    let column = |heading, cell: &dyn Fn(&Change) -> Option<String>| {
        Column::numbers(heading, changes.values().map(|change| cell(change).unwrap_or(human::NONE.into())))
    };
    let value = |change: &Change, value| {
        let mark = if change.estimated { "~" } else { "" };
        Some(format!("{mark}{}{}", human::value(Some(Value::Real(value)), &change.unit), per(change.per_second)))
    };
    let marks = changes.values().map(|change| if change.significant == Some(true) { "*" } else { "" });
    let columns = [
        column("BEFORE", &|change| value(change, change.before)),
        column("AFTER", &|change| value(change, change.after)),
        column("CHANGE", &|change| change.percent.map(percent)).styled(BOLD),
        column("INTERVAL", &|change| change.interval_percent.map(|ends| ends.map(percent).join(" .. "))).styled(DIM),
        Column::text("", marks, 1).styled(BOLD),
    ];
    markup.grid(&[Column::text("METRIC", changes.keys(), 28)], &columns)
}

fn footnotes(diff: &Diff, markup: Markup) -> String {
    let any = |test: fn(&Change) -> bool| diff.metrics.values().any(test);
    let (least, confidence) = (100.0 * LEAST_CHANGE, 100.0 * diff.confidence);
    let legend = format!(
        "* The whole interval lies beyond ±{least}%. The intervals hold together with {confidence}% confidence."
    );
    let mut lines = Vec::from_iter(any(|change| change.significant.is_some()).then_some(legend));
    if diff.paired && !diff.before.left_out.is_empty() {
        let kept = diff.before.samples - diff.before.left_out.len();
        lines.push(format!(
            "CHANGE is the typical one within a round. BEFORE and AFTER are means of the {kept} rounds whose change \
             in wall time was most typical."
        ));
    }
    if any(|change| change.significant.is_some() && change.percent.is_some() && change.interval_percent.is_none()) {
        lines.push("A change has no interval if the value before it is too noisy to tell from zero.".into());
    }
    if any(|change| change.estimated) {
        lines.push("~ Sampled or scaled.".into());
    }
    let mut absent = IndexMap::<&str, Vec<&str>>::new();
    diff.unavailable.iter().for_each(|(name, reason)| absent.entry(reason).or_default().push(name));
    lines.extend(absent.iter().map(|(reason, names)| format!("No {}: {reason}.", names.join(", "))));
    let warnings = diff.warnings.iter().map(|warning| markup.paragraph(WARNING, warning));
    lines.iter().map(|line| markup.paragraph(DIM, line)).chain(warnings).collect()
}
