//! A server that waits for another, which has a CPU quota and is not measured.

use anyhow::{Context as _, Result, ensure};

use super::EXPLAIN;
use crate::{CpuLimit, Explanation, Scratch, Watch, Workload};

/// With 2 ms for each, and a tenth of a CPU, they take a second.
const REQUESTS: u32 = 50;
/// The backend may be throttled for one period in which nobody waits for it.
const PERIOD_NS: f64 = 100e6;

/// How `front` reaches `backend`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Socket {
    /// The sender wakes the receiver itself.
    Unix,
    /// Over loopback, where a softirq in the sender's call does.
    Tcp,
}

impl Socket {
    /// Watches `front`, whose sleep must lead to the quota for as long as `cpu.stat` says.
    pub fn stage(self) -> Result<()> {
        let (limit, scratch) = (CpuLimit::create(10).favoured(), Scratch::default());
        let address = if self == Self::Unix { scratch.path("socket") } else { "0".into() };
        let mut backend = Workload::start(&format!("name backend pin 0 {} say answer {address} 2", limit.join()));
        let address = backend.listen();
        let mut front = Workload::start(&format!("name front nice -20 say hear ask {address} {REQUESTS} say hear"));
        let watch = Watch::start(&format!("{EXPLAIN} -p {}", front.pid()));
        let before_ns = limit.throttled_ns();
        front.tell();
        front.listen();
        let throttled_ns = limit.throttled_ns() - before_ns;
        assert!(throttled_ns > 4.0 * PERIOD_NS, "the quota was not staged: {throttled_ns} ns");

        Explanation::of(&watch.stop()).judge(|explanation| {
            // `front` also waits for its input.
            let chain = explanation.chains.iter().find(|chain| chain.is_woken_by("backend"));
            let chain = chain.context("backend is no waker")?;
            let is_quota =
                chain.victim.name == "front" && chain.reason == "stream" && chain.root.is("backend", "throttled");
            ensure!(is_quota, "the largest chain is of {chain}");
            let is_near = (chain.time_ns - throttled_ns).abs() <= PERIOD_NS + 0.05 * throttled_ns;
            ensure!(is_near, "by cpu.stat, backend was throttled for {:.1} ms", throttled_ns / 1e6);
            Ok(())
        })
    }
}
