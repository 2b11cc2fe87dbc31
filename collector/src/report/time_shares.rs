//! Divides the life of a row's threads into states, for a stacked bar.

use slicestat_common::record::Sum;

use crate::model::{OffCpu, Reason, Stats, reason_name};

/// What a thread does at some moment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Running,
    Waiting,
    /// A hypervisor or an interrupt has its CPU.
    Taken,
    Asleep(Reason),
}

impl State {
    /// From the busiest to the idlest.
    pub const ALL: [Self; 3 + Reason::COUNT] = {
        use Reason::{Child, Disk, Futex, Kernel, Other, Poll, Stopped, Stream, Timer};
        use State::{Asleep as In, Running, Taken, Waiting};
        [
            Running,
            Waiting,
            Taken,
            In(Disk),
            In(Kernel),
            In(Stopped),
            In(Futex),
            In(Stream),
            In(Poll),
            In(Child),
            In(Timer),
            In(Other),
        ]
    };

    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::Taken => "stolen",
            Self::Asleep(reason) => reason_name(reason),
        }
    }
}

/// The share of each state. Idle threads would drown the others, so they count only as far as the row has less than one
/// thread's time without them. A row of one thread is therefore always whole.
#[derive(Clone, Debug, PartialEq)]
pub struct TimeShares {
    /// By [`State::ALL`]. They add up to 1.
    shares: [f32; State::ALL.len()],
    /// The mean number of idle threads that are left out.
    pub idle_threads: f32,
    /// The sleep whose reasons are estimates.
    pub estimated_ns: u64,
}

impl TimeShares {
    /// None if the threads did not exist for any time.
    pub fn of(stats: &Stats, duration_ns: u64) -> Option<Self> {
        let times = State::ALL.map(|state| match state {
            State::Running => [stats.sums[Sum::CpuNs], 0],
            State::Waiting => [stats.sums[Sum::WaitNs], 0],
            State::Taken => [stats.taken_ns(), 0],
            State::Asleep(reason) => [OffCpu::Asleep(reason), OffCpu::Idle(reason)].map(|part| stats.off_cpu_ns(part)),
        });
        let times = times.map(|[all_ns, idle_ns]| [all_ns as f64, idle_ns.min(all_ns) as f64]);
        let [all_ns, idle_ns] = [0, 1].map(|part| times.iter().map(|time| time[part]).sum::<f64>());
        let left_out_ns = idle_ns.min(all_ns - duration_ns as f64).max(0.0);
        let shown = |[state_ns, of_idle_ns]: [f64; 2]| state_ns - left_out_ns * of_idle_ns / idle_ns.max(1.0);
        (all_ns > left_out_ns).then(|| Self {
            shares: times.map(|time| (shown(time) / (all_ns - left_out_ns)) as f32),
            idle_threads: (left_out_ns / duration_ns.max(1) as f64) as f32,
            estimated_ns: stats.off_cpu_ns(OffCpu::Estimated),
        })
    }

    pub fn shares(&self) -> impl Iterator<Item = (State, f64)> + Clone {
        State::ALL.into_iter().zip(self.shares.map(f64::from))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Field;

    /// The shares of running, futex and poll over 100 ns, and the idle threads.
    fn bar(cpu_ns: u64, futex_ns: u64, idle_poll_ns: u64) -> ([f64; 3], f32) {
        let mut stats = Stats::default();
        stats.sums[Sum::CpuNs] = cpu_ns;
        stats.set(Field::OffCpu(OffCpu::Asleep(Reason::Futex)), futex_ns);
        for part in [OffCpu::Asleep(Reason::Poll), OffCpu::Idle(Reason::Poll)] {
            stats.set(Field::OffCpu(part), idle_poll_ns);
        }
        let time = TimeShares::of(&stats, 100).unwrap();
        let share = |state| time.shares().find(|share| share.0 == state).unwrap().1;
        ([State::Running, State::Asleep(Reason::Futex), State::Asleep(Reason::Poll)].map(share), time.idle_threads)
    }

    #[test]
    fn idle_threads_count_only_up_to_the_time_of_one_thread() {
        assert_eq!(bar(50, 150, 20_000), ([0.25, 0.75, 0.0], 200.0));
        assert_eq!(bar(25, 25, 20_050), ([0.25, 0.25, 0.5], 200.0));
        assert_eq!(bar(0, 0, 100), ([0.0, 0.0, 1.0], 0.0));
    }
}
