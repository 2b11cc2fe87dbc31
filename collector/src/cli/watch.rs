//! `slicestat watch`: measures what is already running.

use std::future::pending;
use std::os::fd::AsFd;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use tokio::time::{Instant, sleep, sleep_until};

use super::args::{ScopeArgs, parse_duration};
use super::live::LiveArgs;
use super::measure;
use super::output::Output;
use crate::collect::CounterMode;
use crate::collect::{Monitor, Session};
use crate::host::Cpu;
use crate::sys;

#[derive(clap::Args)]
pub struct Args {
    /// Stop after this long, as in 10s [default: on Ctrl-C, or when the chosen processes have gone]
    #[arg(short, long, value_name = "TIME", value_parser = parse_duration, allow_hyphen_values = true)]
    duration: Option<Duration>,
    /// Report at this interval [default: once, at the end]
    #[arg(short, long, value_name = "TIME", value_parser = parse_duration, allow_hyphen_values = true)]
    interval: Option<Duration>,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    live: LiveArgs,
}

pub fn run(args: Args) -> Result<u8> {
    let live = &args.live;
    let cpu = Cpu::detect(Path::new("/"));
    let (view, extras) = live.report.view(&cpu, &live.collect.probe_names(), &[])?;
    let output = Output::open(live.report.output.as_deref(), std::io::stdout().as_fd())?;
    let options = live.collect.options(args.scope.scope()?, &view, CounterMode::Auto);
    measure::block_on(async {
        let interruption = measure::interruption()?;
        let session = Session::start(live.equip(options), &cpu)?;
        let began = Instant::now();
        let mut pipeline = live.pipeline(&session.setup, view, extras, output, args.interval)?;
        let mut recorder = live.recorder(&session.setup, &cpu, &pipeline, None)?;
        let monitor = live.monitor(session)?;
        pipeline.check(&mut monitor.session())?;
        log::info!("collecting");
        let end = async {
            tokio::select! {
                () = interruption => Ok(()),
                () = time_limit(began, args.duration, args.interval.is_none()) => Ok(()),
                exited = targets_exited(&args.scope.pids, &monitor) => exited,
            }
        };
        let ticks = (began, live.cadence(&pipeline));
        measure::until(end, &monitor, ticks, &mut pipeline, |interval| recorder.append(interval)).await?;
        let last = monitor.session().snapshot()?;
        recorder.end(&last, None);
        Ok(recorder.status(pipeline.finish(last, |_| {})?))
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
        measure::wait_for_exits(monitor).await?;
        if monitor.session().targets_have_exited()? {
            return Ok(());
        }
        sleep(Duration::from_millis(200)).await;
    }
}
