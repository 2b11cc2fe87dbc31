//! Runs commands once or in turns, and measures each run from its exec to its exit.

mod child;
mod input;
mod progress;
mod sessions;
mod spawner;
mod turns;

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use tokio::time::Instant;

use self::child::Signals;
use self::input::Input;
use self::progress::Progress;
use self::sessions::Sessions;
pub use self::spawner::Output;
use self::spawner::{Job, Spawner};
use self::turns::{Turn, Turns};
use crate::collect::Options;
use crate::error::{Failure, refuse};
use crate::host::Cpu;
use crate::model::Setup;
use crate::pipeline::{Pipeline, live};
use crate::sys::process::User;
use crate::text;

/// A command to measure.
pub struct Program {
    pub words: Vec<OsString>,
    /// A line for the shell, which runs before each of its runs.
    pub prepare: Option<OsString>,
}

/// What holds for every run.
pub struct Conditions<'a> {
    pub user: Option<&'a str>,
    pub input: Option<&'a Path>,
    pub output: Output,
    pub warmup_runs: u16,
    /// How often each command is measured. None for as often as fits in a few seconds.
    pub runs: Option<u16>,
}

/// `N` commands that are ready to be run.
pub struct Launch<const N: usize> {
    programs: [Program; N],
    turns: Turns,
    input: Input,
    /// Its jobs are the commands, and then what prepares each.
    spawner: Spawner,
    signals: Signals,
}

#[derive(Default)]
pub struct Ending {
    /// The latest measured run's command, by its index, and exit status. None if no run was measured.
    pub last: Option<(usize, u8)>,
    pub stop: Option<Stop>,
    /// How the conditions differed from run to run.
    pub notes: Vec<String>,
}

/// Why the runs ended early, other than that a measured one failed.
pub struct Stop {
    pub message: String,
    /// The exit status that a shell would give, if the cause has one.
    pub status: Option<u8>,
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self { message: failure.to_string(), status: None }
    }
}

impl From<anyhow::Error> for Stop {
    fn from(error: anyhow::Error) -> Self {
        Failure::from(error).into()
    }
}

impl Program {
    /// The command and its arguments, as reports show them.
    pub fn shown(&self) -> Vec<String> {
        self.words.iter().map(|word| text::from_bytes(word.as_bytes())).collect()
    }
}

/// The words that give a line to the shell.
pub fn in_shell(line: OsString) -> Vec<OsString> {
    vec!["sh".into(), "-c".into(), line]
}

impl<const N: usize> Launch<N> {
    /// Call it before any thread starts.
    pub fn fork(programs: [Program; N], conditions: Conditions) -> Result<Self> {
        let Conditions { user, input, output, warmup_runs, runs } = conditions;
        let (user, input) = (user.map(find_user).transpose()?, Input::open(input)?);
        if programs.iter().all(|program| program.prepare.is_none()) {
            input.check()?;
        }
        let commands = programs.iter().map(|it| (it.words.clone(), input.path().map(Into::into)));
        let preparations =
            programs.iter().map(|it| (in_shell(it.prepare.clone().unwrap_or_default()), Some("/dev/null".into())));
        let jobs = commands.chain(preparations).map(|(words, input)| Job { words, input, output }).collect();
        let (spawner, turns) =
            (Spawner::fork(jobs, user.as_ref())?, Turns::new(N, warmup_runs.into(), runs.map(Into::into)));
        Ok(Self { programs, turns, input, spawner, signals: Signals::catch()? })
    }

    /// Measures runs until all are done or one fails. `make` makes each command's pipeline once the collection's setup
    /// is known. The caller finishes them.
    pub fn measure(
        mut self,
        options: Options,
        cpu: &Cpu,
        make: impl FnOnce(&Setup) -> Result<[Pipeline; N]>,
    ) -> Result<([Pipeline; N], Ending)> {
        let (mut sessions, mut pipelines) = Sessions::start(options, cpu, make)?;
        let (mut ending, progress) = (Ending::default(), self.turns.are_several().then(Progress::start).flatten());
        live::block_on(async {
            while ending.stop.is_none()
                && ending.last.is_none_or(|(_, status)| status == 0)
                && let Some(turn) = self.turns.next()
            {
                progress.iter().for_each(|progress| progress.show(turn));
                match self.take_turn(turn, &mut sessions, &mut pipelines[turn.command]).await {
                    Ok(status) => ending.last = status.map(|status| (turn.command, status)),
                    Err(stop) => ending.stop = Some(stop),
                }
            }
            self.signals.release()
        })?;
        ending.notes.extend(self.input.note().into_iter().chain(sessions.note()));
        Ok((pipelines, ending))
    }

    /// Returns the run's exit status, if it was measured.
    async fn take_turn(
        &mut self,
        turn: Turn,
        sessions: &mut Sessions<'_>,
        pipeline: &mut Pipeline,
    ) -> Result<Option<u8>, Stop> {
        Signals::check()?;
        if self.programs[turn.command].prepare.is_some() {
            match self.run_unmeasured(N + turn.command).await? {
                0 => sessions.forget_files(),
                status => {
                    let message = format!("--prepare ended with exit status {status}; end it with `|| true` to go on");
                    return Err(Stop { message, status: None });
                }
            }
        }
        self.input.reset()?;
        if turn.is_warmup {
            return match self.run_unmeasured(turn.command).await? {
                0 => Ok(None),
                status => {
                    let command = self.programs[turn.command].shown().join(" ");
                    let message = format!("a warm-up run of {command} ended with exit status {status}");
                    Err(Stop { message, status: Some(status) })
                }
            };
        }

        let monitor = sessions.clean(pipeline)?;
        let child = self.spawner.spawn(turn.command)?;
        if turn.is_last {
            self.spawner.dismiss();
        }
        pipeline.note_launch(monitor, child.pid.as_raw_pid() as u32)?;
        self.spawner.release();
        let exit_status = live::until(child.wait(&self.signals), monitor, Instant::now(), pipeline).await?;
        self.spawner.failure(turn.command).map_or(Ok(()), Err)?;
        live::wait_for_exits(monitor).await?;
        let last = monitor.session().last_snapshot()?;
        pipeline.take_last(last);
        pipeline.end_run(Some(exit_status));
        if !turn.is_last && exit_status == 0 {
            pipeline.fold(|_| Vec::new());
            sessions.forget_leftovers()?;
        }
        Ok(Some(exit_status))
    }

    async fn run_unmeasured(&mut self, job: usize) -> Result<u8, Stop> {
        let child = self.spawner.spawn(job)?;
        self.spawner.release();
        let status = child.wait(&self.signals).await?;
        self.spawner.failure(job).map_or(Ok(status), Err)
    }
}

fn find_user(name: &str) -> Result<User> {
    let Some(user) = User::find(name) else { refuse!("there is no user {name:?}; `getent passwd` lists them") };
    Ok(user)
}
