//! A parallel `make` whose longest chain is known.

use anyhow::{Result, ensure};

use super::EXPLAIN;
use crate::{Explanation, Report, Sandbox, Step};

const JOBS: [&str; 5] = ["fetch", "compile", "link", "docs", "assets"];
/// The longest chain of `runtimes/chain.mk`: each step's job, state and milliseconds.
const CHAIN: [(&str, &str, f64); 4] =
    [("fetch", "timer", 300.0), ("compile", "running", 200.0), ("link", "running", 100.0), ("link", "timer", 100.0)];
const MOST_UNKNOWN_MS: f64 = 50.0;

/// A folder with the Makefile and its programs.
pub struct Build(Sandbox);

impl Default for Build {
    fn default() -> Self {
        let programs = format!("for job in {}; do ln -s $(which workload) $job; done", JOBS.join(" "));
        Self(Sandbox::prepare(&format!("cp $SOURCES/chain.mk Makefile; {programs}")))
    }
}

impl Build {
    /// Runs `make -j4`, whose critical path must be that chain, and add up to the wall time.
    pub fn stage(&self) -> Result<()> {
        let (report, _) = self.0.run(&format!("{EXPLAIN} --by name"), "workload nice -20 exec make -s -j4 -C @");
        Explanation::of(&report).judge(|explanation| check(&report, &explanation.critical_path))
    }
}

fn check(report: &Report, path: &[Step]) -> Result<()> {
    let mut jobs = Vec::from_iter(path.iter().map(|step| step.name.as_str()).filter(|name| JOBS.contains(name)));
    jobs.dedup();
    ensure!(jobs == JOBS[..3], "the path goes through {jobs:?}");

    let time_ms = |job: &str, state: &str| {
        let steps = path.iter().filter(|step| step.name == job && step.state == state);
        steps.map(|step| step.time_ns as f64 / 1e6).sum::<f64>()
    };
    // Some kernels now and then run no program for a switch. The slice before it is then rightly unknown.
    let unknown_ms: f64 = JOBS.iter().map(|job| time_ms(job, "unknown")).sum();
    ensure!(unknown_ms <= MOST_UNKNOWN_MS, "{unknown_ms:.1} ms of the path are unknown");

    for (job, state, staged_ms) in CHAIN {
        let found_ms = time_ms(job, state);
        // A job takes at least what was staged, and at most what its account has. A trace cannot see stolen time.
        let metrics = if state == "timer" { &["sleep_timer_ns"][..] } else { &["cpu_ns", "steal_ns", "irq_ns"] };
        let row = report.row("name", job);
        let most_ms = metrics.iter().filter_map(|metric| row["metrics"][metric].as_f64()).sum::<f64>() / 1e6;
        let is_right = (0.98 * staged_ms - time_ms(job, "unknown")..=1.02 * most_ms).contains(&found_ms);
        ensure!(is_right, "{job} has {found_ms:.1} ms of {state}, and not {staged_ms} to {most_ms:.1}");
    }

    let (sum_ns, wall_ns) = (path.iter().map(|step| step.time_ns as f64).sum::<f64>(), report.duration_ns());
    ensure!((sum_ns - wall_ns).abs() <= 0.01 * wall_ns, "the steps add up to {sum_ns} ns of {wall_ns}");
    Ok(())
}
