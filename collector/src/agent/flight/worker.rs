//! The flight recorder's thread. It waits for triggers and signals, and decides which of them get a dump.

use std::collections::VecDeque;
use std::io::{self, PipeReader};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::time::ClockId;

use super::FlightOptions;
use super::allowance::{Allowance, Usage};
use super::counts::{DumpCounts, DumpOutcome};
use super::directory::DumpDirectory;
use super::dump::{Cause, Dump, Occasion};
use super::screen::Screen;
use super::trigger::may_be_idle;
use crate::collect::{Cost, TraceReader, Triggered, Triggers};
use crate::host::{clock_ns, monotonic_ns};
use crate::model::{Stall, Trace};
use crate::sys;

/// The pause after a trigger. It lets the rest of an incident into the dump, and bounds the thread's wake-ups.
const AFTERMATH: Duration = Duration::from_millis(20);
/// The pause while the recorder is short of CPU time.
const REST: Duration = Duration::from_millis(250);
/// After a dump on a signal, the next such dump waits for this many times the CPU time that it took.
const SIGNAL_SPACING: u32 = 3;
/// The most sleeps that wait to be screened.
const MOST_UNSCREENED: usize = 4096;

pub struct Inputs {
    /// None if there is no trigger but the signal.
    pub triggers: Option<Triggers>,
    pub signals: OwnedFd,
    /// Readable once the agent stops.
    pub stopped: PipeReader,
    pub reader: TraceReader,
    pub cost: Box<dyn Fn() -> Cost + Send>,
}

pub struct Worker {
    options: FlightOptions,
    directory: DumpDirectory,
    inputs: Inputs,
    allowance: Allowance,
    counts: Arc<DumpCounts>,
    screen: Screen,
    /// The sleeps that may have been idleness, the oldest first.
    unscreened: VecDeque<Triggered>,
    began: Instant,
    /// The CPU time that `screen` has taken.
    screening: Duration,
    /// Stretches that end before this monotonic time are passed over.
    cooled_ns: u64,
}

impl Worker {
    pub fn new(
        options: FlightOptions,
        directory: DumpDirectory,
        inputs: Inputs,
        allowance: Allowance,
        counts: Arc<DumpCounts>,
    ) -> Self {
        let (screen, unscreened) = (Screen::new(inputs.reader.clone()), VecDeque::new());
        Self {
            options,
            directory,
            inputs,
            allowance,
            counts,
            screen,
            unscreened,
            began: Instant::now(),
            screening: Duration::ZERO,
            cooled_ns: 0,
        }
    }

    /// Runs until the agent stops.
    pub fn work(mut self) -> io::Result<()> {
        if let Err(error) = self.directory.make_room(0) {
            log::warn!("cannot delete old dumps in {}: {error}", self.directory.path.display());
        }
        let fired = self.inputs.triggers.as_ref().map(Triggers::fd).transpose()?;
        let mut next_signal = Instant::now();
        loop {
            // A signal that comes too soon waits in its descriptor.
            let spacing = next_signal.checked_duration_since(Instant::now());
            let signals = spacing.is_none().then(|| self.inputs.signals.as_fd());
            let timeout = spacing.into_iter().chain((!self.unscreened.is_empty()).then_some(REST)).min();
            let is_stopping = self.wait(signals.into_iter().chain(fired.as_ref().map(AsFd::as_fd)), timeout)?;
            if (is_stopping || Instant::now() >= next_signal) && self.take_signal()? {
                let (before, trace) = (cpu_time(), self.inputs.reader.recent());
                self.dump(trace, Cause::Signal);
                next_signal = Instant::now() + SIGNAL_SPACING * (cpu_time() - before);
                self.update_allowance();
            }
            self.handle_triggers()?;
            if is_stopping {
                return Ok(());
            }
        }
    }

