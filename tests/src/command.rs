//! Runs `slicestat` as a user would. Options are given as one string, split at spaces.

use std::io::{BufRead, BufReader, Lines, Read};
use std::process::{Child, ChildStderr, ChildStdout, Command, Stdio};

use crate::Report;

/// A command line, split at spaces.
pub fn command(line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().unwrap());
    // Tables show local times.
    command.args(words).env("TZ", "UTC");
    command
}

/// `slicestat` with these arguments.
pub fn slicestat(arguments: &str) -> Command {
    let mut command = command(&format!("slicestat {arguments}"));
    command.env_remove("SUDO_USER");
    command
}

/// How a command ended.
#[derive(Debug)]
pub struct Outcome {
    /// Its exit status, or minus the signal that ended it.
    pub status: i32,
    /// What it wrote to stdout.
    pub stdout: String,
    /// What it wrote to stderr.
    pub stderr: String,
}

/// Runs a command to its end.
pub fn outcome(command: &mut Command) -> Outcome {
    use std::os::unix::process::ExitStatusExt;
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}; use `cargo xtask test`"));
    let text = |bytes| String::from_utf8(bytes).expect("the output is UTF-8");
    let status = output.status.code().or(output.status.signal().map(|signal| -signal)).unwrap();
    Outcome { status, stdout: text(output.stdout), stderr: text(output.stderr) }
}

/// `slicestat run OPTIONS -- COMMAND`, which must succeed. Gives the report and the command's output.
#[track_caller]
pub fn run(options: &str, command: &str) -> (Report, String) {
    measured(&mut slicestat(&format!("run --format json {options} -- {command}")))
}

/// The same for any command that ends in `slicestat run --format json`.
#[track_caller]
pub fn measured(command: &mut Command) -> (Report, String) {
    let ended = outcome(command);
    assert_eq!(ended.status, 0, "{ended:?}");
    (Report::parse(ended.stderr.lines().last().unwrap_or_default()), ended.stdout)
}

/// `slicestat diff ARGUMENTS`. Gives its exit status and its JSON.
#[track_caller]
pub fn diff(arguments: &str) -> (i32, serde_json::Value) {
    let ended = outcome(&mut slicestat(&format!("diff --format json {arguments}")));
    (ended.status, serde_json::from_str(&ended.stdout).unwrap_or_else(|_| panic!("{ended:?}")))
}

/// A `slicestat watch` that is collecting. It is killed when dropped.
pub struct Watch {
    child: Child,
    stdout: Lines<BufReader<ChildStdout>>,
    stderr: BufReader<ChildStderr>,
}

impl Watch {
    /// Starts `slicestat watch OPTIONS` with JSON output.
    #[track_caller]
    pub fn start(options: &str) -> Self {
        Self::spawn(&mut slicestat(&format!("watch -v --format json {options}")))
    }

    /// Starts any command that says "collecting" on stderr, as `slicestat watch -v` does.
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (stdout, stderr) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
        let mut watch = Self { child, stdout: BufReader::new(stdout).lines(), stderr: BufReader::new(stderr) };
        let mut said = String::new();
        while !said.contains("collecting\n") {
            assert!(watch.stderr.read_line(&mut said).unwrap() > 0, "it did not start: {said}");
        }
        watch
    }

    /// Its process id.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Waits for the next report.
    #[track_caller]
    pub fn next_report(&mut self) -> Report {
        let Some(line) = self.stdout.next() else {
            let mut said = String::new();
            self.stderr.read_to_string(&mut said).unwrap();
            panic!("it ended without another report: {said}");
        };
        Report::parse(&line.unwrap())
    }

    /// Waits until it ends by itself, and gives the rest of what it wrote.
    pub fn outcome(mut self) -> Outcome {
        let stdout = self.stdout.by_ref().map(|line| line.unwrap() + "\n").collect();
        let mut stderr = String::new();
        self.stderr.read_to_string(&mut stderr).unwrap();
        Outcome { status: self.child.wait().unwrap().code().unwrap_or(-1), stdout, stderr }
    }

    /// Waits until it succeeds by itself, and gives the rest of its reports.
    #[track_caller]
    pub fn finish(self) -> Vec<Report> {
        let ended = self.outcome();
        assert_eq!(ended.status, 0, "{}", ended.stderr);
        ended.stdout.lines().map(Report::parse).collect()
    }

    /// Presses Ctrl-C, and gives the last report.
    #[track_caller]
    pub fn stop(self) -> Report {
        crate::signal(self.pid(), libc::SIGINT);
        self.finish().pop().expect("a report")
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
