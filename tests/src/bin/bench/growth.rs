//! The resident memory of `watch --explain` as it goes on, under loads that could each make it grow.

use std::process::Command;
use std::time::Duration;

use slicestat_tests::{Watch, Workload, signal, slicestat};

use crate::measure::bytes_in;

/// When memory is read, in seconds from the start.
const READINGS_S: [u64; 4] = [15, 30, 60, 120];
const WATCHES: [&str; 3] = ["--top 20", "--top 20 --explain", "--top 20 --explain -i 1s"];
/// Each load's name and shell script.
const LOADS: [(&str, &str); 3] = [
    ("100 threads that wake each other", "yes | workload pin 0 relay 100 1000 > /dev/null"),
    ("Short processes", "workload repeat 1e12 [ fork [ sleep 0.1 ] wait ]"),
    ("Short processes, each with a new name", "n=0; while :; do n=$((n + 1)); workload name job$n sleep 0.1; done"),
];

pub fn run() {
    for (load, script) in LOADS {
        let _load = Workload::spawn(Command::new("sh").args(["-c", &format!("echo; {script}")]));
        let watches = WATCHES.map(|options| Watch::spawn(&mut slicestat(&format!("watch -v -o /dev/null {options}"))));
        let began = std::time::Instant::now();
        let readings_mb = READINGS_S.map(|at_s| {
            std::thread::sleep(Duration::from_secs(at_s).saturating_sub(began.elapsed()));
            watches.each_ref().map(|watch| bytes_in(&format!("/proc/{}/status", watch.pid()), "VmRSS") / 1e6)
        });
        println!("{:<44}{}", format!("{load}: MB"), READINGS_S.map(|at_s| format!("{at_s:>6} s")).concat());
        for (index, (options, watch)) in WATCHES.iter().zip(watches).enumerate() {
            println!("  watch {options:<36}{}", readings_mb.map(|mb| format!("{:>8.1}", mb[index])).concat());
            signal(watch.pid(), libc::SIGINT);
            watch.finish();
        }
    }
}
