//! PostgreSQL under loads that each have another bottleneck.

use anyhow::{Result, bail, ensure};

use super::EXPLAIN;
use crate::{Chain, Explanation, Postgres, Stall, Watch};

const INSERT: &str = "insert into events values (1)";
/// The row stays locked while its holder counts.
const UPDATE: &str = "begin; update counter set n = n + 1; select count(*) from generate_series(1, 5000); commit";
/// A root is a main one if it has this share of the time in which backends were held up.
const MAIN_SHARE: f64 = 0.1;

/// What pgbench does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Load {
    /// 16 clients insert and commit. The disk is a main root.
    Inserts,
    /// The same with `synchronous_commit=off`. The disk is not.
    AsynchronousInserts,
    /// 16 clients update one row. The backends wait for each other.
    ContendedRow,
    /// 4 clients read 200 times a second in all. The backends wait for pgbench, and nothing stalls.
    Light,
}

impl Load {
    /// Every load.
    pub const ALL: [Self; 4] = [Self::Light, Self::Inserts, Self::AsynchronousInserts, Self::ContendedRow];

    /// Watches the server under this load for `ms`.
    pub fn stage(self, server: &Postgres, ms: u32) -> Result<()> {
        let _load = match self {
            Self::Inserts => server.load(16, "", true, INSERT),
            Self::AsynchronousInserts => server.load(16, "", false, INSERT),
            Self::ContendedRow => server.load(16, "", false, UPDATE),
            Self::Light => server.load(4, "--rate 200", true, "select n from counter limit 1"),
        };
        let backends = server.backends();
        let reports = Watch::start(&format!("{EXPLAIN} -p {} --children -d {ms}ms", server.pid())).finish();
        Explanation::of(&reports[0]).judge(|explanation| {
            self.check(explanation)?;
            // A background process polls only when it has nothing to do. If that is because the backend that usually
            // wakes it has no CPU, the trace cannot tell it from a stall.
            let is_idle = |stall: &&Stall| stall.state == "poll" && !backends.contains(&stall.victim.pid.unwrap());
            if let Some(stall) = explanation.stalls.iter().filter(|stall| !stall.may_be_noise()).find(is_idle) {
                bail!("an idle background process has a stall of {stall}");
            }
            Ok(())
        })
    }

    fn check(self, explanation: &Explanation) -> Result<()> {
        // The background processes have the same name as the backends, and sleep until their time-outs.
        let is_time_out = |chain: &Chain| chain.reason == "poll" && chain.waker.is_none();
        let held_ns = explanation.time_ns(|chain| !is_time_out(chain));
        let share =
            |is_it: fn(&Chain) -> bool| explanation.time_ns(|chain| !is_time_out(chain) && is_it(chain)) / held_ns;
        let disk = share(|chain| chain.root.is("postgres", "disk"));
        match self {
            Self::Inserts => ensure!(disk >= MAIN_SHARE, "the disk is the root of only {disk:.3}"),
            Self::AsynchronousInserts => ensure!(disk < MAIN_SHARE / 2.0, "the disk is the root of {disk:.3}"),
            Self::ContendedRow => {
                let backends = share(|chain| chain.is_woken_by("postgres") && chain.root.name == "postgres");
                ensure!(backends > 0.5, "other backends are the root of only {backends:.3}");
            }
            Self::Light => {
                let client = share(|chain| chain.is_woken_by("pgbench") && chain.root.name == "pgbench");
                ensure!(client > 0.5, "the client is the root of only {client:.3}");
                if let Some(stall) = explanation.stalls.iter().find(|stall| !stall.may_be_noise()) {
                    bail!("a false stall of {stall}");
                }
            }
        }
        Ok(())
    }
}
