//! The loop of a live command: snapshots at a steady pace until something ends it.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, MissedTickBehavior};

use super::pipeline::Pipeline;
use crate::collect::Monitor;
use crate::model::Interval;

/// Runs a command's work on this thread.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}

/// How often to take a snapshot.
#[derive(Clone, Copy)]
pub struct Cadence {
    pub period: Duration,
    /// At first the period is halved this many times, so that a short run has a course too.
    pub halvings: u32,
}

/// A shortened period doubles once the run is this many of them long.
const PERIODS_TO_DOUBLE: u32 = 256;

/// Hands `pipeline` snapshots at a `cadence` from `began` on, until `end`. `each` sees them first. The
/// last, partial interval is the caller's to take.
pub async fn until<T>(
    end: impl Future<Output = Result<T>>,
    monitor: &Monitor,
    (began, cadence): (Instant, Option<Cadence>),
    pipeline: &mut Pipeline,
    mut each: impl FnMut(&Interval),
) -> Result<T> {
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
        }
        monitor.relieve(|interval| {
            each(&interval);
            pipeline.absorb(interval);
            pipeline.fold(alive);
        })?;
        if let Some(ended) = ended {
            return Ok(ended);
        }
        if is_due {
            let interval = monitor.session().snapshot()?;
            each(&interval);
            pipeline.push(interval)?;
            pipeline.fold(alive);
        }
    }
}

/// None at once if there is no pace.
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

/// Waits for the last switch of each thread that is exiting, which comes after its parent hears of it.
pub async fn wait_for_exits(monitor: &Monitor) -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(2);
    while !monitor.session().exits_are_complete()? && Instant::now() < deadline {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    Ok(())
}

/// Ctrl-C, or a request to terminate. It is caught from this call on.
pub fn interruption() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
