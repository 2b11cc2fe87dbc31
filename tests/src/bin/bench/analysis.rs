//! The CPU time that `--explain` takes to read and analyse a trace, from rings of threads that wake each other.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use slicestat_tests::{Report, Scratch, slicestat};

pub fn run() {
    println!("{:>8} {:>12} {:>9} {:>9} {:>16}", "threads", "events", "coverage", "CPU time", "for a million");
    for (threads, wakeups) in [(2, 700_000), (1000, 450_000), (2, 7_000_000), (1000, 4_500_000)] {
        let (_, without_s) = relay("--delays", threads, 1);
        let (report, with_s) = relay("--explain --trace-buffer 1GiB", threads, wakeups / threads);
        let coverage = report["explanation"]["coverage"].as_f64().unwrap();
        let events = coverage * (report.total().get("switches") + report.total().get("voluntary_switches"));
        let seconds = with_s - without_s;
        println!("{threads:>8} {events:>12.0} {coverage:>9.2} {seconds:>7.2} s {:>14.2} s", seconds * 1e6 / events);
    }
}

/// Returns the report, and the CPU time of slicestat's main thread from the start of the relay to the report's end.
fn relay(options: &str, threads: u32, laps: u32) -> (Report, f64) {
    let scratch = Scratch::default();
    let file = scratch.path("report");
    let mut run = slicestat(&format!("run {options} --format json -o {file} -- workload pin 0 relay {threads} {laps}"));
    let mut run = run.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(run.stdout.take().unwrap()).lines();
    let schedstat = format!("/proc/{}/schedstat", run.id());
    let cpu_s =
        || std::fs::read_to_string(&schedstat).unwrap().split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9;
    lines.next();
    let before_s = cpu_s();
    writeln!(run.stdin.take().unwrap()).unwrap();
    // The output ends as slicestat exits, and its figures stay until it is reaped.
    lines.for_each(drop);
    let used_s = cpu_s() - before_s;
    assert!(run.wait().unwrap().success());
    (Report::parse(&std::fs::read_to_string(file).unwrap()), used_s)
}
