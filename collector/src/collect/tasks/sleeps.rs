//! Computes the growth of a thread's sleeps, and carries an open sleep on while the kernel has nothing new to tell.

use slicestat_common::record::Sum;
use slicestat_common::sleeps::{SleepTimes, Sleeps, UNSEEN};

use crate::model::{Field, IDLE_REASONS, OffCpu, Reason, Stats, advance};

/// A thread is idle if it sleeps this many times as long as it runs.
const IDLE_RATIO: u64 = 1000;

/// Sleeps that were seen can stand for others that are up to this many times as long.
const MOST_STRETCH: u128 = 10;

#[derive(Default)]
pub struct SleepTracker {
    /// What intervals have been given so far.
    given: SleepTimes,
    /// The reason of the sleep that is under way, and the monotonic time up to which `given` has it.
    open: Option<(Reason, u64)>,
}

impl SleepTracker {
    /// Sets the sleeps of `growth`, whose sums are set already. Only a record of the iterator has a `pass_began_ns`.
    pub fn advance(&mut self, now: &Sleeps, pass_began_ns: Option<u64>, growth: &mut Stats) {
        let open_reason = Reason::ALL.get(now.open_reason as usize).copied();
        self.open = open_reason.zip(pass_began_ns.map(|began_ns| began_ns + now.open_lag_ns));
        // A sleep that was given under its reason turns up as unseen, if it ended while the switch hook was detached.
        for reason in 0..Reason::COUNT {
            let excess_ns = self.given[reason].saturating_sub(now.times[reason]);
            let moved_ns = excess_ns.min(now.times[UNSEEN].saturating_sub(self.given[UNSEEN]));
            self.given[reason] -= moved_ns;
            self.given[UNSEEN] += moved_ns;
        }
        let mut times: SleepTimes = std::array::from_fn(|index| advance(&mut self.given[index], now.times[index]));
        if times[UNSEEN] > 0 {
            share_unseen(
                &mut times,
                now,
                growth.sums[Sum::VoluntarySwitches] + 1,
                open_reason.unwrap_or(Reason::Other),
            );
        }
        set_times(growth, &times);
    }

    /// Forgets what the account holds, for a thread that is outside the scope.
    pub fn skip(&mut self, now: &Sleeps) {
        *self = Self { given: now.booked, open: None };
    }

    /// The reason of the open sleep, and the part of it up to `until_ns` that has not been given yet.
    pub fn carry_on(&mut self, until_ns: u64) -> Option<(Reason, u64)> {
        let (reason, given_until_ns) = self.open.as_mut().filter(|(_, given_ns)| *given_ns < until_ns)?;
        let slept_ns = advance(given_until_ns, until_ns);
        self.given[*reason as usize] += slept_ns;
        Some((*reason, slept_ns))
    }

    /// Stops carrying the open sleep on, until the next record.
    pub fn suspend(&mut self) {
        self.open = None;
    }
}

/// Shares the unseen time of about `count` sleeps out among the reasons, as the thread's sleeps that were seen are. What
/// those cannot stand for goes to `fallback`.
fn share_unseen(times: &mut SleepTimes, seen: &Sleeps, count: u64, fallback: Reason) {
    let (unseen_ns, weights) = (times[UNSEEN], &seen.booked[..Reason::COUNT]);
    let (seen_ns, seen_count) =
        (weights.iter().sum::<u64>(), seen.bins.iter().map(|&count| u64::from(count)).sum::<u64>());
    let shared_ns = (MOST_STRETCH * u128::from(seen_ns / seen_count.max(1)) * u128::from(count)).min(unseen_ns.into());
    let mut rest_ns = unseen_ns;
    for (time_ns, &weight) in times.iter_mut().zip(weights) {
        let share_ns = (shared_ns * u128::from(weight) / u128::from(seen_ns.max(1))) as u64;
        *time_ns += share_ns;
        rest_ns -= share_ns;
    }
    times[fallback as usize] += rest_ns;
}

/// Adds the sleep of a thread that did not run.
pub fn add_dormant(stats: &mut Stats, reason: Reason, slept_ns: u64) {
    stats.sleeps.resize(OffCpu::COUNT, 0);
    stats.sleeps[OffCpu::Asleep(reason).index()] += slept_ns;
    stats.sleeps[OffCpu::Idle(reason).index()] += if IDLE_REASONS.contains(&reason) { slept_ns } else { 0 };
}

fn set_times(growth: &mut Stats, times: &SleepTimes) {
    growth.sleeps.clear();
    if times.iter().any(|&time_ns| time_ns > 0) {
        growth.sleeps.extend_from_slice(times);
        growth.sleeps.resize(OffCpu::COUNT, 0);
    }
    if growth.sums[Sum::CpuNs] < growth.sleep_ns() / IDLE_RATIO {
        for reason in IDLE_REASONS {
            growth.set(Field::OffCpu(OffCpu::Idle(reason)), times[reason as usize]);
        }
    }
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;
    use slicestat_common::sleeps::AWAKE;

    use super::*;

    const FUTEX: usize = Reason::Futex as usize;
    const DISK: usize = Reason::Disk as usize;

    fn record(times: &[(usize, u64)], open_reason: u8) -> Sleeps {
        let mut record = Sleeps { open_reason: open_reason.into(), ..Sleeps::zeroed() };
        times.iter().for_each(|&(index, time_ns)| record.times[index] = time_ns);
        record
    }

    fn growth(tracker: &mut SleepTracker, record: &Sleeps, at_ns: u64) -> [u64; 3] {
        let mut growth = Stats::default();
        tracker.advance(record, Some(at_ns), &mut growth);
        [OffCpu::Asleep(Reason::Futex), OffCpu::Asleep(Reason::Disk), OffCpu::Estimated].map(|it| growth.off_cpu_ns(it))
    }

    fn carried_ns(tracker: &mut SleepTracker, until_ns: u64) -> u64 {
        tracker.carry_on(until_ns).map_or(0, |(_, slept_ns)| slept_ns)
    }

    #[test]
    fn a_sleep_that_was_carried_on_counts_once() {
        let mut tracker = SleepTracker::default();
        assert_eq!(growth(&mut tracker, &record(&[(FUTEX, 10)], FUTEX as u8), 100), [10, 0, 0]);
        assert_eq!([90, 150, 200].map(|until_ns| carried_ns(&mut tracker, until_ns)), [0, 50, 50]);
        assert_eq!(growth(&mut tracker, &record(&[(FUTEX, 130), (DISK, 5)], AWAKE), 300), [20, 5, 0]);
        assert_eq!(carried_ns(&mut tracker, 400), 0);
    }

    #[test]
    fn unseen_time_counts_once_and_is_shared_as_the_seen_sleeps_are() {
        let mut tracker = SleepTracker::default();
        growth(&mut tracker, &record(&[(FUTEX, 30), (DISK, 10)], FUTEX as u8), 100);
        assert_eq!(carried_ns(&mut tracker, 200), 100);
        let mut woken = record(&[(FUTEX, 30), (DISK, 10)], AWAKE);
        (woken.booked, woken.times[UNSEEN], woken.bins[20]) = (woken.times, 180, 2);
        assert_eq!(growth(&mut tracker, &woken, 300), [60, 20, 80]);
        woken.times[FUTEX] += 7;
        assert_eq!(growth(&mut tracker, &woken, 400), [7, 0, 0]);
        // Two sleeps of 20 ns say little about one of a second.
        woken.times[UNSEEN] += 1_000_000_000;
        assert_eq!(growth(&mut tracker, &woken, 500), [150, 50, 1_000_000_000]);
    }
}
