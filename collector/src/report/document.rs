//! Defines a report's JSON. The rows may come from an iterator, so that they need never all be in memory.

use std::cell::Cell;
use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

use super::{Explained, Figures, Report, Runs};
use crate::model::{By, Counting, Host, LossCounts, ScopeInfo, ScopeKind, timestamp};
use crate::report::rate::Rate;

#[derive(Serialize)]
struct Document<'a, Rows, Delays, Findings> {
    schema: u32,
    version: &'static str,
    host: &'a Host,
    #[serde(serialize_with = "scope")]
    scope: &'a ScopeInfo,
    by: By,
    counters: Counting,
    user_only: bool,
    start: String,
    duration_ns: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    command: &'a Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    exit_status: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    runs: &'a Option<Runs>,
    total: &'a Figures,
    rows: Rows,
    #[serde(skip_serializing_if = "Option::is_none")]
    delays: Option<Delays>,
    #[serde(skip_serializing_if = "Option::is_none")]
    explanation: &'a Option<Explained>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rate: &'a Option<Rate>,
    unavailable: &'a BTreeMap<String, String>,
    lost: LossCounts,
    notes: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    findings: Option<Findings>,
}

/// A list that can be serialised once.
struct Stream<I>(Cell<Option<I>>);

impl<I: Iterator<Item: Serialize>> Serialize for Stream<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.take().ok_or_else(|| serde::ser::Error::custom("the rows were written already"))?)
    }
}

impl Report {
    /// Serialises, once, as the report would with these rows and delays in place of its own, and with these findings.
    pub(crate) fn document(
        &self,
        rows: impl Iterator<Item: Serialize>,
        delays: Option<impl Iterator<Item: Serialize>>,
        findings: Option<impl Serialize>,
    ) -> impl Serialize {
        Document {
            schema: 1,
            version: env!("CARGO_PKG_VERSION"),
            host: &self.host,
            scope: &self.scope,
            by: self.by,
            counters: self.counters,
            user_only: self.user_only,
            start: timestamp(self.start),
            duration_ns: self.duration_ns,
            command: &self.command,
            exit_status: self.exit_status,
            runs: &self.runs,
            total: &self.total,
            rows: Stream(Some(rows).into()),
            delays: delays.map(|delays| Stream(Some(delays).into())),
            explanation: &self.explanation,
            rate: &self.rate,
            unavailable: &self.unavailable,
            lost: self.lost,
            notes: &self.notes,
            findings,
        }
    }
}

impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.document(self.rows.iter(), self.delays.as_ref().map(|delays| delays.iter()), None::<()>)
            .serialize(serializer)
    }
}

/// Leaves out what was not chosen.
fn scope<S: Serializer>(scope: &ScopeInfo, serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Chosen<'a> {
        kind: ScopeKind,
        #[serde(skip_serializing_if = "<[u32]>::is_empty")]
        pids: &'a [u32],
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        children: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        cgroup: Option<&'a str>,
        #[serde(skip_serializing_if = "<[u32]>::is_empty")]
        cpus: &'a [u32],
    }
    Chosen {
        kind: scope.kind,
        pids: &scope.pids,
        children: scope.children,
        cgroup: scope.cgroup.as_deref(),
        cpus: &scope.cpus,
    }
    .serialize(serializer)
}
