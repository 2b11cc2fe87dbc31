//! What the benchmarks share: alternating runs, their statistics, and what a process has used.

use std::fs::read_to_string;
use std::time::Instant;

/// Runs of each contender.
pub const ROUNDS: usize = 7;

pub fn machine() -> String {
    let cpuinfo = read_to_string("/proc/cpuinfo").unwrap();
    let model =
        cpuinfo.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": ")).map_or("", |(_, name)| name);
    let [kernel, load] = ["/proc/sys/kernel/osrelease", "/proc/loadavg"].map(|path| read_to_string(path).unwrap());
    format!("{} CPUs {model}, Linux {}, load {}", cpus(), kernel.trim(), load.split(' ').next().unwrap())
}

pub fn cpus() -> usize {
    std::thread::available_parallelism().unwrap().get()
}

/// Gives each contender a turn in each round, so that drift falls on all alike. The result has
/// each one's figures in the order of the rounds.
pub fn alternate<T>(contenders: &[T], rounds: usize, mut measure: impl FnMut(&T) -> f64) -> Vec<Vec<f64>> {
    let mut figures = vec![Vec::new(); contenders.len()];
    for round in 0..rounds {
        for index in (0..contenders.len()).map(|turn| (turn + round) % contenders.len()) {
            figures[index].push(measure(&contenders[index]));
        }
    }
    figures
}

pub fn median(figures: &[f64]) -> f64 {
    let mut sorted = figures.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}

pub fn seconds(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64()
}

/// A figure in kB of a file such as `/proc/meminfo` or `/proc/PID/status`, in bytes.
pub fn bytes_in(path: &str, name: &str) -> f64 {
    let text = read_to_string(path).unwrap();
    let figure = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.strip_suffix("kB"));
    1024.0 * figure.unwrap().trim().parse::<f64>().unwrap()
}

/// The sum of a figure over a process's descriptors of BPF programs, counting each program once.
pub fn bpf_total(pid: u32, name: &str) -> f64 {
    total_by("prog_id", pid, name)
}

/// The kernel's memory for a process's BPF maps, by its own figures.
pub fn map_bytes(pid: u32) -> f64 {
    total_by("map_id", pid, "memlock")
}

fn total_by(id: &str, pid: u32, name: &str) -> f64 {
    let descriptors = std::fs::read_dir(format!("/proc/{pid}/fdinfo")).unwrap().flatten();
    let of_object = |info: String| {
        let field = |name: &str| {
            info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.trim().parse::<u64>().ok())
        };
        field(id).zip(field(name))
    };
    let objects: std::collections::BTreeMap<_, _> =
        descriptors.filter_map(|entry| of_object(read_to_string(entry.path()).ok()?)).collect();
    objects.values().sum::<u64>() as f64
}

/// Makes the kernel time every BPF program, for as long as the result is kept.
pub fn time_bpf_programs() -> std::os::fd::OwnedFd {
    aya::sys::enable_stats(aya::sys::Stats::RunTime).expect("BPF statistics need root")
}

/// Context switches on the whole host since boot.
pub fn host_switches() -> f64 {
    read_to_string("/proc/stat").unwrap().lines().find_map(|line| line.strip_prefix("ctxt ")?.parse().ok()).unwrap()
}
