//! What the end-to-end tests and the benchmark share. They find `slicestat` and `workload` on PATH,
//! where `cargo xtask test` puts them.

mod agent;
mod browser;
mod cgroup;
mod command;
mod confine;
mod counted;
mod dumps;
mod explanation;
mod held_lock;
mod loops;
mod obstacle;
mod postgres;
mod report;
mod sandbox;
pub mod scenes;
mod scratch;
mod self_test;
mod sleeps;
mod slow_disk;
mod staged;
mod terminal;
mod valkey;
mod workload;

pub use agent::{Agent, Response, Scrape};
pub use browser::Browser;
pub use cgroup::{Cgroup, CpuLimit, mount_point};
pub use command::{Outcome, Watch, command, diff, measured, outcome, run, slicestat};
pub use confine::{CAP_BPF, CAP_PERFMON, Confine, lift_locked_memory_limit, unshared, without_kernel_field};
pub use counted::Counted;
pub use dumps::{Dump, Dumps};
pub use explanation::{Chain, Explanation, Party, Root, Stall, Step};
pub use held_lock::HeldLock;
pub use loops::{assert_disassembled_rounds, assert_stepped_rounds, run_loop};
pub use obstacle::{assert_diagnosed, assert_stopped};
pub use postgres::Postgres;
pub use report::{Report, Row};
pub use sandbox::Sandbox;
pub use scratch::Scratch;
pub use self_test::SelfTest;
pub use sleeps::{SLEEPS, assert_sleeps_land};
pub use slow_disk::SlowDisk;
pub use staged::{Onset, Trouble, wait_for_windows};
pub use terminal::Terminal;
pub use valkey::Valkey;
pub use workload::{AWKWARD_NAMES, Workload, awkward_processes, name_step};

/// Panics unless `actual` is within `share` of `expected`.
#[track_caller]
pub fn assert_near(what: &str, actual: f64, expected: f64, share: f64) {
    assert!(
        (actual - expected).abs() <= share * expected.abs(),
        "{what}: {actual} is not within {share} of {expected}"
    );
}

/// How long a hypervisor has kept this machine's CPUs from running, in all. That time passes on the
/// wall clock, and is no task's CPU time.
pub fn stolen_ns() -> f64 {
    const NS_PER_TICK: f64 = 1e7;
    let stat = std::fs::read_to_string("/proc/stat").unwrap();
    NS_PER_TICK * stat.split_whitespace().nth(8).unwrap().parse::<f64>().unwrap()
}

/// Stages something again if a hypervisor took 80 ms of it, up to three times in all, and gives the result from which
/// it took least. The result has no say in that.
pub fn undisturbed<T>(mut stage: impl FnMut() -> T) -> T {
    let mut tries = Vec::new();
    while tries.len() < 3 && tries.last().is_none_or(|&(_, stolen_ns)| stolen_ns >= 80e6) {
        let before_ns = stolen_ns();
        tries.push((stage(), stolen_ns() - before_ns));
    }
    println!("nanoseconds stolen in each try: {:?}", Vec::from_iter(tries.iter().map(|(_, stolen_ns)| stolen_ns)));
    tries.into_iter().min_by(|a, b| a.1.total_cmp(&b.1)).unwrap().0
}

/// Polls until something is so, and panics if that takes a minute.
#[track_caller]
pub fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let began = std::time::Instant::now();
    while !is_so() {
        assert!(began.elapsed().as_secs() < 60, "gave up waiting until {what}");
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
}

/// Whether a task is in the state with this letter, by procfs. Panics if the task is gone.
pub fn is_in_state(tid: u32, state: char) -> bool {
    std::fs::read_to_string(format!("/proc/{tid}/stat")).unwrap().contains(&format!(") {state} "))
}

/// Takes a CPU offline or brings it back. It is for guests only.
pub fn set_cpu_online(cpu: u32, online: bool) {
    std::fs::write(format!("/sys/devices/system/cpu/cpu{cpu}/online"), if online { "1" } else { "0" }).unwrap();
}

/// Sends a signal to a process that the caller started.
pub fn signal(pid: u32, signal: i32) {
    // SAFETY: it takes numbers only.
    assert_eq!(unsafe { libc::kill(pid as i32, signal) }, 0, "cannot signal {pid}");
}
