//! Renders a report and its time line as one self-contained HTML page. Its content security policy allows only its own
//! style and script. Charts are drawn here, so all but the schedule is also readable without the script.

mod chart;
mod clock;
mod delays;
mod distributions;
mod explanation;
mod findings;
mod rate;
mod schedule;
mod states;
mod steps;
mod tables;
#[cfg(test)]
mod tests;
mod time_bars;
mod timeline;
mod trends;

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest, Sha256};

pub(super) use self::distributions::{TOP_DOWN, slots};
use self::schedule::KeptTrace;
use self::timeline::Timeline;
use super::findings::Summary;
use super::human::{self, percent, printable};
use super::table::{self, Extras};
use crate::model::{By, Interval, ScopeKind, Trace, local_timestamp};
use crate::output::{Cadence, Destination, LazyReport, Schedule, Sink};
use crate::report::{Report, Reporter};

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");

/// Writes one page at the end. `-i` sets the step of its time line.
pub struct HtmlSink {
    out: Destination,
    extras: Extras,
    by: By,
    timeline: Timeline,
    /// It stays empty without `--explain`.
    trace: KeptTrace,
    explains: bool,
    cadence: Cadence,
}

impl HtmlSink {
    pub fn new(out: Destination, reporter: &Reporter, extras: Extras, step: Option<Duration>) -> Self {
        let halvings = if reporter.setup.scope.kind == ScopeKind::Command { 4 } else { 2 };
        let cadence = Cadence { period: Duration::from_secs(1), halvings };
        let timeline = Timeline::new(step.unwrap_or_default(), &reporter.setup.isolated_cpus);
        let mut trace = KeptTrace::default();
        if step > Some(cadence.period) {
            trace.expect_long_intervals();
        }
        Self { out, extras, by: reporter.by, timeline, trace, explains: reporter.setup.explains, cadence }
    }
}

impl Sink for HtmlSink {
    fn schedule(&self) -> Schedule {
        Schedule { cadence: Some(self.cadence), reports_once: true, ..Schedule::default() }
    }

    fn write_interval(&mut self, interval: &Interval) {
        self.timeline.push(interval, self.by);
        self.trace.note_stalls(&interval.explanation.stalls);
    }

    fn write_trace(&mut self, trace: &Trace) {
        if self.explains {
            self.trace.push(trace);
        }
    }

    fn write_report(&mut self, report: &LazyReport) -> anyhow::Result<()> {
        self.trace.close();
        self.out.write(&render(report, &self.extras, &self.timeline, &self.trace))
    }
}

fn render(report: &LazyReport, extras: &Extras, timeline: &Timeline, trace: &KeptTrace) -> String {
    let (reporter, Summary { findings, culprits }, report) = (report.reporter, report.summary(), &report.complete());
    let history = timeline.history(reporter, report);
    let sections = [
        ("Findings", Some(html! { (findings::draw(report, &findings, extras, &history)) (tables::tiles(report)) })),
        ("What held it up", report.explanation.as_ref().map(|explained| explanation::draw(explained, trace))),
        ("Where the time went", time_bars::draw(report)),
        ("Time lines", trends::draw(report, extras, &history)),
        ("Heat maps", distributions::heat_maps(report, &history)),
        ("Histograms", distributions::histograms(report)),
        ("Top-down", distributions::top_down(report)),
        ("Rate", report.rate.as_ref().map(rate::draw)),
        ("Delays", culprits.and_then(|culprits| delays::draw(report, &culprits))),
        ("Tables", Some(tables::draw(report, extras))),
    ];
    let sections: Vec<_> = sections.into_iter().filter_map(|(name, content)| Some((name, content?))).collect();
    let anchor = |name: &str| name.to_lowercase().replace(' ', "-");
    let has_schedule = report.explanation.is_some() && trace.has_schedule();
    let script = [SCRIPT, if has_schedule { schedule::SCRIPT } else { "" }].concat();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(policy(&script));
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "slicestat: " (table::title(report)) }
                link rel="icon" href="data:,";
                style { (PreEscaped(STYLE)) }
            }
            body {
                nav {
                    b { "slicestat" }
                    div { @for (name, _) in &sections { a href={ "#" (anchor(name)) } { (name) } } }
                    button #theme type="button" title="Switch between light and dark" hidden { "◐" }
                }
                main {
                    (heading(report))
                    @for (name, content) in &sections { section id=(anchor(name)) { h2 { (name) } (content) } }
                    footer { "slicestat " (env!("CARGO_PKG_VERSION")) ". A figure marked ~ is an estimate." }
                }
                div #tip role="tooltip" hidden {}
                script { (PreEscaped(&script)) }
            }
        }
    };
    page.into_string() + "\n"
}

fn policy(script: &str) -> String {
    let [style, script] = [STYLE, script].map(|text| BASE64_STANDARD.encode(Sha256::digest(text)));
    format!(
        "default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; img-src data:; base-uri 'none'; \
         form-action 'none'"
    )
}

fn heading(report: &Report) -> Markup {
    let host = &report.host;
    let counters = crate::text::word(&report.counters) + if report.user_only { ", user mode only" } else { "" };
    let facts = [
        ("Start", local_timestamp(report.start)),
        ("Length", human::duration(report.duration_ns as f64)),
        ("Host", host.name.clone()),
        ("CPUs", format!("{} × {}", host.cpus, host.cpu_model)),
        ("Linux", host.kernel.clone()),
        ("Counters", counters),
    ];
    html! {
        header {
            h1 { (super::grid::shorten(&table::subject(report), 300)) }
            dl { @for (name, value) in facts { div { dt { (name) } dd { (printable(&value)) } } } }
        }
    }
}

/// A box for one chart or table.
fn card(title: &str, caption: &str, content: Markup) -> Markup {
    html! { figure { figcaption { h3 { (printable(title)) } p { (printable(caption)) } } (content) } }
}

/// Two cards side by side, where there is room. None if there are none.
fn cards(cards: impl IntoIterator<Item = Markup>) -> Option<Markup> {
    let cards: Vec<_> = cards.into_iter().collect();
    (!cards.is_empty()).then(|| html! { div.cards { @for card in cards { (card) } } })
}
