//! Feeds a pipeline with snapshots of a live collection.

use std::task::Poll;
use std::time::Duration;

use anyhow::Result;
use tokio::signal::unix::signal;
use tokio::time::{Instant, MissedTickBehavior};

use super::{Pipeline, Tracer};
use crate::collect::{Monitor, Session};
use crate::model::Interval;
use crate::output::{Cadence, file};
use crate::sys;

/// Runs a command's work on this thread.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}

/// A shortened snapshot period doubles once the run has lasted this many periods.
const PERIODS_TO_DOUBLE: u32 = 256;

impl Pipeline {
    /// Fails at the start, rather than after a whole run, if the metric of the rate will never have a value.
    pub fn check(&self, session: &mut Session) -> Result<()> {
        let Some(metric) = self.rate.as_ref().map(|rate| &rate.goal.metric) else { return Ok(()) };
        let (missing, setup) = (session.pmu().missing(), &session.setup);
        let mut unplanned = metric.events().iter().filter(|event| setup.plan.events().all(|it| it.code != event.code));
        let of_event = unplanned.find_map(|event| missing.get(&event.code));
        let of_input = metric.inputs().iter().find_map(|input| setup.unavailable.get(&input.name));
        match metric.unsupported().or(of_event.or(of_input).map(String::as_str)) {
            Some(reason) => anyhow::bail!("cannot measure the rate of {}: {reason}", metric.name),
            None => Ok(()),
        }
    }

    /// Starts to poll the session. Its intervals end early when many tasks exit, unless they must be of one length.
    pub fn monitor(&mut self, mut session: Session) -> Result<Monitor> {
        if self.rate.is_none() && !self.sinks.iter().any(|sink| sink.schedule().needs_equal_intervals) {
            session.expect_early_snapshots();
        }
        self.tracer = session.trace_reader().map(|reader| Tracer::new(reader, self.reporter.setup.explains));
        Monitor::new(session)
    }

    /// Call it just before the command whose process is `pid` is released.
    pub fn note_launch(&mut self, monitor: &Monitor, pid: u32) -> Result<()> {
        let mut session = monitor.session();
        session.note_launch(pid)?;
        self.tracer = session.trace_reader().map(|it| Tracer::of_command(it, self.reporter.setup.explains, pid));
        Ok(())
    }

    /// Takes the last interval of a watch, or of one run of a command.
    pub fn take_last(&mut self, mut last: Interval) {
        if let Some(mut tracer) = self.tracer.take() {
            tracer.complete_last(&mut last, &mut self.sinks);
        }
        self.push_last(last);
    }

    fn explained(&mut self, mut interval: Interval) -> Interval {
        self.tracer.iter_mut().for_each(|tracer| tracer.complete(&mut interval, &mut self.sinks));
        interval
    }
}

/// Feeds `pipeline` with snapshots, timed from `began`, until `end` completes. The caller takes the last,
/// partial interval.
pub async fn until<T>(
    end: impl Future<Output = Result<T>>,
    monitor: &Monitor,
    began: Instant,
    pipeline: &mut Pipeline,
) -> Result<T> {
    let cadence = pipeline.cadence();
    let mut end = std::pin::pin!(end);
    let mut ticks = cadence
        .map(|cadence| cadence.period / (1 << cadence.halvings))
        .map(|period| ticks_from(began + period, period));
    let alive = |granularity| monitor.session().alive(granularity);
    loop {
        let (mut ended, mut is_due) = (None, false);
        tokio::select! {
            biased;
            outcome = &mut end => ended = Some(outcome?),
            Some(()) = tick(&mut ticks, began, cadence) => is_due = true,
            () = monitor.crowded() => {}
            Some(tracer) = when_due(&mut pipeline.tracer) => {
                tracer.read(&mut pipeline.sinks);
                continue;
            }
        }
        monitor.relieve(|interval| {
            let interval = pipeline.explained(interval);
            pipeline.absorb(interval);
            pipeline.fold(alive);
        })?;
        if let Some(ended) = ended {
            return Ok(ended);
        }
        if is_due {
            let interval = monitor.session().snapshot()?;
            let interval = pipeline.explained(interval);
            pipeline.push(interval)?;
            pipeline.fold(alive);
        }
    }
}

/// Waits until the trace is to be read. Returns None at once if there is no trace.
async fn when_due(tracer: &mut Option<Tracer>) -> Option<&mut Tracer> {
    tokio::time::sleep_until(tracer.as_ref()?.due().into()).await;
    tracer.as_mut()
}

/// Waits for the next tick. Returns None at once if there is no cadence.
async fn tick(ticks: &mut Option<tokio::time::Interval>, began: Instant, cadence: Option<Cadence>) -> Option<()> {
    let (ticks, cadence) = ticks.as_mut().zip(cadence)?;
    let due = ticks.tick().await;
    if ticks.period() < cadence.period && due >= began + PERIODS_TO_DOUBLE * ticks.period() {
        *ticks = ticks_from(due + 2 * ticks.period(), 2 * ticks.period());
    }
    Some(())
}

/// Ticks that were missed are left out.
pub fn ticks_from(first: Instant, period: Duration) -> tokio::time::Interval {
    let mut ticks = tokio::time::interval_at(first, period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    ticks
}

/// Waits for the last context switch of each exiting thread, which comes after its parent is notified.
pub async fn wait_for_exits(monitor: &Monitor) -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(2);
    while !monitor.session().exits_are_complete()? && Instant::now() < deadline {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    Ok(())
}

/// Completes on SIGINT, SIGTERM or SIGHUP, which are caught from this call on. Under nohup, SIGHUP stays ignored.
pub fn interruption() -> Result<impl Future<Output = ()>> {
    let hangup = Some(libc::SIGHUP).filter(|&hangup| !sys::process::is_ignored(hangup));
    any_signal([libc::SIGINT, libc::SIGTERM].into_iter().chain(hangup).collect())
}

/// Completes on any of the signals, each of which also ends the wait for a reader that has stalled.
pub fn any_signal(numbers: Vec<i32>) -> Result<impl Future<Output = ()>> {
    let mut signals = Vec::new();
    for number in numbers {
        signal_hook::flag::register(number, file::interrupted().clone())?;
        signals.push(signal(number.into())?);
    }
    Ok(std::future::poll_fn(move |context| {
        if signals.iter_mut().any(|signal| signal.poll_recv(context).is_ready()) {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }))
}
