//! Nanoseconds in BPF per context switch, as the kernel's own statistics time them, while threads
//! wake each other in a ring on one CPU.

use slicestat_tests::Workload;

use crate::measure::{ROUNDS, alternate, bpf_total, host_switches, median, time_bpf_programs};
use crate::peers::Tool;

const SWITCHES: usize = 200_000;

pub fn run() {
    let tools = [
        Tool::Empty,
        Tool::Libbpf("runqlat"),
        Tool::Libbpf("cpudist"),
        Tool::Slicestat(""),
        Tool::Slicestat("--delays"),
        Tool::Slicestat("--by cpu"),
        Tool::SlicestatElsewhere,
        Tool::SlicestatInCgroup,
    ];
    let _timing = time_bpf_programs();
    for threads in [2, 1000] {
        let figures = alternate(&tools, ROUNDS, |tool| {
            let attached = tool.attach();
            let mut ring = Workload::start(&format!("pin 0 relay {threads} {}", SWITCHES / threads));
            let spent = || [bpf_total(attached.pid(), "run_time_ns"), host_switches()];
            let before = spent();
            ring.tell();
            ring.listen();
            let after = spent();
            (after[0] - before[0]) / (after[1] - before[1])
        });
        println!("{:<32}{:>6}{:>12}{:>10}", format!("{threads} threads"), "ns", "x runqlat", "x empty");
        let medians: Vec<_> = figures.iter().map(|figures| median(figures)).collect();
        for (tool, ns) in tools.iter().zip(&medians) {
            println!("  {:<30}{ns:>6.0}{:>12.2}{:>10.2}", tool.name(), ns / medians[1], ns / medians[0]);
        }
    }
}
