//! Measures what is already running, until the time is up, the user interrupts, or the targets exit.

use std::future::pending;
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use tokio::time::{Instant, sleep, sleep_until};

use super::{Outcome, Pipeline, live};
use crate::collect::{Monitor, Options, Session};
use crate::host::Cpu;
use crate::model::Setup;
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
        live::until(end, &monitor, began, &mut pipeline).await?;
        let last = monitor.session().snapshot()?;
        pipeline.push_last(last);
        pipeline.end_run(None);
        pipeline.finish(|_| {})
    })
}

/// The bar is drawn only on a terminal.
async fn time_limit(began: Instant, duration: Option<Duration>, with_bar: bool) {
    let Some(duration) = duration else { return pending().await };
    let style =
        ProgressStyle::with_template("measuring {bar:40.cyan/dim} {msg}").map(|style| style.progress_chars("━╸─"));
    let bar = ProgressBar::new(duration.as_millis() as u64).with_finish(ProgressFinish::AndClear);
    if let Some(style) = style.ok().filter(|_| with_bar && !bar.is_hidden()) {
        bar.set_style(style);
        while let Some(left) = duration.checked_sub(began.elapsed()) {
            bar.set_message(format!("{} s left, or Ctrl-C", left.as_secs() + 1));
            bar.set_position(began.elapsed().as_millis() as u64);
            sleep(left.min(Duration::from_millis(200))).await;
        }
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
