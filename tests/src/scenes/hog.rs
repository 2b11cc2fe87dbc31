//! Sleeps that interrupts end, while a hog is on every CPU for them to land on.

use anyhow::{Result, bail, ensure};

use super::EXPLAIN;
use crate::{Chain, Explanation, Workload, run};

/// Each of these ways to sleep ends by a timer's interrupt.
const TIMED: [&str; 4] = ["timer", "futex", "poll", "stream"];
const SLEEPS: u32 = 40;
const SLEEP_MS: u32 = 5;

/// Where the hog is when an interrupt comes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hog {
    /// In its own code.
    UserMode,
    /// In a system call, as a task that does wake another is.
    SystemCalls,
}

impl Hog {
    /// Stages it with a file on this machine's own disk.
    pub fn stage(self) -> Result<()> {
        // `/tmp` may be in memory.
        let mut file = tempfile::NamedTempFile::new_in("/var/tmp").unwrap();
        std::io::Write::write_all(&mut file, &[1; 4096]).unwrap();
        file.as_file().sync_all().unwrap();
        self.stage_with_disk("", file.path().to_str().unwrap())
    }

    /// Stages it with a reader of `path`, which first follows `steps`. A guest gives those of a [`SlowDisk`](crate::SlowDisk).
    pub fn stage_with_disk(self, steps: &str, path: &str) -> Result<()> {
        let work = if self == Self::UserMode { "count 1e18" } else { "zeros" };
        let cpus = std::thread::available_parallelism().unwrap().get();
        let _hogs = Vec::from_iter((0..cpus).map(|cpu| Workload::start(&format!("name hog pin {cpu} say {work}"))));
        let timed = TIMED.map(|way| format!("fork [ name {way} repeat {SLEEPS} [ doze {way} {SLEEP_MS} ] ]")).join(" ");
        let staged_ms = SLEEPS * SLEEP_MS;
        let (report, _) =
            run(EXPLAIN, &format!("workload nice -10 {timed} fork [ name disk {steps} doze {path} {staged_ms} ]"));

        Explanation::of(&report).judge(|explanation| {
            let blames_hog = |chain: &&Chain| chain.is_woken_by("hog") || chain.root.name == "hog";
            if let Some(chain) = explanation.chains.iter().find(blames_hog) {
                bail!("the hog is in the chain of {chain}");
            }
            // Saying nothing, or `unknown`, would blame no hog either.
            for way in TIMED.into_iter().chain(["disk"]) {
                let own_ns = explanation.time_ns(|chain| chain.victim.name == way && chain.root.is(way, way));
                ensure!(own_ns > 0.5e6 * f64::from(staged_ms), "{way} is its own root for only {own_ns} ns");
            }
            Ok(())
        })
    }
}
