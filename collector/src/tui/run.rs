//! Runs `top`: takes snapshots and keys until the user quits.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::time::Instant;

use super::Top;
use super::feed::{Feed, TraceSink};
use super::keys::Request;
use super::screen::Screen;
use crate::collect::{Monitor, Options, Session};
use crate::host::Cpu;
use crate::model::Setup;
use crate::output::Sinks;
use crate::pipeline::{Tracer, live, watch};

/// The first interval is short, so that the screen does not stay empty.
const FIRST_INTERVAL: Duration = Duration::from_millis(250);

/// Shows a collection until it ends, and returns whether a sink lost anything. `prepare` makes the view and any sinks
/// once the collection's setup is known.
pub fn run(
    options: Options,
    cpu: &Cpu,
    interval: Duration,
    pids: &[u32],
    trace_sink: Option<TraceSink>,
    prepare: impl FnOnce(&Setup) -> Result<(Top, Sinks)>,
) -> Result<bool> {
    live::block_on(async {
        let ending = ending()?;
        let session = Session::start(options, cpu)?;
        let (mut top, mut sinks) = prepare(&session.setup)?;
        let tracer = session.trace_reader().map(|reader| Tracer::new(reader, top.reporter.setup.explains));
        let monitor = Arc::new(Monitor::new(session)?);
        let mut feed = Feed::start(monitor.clone(), tracer, trace_sink)?;
        let shown = tokio::select! {
            biased;
            () = ending => Ok(()),
            shown = show(&mut top, &mut feed, &mut sinks, interval) => shown,
            exited = watch::targets_exited(pids, &monitor) => {
                exited.inspect(|()| log::warn!("the chosen processes have gone"))
            }
        };
        // However it ends, the recording gets its last interval and its end.
        let (last, has_lost_trace) = feed.finish()?;
        for sink in &mut sinks {
            last.iter().flatten().for_each(|(interval, _)| sink.write_interval(interval));
            sink.end_run(None);
            sink.close();
        }
        shown?;
        last.into_iter().try_for_each(|taken| taken.map(drop))?;
        Ok(has_lost_trace || sinks.iter().any(|sink| sink.lost_intervals() > Some(0)))
    })
}

/// Draws after each snapshot and each key, until the user quits.
async fn show(top: &mut Top, feed: &mut Feed, sinks: &mut Sinks, interval: Duration) -> Result<()> {
    let mut ticks = live::ticks_from(Instant::now() + interval.min(FIRST_INTERVAL), interval);
    let mut screen = Screen::open()?;
    loop {
        screen.draw(|frame| top.draw(frame))?;
        tokio::select! {
            taken = feed.next(&mut ticks) => {
                let (interval, living) = taken?;
                sinks.iter_mut().for_each(|sink| sink.write_interval(&interval));
                top.take(interval, Some(&living));
            }
            keys = screen.keys() => {
                for key in keys? {
                    match top.press(key) {
                        Some(Request::Quit) => return Ok(()),
                        Some(Request::Suspend) => screen.suspend()?,
                        Some(Request::Repaint) => screen.repaint()?,
                        Some(Request::GoTo(_)) | None => {}
                    }
                }
            }
        }
    }
}

/// Completes on any signal that would otherwise end the process without restoring the terminal. They are caught from
/// this call on.
pub(super) fn ending() -> Result<impl Future<Output = ()>> {
    let (interruption, quit) = (live::interruption()?, live::any_signal(vec![libc::SIGQUIT])?);
    Ok(async move {
        tokio::select! {
            () = interruption => {}
            () = quit => {}
        }
    })
}
