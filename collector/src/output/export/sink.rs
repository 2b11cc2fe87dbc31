//! The sink behind Prometheus and OTLP, which keeps the series that both encode.

use std::collections::HashSet;

use super::Series;
use crate::model::{By, Granularity, TaskIdentity};
use crate::output::{LazyReport, Sink};
use crate::report::Label;

pub struct SeriesSink {
    pub series: Series,
    /// Returns the tasks or cgroups that still exist, whose rows must keep their series.
    pub alive: Box<dyn Fn(Granularity) -> Vec<TaskIdentity>>,
}

impl Sink for SeriesSink {
    fn write_report(&mut self, report: &LazyReport) -> anyhow::Result<()> {
        let report = report.complete();
        let alive = || -> HashSet<_> {
            match (report.by, report.by.granularity()) {
                (By::Cpu, _) => report.rows.iter().map(|row| row.label.clone()).collect(),
                (_, granularity) => (self.alive)(granularity)
                    .iter()
                    .map(|task| Label::of(&task.grouped(report.by), granularity))
                    .collect(),
            }
        };
        self.series.push(&report, alive);
        Ok(())
    }
}
