//! Tests slicestat under kernel lockdown, which lasts until the next boot and so has a guest to itself.

use std::process::Command;

use slicestat_tests::{assert_stopped, outcome, run, slicestat, unshared};

#[test]
fn integrity_is_no_obstacle_and_confidentiality_is_named() {
    assert_eq!(outcome(Command::new("mount").args(["-t", "securityfs", "none", "/sys/kernel/security"])).status, 0);
    let lock = |level| std::fs::write("/sys/kernel/security/lockdown", level).unwrap();
    lock("integrity");
    assert!(run("", "workload spin 20").0.total().get("cpu_ns") > 19e6);
    lock("confidentiality");
    assert_stopped(slicestat, &["lockdown=integrity"]);
    // A container has no securityfs to tell it.
    assert_stopped(|arguments| unshared("", "umount /sys/kernel/security", arguments), &["lockdown=integrity"]);
}
