//! The memory of each command while short processes come and go, one after another.

use std::process::{Command, Stdio};

use slicestat_tests::{Agent, Scratch, Watch, Workload, signal, slicestat};

use crate::measure::bytes_in;

const PROCESSES: u32 = 200_000;

fn churn(steps: &str) -> String {
    format!("repeat {PROCESSES} [ fork [ {steps} ] wait ]")
}

pub fn run() {
    println!("{:<44}{:>14}{:>10}", "", "MB afterwards", "at most");
    let scratch = Scratch::default();
    let recording = scratch.path("recording");
    let watch = |options: &str| Watch::spawn(&mut slicestat(&format!("watch -v -o /dev/null {options}")));
    let agent = Agent::start("--by process --delays");
    let options = ["--by cpu", "--top 20", "--by thread --delays --format html", &format!("--record {recording}")];
    let watches = options.map(watch);
    let names = options.map(|options| format!("watch {}", options.replace(&recording, "FILE")));
    let all = [("serve --by process --delays, no scrape".into(), agent.pid())];
    let all: Vec<(String, u32)> =
        all.into_iter().chain(names.into_iter().zip(watches.iter().map(Watch::pid))).collect();
    // Parsing the kernel's types at the start has a peak of its own.
    all.iter().for_each(|(_, pid)| std::fs::write(format!("/proc/{pid}/clear_refs"), "5").unwrap());
    Workload::start(&format!("say {}", churn(""))).finish();
    for (name, pid) in all {
        let [now_mb, peak_mb] = ["VmRSS", "VmHWM"].map(|figure| bytes_in(&format!("/proc/{pid}/status"), figure) / 1e6);
        println!("{name:<44}{now_mb:>14.1}{peak_mb:>10.1}");
    }
    agent.stop();
    for watch in watches {
        signal(watch.pid(), libc::SIGINT);
        watch.finish();
    }

    let finished = [
        ("report FILE --by cgroup", format!("report {recording} --by cgroup")),
        ("run --format json", format!("run --format json -o /dev/null -- workload {}", churn(""))),
        (
            "The same, if each process also execs",
            format!("run --format json -o /dev/null -- workload {}", churn("exec true")),
        ),
        ("run -- true", "run -o /dev/null -- true".into()),
    ];
    for (name, arguments) in finished {
        println!("{name:<44}{:>14}{:>10.1}", "", peak_bytes(&arguments, &scratch) / 1e6);
    }
}

/// Of a command, from its start to its end. A child's peak includes its parent's, so the small `time` starts it.
fn peak_bytes(arguments: &str, scratch: &Scratch) -> f64 {
    let (command, figure) = (slicestat(arguments), scratch.path("peak"));
    let mut timed = Command::new("time");
    timed.args(["-f", "%M", "-o", &figure]).arg(command.get_program()).args(command.get_args());
    assert!(timed.stdout(Stdio::null()).status().unwrap().success(), "{arguments}");
    1024.0 * std::fs::read_to_string(figure).unwrap().trim().parse::<f64>().unwrap()
}
