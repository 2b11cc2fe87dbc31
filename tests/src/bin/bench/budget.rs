//! What `serve` costs on its default budget, while every CPU does nothing but switch.

use std::process::{Command, Stdio};
use std::time::Duration;

use slicestat_tests::Agent;

use crate::measure::{bpf_total, cpus, host_switches, seconds, time_bpf_programs};

const BUDGET_PERCENT: f64 = 0.5;

pub fn run() {
    let _timing = time_bpf_programs();
    for (options, length_s) in [("--budget off", 5), ("", 30)] {
        measure(options, options, length_s);
    }
}

/// BPF programs must be timed already.
pub fn measure(label: &str, options: &str, length_s: u64) {
    let pipe = |cpu: usize| {
        let mut command = Command::new("taskset");
        command.args(["-c", &cpu.to_string()]).args("perf bench sched pipe --threaded -l 2000000000".split(' '));
        command.stdout(Stdio::null()).spawn().unwrap()
    };
    let agent = Agent::start(options);
    let load: Vec<_> = (0..cpus()).map(pipe).collect();
    let spent = || [bpf_total(agent.pid(), "run_time_ns"), user_space_ns(agent.pid()), host_switches()];
    let before = spent();
    let elapsed_s = seconds(|| {
        std::thread::sleep(Duration::from_secs(length_s));
        agent.scrape();
    });
    let after = spent();
    for mut pipe in load {
        pipe.kill().unwrap();
        pipe.wait().unwrap();
    }
    let [bpf, user] = [0, 1].map(|index| (after[index] - before[index]) / (1e7 * elapsed_s * cpus() as f64));
    let switches_per_s = (after[2] - before[2]) / elapsed_s;
    println!("  serve {label:<13} {:.0}k switches/s: {}", switches_per_s / 1e3, shares(bpf, user));
}

/// Both are percentages of the host.
pub fn shares(bpf: f64, user: f64) -> String {
    let ratio = (bpf + user) / BUDGET_PERCENT;
    format!("{bpf:.2}% of the host in BPF, {user:.3}% in user space, {ratio:.2} x the default budget")
}

pub fn user_space_ns(pid: u32) -> f64 {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    threads
        .filter_map(|thread| {
            std::fs::read_to_string(thread.path().join("schedstat")).ok()?.split(' ').next()?.parse::<f64>().ok()
        })
        .sum()
}
