//! Sums a report up in a few sentences, for the table, `top`, JSON and HTML. Each states only what the figures show.
//!
//! Findings are made from the totals and the interval, never from the rows, so `--top` and `--sort` do not change them.

mod facts;
mod rules;
#[cfg(test)]
mod tests;

use serde::ser::SerializeStruct as _;
use serde::{Serialize, Serializer};

use self::facts::Facts;
use crate::model::Interval;
use crate::report::rate::Cause;
use crate::report::{Culprits, Report, is_on_throttling};

/// The most findings that a terminal shows.
const MOST_IN_TERMINAL: usize = 3;

/// What a finding is about. The names are values of `kind` in JSON.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    ExitStatus,
    Outliers,
    Rate,
    Stall,
    Throttling,
    Waiting,
    Culprit,
    Sleep,
    Steal,
    Gc,
    TopDown,
    Cpu,
}

/// Findings are listed in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Tone {
    Bad,
    Warning,
    Good,
    Fact,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub kind: Kind,
    pub tone: Tone,
    /// The start of the text, which the page sets in bold.
    pub headline: String,
    /// The rest of the text, with the space or punctuation that joins it on.
    pub rest: String,
}

impl Finding {
    pub fn text(&self) -> String {
        format!("{}{}", self.headline, self.rest)
    }

    pub fn is_flagged(&self) -> bool {
        self.tone <= Tone::Warning
    }
}

impl Serialize for Finding {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_struct("Finding", 3)?;
        object.serialize_field("kind", &self.kind)?;
        object.serialize_field("flagged", &self.is_flagged())?;
        object.serialize_field("text", &self.text())?;
        object.end()
    }
}

/// What holds for a report as a whole, whichever rows are shown.
pub struct Summary {
    /// The flagged ones come first.
    pub findings: Vec<Finding>,
    /// None if delays are not reported.
    pub culprits: Option<Culprits>,
}

impl Summary {
    /// `report` may be an outline. `has_delays` says whether the user is to see the interval's delays.
    pub fn of(report: &Report, interval: &Interval, has_delays: bool) -> Self {
        let culprits = (has_delays && report.unavailable("delays").is_none()).then(|| Culprits::of(report, interval));
        let facts = Facts { report, interval, culprits: culprits.as_ref() };
        let mut findings: Vec<_> = rules::RULES.iter().filter_map(|rule| rule(&facts)).collect();
        findings.sort_by_key(|finding| finding.tone);
        Self { findings, culprits }
    }

    /// For `top`. Ranking delays takes time, and is of no use if there is little waiting.
    pub fn live(report: &Report, interval: &Interval, has_delays: bool) -> Self {
        let facts = Facts { report, interval, culprits: None };
        let is_notable = facts.total("wait_ns").is_some_and(|ns| facts.tone(ns, 0.0) == Tone::Warning);
        Self::of(report, interval, has_delays && is_notable)
    }

    /// The texts for a terminal: the flagged findings that neither the title, the explanation, the rate's verdict nor one
    /// of the `notes` beside them states already.
    pub fn for_terminal(&self, report: &Report, notes: &[String]) -> Vec<String> {
        let cause = report.rate.as_ref().and_then(|rate| rate.cause);
        let is_stated = |kind| match kind {
            Kind::ExitStatus | Kind::Rate | Kind::Stall => true,
            Kind::Throttling => cause == Some(Cause::Throttled) || notes.iter().any(|note| is_on_throttling(note)),
            Kind::Waiting => matches!(cause, Some(Cause::CpuContention | Cause::Throttled)),
            Kind::Culprit => cause == Some(Cause::CpuContention),
            Kind::Gc => cause == Some(Cause::Gc),
            Kind::Sleep => report.rate.iter().flat_map(|rate| &rate.evidence).any(|found| found.reason.is_some()),
            Kind::Outliers | Kind::Steal | Kind::TopDown | Kind::Cpu => false,
        };
        let new = self.findings.iter().filter(|finding| finding.is_flagged() && !is_stated(finding.kind));
        new.take(MOST_IN_TERMINAL).map(Finding::text).collect()
    }
}
