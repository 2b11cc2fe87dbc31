//! The CPU time that `slicestat top` takes in a real terminal, at its default interval.

use std::time::Duration;

use slicestat_tests::{Cgroup, Terminal, Workload};

use crate::measure::{bytes_in, seconds};

const THREADS: usize = 1_000;
const SPAN: Duration = Duration::from_secs(10);

pub fn run() {
    println!("{THREADS} threads that each wake 5 times a second, in a window of 160 by 50");
    println!("{:>10}  {:<22}{:>12}{:>14}", "processes", "view", "% of a core", "resident, MB");
    for processes in [10, 100] {
        let cgroup = Cgroup::create();
        let threads = format!("repeat {} [ thread [ repeat 1e9 [ sleep 200 ] ] ]", THREADS / processes);
        let _crowd = Workload::start(&format!("{} repeat {processes} [ fork [ {threads} ] ] say hear", cgroup.join()));
        let top = Terminal::top(&format!("--cgroup {} --by thread", cgroup.path));
        top.tmux(&["resize-window", "-x", "160", "-y", "50"]);
        // The main threads only sleep, and have rows too.
        top.wait_for(&format!("1,{:03} rows", processes + 1));
        for (keys, view) in [("2", "processes"), ("1", "threads"), ("Enter", "threads, with detail")] {
            top.press(keys);
            let before_ns = cpu_ns(top.pid());
            let span_s = seconds(|| std::thread::sleep(SPAN));
            let percent = (cpu_ns(top.pid()) - before_ns) / 1e7 / span_s;
            let resident_mb = bytes_in(&format!("/proc/{}/status", top.pid()), "VmRSS") / 1e6;
            println!("{processes:>10}  {view:<22}{percent:>12.2}{resident_mb:>14.1}");
        }
    }
}

/// Of all the threads of a process, in user mode and in the kernel.
fn cpu_ns(pid: u32) -> f64 {
    let of_thread = |thread: std::fs::DirEntry| {
        std::fs::read_to_string(thread.path().join("schedstat")).unwrap().split(' ').next().unwrap().parse::<f64>()
    };
    std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().map(|thread| of_thread(thread.unwrap()).unwrap()).sum()
}
