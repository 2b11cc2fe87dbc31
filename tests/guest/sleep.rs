//! Tests that each sleep lands in its reason, on each way of finding a task's system call.

#[path = "../host/open_sleeps.rs"]
mod open_sleeps;

use std::process::Command;

use slicestat_tests::{Cgroup, assert_sleeps_land, outcome};

#[test]
fn each_staged_sleep_lands_in_its_reason() {
    // A limit on reads makes the disk slow.
    let cgroup = Cgroup::create();
    let script = format!(
        "insmod /modules/loop.ko*; head -c 65536 /dev/zero >disk; losetup /dev/loop0 disk
         echo +io >/sys/fs/cgroup/cgroup.subtree_control; echo '7:0 riops=10' >{}/io.max",
        cgroup.folder.display()
    );
    let prepared = outcome(Command::new("sh").args(["-ec", &script]));
    assert_eq!(prepared.status, 0, "{prepared:?}");
    cgroup.admit(std::process::id());
    let ways = [("/dev/loop0", "disk"), ("timer32", "timer")];
    let result =
        std::panic::catch_unwind(|| assert_sleeps_land(400, &ways[..if cfg!(target_arch = "x86_64") { 2 } else { 1 }]));
    std::fs::write("/sys/fs/cgroup/cgroup.procs", "0").unwrap();
    result.unwrap();
}