    /// Waits until one of `fds` is readable, the time is up, or the agent stops. Returns true in the last case.
    fn wait<'a>(&'a self, fds: impl IntoIterator<Item = BorrowedFd<'a>>, time: Option<Duration>) -> io::Result<bool> {
        let all = [self.inputs.stopped.as_fd()].into_iter().chain(fds);
        let mut all = Vec::from_iter(all.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)));
        let timeout = time.and_then(|time| time.try_into().ok());
        retry_on_intr(|| poll(&mut all, timeout.as_ref()))?;
        Ok(!all[0].revents().is_empty())
    }

    fn take_signal(&self) -> io::Result<bool> {
        match rustix::io::read(&self.inputs.signals, &mut [0; size_of::<libc::signalfd_siginfo>()]) {
            Err(Errno::AGAIN) => Ok(false),
            read => Ok(read? > 0),
        }
    }

    fn handle_triggers(&mut self) -> io::Result<()> {
        let mut fired = self.take_triggers();
        if fired.is_empty() && self.unscreened.is_empty() {
            return Ok(());
        }
        let is_stopping = self.wait([], Some(if self.allowance.allows_dump() { AFTERMATH } else { REST }))?;
        fired.extend(self.take_triggers());
        self.update_allowance();
        let mut due = Vec::new();
        for stretch in fired {
            if stretch.ended_ns < self.cooled_ns {
                self.pass_over([stretch], DumpOutcome::Cooldown);
            } else if may_be_idle(stretch.state) {
                self.unscreened.push_back(stretch);
            } else {
                due.push((stretch, None));
            }
        }
        if !self.unscreened.is_empty() && (is_stopping || self.screen.is_due()) && self.allowance.allows_screening() {
            let before = cpu_time();
            due.extend(self.screen_sleeps());
            self.screening += cpu_time() - before;
        }
        let oldest = Vec::from_iter(self.unscreened.drain(..self.unscreened.len().saturating_sub(MOST_UNSCREENED)));
        self.pass_over(oldest, DumpOutcome::OverBudget);
        if !due.is_empty() {
            self.dump_longest(due);
        }
        // Work is charged at once, so that the calm after it pays for it.
        self.update_allowance();
        Ok(())
    }

    fn update_allowance(&mut self) {
        let kernel_programs = Duration::from_nanos((self.inputs.cost)().spent_ns);
        self.allowance.update(Usage {
            elapsed: self.began.elapsed(),
            kernel_programs,
            recorder: cpu_time(),
            screening: self.screening,
        });
    }

    /// The agent's own threads set off nothing.
    fn take_triggers(&mut self) -> Vec<Triggered> {
        let own = std::process::id();
        self.inputs.triggers.iter_mut().flat_map(Triggers::take).filter(|stretch| stretch.pid != own).collect()
    }

    /// Gives the sleeps that were stalls.
    fn screen_sleeps(&mut self) -> Vec<(Triggered, Option<Stall>)> {
        let (sleeps, mut stalls) = (Vec::from(std::mem::take(&mut self.unscreened)), Vec::new());
        for (verdict, sleep) in self.screen.judge(&sleeps, monotonic_ns()).into_iter().zip(sleeps) {
            match verdict {
                Ok(stall) => stalls.push((sleep, Some(stall))),
                Err(outcome) => self.pass_over([sleep], outcome),
            }
        }
        stalls
    }

    /// One dump serves for all. A dump that fails also begins a cooldown, since it has cost as much.
    fn dump_longest(&mut self, due: Vec<(Triggered, Option<Stall>)>) {
        let stretches = |due: Vec<(Triggered, _)>| due.into_iter().map(|(stretch, _)| stretch);
        if !self.allowance.allows_dump() {
            return self.pass_over(stretches(due), DumpOutcome::OverBudget);
        }
        let trace = self.inputs.reader.recent();
        let (mut held, gone): (Vec<_>, _) = due.into_iter().partition(|(stretch, _)| stretch.ended_ns > trace.from_ns);
        self.pass_over(stretches(gone), DumpOutcome::NotInTrace);
        held.sort_by_key(|(stretch, _)| stretch.time_ns);
        let Some((stretch, stall)) = held.pop() else { return };
        let Some(&trigger) = self.options.triggers.iter().find(|it| it.state == stretch.state) else { return };
        self.dump(trace, Cause::Stretch { trigger, stretch, stall: stall.map(Box::new) });
        self.cooled_ns = monotonic_ns() + self.options.cooldown.as_nanos() as u64;
        let unscreened = std::mem::take(&mut self.unscreened);
        self.pass_over(stretches(held).chain(unscreened), DumpOutcome::Cooldown);
    }

    fn pass_over(&self, stretches: impl IntoIterator<Item = Triggered>, outcome: DumpOutcome) {
        stretches.into_iter().for_each(|stretch| self.counts.add(stretch.state.name(), outcome));
    }

    fn dump(&mut self, trace: Trace, cause: Cause) {
        let name = cause.name();
        let occasion = Occasion { cause, at: SystemTime::now(), duty: (self.inputs.cost)().duty };
        let written = Dump::of(trace, &occasion, self.directory.max_bytes)
            .and_then(|dump| self.directory.write(&dump, name, occasion.at));
        match &written {
            Ok(path) => log::warn!("dumped the trace: {}", path.display()),
            Err(error) => log::warn!("cannot write a dump in {}: {error}", self.directory.path.display()),
        }
        self.counts.add(name, if written.is_ok() { DumpOutcome::Written } else { DumpOutcome::Failed });
        sys::release_free_memory();
    }
}

/// This thread's.
fn cpu_time() -> Duration {
    Duration::from_nanos(clock_ns(ClockId::ThreadCPUTime))
}
