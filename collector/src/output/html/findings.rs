//! Lists a report's findings, notes and caveats, with the one finding that needs the time line.

use maud::{Markup, html};

use super::timeline::TimeStep;
use crate::model::{Value, local_timestamp};
use crate::output::caveats::caveats;
use crate::output::findings::Finding;
use crate::output::human::{self, printable};
use crate::output::table::Extras;
use crate::report::{Figures, Report};

/// How many times the mean a peak must be.
const PEAK: f64 = 2.0;

pub fn draw(report: &Report, findings: &[Finding], extras: &Extras, history: &[TimeStep]) -> Markup {
    let notes = report.notes.iter().chain(report.rate.iter().flat_map(|rate| &rate.notes));
    html! {
        ul.findings {
            @for Finding { tone, headline, rest, .. } in findings {
                li class=(crate::text::word(tone)) { b { (printable(headline)) } (printable(rest)) }
            }
            @if let Some(peak) = peak(report, history) { li.fact { (peak) } }
            @for note in notes { li.warning { (printable(note)) } }
            @for caveat in caveats(report, extras, |_| true) { li.caveat { (printable(&caveat)) } }
        }
    }
}

fn peak(report: &Report, history: &[TimeStep]) -> Option<Markup> {
    let wait_ns = |figures: &Figures| figures.get("wait_ns").map(Value::as_f64).filter(|wait_ns| *wait_ns > 0.0);
    let mean = wait_ns(&report.total)? / report.duration_ns.max(1) as f64;
    let waiting = history.iter().filter_map(|at| Some((wait_ns(&at.figures)? / at.duration_ns(), at)));
    let (tasks, at) =
        waiting.max_by(|a, b| a.0.total_cmp(&b.0)).filter(|(tasks, _)| *tasks >= (PEAK * mean).max(0.5))?;
    let length = human::duration(at.duration_ns());
    Some(html! {
        b { "Waiting peaked at " (local_timestamp(at.start)) "." }
        " For " (length) ", a mean of " (human::count(tasks)) " tasks waited, against " (human::count(mean)) " overall."
    })
}
