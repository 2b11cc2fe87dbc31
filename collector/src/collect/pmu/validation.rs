//! Checks that events really count. A virtual PMU may accept an event and never count it.

use std::collections::BTreeSet;

use crate::model::{Event, EventCode, EventKind};

pub const NO_FREE_COUNTER: &str = "other tools or the NMI watchdog hold the counters that it needs; stop one of them";

/// The test workload is a loop of at least this many iterations, each of at least one cycle and one instruction.
pub const TRIAL_ROUNDS: u64 = 20_000;

#[derive(Clone, Copy, Debug, Default)]
pub struct CounterValue {
    pub count: u64,
    pub running_ns: u64,
}

/// Whether a pinned counter is still running: it has not failed, and has not stalled since `before`.
pub fn is_live(before: CounterValue, now: Option<CounterValue>) -> bool {
    now.is_some_and(|now| now.running_ns > before.running_ns)
}

/// Checks that an event's count over the test workload is plausible.
pub fn trial(event: &Event, count: Option<u64>) -> Result<u64, String> {
    match count {
        None => Err(NO_FREE_COUNTER.into()),
        Some(count @ ..TRIAL_ROUNDS) if ["instructions", "cycles"].contains(&event.name.as_str()) => Err(format!(
            "this machine's PMU does not really count: it gave {count} {} for a loop of more than {TRIAL_ROUNDS}",
            event.name
        )),
        Some(count) => Ok(count),
    }
}

pub fn silent(event: &Event) -> String {
    format!("the event {} has counted nothing on any CPU, so this machine may not implement it", event.name)
}

/// The events that have been seen to count. A zero is trusted only for these and for others of their family.
pub struct ValidatedEvents {
    bare_metal: bool,
    seen: BTreeSet<EventCode>,
}

impl ValidatedEvents {
    /// Only x86 reports whether it runs under a hypervisor, so other machines are assumed to be virtual.
    pub fn of_this_machine() -> Self {
        Self { bare_metal: is_bare_metal(), seen: BTreeSet::new() }
    }

    pub fn note_count(&mut self, code: EventCode, count: u64) {
        self.seen.extend((count > 0).then(|| family_of(code, cfg!(target_arch = "x86_64"))));
    }

    pub fn is_validated(&self, code: EventCode) -> bool {
        self.bare_metal
            || code.kind == EventKind::Software
            || self.seen.contains(&family_of(code, cfg!(target_arch = "x86_64")))
    }
}

fn is_bare_metal() -> bool {
    #[cfg(target_arch = "x86_64")]
    return std::arch::x86_64::__cpuid(1).ecx >> 31 == 0;
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Maps an event to a code for its family: events that a PMU implements together, such as one per floating-point
/// precision. Many programs never cause some members of a family.
fn family_of(code: EventCode, x86: bool) -> EventCode {
    const X86_EVENT_SELECT: u64 = 0xf_0000_00ff;
    let config = match (code.kind, x86, code.config) {
        (EventKind::Raw, true, config) if config & X86_EVENT_SELECT == 0xcf => 0xc7,
        (EventKind::Raw, true, config) => config & X86_EVENT_SELECT,
        (EventKind::Raw, false, 0x8000..=0x80ff) => 0x8000,
        (_, _, config) => config,
    };
    EventCode { config, ..code }
}

/// Explains why sampling is cheaper than reading the counters at each switch on this machine, if it is.
pub fn reason_to_sample(read_ns: f64, slots: usize, switches_per_cpu_s: f64) -> Option<String> {
    /// A read takes tens of nanoseconds on bare metal, and a microsecond or more when it traps.
    const TRAP_NS: f64 = 500.0;
    const AFFORDABLE_SHARE: f64 = 0.005;
    let share = read_ns * slots as f64 * switches_per_cpu_s / 1e9;
    (read_ns > TRAP_NS && share > AFFORDABLE_SHARE).then(|| {
        format!(
            "Counters are sampled: a read takes {:.1} µs here, and reading at each switch would cost {:.1}% of a CPU. \
             --counters exact does so anyway.",
            read_ns / 1e3,
            100.0 * share
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn raw(config: u64) -> EventCode {
        EventCode { kind: EventKind::Raw, config }
    }

    #[test]
    fn a_pmu_that_counts_next_to_nothing_fails_validation() {
        let event = |name: &str| Event { name: name.into(), code: raw(8) };
        assert!(trial(&event("instructions"), Some(12)).unwrap_err().contains("does not really count"));
        assert!(trial(&event("cycles"), Some(0)).is_err());
        assert_eq!(trial(&event("instructions"), Some(200_000)), Ok(200_000));
        assert_eq!(trial(&event("l3_refill"), Some(0)), Ok(0));
        assert_eq!(trial(&event("l3_refill"), None), Err(NO_FREE_COUNTER.into()));
    }

    #[test]
    fn a_counter_that_failed_or_stalled_is_not_live() {
        let at = |running_ns| CounterValue { count: 5, running_ns };
        assert_eq!([None, Some(at(10)), Some(at(11))].map(|now| is_live(at(10), now)), [false, false, true]);
    }

    #[test]
    fn an_event_is_validated_once_it_or_its_family_has_counted() {
        let mut validated = ValidatedEvents { bare_metal: false, seen: BTreeSet::new() };
        validated.note_count(raw(0x03), 0);
        validated.note_count(raw(0x17), 1);
        assert_eq!([0x03, 0x17].map(|code| validated.is_validated(raw(code))), [false, true]);
        assert_eq!(family_of(raw(0x8014), false), family_of(raw(0x801c), false));
        assert_eq!(family_of(raw(0x10cf), true), family_of(raw(0x01c7), true));
        assert_ne!(family_of(raw(0x1_0000_188e), true), family_of(raw(0x188e), true));
    }

    #[test]
    fn auto_samples_only_where_reads_trap_and_switches_are_frequent() {
        assert!(
            reason_to_sample(5_000.0, 2, 20_000.0)
                .unwrap()
                .contains("5.0 µs here, and reading at each switch would cost 20.0%")
        );
        assert_eq!(reason_to_sample(5_000.0, 2, 100.0), None);
        assert_eq!(reason_to_sample(40.0, 2, 500_000.0), None);
    }
}
