//! Runs a command once or several times, and measures each run from its exec to its exit.

mod child;

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use anyhow::Result;
use tokio::time::Instant;

pub use self::child::NotStarted;
use self::child::{Child, Signals};
use crate::collect::{Options, Session};
use crate::error::refuse;
use crate::host::Cpu;
use crate::model::Setup;
use crate::pipeline::{Outcome, Pipeline, live};
use crate::sys::process::User;
use crate::text;

/// A command whose processes are forked, one for each run, and wait to be released.
pub struct Launch {
    words: Vec<OsString>,
    first: Child,
    later: Vec<Child>,
    signals: Signals,
}

pub enum Ending {
    NotStarted(NotStarted),
    Exited {
        /// The last run's exit status, as a shell reports it.
        exit_status: u8,
        /// An error if the report could not be written.
        outcome: Result<Outcome>,
        /// Whether a later run could not be measured.
        is_cut_short: bool,
    },
}

impl Launch {
    /// Call it before any thread starts. If it `spares_stdout`, the command's output goes to stderr.
    pub fn fork(words: &[OsString], user: Option<&str>, runs: u16, spares_stdout: bool) -> Result<Self> {
        let user = user.map(find_user).transpose()?;
        let fork = || Child::fork(words, user.as_ref(), spares_stdout);
        let (first, later) = (fork()?, (1..runs).map(|_| fork()).collect::<Result<_>>()?);
        Ok(Self { words: words.into(), first, later, signals: Signals::catch()? })
    }

    /// The command and its arguments, as reports show them.
    pub fn command(&self) -> Vec<String> {
        self.words.iter().map(|word| text::from_bytes(word.as_bytes())).collect()
    }

    /// Measures every run, and writes the report. `pipeline` makes the pipeline once the collection's setup is known.
    pub fn measure(
        self,
        options: &Options,
        cpu: &Cpu,
        pipeline: impl FnOnce(&Setup) -> Result<Pipeline>,
    ) -> Result<Ending> {
        let command = self.command();
        let start = |child: &Child| Session::start(Options { launch_pid: Some(child.pid()), ..options.clone() }, cpu);
        let mut session = start(&self.first)?;
        let (plan, mut pipeline) = (session.setup.plan.clone(), pipeline(&session.setup)?);
        pipeline.check(&mut session)?;
        if !self.later.is_empty() {
            pipeline.compare_runs()?;
        }
        let monitor = pipeline.monitor(session)?;
        let restart = |child: &Child, pipeline: &mut Pipeline| {
            let session = start(child)?;
            anyhow::ensure!(session.setup.plan == plan, "another tool took or freed counters between two runs");
            pipeline.monitor(session)
        };

        live::block_on(async {
            let (mut child, mut later, mut monitor) = (self.first, self.later.into_iter(), monitor);
            let (mut is_cut_short, mut not_started, mut has_run) = (false, None, false);
            pipeline.note_launch(&monitor, child.pid());
            child.release()?;
            let exit_status = loop {
                let exit_status =
                    live::until(child.wait(&self.signals), &monitor, Instant::now(), &mut pipeline).await?;
                if let Some(failure) = child.failure(&self.words[0]) {
                    if !has_run {
                        return Ok(Ending::NotStarted(failure));
                    }
                    // The earlier runs succeeded, and still get their report.
                    not_started = Some(failure);
                    break 0;
                }
                has_run = true;
                live::wait_for_exits(&monitor).await?;
                let last = monitor.session().last_snapshot()?;
                pipeline.end_session(last);
                pipeline.end_run(Some(exit_status));
                let Some(next) = later.next().filter(|_| exit_status == 0) else { break exit_status };
                pipeline.fold(|_| Vec::new());
                // The next session needs the counters that this one holds.
                drop(monitor);
                (child, monitor) = match restart(&next, &mut pipeline) {
                    Ok(monitor) => (next, monitor),
                    Err(error) => {
                        log::warn!("the next run cannot be measured, so the report ends here: {error:#}");
                        is_cut_short = true;
                        break exit_status;
                    }
                };
                pipeline.note_launch(&monitor, child.pid());
                // Ctrl-C between two runs ends the children that are waiting.
                if child.release().is_err() {
                    break child.wait(&self.signals).await?;
                }
            };
            self.signals.release()?;
            let outcome =
                pipeline.finish(|report| (report.command, report.exit_status) = (Some(command), Some(exit_status)));
            Ok(match not_started {
                Some(failure) => outcome.map(|_| Ending::NotStarted(failure))?,
                None => Ending::Exited { exit_status, outcome, is_cut_short },
            })
        })
    }
}

fn find_user(name: &str) -> Result<User> {
    let Some(user) = User::find(name) else { refuse!("there is no user {name:?}; `getent passwd` lists them") };
    Ok(user)
}
