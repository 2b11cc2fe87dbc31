//! Finds the part of a wait that was spent throttled, from the growth of the queue's total.

use std::collections::VecDeque;

use foldhash::HashMap;

use crate::model::Throttling;

/// How many changes of each queue's total are remembered. A quota adds at most one in each of its periods.
const CHANGES: usize = 256;
/// Queues go with their cgroups, unannounced. Beyond this many, all are forgotten.
const MOST_QUEUES: usize = 4096;

/// For each queue that has ever been throttled, when each of its totals was first seen.
#[derive(Default)]
pub struct ThrottledQueues(HashMap<u32, VecDeque<(u64, u32)>>);

impl ThrottledQueues {
    /// Notes the total at the end of a wait, and returns how much of the wait was throttled. None if that is unknown.
    pub fn throttled_ns(
        &mut self,
        Throttling { queue, total_us }: Throttling,
        from_ns: u64,
        to_ns: u64,
    ) -> Option<u64> {
        if total_us == 0 {
            return Some(0);
        }
        if self.0.len() > MOST_QUEUES {
            self.0.clear();
        }
        let (totals, wait_ns) = (self.0.entry(queue).or_default(), to_ns - from_ns);
        if totals.back().is_none_or(|&(_, last_us)| last_us != total_us) {
            totals.drain(..totals.len().saturating_sub(CHANGES));
            totals.push_back((to_ns, total_us));
        }
        match totals.iter().rfind(|(seen_ns, _)| *seen_ns <= from_ns) {
            Some(&(_, before_us)) => Some(wait_ns.min(1000 * u64::from(total_us.wrapping_sub(before_us)))),
            // A total that fits in the wait is that of the queue's first throttling.
            None => {
                Some(1000 * u64::from(total_us)).filter(|&ns| ns <= wait_ns + wait_ns / 16).map(|ns| ns.min(wait_ns))
            }
        }
    }

    pub fn has_been_throttled(&self, queue: u32) -> bool {
        self.0.contains_key(&queue)
    }
}
