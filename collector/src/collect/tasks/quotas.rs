//! The CPU limits that accounts report in, each limit's throttled time, once, out.

use std::collections::HashMap;

use slicestat_common::record::{Header, Quota};

use crate::host::cgroups::Cgroups;
use crate::model::{Interval, Stats, TaskIdentity, advance};

#[derive(Default)]
pub struct QuotaTracker {
    /// Each limit's throttled time, and whether an account has named it lately.
    seen: HashMap<u64, (u64, bool)>,
}

impl QuotaTracker {
    /// A limit in the v2 tree is credited to its own cgroup. One in a v1 tree has no row, so it goes
    /// to the cgroup of the task that reports it.
    pub fn add_stats(&mut self, header: &Header, task: &TaskIdentity, cgroups: &mut Cgroups, interval: &mut Interval) {
        for quota in header.quotas.iter().filter(|quota| quota.id != 0) {
            let first = header.first_quotas.iter().find(|first| first.id == quota.id).unwrap_or(quota);
            let (seen_ns, named) = self.seen.entry(quota.id).or_insert((first.throttled_ns, true));
            *named = true;
            let throttled_ns = advance(seen_ns, quota.throttled_ns);
            if throttled_ns > 0 {
                let cgroup = if quota.id & Quota::V1 == 0 { cgroups.find(quota.id) } else { task.cgroup.clone() };
                interval.add_stats(
                    TaskIdentity { cgroup, ..TaskIdentity::default() },
                    Stats { throttled_ns, ..Stats::default() },
                );
            }
        }
    }

    /// Forgets the limits that no account has named since the last call.
    pub fn retain_seen(&mut self) {
        self.seen.retain(|_, (_, named)| std::mem::take(named));
    }
}
