//! A recording of each version of the format, reported by the real command. A snapshot may change with the way
//! reports look. A fixture never changes.

#![cfg(feature = "cli")]

use std::process::Command;

fn slicestat(arguments: &str) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_slicestat"));
    command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures")).env("NO_COLOR", "1");
    let output = command.args(arguments.split(' ')).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    // The notes of a report that is not a table go to stderr.
    assert!(output.status.success() && (arguments.contains("--format") || stderr.is_empty()), "{arguments}: {stderr}");
    format!("$ slicestat {arguments}\n{stdout}\n")
}

#[test]
fn every_version_gives_the_same_figures() {
    for options in ["--format json", "--by cpu --format json", "--by cgroup -i 2s --format csv", "--format html"] {
        let report = |version| slicestat(&format!("report version-{version}.slicestat {options}"));
        let [first, second] = [1, 2].map(|version| report(version).split_once('\n').unwrap().1.to_owned());
        assert!(first.len() > 1000 && first == second, "{options}");
    }
}

#[test]
fn version_1() {
    let options = [
        "--hist slice_instructions,gc_pause_ns",
        "--by cgroup --format csv -m io_wait_ns,uninterruptible_ns",
        "--by cpu -C 3 --format csv",
        "--pod shop/web-0 --from 1s --to -3s -i 1s --format csv --define per_request=cycles/requests",
    ];
    insta::assert_snapshot!(
        options.map(|options| slicestat(&format!("report version-1.slicestat {options}"))).concat()
    );
}
