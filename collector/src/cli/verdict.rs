//! What `diff` and `compare` share: the metrics to compare, the gates, the report and the exit status.

use std::path::PathBuf;

use anyhow::Result;

use super::outputs::{self, Standard};
use super::{say, status};
use crate::analysis::diff::{self, Basis, GateOutcome, Recorded, Rules, Threshold};
use crate::error::refuse;
use crate::formula::{Catalogue, Metric};
use crate::model::DEFAULT_METRICS;
use crate::output::file::Claims;
use crate::output::{self, Destination, Markup, ReaderLeft};

#[derive(clap::ValueEnum, Clone, Copy, PartialEq)]
enum Format {
    Table,
    Json,
    Markdown,
}

#[derive(clap::Args)]
pub struct VerdictArgs {
    /// Exit with 123 if the metric has surely risen by more, and with 125 if that cannot be judged
    #[arg(long, value_name = "METRIC=5%", value_delimiter = ',')]
    fail_above: Vec<Threshold>,
    /// Also exit with 125 if a metric's interval includes its limit
    #[arg(long, requires = "fail_above")]
    strict: bool,
    /// How to write the comparison
    #[arg(long, default_value = "table")]
    format: Format,
    /// Write it to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

/// The metrics to sample.
pub struct Compared {
    pub metrics: Vec<Metric>,
    /// Those among them that only split the blocking of runs. Judging them too would widen every other interval.
    pub aside: Vec<&'static str>,
}

impl VerdictArgs {
    pub fn open(&self, claims: Claims) -> Result<Destination> {
        outputs::reports(claims, self.output.as_deref(), Standard::Output)
    }

    /// The defaults, what was `asked` for, and what is gated.
    pub fn compared(&self, catalogue: &Catalogue, asked: &[String], basis: Basis) -> Result<Compared> {
        let gated = || self.fail_above.iter().map(|limit| limit.metric.as_str());
        let defaults = DEFAULT_METRICS.into_iter().chain((basis == Basis::Runs).then_some("blocked_ns"));
        let judged =
            catalogue.select(&Vec::from_iter(defaults.chain(asked.iter().map(String::as_str)).chain(gated())))?;
        let is_absent = |name: &&str| judged.iter().all(|metric| metric.name != *name);
        if let Some(set) = gated().find(is_absent) {
            refuse!("{set} is a set; give --fail-above one of its metrics");
        }
        let aside = Vec::from_iter(catalogue.sleep_set().filter(|name| basis == Basis::Runs && is_absent(name)));
        Ok(Compared { metrics: [judged, catalogue.select(&aside)?].concat(), aside })
    }

    /// Compares the sides, writes the report, and returns the exit status.
    pub fn judge(&self, sides: [Recorded; 2], basis: Basis, are_interleaved: bool, mut out: Destination) -> Result<u8> {
        let rules = Rules { basis, are_interleaved, limits: &self.fail_above, is_strict: self.strict };
        let diff = diff::compare(sides, &rules);
        let written = out.write(&match self.format {
            Format::Table => output::diff::render(&diff, Markup::Terminal),
            Format::Markdown => output::diff::render(&diff, Markup::Markdown),
            Format::Json => output::json(&diff)?,
        });
        let are_messages_seen = if self.format == Format::Json { out.file.is_stderr } else { out.is_shown() };
        if !are_messages_seen || written.is_err() {
            let doubtful = diff.gates.iter().filter(|gate| gate.inconclusive || gate.outcome != GateOutcome::Passed);
            diff.warnings.iter().cloned().chain(doubtful.map(output::diff::verdict)).for_each(|line| say(&line));
        }
        written.or_else(|error| error.downcast::<ReaderLeft>().map(drop))?;
        Ok(match diff.gates.iter().map(|gate| gate.outcome).max() {
            Some(GateOutcome::Failed) => status::MISSED,
            Some(GateOutcome::Unjudged) => status::NOT_MEASURED,
            Some(GateOutcome::Passed) | None => status::DONE,
        })
    }
}
