//! Takes snapshots and reads the trace on a thread of its own, so that keys never wait for either.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::collect::Monitor;
use crate::model::{Granularity, Interval, TaskIdentity};
use crate::output::{Sink, Sinks};
use crate::pipeline::Tracer;

/// An interval, and the threads that outlived it.
pub type Taken = (Interval, Vec<TaskIdentity>);

/// It takes the trace, and so lives on the feed's thread.
pub type TraceSink = Box<dyn Sink + Send>;

pub struct Feed {
    /// Dropping it asks for the last interval.
    requests: Sender<()>,
    has_asked: bool,
    /// Holds no more than was asked for.
    taken: UnboundedReceiver<Result<Taken>>,
    /// It returns whether the trace's sink lost anything.
    thread: JoinHandle<bool>,
}

impl Feed {
    pub fn start(monitor: Arc<Monitor>, tracer: Option<Tracer>, sink: Option<TraceSink>) -> Result<Self> {
        let ((requests, asked), (answers, taken)) = (mpsc::channel(), unbounded_channel());
        let work = move || {
            let sinks = Vec::from_iter(sink.map(|sink| sink as Box<dyn Sink>));
            Worker { monitor, tracer, sinks }.serve(&asked, &answers)
        };
        let thread = std::thread::Builder::new().name("slicestat-feed".into()).spawn(work);
        Ok(Self { requests, has_asked: false, taken, thread: thread.context("cannot start a thread")? })
    }

    /// Waits for the next tick, and then for its snapshot. If it is cancelled, the next call goes on from there.
    pub async fn next(&mut self, ticks: &mut tokio::time::Interval) -> Result<Taken> {
        if !self.has_asked {
            ticks.tick().await;
            self.has_asked = self.requests.send(()).is_ok();
        }
        let taken = self.taken.recv().await;
        self.has_asked = false;
        taken.context("another thread has failed")?
    }

    /// Returns the intervals that have not been taken, the last one included, and whether the trace's sink lost anything.
    pub fn finish(self) -> Result<(Vec<Result<Taken>>, bool)> {
        let Self { requests, mut taken, thread, .. } = self;
        drop(requests);
        let has_lost = thread.join().map_err(|_| anyhow!("another thread has failed"))?;
        Ok((std::iter::from_fn(|| taken.try_recv().ok()).collect(), has_lost))
    }
}

struct Worker {
    monitor: Arc<Monitor>,
    tracer: Option<Tracer>,
    sinks: Sinks,
}

impl Worker {
    fn serve(mut self, asked: &Receiver<()>, answers: &UnboundedSender<Result<Taken>>) -> bool {
        loop {
            let goes_on = self.wait(asked);
            let _ = answers.send(self.snapshot());
            if !goes_on {
                self.sinks.iter_mut().for_each(|sink| sink.close());
                return self.sinks.iter().any(|sink| sink.lost_intervals() > Some(0));
            }
        }
    }

    /// Reads the trace until a snapshot is asked for. Returns whether others may follow that one.
    fn wait(&mut self, asked: &Receiver<()>) -> bool {
        let Some(tracer) = &mut self.tracer else { return asked.recv().is_ok() };
        loop {
            match asked.recv_timeout(tracer.due().saturating_duration_since(Instant::now())) {
                Err(RecvTimeoutError::Timeout) => tracer.read(&mut self.sinks),
                request => return request.is_ok(),
            }
        }
    }

    fn snapshot(&mut self) -> Result<Taken> {
        let (mut interval, living) = {
            let mut session = self.monitor.session();
            (session.snapshot()?, session.alive(Granularity::Thread))
        };
        self.tracer.iter_mut().for_each(|tracer| tracer.complete(&mut interval, &mut self.sinks));
        self.sinks.iter_mut().for_each(|sink| sink.write_interval(&interval));
        Ok((interval, living))
    }
}
