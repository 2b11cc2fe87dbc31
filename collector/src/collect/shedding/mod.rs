//! Owns the hooks and the PMU, and sheds load when they would cost more than the budget.

mod governor;

use std::time::Instant;

use anyhow::Result;

pub use self::governor::{CALM_S, Cost, Shedding};
use self::governor::{Governor, Price};
use super::Options;
use super::hooks::Hooks;
use super::pmu::{CounterMode, Pmu};
use super::source::{Source, State};
use crate::bpf::Kernel;
use crate::host::procfs::context_switches;
use crate::model::{Setup, advance};

/// The price of a switch with the trace's hooks on switches and wake-ups, as a multiple of the calibrated one. They
/// make a switch about four times as costly, but without them the calibration is three to ten times too high.
/// `bench recorder` puts the price beside the kernel's own timing.
const TRACED_SWITCH: f64 = 2.0;

pub struct Shedder {
    hooks: Hooks,
    pub pmu: Pmu,
    /// None if load is never shed.
    control: Option<Control>,
}

struct Control {
    governor: Governor,
    /// When the governor last stepped, and the host's context switches by then.
    stepped: Instant,
    switches: u64,
    next_step: Instant,
}

impl Shedder {
    /// Starts the counters.
    pub fn start(hooks: Hooks, mut pmu: Pmu, options: &Options, kernel: &Kernel, setup: &mut Setup) -> Result<Self> {
        let Some(shedding) = options.shedding else {
            setup.notes.extend(pmu.start(options.counters)?);
            return Ok(Self { hooks, pmu, control: None });
        };
        // The governor chooses the mode in place of `auto`. Counters start in exact mode, so that reads can be timed.
        let hook_ns = hooks.flush.calibrate_switch_ns() * if options.trace.is_some() { TRACED_SWITCH } else { 1.0 };
        let cannot_sample = options.counters == CounterMode::Sampled && !kernel.features.perf_links;
        pmu.start(if cannot_sample { CounterMode::Sampled } else { CounterMode::Exact })?;
        let price = |(counting, switch_ns, ns_per_s)| Price { counting, switch_ns: hook_ns + switch_ns, ns_per_s };
        let prices: Vec<_> = pmu.costs(options.counters).into_iter().map(price).collect();
        pmu.switch_to(prices[0].counting)?;
        pmu.take_upkeep();
        let (mut governor, now) =
            (Governor::new(shedding, setup.host.cpus, prices, options.may_detach()), Instant::now());
        (governor.multiplexes, governor.traces) = (pmu.multiplexes(), options.trace.is_some());
        let control =
            Control { next_step: now + governor.first_length(), governor, stepped: now, switches: context_switches() };
        Ok(Self { hooks, pmu, control: Some(control) })
    }

    pub fn cost(&self) -> Cost {
        self.control.as_ref().map_or(Cost { duty: 1.0, ..Cost::default() }, |control| control.governor.cost)
    }
}

impl Source for Shedder {
    fn poll(&mut self, state: &mut State, now: Instant) -> Result<Option<Instant>> {
        if let Some(control) = self.control.as_mut().filter(|control| now >= control.next_step) {
            let elapsed = std::mem::replace(&mut control.stepped, Instant::now()).elapsed();
            let switches = advance(&mut control.switches, context_switches());
            let step = control.governor.step(elapsed, switches, self.pmu.take_upkeep());
            state.interval.counting = state.interval.counting.max(self.pmu.counting());
            self.hooks.hook_wakeups(control.governor.cost.duty < 1.0)?;
            // Counts can be attributed to tasks only while the switch hook is attached.
            if step.hooked {
                self.hooks.hook_switches(true)?;
                self.pmu.switch_to(step.counting)?;
                self.pmu.pause(false);
            } else {
                self.pmu.pause(true);
                self.hooks.hook_switches(false)?;
            }
            control.next_step = Instant::now() + step.length;
        }
        let next_step = self.control.as_ref().map(|control| control.next_step);
        Ok(self.pmu.poll(state, now)?.into_iter().chain(next_step).min())
    }

    fn housekeep(&mut self, state: &mut State) -> Result<()> {
        self.hooks.hook_wakeups(self.cost().duty < 1.0)?;
        self.pmu.housekeep(state)
    }

    fn end_interval(&mut self, state: &mut State, ended_ns: u64) -> Result<()> {
        state.interval.unhooked_ns = (self.hooks.take_unhooked().as_nanos() as u64).min(state.interval.duration_ns);
        self.pmu.end_interval(state, ended_ns)
    }
}
