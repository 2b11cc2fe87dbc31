//! Measures what is already running, until the time is up, the user interrupts, or the targets exit.

use std::future::pending;
use std::time::Duration;

use anyhow::Result;
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use tokio::time::{Instant, sleep, sleep_until};

use super::{Outcome, Pipeline, live, progress};
use crate::collect::{Monitor, Options, Session};
use crate::host::Cpu;
use crate::model::Setup;
use crate::output::ReaderLeft;
use crate::sys;

/// Runs a collection to its end. `pipeline` makes the pipeline once the collection's setup is known.
pub fn run(
    options: Options,
    cpu: &Cpu,
    duration: Option<Duration>,
    pids: &[u32],
    pipeline: impl FnOnce(&Setup) -> Result<Pipeline>,
) -> Result<Outcome> {
    live::block_on(async {
        let interruption = live::interruption()?;
        let mut session = Session::start(options, cpu)?;
        let began = Instant::now();
        let mut pipeline = pipeline(&session.setup)?;
        pipeline.check(&mut session)?;
        let monitor = pipeline.monitor(session)?;
        log::info!("collecting");
        let with_bar = pipeline.every.is_none();
        let end = async {
            tokio::select! {
                () = interruption => Ok(()),
                () = time_limit(began, duration, with_bar) => Ok(()),
                exited = targets_exited(pids, &monitor) => exited,
            }
        };
        // However it ends, the recording gets its last interval and its end.
        let watched = live::until(end, &monitor, began, &mut pipeline).await;
        let last = monitor.session().snapshot().map(|last| pipeline.take_last(last));
        pipeline.end_run(None);
        match watched.or_else(|error| error.downcast::<ReaderLeft>().map(drop)).and(last) {
            Ok(()) => pipeline.finish(|_| {}),
            Err(error) => {
                pipeline.close();
                Err(error)
            }
        }
    })
}

async fn time_limit(began: Instant, duration: Option<Duration>, with_bar: bool) {
    let Some(duration) = duration else { return pending().await };
    if with_bar {
        progress::show(began, duration).await;
    }
    sleep_until(began + duration).await;
}

/// Ends when the chosen processes have gone, and their children too.
pub async fn targets_exited(pids: &[u32], monitor: &Monitor) -> Result<()> {
    if pids.is_empty() {
        return pending().await;
    }
    for pid in pids.iter().filter_map(|&pid| Pid::from_raw(pid as i32)) {
        if let Ok(process) = pidfd_open(pid, PidfdFlags::empty()) {
            drop(sys::readable(process)?.readable().await?);
        }
    }
    loop {
        live::wait_for_exits(monitor).await?;
        if monitor.session().targets_have_exited()? {
            return Ok(());
        }
        sleep(Duration::from_millis(200)).await;
    }
}
