//! `slicestat serve`: stays on, and exports to Prometheus and OpenTelemetry.

mod agent;
mod archive;
mod args;
mod config;
mod health;
mod http;
mod privileges;
mod push;
mod receiver;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::net::TcpListener;

use self::agent::{Agent, RequestChannel};
pub use self::args::Args;
use self::health::Health;
use self::push::Pusher;
use self::receiver::Receiver;
use super::{measure, record, say, status};
use crate::collect::CounterMode;
use crate::collect::{Monitor, Options, Session};
use crate::error::refuse;
use crate::host::Cpu;
use crate::model::{Bins, Granularity};
use crate::output::export::{Columns, Series, SeriesLimits};
use crate::report::Reporter;
use crate::report::View;
use crate::sys;

/// How long a group of counters has its turn. Scrapes are far apart, and each turn is a wake-up.
const MULTIPLEXING_INTERVAL: Duration = Duration::from_millis(250);
/// How long the last push may take, of the two seconds in which the agent exits.
const FLUSH_PATIENCE: Duration = Duration::from_secs(1);

pub fn run(args: Args) -> Result<u8> {
    let cpu = Cpu::detect(Path::new("/"));
    let plan = match &args.config {
        Some(path) => config::load(path, |args| Plan::new(args, &cpu))?,
        None => Plan::new(args.clone(), &cpu)?,
    };
    if args.check {
        say("the configuration is valid");
    } else {
        measure::block_on(serve(plan, &cpu))?;
    }
    Ok(status::DONE)
}

/// The options, checked as far as they can be without privileges. Making it changes nothing.
struct Plan {
    args: Args,
    options: Options,
    view: View,
    series: Series,
    receiver: Option<Receiver>,
}

impl Plan {
    fn new(args: Args, cpu: &Cpu) -> Result<Self> {
        if args.collect.bins.is_some_and(|bins| bins != Bins::Exponential) {
            refuse!("linear bins fit neither native nor exponential histograms; leave --bins out");
        }
        let (catalogue, asked) = args.metrics.catalogue(cpu, &args.collect.probe_names())?;
        let columns = Columns::new(catalogue, &asked, args.by)?;
        let view = View { by: args.by, metrics: columns.metrics(), sort: "cpu_ns".into(), top: None };
        let mut options = Options {
            multiplexing_interval: Some(MULTIPLEXING_INTERVAL),
            shedding: args.shedding(),
            ..args.collect.options(args.scope.scope()?, &view, CounterMode::Auto)
        };
        if args.archive.record_dir.is_some() && options.granularity == Granularity::Cgroup {
            // Whoever looks back wants to know which process it was.
            options.granularity = Granularity::Process;
        }
        options.check()?;
        let receiver = args.otlp.receiver(&|name| std::env::var(name).ok())?;
        let linger = receiver.as_ref().map_or(args.linger, |receiver| args.linger.max(2 * receiver.interval));
        let limits = SeriesLimits { max_rows: args.max_rows as usize, linger, classic: args.hist.clone() };
        Ok(Self { options, view, series: Series::new(columns, args.by, limits), receiver, args })
    }
}

async fn serve(Plan { args, options, view, series, receiver }: Plan, cpu: &Cpu) -> Result<()> {
    let interruption = measure::interruption()?;
    let (listen, granularity) = (args.listen, options.granularity);
    let listener = TcpListener::bind(listen).await;
    let listener =
        listener.map_err(|error| anyhow::anyhow!("cannot listen on {listen}: {error}; try another --listen"))?;
    sys::keep_little_free_memory();
    crate::collect::probes::confine_followers(privileges::shed_in_follower);
    let mut session = Session::start(options, cpu)?;
    session.expect_early_snapshots();
    let archive = args.archive.open(|| record::header(&session.setup, granularity, cpu, &args.metrics, None))?;
    let kept = privileges::shed(&session, args.archive.record_dir.as_deref())?;
    log::info!("capabilities kept: {:?}", kept.iter_names().map(|(name, _)| name).collect::<Vec<_>>());
    session.setup.notes.iter().for_each(|note| log::warn!("{note}"));
    let mut agent = Agent {
        reporter: Reporter::new(session.setup.clone(), view)?,
        health: Health::new(args.shedding(), session.cost()),
        monitor: Monitor::new(session)?.into(),
        by: args.by,
        series,
        archive,
        pusher: receiver.map(Pusher::new),
    };

    let (requests, pending) = RequestChannel::open();
    if let Some(pusher) = agent.pusher.clone() {
        pusher.start(requests.clone())?;
    }
    say(&format!("serving http://{}/metrics", listener.local_addr().context("the listener has no address")?));
    tokio::spawn(http::serve(listener, requests));
    agent.work(pending, interruption).await?;

    agent.refresh()?;
    if let Some(pusher) = agent.pusher.clone() {
        let body = agent.encode(pusher.request())?;
        pusher.flush(body, FLUSH_PATIENCE).await?;
    }
    Ok(())
}
