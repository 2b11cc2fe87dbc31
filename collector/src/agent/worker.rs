//! The agent's main loop. It answers each export request from a snapshot taken after the request arrived.
//!
//! Snapshots are taken on demand, so an agent that nobody scrapes does almost nothing. Requests that are waiting at the
//! same time share one snapshot and one encoding.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io::BufWriter;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use hyper::body::Bytes;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::flight::FlightRecorder;
use super::health::Health;
use super::push::Pusher;
use super::requests::{Encoding, ExportRequest};
use crate::collect::Monitor;
use crate::model::Interval;
use crate::output::export::{Family, SeriesSink, otlp};
use crate::output::{LazyReport, Sink, Sinks};
use crate::pipeline::Tracer;
use crate::report::Reporter;
use crate::sys;

/// The minimum time between snapshots, however many requests arrive.
const MIN_AGE: Duration = Duration::from_millis(250);
/// The time between snapshots when there are no requests. It is shorter while many tasks are exiting.
const MAX_AGE: Duration = Duration::from_secs(31);
/// After an interval with this many entries, freed memory is returned to the system.
const LARGE_INTERVAL: usize = 1000;

pub struct Agent {
    pub monitor: Rc<Monitor>,
    pub reporter: Reporter,
    pub export: SeriesSink,
    /// The sinks other than `export`.
    pub sinks: Sinks,
    pub health: Health,
    pub pusher: Option<Arc<Pusher>>,
    /// It is there if the intervals get explanations.
    pub tracer: Option<Tracer>,
    pub flight: Option<FlightRecorder>,
}

impl Agent {
    /// Answers requests until `end` completes.
    pub async fn work(
        &mut self,
        mut requests: mpsc::Receiver<ExportRequest>,
        end: impl Future<Output = ()>,
    ) -> Result<()> {
        let mut end = std::pin::pin!(end);
        let (monitor, mut taken) = (self.monitor.clone(), Instant::now());
        let max_age = self
            .sinks
            .iter()
            .filter_map(|sink| sink.schedule().cadence)
            .map(|it| it.period)
            .fold(MAX_AGE, Duration::min);
        loop {
            let mut batch = Vec::new();
            let trace_due = self.tracer.as_ref().map(|tracer| Instant::from_std(tracer.due()));
            tokio::select! {
                biased;
                () = &mut end => return Ok(()),
                Some(first) = requests.recv() => batch.push(first),
                () = sleep_until(taken + max_age) => {}
                () = monitor.crowded() => {
                    monitor.relieve(|interval| self.ingest(interval))?;
                    continue;
                }
                () = sleep_until(trace_due.unwrap_or(taken)), if trace_due.is_some() => {
                    self.read_trace();
                    continue;
                }
            }
            sleep_until(taken + MIN_AGE).await;
            batch.extend(std::iter::from_fn(|| requests.try_recv().ok()));
            taken = Instant::now();
            self.refresh()?;
            let mut bodies = HashMap::new();
            for request in batch {
                // A reply fails if the client has left.
                match request {
                    ExportRequest::Scrape(encoding, reply) => {
                        let body = match bodies.entry(encoding) {
                            Entry::Occupied(body) => body.into_mut(),
                            Entry::Vacant(slot) => slot.insert(self.exposition(encoding)?),
                        };
                        drop(reply.send(body.clone()));
                    }
                    ExportRequest::Push(reply) => drop(reply.send(self.otlp_requests())),
                }
            }
        }
    }

    /// Brings the series up to date.
    pub fn refresh(&mut self) -> Result<()> {
        self.monitor.clone().relieve(|interval| self.ingest(interval))?;
        let interval = self.monitor.session().snapshot()?;
        self.ingest(interval);
        Ok(())
    }

    fn read_trace(&mut self) {
        if let Some(tracer) = &mut self.tracer {
            tracer.read(&mut self.sinks);
        }
    }

    fn ingest(&mut self, mut interval: Interval) {
        if let Some(tracer) = &mut self.tracer {
            tracer.complete(&mut interval, &mut self.sinks);
        }
        if let Some(flight) = &mut self.flight {
            flight.note(&interval);
        }
        self.health.note(&interval, self.monitor.session().cost());
        let report = LazyReport::new(&self.reporter, &interval);
        for sink in self.sinks.iter_mut().map(|sink| &mut **sink).chain([&mut self.export as &mut dyn Sink]) {
            sink.write_interval(&interval);
            // A failing output must not stop the agent.
            sink.write_report(&report).unwrap_or_else(|error| log::warn!("{error:#}"));
        }
        drop(report);
        if interval.entries.len() >= LARGE_INTERVAL {
            drop(interval);
            sys::release_free_memory();
        }
    }

    fn exposition(&self, Encoding { format, gzip }: Encoding) -> Result<Bytes> {
        let mut body = Vec::new();
        if gzip {
            let mut buffered = BufWriter::with_capacity(32 << 10, GzEncoder::new(&mut body, Compression::fast()));
            self.families().try_for_each(|family| format.write(&family, self.health.began, &mut buffered))?;
            buffered.into_inner().map_err(|error| error.into_error())?.finish()?;
        } else {
            self.families().try_for_each(|family| format.write(&family, self.health.began, &mut body))?;
        }
        Ok(body.into())
    }

    /// The requests of one push. There are none without a receiver.
    pub fn otlp_requests(&self) -> Vec<Vec<u8>> {
        let Some(pusher) = &self.pusher else { return Vec::new() };
        let times = [self.health.began, SystemTime::now()];
        otlp::requests(self.families(), &pusher.receiver.resource, times, pusher.max_request_bytes())
    }

    fn families(&self) -> impl Iterator<Item = Family<'_>> {
        let own = self.health.families(&self.reporter.setup, self.reporter.by, self.pusher.as_deref(), &self.sinks);
        self.export.series.families().chain(own)
    }
}
