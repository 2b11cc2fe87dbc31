//! Tests that each sleep lands in its reason, on each way of finding a task's system call.

#[path = "../host/open_sleeps.rs"]
mod open_sleeps;

use std::process::Command;

use slicestat_tests::{assert_sleeps_land, outcome};

#[test]
fn each_staged_sleep_lands_in_its_reason() {
    let loaded = outcome(Command::new("sh").args(["-c", "insmod /modules/loop.ko*"]));
    assert_eq!(loaded.status, 0, "{loaded:?}");
    assert_sleeps_land(400, if cfg!(target_arch = "x86_64") { &[("timer32", "timer")] } else { &[] });
}
