//! Reads all of an interval but its time.

use serde::Deserialize;

use super::header::Code;
use super::identities::IdentityColumns;
use super::stats::StatsColumns;
use crate::model::{Counting, Coverage, Culprit, Delay, Granularity, Incompleteness, Interval, LossCounts};
use crate::recording::record::Time;

#[derive(Deserialize)]
pub struct Counts {
    unhooked_ns: u64,
    counting: u8,
    missing_events: Vec<(Code, String)>,
    own_counts: Vec<(String, u64)>,
    lost: [u64; 3],
    entries: u32,
    cpus: Vec<u32>,
    /// The kind of each delay's culprit, and its wait.
    delays: Vec<(u8, u64)>,
    /// The identities of the entries, and then of each delay's victim and of its culprit if that is a task.
    identities: IdentityColumns,
    /// The stats of the entries, the remainder and the CPUs.
    stats: StatsColumns,
}

impl Counts {
    pub fn into_interval(mut self, time: Time, granularity: Granularity) -> Option<Interval> {
        let [accounts, tasks, counter_reads] = self.lost;
        let missing_events = self.missing_events.into_iter().map(|(code, reason)| Some((code.read()?, reason)));
        let mut interval = Interval {
            duration_ns: time.duration_ns,
            unhooked_ns: self.unhooked_ns,
            counting: *[Counting::Off, Counting::Exact, Counting::Sampled].get(usize::from(self.counting))?,
            missing_events: missing_events.collect::<Option<_>>()?,
            own_counts: self.own_counts.into_iter().collect(),
            lost: LossCounts { accounts, tasks, counter_reads },
            ..Interval::new(time.start(), granularity)
        };
        interval.entries.reserve(self.entries.min(1 << 12) as usize);
        for _ in 0..self.entries {
            interval.add_stats(self.identities.take()?, self.stats.take()?);
        }
        interval.remainder = self.stats.take()?;
        // This version does not say which rows a loss was from, nor whether all of it is in the remainder.
        let has_lost_tasks =
            tasks > 0 || interval.remainder.coverage.late_probes == Coverage::of_lost_tasks().late_probes;
        interval.incompleteness =
            Incompleteness { marked_rows: false, every_row: accounts > 0 || has_lost_tasks, totals: has_lost_tasks };
        for cpu in self.cpus {
            interval.cpus.insert(cpu, self.stats.take()?);
        }
        for (kind, wait_ns) in self.delays {
            let victim = self.identities.take()?;
            let culprit = match kind {
                0 => Culprit::Task(self.identities.take()?),
                1 => Culprit::OtherTenants,
                2 => Culprit::Throttled,
                _ => return None,
            };
            interval.add_delay(Delay::new(victim, culprit, wait_ns));
        }
        Some(interval)
    }
}
