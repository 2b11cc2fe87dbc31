//! Starts commands in the same process state that they would have without slicestat.
//!
//! A helper process is forked before anything is loaded, and each run is a copy of that. So a run inherits none of our
//! signal handling, limits or descriptors, its peak memory does not include ours, and every run starts alike.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

use super::Stop;
use super::child::Child;
use crate::sys::process::{self, User};

/// Something to run.
pub struct Job {
    pub words: Vec<OsString>,
    /// Its standard input, in place of ours.
    pub input: Option<PathBuf>,
    pub output: Output,
}

/// Where a command's standard output goes.
#[derive(Clone, Copy)]
pub enum Output {
    Inherited,
    ToStderr,
    Discarded,
}

pub struct Spawner {
    jobs: Vec<Job>,
    /// None once it has ended.
    helper: Option<Pid>,
    /// Takes the index of a job.
    requests: PipeWriter,
    /// Gives the pid of the job's process, or a negated errno.
    replies: PipeReader,
    /// A byte lets that process go on.
    go: PipeWriter,
    /// If it cannot exec, it writes its errno here.
    failures: PipeReader,
}

impl Spawner {
    /// Call it before any thread starts.
    pub fn fork(jobs: Vec<Job>, user: Option<&User>) -> Result<Self> {
        let ((mut asked, requests), (replies, mut answers)) = (io::pipe()?, io::pipe()?);
        let ((wait, go), (failures, fail)) = (io::pipe()?, io::pipe()?);
        rustix::io::ioctl_fionbio(&failures, true)?;
        let mut ours = Some((requests, go));
        let helper = process::fork(|| {
            ours = None;
            let mut index = [0];
            while asked.read_exact(&mut index).is_ok() {
                let forked = fork_run(&jobs[usize::from(index[0])], user, &wait, &fail);
                let _ = answers.write_all(&forked.map_or_else(|error| -errno(&error), Pid::as_raw_pid).to_ne_bytes());
            }
            0
        });
        let (requests, go) = ours.context("only the helper closes the pipes")?;
        Ok(Self { jobs, helper: Some(helper.context("cannot fork")?), requests, replies, go, failures })
    }

    /// Makes a process for the job, which waits to be released.
    pub fn spawn(&mut self, job: usize) -> Result<Child, Stop> {
        let mut reply = [0; 4];
        if self.requests.write_all(&[job as u8]).and_then(|()| self.replies.read_exact(&mut reply)).is_err() {
            // Ctrl-C reaches the helper too, and so ends the runs even if the command handles it.
            return Err(Stop { message: "interrupted between two runs".into(), status: self.dismiss() });
        }
        let reply = i32::from_ne_bytes(reply);
        let pid = Pid::from_raw(reply.max(0));
        let failure =
            || Stop { message: format!("cannot fork: {}", io::Error::from_raw_os_error(-reply)), status: None };
        pid.map(|pid| Child { pid }).ok_or_else(failure)
    }

    /// Lets the waiting process exec. If it was killed meanwhile, its exit status will tell.
    pub fn release(&mut self) {
        let _ = self.go.write_all(&[0]);
    }

    /// Why the job did not start, with the status that a shell gives for that. Call it once its process has ended.
    pub fn failure(&mut self, job: usize) -> Option<Stop> {
        let mut number = [0; 4];
        self.failures.read_exact(&mut number).ok()?;
        let error = io::Error::from_raw_os_error(i32::from_ne_bytes(number));
        let (status, fix) = match error.kind() {
            ErrorKind::NotFound => (127, "check its name, and that it is on PATH, which sudo changes"),
            _ => (126, "check that it is an executable file that this user may run"),
        };
        let message = format!("cannot run {:?}: {error}; {fix}", self.jobs[job].words[0]);
        Some(Stop { message, status: Some(status) })
    }

    /// Ends the helper. Returns the status that a shell gives for the signal that ended it.
    pub fn dismiss(&mut self) -> Option<u8> {
        let helper = self.helper.take()?;
        let _ = kill_process(helper, Signal::KILL);
        let (_, status) = waitpid(Some(helper), WaitOptions::empty()).ok()??;
        status.terminating_signal().map(|signal| 128 + signal as u8)
    }
}

impl Drop for Spawner {
    fn drop(&mut self) {
        self.dismiss();
    }
}

/// Runs in the helper. It returns once the new process is about to wait, so that a run's time includes no setting up.
fn fork_run(job: &Job, user: Option<&User>, mut wait: &PipeReader, mut fail: &PipeWriter) -> io::Result<Pid> {
    let (mut ready, unready) = io::pipe()?;
    let pid = process::fork_sibling(|| {
        let command = set_up(job, user);
        drop(unready);
        if wait.read_exact(&mut [0]).is_ok() {
            let error = command.map_or_else(|error| error, |mut command| process::exec(&mut command));
            let _ = fail.write_all(&errno(&error).to_ne_bytes());
        }
        127
    })?;
    ready.read_to_end(&mut Vec::new()).map(|_| pid)
}

fn set_up(job: &Job, user: Option<&User>) -> io::Result<Command> {
    let mut command = Command::new(&job.words[0]);
    command.args(&job.words[1..]);
    if let Some(path) = &job.input {
        command.stdin(File::open(path)?);
    }
    command.stdout(match job.output {
        Output::Inherited => Stdio::inherit(),
        Output::ToStderr => io::stderr().into(),
        Output::Discarded => Stdio::null(),
    });
    if let Some(user) = user {
        user.assume()?;
        let name = OsStr::from_bytes(user.name.as_bytes());
        command.env("HOME", &user.home).env("USER", name).env("LOGNAME", name);
    }
    Ok(command)
}

fn errno(error: &io::Error) -> i32 {
    error.raw_os_error().unwrap_or(libc::EINVAL)
}
