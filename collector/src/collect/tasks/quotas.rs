//! Computes the throttled time of each CPU quota. Many accounts may report one quota, and it is counted once.

use std::collections::HashMap;

use slicestat_common::record::{Header, Quota};

use crate::host::cgroups::Cgroups;
use crate::model::{Interval, Stats, TaskIdentity, advance};

#[derive(Default)]
pub struct QuotaTracker {
    /// Each quota's last throttled time, and whether an account has reported it since the last `retain_seen`.
    seen: HashMap<u64, (u64, bool)>,
}

impl QuotaTracker {
    /// Adds the growth of the quotas in `header` to the interval. A v2 quota is credited to its own cgroup. A v1 cgroup
    /// has no row, so its quota goes to the cgroup of the task that reports it.
    pub fn ingest(&mut self, header: &Header, task: &TaskIdentity, cgroups: &mut Cgroups, interval: &mut Interval) {
        for quota in header.quotas.iter().filter(|quota| quota.id != 0) {
            let first = header.first_quotas.iter().find(|first| first.id == quota.id).unwrap_or(quota);
            let (seen_ns, is_reported) = self.seen.entry(quota.id).or_insert((first.throttled_ns, true));
            *is_reported = true;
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

    /// Forgets the quotas that no account has reported since the last call.
    pub fn retain_seen(&mut self) {
        self.seen.retain(|_, (_, is_reported)| std::mem::take(is_reported));
    }
}
