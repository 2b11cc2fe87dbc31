//! Nanoseconds in BPF per context switch, as the kernel's own statistics time them, while threads
//! wake each other in a ring on one CPU.

use slicestat_tests::Workload;

use crate::measure::{ROUNDS, alternate, bpf_total, cpus, host_switches, median, time_bpf_programs};
use crate::peers::Tool;

const SWITCHES: usize = 200_000;

pub fn run() {
    let tools = [
        Tool::Empty,
        Tool::Libbpf("runqlat"),
        Tool::Offcputime,
        Tool::Libbpf("cpudist"),
        Tool::Slicestat(""),
        Tool::Slicestat("-m sleep"),
        Tool::Slicestat("--delays"),
        Tool::Slicestat("--explain"),
        Tool::Slicestat("--by cpu"),
        Tool::SlicestatElsewhere,
        Tool::SlicestatInCgroup,
    ];
    let _timing = time_bpf_programs();
    for threads in [2, 1000] {
        let steps = ring(threads);
        let figures = alternate(&tools, ROUNDS, |tool| ns_per_switch(*tool, &steps));
        println!(
            "{:<32}{:>6}{:>12}{:>14}{:>10}",
            format!("{threads} threads"),
            "ns",
            "x runqlat",
            "x offcputime",
            "x empty"
        );
        let medians: Vec<_> = figures.iter().map(|figures| median(figures)).collect();
        for (tool, ns) in tools.iter().zip(&medians) {
            let [of_empty, of_runqlat, of_offcputime] = [0, 1, 2].map(|peer| ns / medians[peer]);
            println!("  {:<30}{ns:>6.0}{of_runqlat:>12.2}{of_offcputime:>14.3}{of_empty:>10.2}", tool.name());
        }
    }
}

pub fn delayed_dequeue() {
    let tools = [Tool::SlicestatWithoutDelayedDequeue, Tool::Slicestat("")];
    let crowd =
        format!("say hear repeat {} [ thread [ repeat 2000 [ spin 0.05 sleep 0.1 ] ] ] wait say hear", 4 * cpus());
    let _timing = time_bpf_programs();
    println!("{:<44}{:>10}{:>10}{:>8}", "ns per switch", "without", "with", "ratio");
    for (name, steps) in [
        ("2 threads on one CPU", ring(2)),
        ("1,000 threads on one CPU", ring(1000)),
        ("4 threads per CPU that sleep and migrate", crowd),
    ] {
        let figures = alternate(&tools, 2 * ROUNDS + 1, |tool| ns_per_switch(*tool, &steps));
        let [without, with] = [0, 1].map(|index| median(&figures[index]));
        println!("  {name:<42}{without:>10.0}{with:>10.0}{:>8.2}", with / without);
    }
}

pub fn ring(threads: usize) -> String {
    format!("pin 0 relay {threads} {}", SWITCHES / threads)
}

/// The workload does its work between a line of input and a line of output.
fn ns_per_switch(tool: Tool, steps: &str) -> f64 {
    let attached = tool.attach();
    let mut workload = Workload::start(steps);
    let spent = || [bpf_total(attached.pid(), "run_time_ns"), host_switches()];
    let before = spent();
    workload.tell();
    workload.listen();
    let after = spent();
    (after[0] - before[0]) / (after[1] - before[1])
}
