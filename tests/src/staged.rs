//! Runs a server at a steady rate, causes a known bottleneck, and returns slicestat's diagnosis.

use std::process::Command;

use serde_json::Value;

use crate::slow_disk::SlowDisk;
use crate::{CpuLimit, Report, Valkey, Watch, Workload};

/// What the client sends each second. The target is a share of that.
const OFFERED: u32 = 2000;
const WINDOWS: usize = 7;
/// The server has a CPU apart from the client, and the usual priority whatever the caller has.
const SERVER_STEPS: &str = "nice 0 pin 1";
/// The work of a request, on any machine: three tenths of a CPU at the offered rate.
const REQUEST_NS: f64 = 150e3;
/// As much work as the key `rounds` sets, and a write.
const REQUEST: [&str; 3] = ["eval", "for i = 1, redis.call('get', 'rounds') do end redis.call('incr', 'done')", "0"];
/// Calls `getppid` once per request, at a fixed pace. After SIGUSR1 each request also runs a statement.
const PYTHON_SERVER: &str = "
import gc, mmap, os, signal, sys, time
heap, page, troubles = [[] for _ in range(50_000)], mmap.mmap(-1, 4096), []
signal.signal(signal.SIGUSR1, lambda *_: troubles.append(compile(sys.argv[2], '', 'exec')))
print(flush=True)
due = time.monotonic()
while True:
    os.getppid()
    for trouble in troubles: exec(trouble)
    due += 1 / int(sys.argv[1])
    time.sleep(max(0, due - time.monotonic()))
";

/// What is done to the server.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    /// Nothing.
    None,
    /// Each request takes twenty times the work, which its one thread cannot do.
    HeavyRequests,
    /// A busy process called `hog`, of higher priority, shares its CPU.
    Hog,
    /// It may use a tenth of a CPU.
    Quota,
    /// It collects all garbage at each request. This server is a Python program.
    GcStorm,
    /// At each request it writes to a disk that takes 50 writes a second. This server is a Python program.
    SyncWrites,
    /// The client sends a quarter as much.
    SlowClient,
}

/// When the trouble begins.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Onset {
    /// Before the first window, so that there is no good one to compare with.
    Before,
    /// After the third window.
    Midway,
}

impl Trouble {
    /// Watches a new server for some windows of 200 ms, with a target of `share` of what it is
    /// offered. Gives the report's `rate`.
    pub fn stage(self, onset: Onset, share: f64) -> Value {
        let goal = format!("--rate requests --target {}", share * f64::from(OFFERED));
        match self {
            Self::GcStorm => stage_python(SERVER_STEPS, "gc.collect()", &goal, onset),
            Self::SyncWrites => {
                let disk = SlowDisk::create(50);
                let open = format!("os.open('{}', os.O_WRONLY | os.O_DIRECT)", disk.path);
                let write = format!("log = {open}; os.write(log, page); os.close(log)");
                stage_python(&format!("{SERVER_STEPS} {}", disk.join()), &write, &goal, onset)
            }
            _ => self.stage_valkey(&goal, onset),
        }
    }

    fn stage_valkey(self, goal: &str, onset: Onset) -> Value {
        // It must outlive the server.
        let limit = (self == Self::Quota).then(|| CpuLimit::create(10));
        let mut hog = Workload::start("name hog pin 1 nice -10 say hear spin 600000");
        let server = Valkey::start(SERVER_STEPS);
        let rounds = rounds_per_request(&server);
        server.ask(&format!("set rounds {rounds}"));
        let mut client = server.load(OFFERED, &REQUEST);
        watch(&format!("-p {} {} {goal}", server.pid(), server.probe()), onset, || match self {
            Self::HeavyRequests => drop(server.ask(&format!("set rounds {}", 20 * rounds))),
            Self::Hog => hog.tell(),
            Self::Quota => limit.iter().for_each(|limit| limit.admit(server.pid())),
            Self::SlowClient => drop(std::mem::replace(&mut client, server.load(OFFERED / 4, &REQUEST))),
            Self::None | Self::GcStorm | Self::SyncWrites => {}
        })
    }
}

/// The rounds that take this server [`REQUEST_NS`] at its fastest.
fn rounds_per_request(server: &Valkey) -> u64 {
    const TRIED: f64 = 5e6;
    server.ask(&format!("set rounds {TRIED}"));
    let least_ns = (0..3).map(|_| server.cpu_ns_for(&REQUEST)).fold(f64::MAX, f64::min);
    (TRIED * REQUEST_NS / least_ns) as u64
}

fn stage_python(steps: &str, trouble: &str, goal: &str, onset: Onset) -> Value {
    let steps = steps.split(' ').chain(["exec", "python3", "-c", PYTHON_SERVER]);
    let server = Workload::spawn(Command::new("workload").args(steps).arg(OFFERED.to_string()).arg(trouble));
    let options = format!("-p {} --probe requests=tracepoint:syscalls:sys_enter_getppid -m gc {goal}", server.pid());
    watch(&options, onset, || crate::signal(server.pid(), libc::SIGUSR1))
}

fn watch(options: &str, onset: Onset, begin_trouble: impl FnOnce()) -> Value {
    let start = || Watch::start(&format!("{options} -i 200ms --rate-window 200ms"));
    let mut watch = if onset == Onset::Before {
        begin_trouble();
        start()
    } else {
        let mut watch = start();
        wait_for_windows(&mut watch, 3);
        begin_trouble();
        watch
    };
    wait_for_windows(&mut watch, WINDOWS)["rate"].clone()
}

/// Gives the first report whose rate has this many samples.
pub fn wait_for_windows(watch: &mut Watch, samples: usize) -> Report {
    loop {
        let report = watch.next_report();
        assert_eq!(report["rate"]["unmeasured"], 0, "{}", report["rate"]);
        if report["rate"]["samples"].as_u64().unwrap() >= samples as u64 {
            return report;
        }
    }
}
