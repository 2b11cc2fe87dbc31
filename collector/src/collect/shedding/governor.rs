//! Decides how much to collect, from the host's context switch rate and the budget.
//!
//! Under load, collection steps down from exact counters to sampled ones, and then to short windows with the switch
//! hook detached in between. It steps back up when the load falls.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use crate::model::Counting;

/// The mean time from one window to the next.
const CYCLE_S: f64 = 1.0;
/// In a shorter window, most time slices would be cut off by its start or end.
const SHORTEST_WINDOW_S: f64 = 0.01;
/// The time between checks on a host that is far below the budget.
pub const CALM_S: f64 = 1.9;
/// A step up must leave this share of the budget unused, so that it is not taken back at once.
const HEADROOM: f64 = 0.2;
/// The share of the budget that is set aside when event groups take turns.
const MULTIPLEXING_SHARE: f64 = 0.1;
/// The share of the budget that is set aside for reading the trace.
const TRACE_READER_SHARE: f64 = 0.2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shedding {
    /// Stay within this share of all the host's CPUs.
    Budget { share: f64 },
    /// Collect for `on` in every `period`.
    Duty { on: Duration, period: Duration },
}

impl Shedding {
    /// How many CPUs' worth of time the turns of event groups may take, on a machine with `cpus`.
    pub fn multiplexing_allowance(self, cpus: u32) -> Option<f64> {
        match self {
            Self::Budget { share } => Some(MULTIPLEXING_SHARE * share * f64::from(cpus)),
            Self::Duty { .. } => None,
        }
    }
}

/// The cost of collection, estimated from calibration and the switch rate.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    /// The CPU time of the switch hook, of sampling and of the counters' upkeep, since the start.
    pub spent_ns: u64,
    pub switch_ns: f64,
    /// The share of the time for which the switch hook is meant to be attached.
    pub duty: f64,
}

/// What one way of counting costs.
#[derive(Clone, Copy, Debug)]
pub struct Price {
    pub counting: Counting,
    pub switch_ns: f64,
    /// The cost that does not depend on the switch rate, summed over all CPUs.
    pub ns_per_s: f64,
}

impl Price {
    fn at(self, switches_per_s: f64) -> f64 {
        self.switch_ns * switches_per_s + self.ns_per_s
    }
}

/// What to do next, and for how long.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    pub hooked: bool,
    pub counting: Counting,
    pub length: Duration,
}

pub struct Governor {
    shedding: Shedding,
    cpus: f64,
    /// Ordered from the most accurate counting mode to the least.
    prices: Vec<Price>,
    may_detach: bool,
    /// Whether event groups take turns.
    pub multiplexes: bool,
    /// Whether a trace is kept.
    pub traces: bool,
    level: usize,
    hooked: bool,
    /// What has been spent beyond the budget.
    debt_ns: f64,
    pub cost: Cost,
}

impl Governor {
    /// Collection must already be running in the mode of `prices[0]`.
    pub fn new(shedding: Shedding, cpus: u32, prices: Vec<Price>, may_detach: bool) -> Self {
        let cost = Cost { spent_ns: 0, switch_ns: prices[0].switch_ns, duty: 1.0 };
        Self {
            shedding,
            cpus: cpus.into(),
            prices,
            may_detach,
            multiplexes: false,
            traces: false,
            level: 0,
            hooked: true,
            debt_ns: 0.0,
            cost,
        }
    }

    /// How long to collect before the first step.
    pub fn first_length(&self) -> Duration {
        match self.shedding {
            Shedding::Duty { on, .. } => on,
            Shedding::Budget { .. } => Duration::from_secs_f64(self.check_s()),
        }
    }

    /// The time between checks, and so the longest that a burst goes unnoticed. Reading the switch rate is more
    /// expensive with more CPUs.
    fn check_s(&self) -> f64 {
        (self.cpus / 64.0).clamp(0.25, 2.0)
    }

    /// Chooses the next step, given how long the last one really lasted, the host's switches during it, and the CPU
    /// time of the counters' upkeep.
    pub fn step(&mut self, elapsed: Duration, switches: u64, upkeep: Duration) -> Step {
        let elapsed_s = elapsed.as_secs_f64().max(1e-6);
        let switches_per_s = switches as f64 / elapsed_s;
        let spent_ns = if self.hooked { self.prices[self.level].at(switches_per_s) * elapsed_s } else { 0.0 };
        let spent_ns = spent_ns + upkeep.as_nanos() as f64;
        self.cost.spent_ns += spent_ns as u64;
        let length = match self.shedding {
            Shedding::Duty { on, period } => {
                self.cost.duty = on.div_duration_f64(period);
                self.hooked = !self.hooked || on >= period;
                if self.hooked { on } else { period - on }
            }
            Shedding::Budget { share } => {
                let budget = share * self.cpus * 1e9 * if self.traces { 1.0 - TRACE_READER_SHARE } else { 1.0 };
                self.debt_ns = (self.debt_ns + spent_ns - budget * elapsed_s).max(0.0);
                let set_aside = if self.multiplexes { MULTIPLEXING_SHARE } else { 0.0 };
                Duration::from_secs_f64(self.keep_to(budget * (1.0 - set_aside), switches_per_s))
            }
        };
        let price = self.prices[self.level];
        self.cost.switch_ns = price.switch_ns;
        Step { hooked: self.hooked, counting: price.counting, length }
    }

