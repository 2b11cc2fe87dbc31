//! Keeps the recorder's CPU time within what the kernel programs leave of the budget.

use std::time::Duration;

use crate::collect::Shedding;

/// Unused time is saved up for this long.
const SAVED_S: f64 = 10.0;
/// The CPUs' worth of time that the recorder may take when there is no budget.
const UNBUDGETED_CPUS: f64 = 0.25;

/// Totals since any fixed moment.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub elapsed: Duration,
    pub kernel_programs: Duration,
    pub recorder: Duration,
    /// The part of the recorder's time that went to screening sleeps.
    pub screening: Duration,
}

/// Token buckets of CPU time. Work that has begun is finished, so a balance can be negative.
pub struct Allowance {
    cpus: f64,
    is_shared_with_kernel: bool,
    balance_s: f64,
    /// What the balance would be without screening, so that idle threads cannot use up what a dump needs.
    dump_balance_s: f64,
    counted: Usage,
}

impl Allowance {
    pub fn new(shedding: Option<Shedding>, host_cpus: u32) -> Self {
        let (cpus, is_shared_with_kernel) = match shedding {
            Some(Shedding::Budget { share }) => (share * f64::from(host_cpus), true),
            Some(Shedding::Duty { .. }) | None => (UNBUDGETED_CPUS, false),
        };
        let balance_s = SAVED_S * cpus;
        Self { cpus, is_shared_with_kernel, balance_s, dump_balance_s: balance_s, counted: Usage::default() }
    }

    pub fn update(&mut self, usage: Usage) {
        let before = std::mem::replace(&mut self.counted, usage);
        let growth_s = |total: fn(Usage) -> Duration| total(usage).saturating_sub(total(before)).as_secs_f64();
        let kernel_s = if self.is_shared_with_kernel { growth_s(|it| it.kernel_programs) } else { 0.0 };
        let left_s = self.cpus * growth_s(|it| it.elapsed) - kernel_s;
        let next_s = |balance_s: f64| (balance_s + left_s).min(SAVED_S * self.cpus) - growth_s(|it| it.recorder);
        (self.balance_s, self.dump_balance_s) =
            (next_s(self.balance_s), next_s(self.dump_balance_s) + growth_s(|it| it.screening));
    }

    pub fn allows_dump(&self) -> bool {
        self.dump_balance_s > 0.0
    }

    pub fn allows_screening(&self) -> bool {
        self.balance_s > 0.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The budget is 10 ms a second, of which the kernel programs take 6.
    #[test]
    fn endless_screening_gets_what_the_kernel_leaves_and_never_prevents_a_dump() {
        let mut allowance = Allowance::new(Some(Shedding::Budget { share: 0.005 }), 2);
        let mut usage = Usage::default();
        for _ in 0..1000 {
            usage.elapsed += Duration::from_millis(100);
            usage.kernel_programs += Duration::from_micros(600);
            usage.screening += Duration::from_millis(if allowance.allows_screening() { 120 } else { 0 });
            usage.recorder = usage.screening;
            allowance.update(usage);
            assert!(allowance.allows_dump());
        }
        assert_eq!(
            usage.recorder,
            Duration::from_millis(600),
            "400 ms left over, 100 saved, and the last one finished"
        );
    }

    #[test]
    fn a_costly_dump_is_paid_off_however_long_the_calm_before_it() {
        let mut allowance = Allowance::new(Some(Shedding::Budget { share: 0.005 }), 2);
        let allowed = [3600, 3689, 3691].map(Duration::from_secs).map(|elapsed| {
            allowance.update(Usage { elapsed, recorder: Duration::from_secs(1), ..Usage::default() });
            allowance.allows_dump()
        });
        assert_eq!(allowed, [false, false, true]);
    }
}
