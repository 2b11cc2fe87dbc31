//! How much longer whole workloads take with each tool attached than with nothing.

use std::process::Command;

use slicestat_tests::{Valkey, outcome};

use crate::measure::{alternate, seconds};
use crate::peers::Tool;

const ROUNDS: usize = 11;
/// Student's t for 95% with ten degrees of freedom.
const T_95: f64 = 2.228;

pub fn run() {
    let server = Valkey::start("pin 0");
    let socket = server.socket().display().to_string();
    let gets = format!("{}, GET from 50 clients", server.product());
    let workloads = [
        ("perf bench sched pipe", "taskset -c 0 perf bench sched pipe -l 100000".to_owned()),
        (&gets, format!("taskset -c 0 valkey-benchmark -s {socket} -t get -n 100000 -q")),
        ("a fork loop", "workload pin 0 repeat 3000 [ fork [ ] wait ]".to_owned()),
    ];
    let tools = [Tool::Nothing, Tool::Slicestat(""), Tool::Libbpf("runqlat"), Tool::PerfSchedRecord];
    for (name, command) in workloads {
        let words: Vec<_> = command.split(' ').collect();
        let figures = alternate(&tools, ROUNDS, |tool| {
            let _attached = tool.attach();
            seconds(|| assert_eq!(outcome(Command::new(words[0]).args(&words[1..])).status, 0))
        });
        println!("{name}: slowdown, with its 95% interval");
        for (tool, times) in tools.iter().zip(&figures).skip(1) {
            let [low, mean, high] = slowdown_percent(&figures[0], times);
            println!("  {:<22}{mean:>+7.1}%  ({low:+.1}% to {high:+.1}%)", tool.name());
        }
    }
}

/// From the logarithms of each round's ratio.
fn slowdown_percent(without: &[f64], with: &[f64]) -> [f64; 3] {
    let logs: Vec<_> = with.iter().zip(without).map(|(with, without)| (with / without).ln()).collect();
    let count = logs.len() as f64;
    let mean = logs.iter().sum::<f64>() / count;
    let margin = T_95 * (logs.iter().map(|log| (log - mean).powi(2)).sum::<f64>() / (count - 1.0) / count).sqrt();
    [mean - margin, mean, mean + margin].map(|log| 100.0 * log.exp_m1())
}
