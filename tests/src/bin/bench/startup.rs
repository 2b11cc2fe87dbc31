//! What it takes to start and to repeat a run, and whether a run's time is the one that hyperfine finds.

use serde_json::Value;
use slicestat_tests::{Scratch, command, outcome};

use crate::measure::{alternate, median, seconds};

pub fn run() {
    let commands = ["slicestat run -- true", "slicestat run --repeat 40 -- true", "perf stat true"];
    let figures = alternate(&commands, 15, |line| 1e3 * seconds(|| assert_eq!(outcome(&mut command(line)).status, 0)));
    println!("  {:<36}{:>8}{:>14}{:>10}", "", "ms", "x the first", "peak, MB");
    for (line, figures_ms) in commands.iter().zip(&figures) {
        let timed = outcome(&mut command(&format!("time -f %M {line}")));
        let peak_mb = timed.stderr.lines().last().unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6;
        let ms = median(figures_ms);
        println!("  {line:<36}{ms:>8.0}{:>14.2}{peak_mb:>10.0}", ms / median(&figures[0]));
    }
}

pub fn beside_hyperfine() {
    let scratch = Scratch::default();
    let file = scratch.path("file");
    println!("  {:<24}{:>16}{:>16}{:>8}", "mean of 20 runs, in ms", "slicestat", "hyperfine -N", "ratio");
    for line in ["sleep 0.05", "workload spin 50"] {
        let ours = format!("slicestat run --warmup-runs 2 --repeat 20 --format json -o {file} -- {line}");
        let theirs = format!("hyperfine -N --warmup 2 --runs 20 --export-json {file}");
        let tools =
            [(ours, None, "/runs/metrics/duration_ns/mean", 1e-6), (theirs, Some(line), "/results/0/mean", 1e3)];
        let figures = alternate(&tools, 5, |(tool, argument, key, to_ms)| {
            assert_eq!(outcome(command(tool).args(argument)).status, 0);
            let found: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
            to_ms * found.pointer(key).unwrap().as_f64().unwrap()
        });
        let [ours_ms, theirs_ms] = [0, 1].map(|tool| median(&figures[tool]));
        println!("  {line:<24}{ours_ms:>16.2}{theirs_ms:>16.2}{:>8.3}", ours_ms / theirs_ms);
    }
}