    /// `budget` is in nanoseconds per second. Returns the length of the step in seconds.
    fn keep_to(&mut self, budget: f64, switches_per_s: f64) -> f64 {
        let cost = |level: usize| self.prices[level].at(switches_per_s);
        let fits = |&level: &usize| cost(level) <= budget * if level < self.level { 1.0 - HEADROOM } else { 1.0 };
        let cheapest = || (0..self.prices.len()).min_by(|&a, &b| cost(a).total_cmp(&cost(b)));
        let level = (0..self.prices.len()).find(fits).or_else(cheapest).unwrap_or(0);
        let duty = if self.may_detach { (budget / cost(level)).min(1.0) } else { 1.0 };
        (self.level, self.cost.duty) = (level, duty);
        // Once the load has gone, earlier overspending is no reason to keep the hook detached.
        self.debt_ns = if duty < 1.0 { self.debt_ns } else { 0.0 };
        self.hooked = self.debt_ns == 0.0;
        if !self.hooked {
            (self.debt_ns / budget).clamp(0.001, CYCLE_S)
        } else if duty < 1.0 {
            // Jitter keeps the windows from falling in step with periodic work, here or across a fleet.
            let jitter = 0.5 + RandomState::new().hash_one(()) as f64 / u64::MAX as f64;
            (duty * CYCLE_S).clamp(SHORTEST_WINDOW_S, self.check_s()) * jitter
        } else if self.traces {
            // A burst that is traced for the length of a calm check would take minutes to pay off.
            self.check_s()
        } else {
            // Far below the budget, checking often would cost more than collecting does.
            let headroom = budget / self.prices[level].at(switches_per_s);
            (self.check_s() * headroom.powi(2)).min(CALM_S).max(self.check_s())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Half a percent of two CPUs is 10 ms a second.
    fn governor() -> Governor {
        let exact = Price { counting: Counting::Exact, switch_ns: 2000.0, ns_per_s: 0.0 };
        let sampled = Price { counting: Counting::Sampled, switch_ns: 200.0, ns_per_s: 2e6 };
        Governor::new(Shedding::Budget { share: 0.005 }, 2, vec![exact, sampled], true)
    }

    /// Returns the steps of one minute at a steady switch rate.
    fn minute(governor: &mut Governor, switches_per_s: f64) -> Vec<Step> {
        let mut steps = vec![Step { hooked: true, counting: Counting::Off, length: governor.first_length() }];
        while steps.iter().map(|step| step.length).sum::<Duration>().as_secs() < 60 {
            let length = steps[steps.len() - 1].length;
            let upkeep = length.mul_f64(if governor.multiplexes { 0.1 * 0.005 * governor.cpus } else { 0.0 });
            steps.push(governor.step(length, (switches_per_s * length.as_secs_f64()) as u64, upkeep));
        }
        steps.split_off(1)
    }

    #[test]
    fn it_steps_down_under_load_and_back_up() {
        let mut governor = governor();
        let expected = [
            (1_000.0, Counting::Exact, true),
            (20_000.0, Counting::Sampled, true),
            (1_000_000.0, Counting::Sampled, false),
            (4_500.0, Counting::Sampled, true),
            (1_000.0, Counting::Exact, true),
        ];
        for (switches_per_s, counting, always_hooked) in expected {
            let steps = minute(&mut governor, switches_per_s);
            assert!(steps.iter().all(|step| step.counting == counting), "at {switches_per_s}");
            assert_eq!(steps.iter().all(|step| step.hooked), always_hooked, "at {switches_per_s}");
        }
    }

    #[test]
    fn windows_spend_the_budget_and_differ_in_length() {
        let mut governor = governor();
        minute(&mut governor, 1_000_000.0);
        let before_ns = governor.cost.spent_ns;
        let steps = minute(&mut governor, 1_000_000.0);
        let windows: std::collections::HashSet<_> =
            steps.iter().filter(|step| step.hooked).map(|step| step.length).collect();
        let spent_share = (governor.cost.spent_ns - before_ns) as f64 / (60.0 * 2e9);
        assert!((0.0045..0.0055).contains(&spent_share) && windows.len() > 30, "{spent_share} in {}", windows.len());
    }

    #[test]
    fn with_a_trace_a_fifth_of_the_budget_is_left_for_its_reader() {
        let mut governor = Governor { traces: true, ..governor() };
        minute(&mut governor, 1_000_000.0);
        let before_ns = governor.cost.spent_ns;
        minute(&mut governor, 1_000_000.0);
        let spent_share = (governor.cost.spent_ns - before_ns) as f64 / (60.0 * 2e9);
        assert!((0.0036..0.0044).contains(&spent_share), "{spent_share}");
    }

    #[test]
    fn on_512_cpus_the_turns_of_event_groups_are_inside_the_budget() {
        // The first load would fit with exact counters, if turns were free.
        for (switches_per_s, least_share) in [(1_200_000.0, 0.0005), (100_000_000.0, 0.004)] {
            let mut governor = Governor::new(Shedding::Budget { share: 0.005 }, 512, governor().prices, true);
            governor.multiplexes = true;
            (0..2).for_each(|_| drop(minute(&mut governor, switches_per_s)));
            let before_ns = governor.cost.spent_ns;
            let steps: Vec<_> = (0..5).flat_map(|_| minute(&mut governor, switches_per_s)).collect();
            let elapsed_s = steps.iter().map(|step| step.length).sum::<Duration>().as_secs_f64();
            let share = (governor.cost.spent_ns - before_ns) as f64 / (elapsed_s * 512e9);
            assert!((least_share..0.00505).contains(&share), "{share} at {switches_per_s}");
        }
    }

    #[test]
    fn a_duty_fixes_the_windows() {
        let [on, period] = [10, 60].map(Duration::from_secs);
        let mut governor = Governor::new(Shedding::Duty { on, period }, 2, governor().prices, true);
        let steps = [(); 2]
            .map(|()| governor.step(on, 1 << 30, Duration::ZERO))
            .map(|step| (step.hooked, step.length.as_secs()));
        assert_eq!((governor.first_length(), steps), (on, [(false, 50), (true, 10)]));
    }
}
