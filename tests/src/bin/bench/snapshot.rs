//! What it takes to read the whole host, as threads and cgroups grow in number.

use slicestat::{By, Collector, Scope};
use slicestat_tests::{Cgroup, Watch, Workload};

use crate::measure::{ROUNDS, bytes_in, map_bytes, median, seconds};

/// Processes of sleeping threads, each in a cgroup of its own.
pub struct Crowd {
    processes: Vec<Workload>,
    _cgroups: Vec<Cgroup>,
}

impl Crowd {
    pub fn gather(threads: usize, cgroups: usize) -> Self {
        let top = Cgroup::create();
        let mut all: Vec<_> = (0..cgroups).map(|index| top.child(&index.to_string())).collect();
        let start = |cgroup: &Cgroup| Workload::start(&format!("{} relay {} 1", cgroup.join(), threads / cgroups));
        let processes = all.iter().map(start).collect();
        all.push(top);
        Self { processes, _cgroups: all }
    }

    pub fn stir(&mut self, percent: usize) {
        let active = self.processes.len() * percent / 100;
        for process in &mut self.processes[..active] {
            process.tell();
            process.listen();
        }
    }
}

pub fn run() {
    println!("{:>8}{:>9}{:>10}{:>16}{:>16}", "threads", "cgroups", "with", "all active, ms", "1% active, ms");
    for (threads, cgroups) in [(1_000, 100), (10_000, 100), (10_000, 1_000)] {
        let mut crowd = Crowd::gather(threads, cgroups);
        for metric in ["cpu_ns", "sleep"] {
            let mut collector = Collector::builder(Scope::Host).by(By::Cgroup).metric(metric).start().unwrap();
            let [all_ms, few_ms] = [100, 1].map(|percent| {
                let once = |_| {
                    crowd.stir(percent);
                    1e3 * seconds(|| drop(collector.collect_and_reset().unwrap()))
                };
                median(&(0..ROUNDS).map(once).collect::<Vec<_>>())
            });
            println!("{threads:>8}{cgroups:>9}{metric:>10}{all_ms:>16.1}{few_ms:>16.1}");
        }
    }
    memory(10_000);
}

fn memory(threads: usize) {
    let mut crowd = Crowd::gather(threads, 100);
    let mut watch = Watch::start("--by thread --top 20 -i 1s");
    for _ in 0..4 {
        crowd.stir(100);
        watch.next_report();
    }
    let status = |name| bytes_in(&format!("/proc/{}/status", watch.pid()), name) / 1e6;
    println!(
        "watch --by thread, {threads} active threads: {:.1} MB resident, {:.1} MB at its peak",
        status("VmRSS"),
        status("VmHWM")
    );
    println!("its maps in the kernel: {:.1} MB", map_bytes(watch.pid()) / 1e6);
}
