//! No report, recording or message is lost, wherever it is sent.

mod files;
mod messages;
mod streams;

use std::process::Command;

use slicestat_tests::{Outcome, Report, Scratch, outcome, slicestat};

/// Runs a script in a folder, with mounts of its own.
fn shell(folder: &Scratch, script: &str) -> Outcome {
    let mut command = Command::new("unshare");
    outcome(command.args(["--mount", "sh", "-c", script]).current_dir(folder.path(".")).env_remove("SUDO_USER"))
}

/// The same for a script that must succeed in silence. Gives its output.
#[track_caller]
fn quiet(folder: &Scratch, script: &str) -> String {
    let ended = shell(folder, &format!("set -e; {script}"));
    assert_eq!((ended.status, &*ended.stderr), (0, ""), "{script}: {}", ended.stdout);
    ended.stdout
}

fn read(folder: &Scratch, name: &str) -> String {
    std::fs::read_to_string(folder.path(name)).unwrap()
}

/// The report of a recording that must have its end, and no damage.
#[track_caller]
fn whole_recording(path: &str) -> Report {
    let ended = outcome(&mut slicestat(&format!("report {path} --format json")));
    // These recordings are of pid 1, which has children.
    assert!(ended.status == 0 && ended.stderr.lines().all(|line| line.contains("--children")), "{}", ended.stderr);
    Report::parse(&ended.stdout)
}

/// A folder with a short recording named `a.ss`. It was made on another machine, with delays, notes and losses.
fn with_recording() -> Scratch {
    let folder = Scratch::default();
    std::fs::write(folder.path("a.ss"), include_bytes!("../../../collector/tests/fixtures/version-2.slicestat"))
        .unwrap();
    folder
}
