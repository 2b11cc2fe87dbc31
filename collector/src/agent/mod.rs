//! The long-running agent behind `slicestat serve`, which exports to Prometheus and OpenTelemetry.

mod answer;
pub mod flight;
mod health;
mod http;
mod listen;
mod privileges;
pub mod proxy;
mod push;
mod requests;
#[cfg(test)]
mod tests;
pub mod tls;
mod worker;

use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};

use self::flight::{DumpDirectory, FlightOptions, FlightRecorder};
use self::health::Health;
pub use self::listen::ListenAddress;
use self::push::Pusher;
pub use self::push::Receiver;
use self::requests::RequestChannel;
use self::worker::Agent;
use crate::collect::{Monitor, Options, Session};
use crate::host::Cpu;
use crate::model::Setup;
use crate::output::Sinks;
use crate::output::export::{Series, SeriesSink};
use crate::pipeline::{Tracer, live};
use crate::report::{Reporter, View};
use crate::sys;

/// How long the last push may take. The agent must exit within two seconds.
const FLUSH_PATIENCE: Duration = Duration::from_secs(1);

/// What to collect, and where to export it.
pub struct Config {
    pub options: Options,
    pub view: View,
    pub series: Series,
    pub listen: ListenAddress,
    pub receiver: Option<Receiver>,
    /// A directory that must stay writable after capabilities are dropped.
    pub record_dir: Option<PathBuf>,
    /// Whether the intervals get explanations.
    pub explains: bool,
    pub flight: Option<FlightOptions>,
}

/// Runs the agent until it is interrupted. `sinks` opens any further sinks once the collection's setup is known.
/// `signals` is a signalfd for SIGUSR1, which the flight recorder reads.
pub fn run(config: Config, cpu: &Cpu, signals: OwnedFd, sinks: impl FnOnce(&Setup) -> Result<Sinks>) -> Result<()> {
    live::block_on(serve(config, cpu, signals, sinks))
}

async fn serve(config: Config, cpu: &Cpu, signals: OwnedFd, sinks: impl FnOnce(&Setup) -> Result<Sinks>) -> Result<()> {
    let Config { options, view, series, listen, receiver, record_dir, explains, flight } = config;
    let interruption = live::interruption()?;
    let listener = listen
        .bind()
        .await
        .map_err(|error| anyhow::anyhow!("cannot listen on {listen}: {error}; try another --listen"))?;
    sys::keep_little_free_memory();
    crate::collect::confine_followers(privileges::shed_in_follower);
    let shedding = options.shedding;
    let mut session = Session::start(options, cpu)?;
    session.expect_early_snapshots();
    session.setup.explains = explains;
    let reader = session.trace_reader();
    let sinks = sinks(&session.setup)?;
    let dumps = flight.as_ref().map(|flight| DumpDirectory::open(&flight.directory, flight.max_bytes)).transpose()?;
    let directories = record_dir.iter().chain(dumps.as_ref().map(|dumps| &dumps.path)).map(PathBuf::as_path);
    let kept = privileges::shed(&session, &Vec::from_iter(directories))?;
    log::info!("capabilities kept: {:?}", kept.iter_names().map(|(name, _)| name).collect::<Vec<_>>());
    session.setup.notes.iter().for_each(|note| log::warn!("{note}"));
    let (reporter, mut health) = (Reporter::new(session.setup.clone(), view)?, Health::new(shedding, session.cost()));
    let monitor = Rc::new(Monitor::new(session)?);
    let shared = monitor.clone();
    let export = SeriesSink { series, alive: Box::new(move |granularity| shared.session().alive(granularity)) };
    let tracer = reader.clone().filter(|_| explains).map(|reader| Tracer::new(reader, true));
    let start = |(dumps, reader)| FlightRecorder::start(dumps, signals, reader, &monitor, shedding);
    let flight = flight.zip(dumps).zip(reader).map(start).transpose()?;
    health.dumps = flight.as_ref().map(|flight| flight.counts.clone());
    let pusher = receiver.map(Pusher::new);
    let mut agent = Agent { monitor, reporter, export, sinks, health, pusher, tracer, flight };

    let (channel, requests) = RequestChannel::open();
    if let Some(pusher) = agent.pusher.clone() {
        pusher.start(channel.clone())?;
    }
    log::warn!("serving http://{}/metrics", listener.local_addr().context("the listener has no address")?);
    tokio::spawn(http::serve(listener, channel));
    let worked = agent.work(requests, interruption).await.and_then(|()| agent.refresh());
    for sink in &mut agent.sinks {
        sink.end_run(None);
        sink.close();
    }
    if let Some(flight) = agent.flight.take() {
        flight.finish();
    }
    worked?;
    if let Some(pusher) = agent.pusher.clone() {
        pusher.flush(agent.otlp_requests(), FLUSH_PATIENCE).await?;
    }
    Ok(())
}
