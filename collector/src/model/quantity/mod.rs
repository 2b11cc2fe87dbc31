//! Describes a measured quantity. [`table`] declares them all.

mod table;
#[cfg(test)]
mod tests;

use serde::Serialize;
use slicestat_common::record::Sum;

pub use self::table::{HistogramKind, QUANTITIES};
use super::{By, Field, OffCpu, Reason, Stats, Unit};

#[derive(Debug, Serialize)]
pub struct Quantity {
    /// Its name in reports, formulas and recordings. A histogram may share the name of a sum.
    #[serde(skip)]
    pub name: &'static str,
    #[serde(skip)]
    pub unit: Unit,
    pub aggregation: Aggregation,
    pub needs: Need,
    pub rows: Rows,
    /// Its name in Prometheus and OTLP, without prefix, unit or suffix.
    pub export: &'static str,
    #[serde(skip)]
    pub origin: Origin,
    #[serde(skip)]
    pub help: &'static str,
    /// What the manual says beyond the help.
    #[serde(skip)]
    #[cfg_attr(not(test), expect(dead_code, reason = "a test writes the manual's tables"))]
    details: &'static str,
}

/// How the values of several rows or intervals combine.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Aggregation {
    Sum,
    /// The largest value is kept. Zero means that there is no value.
    Maximum,
    /// They do not combine: the value is recomputed for each period.
    Level,
}

/// What the collection or the kernel must provide.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Need {
    Nothing,
    /// The switch hook times sleeps, which costs a little at every switch.
    Sleeps,
    /// The switch hook times every sleep, and notes its reason.
    SleepReasons,
    /// Probes on garbage collectors.
    Gc,
    /// Instructions are read at every switch.
    ExactCounters,
    /// A kernel with CFS bandwidth control.
    CpuQuotas,
    /// A hook that runs before an exiting task frees its memory.
    MemoryAtExit,
    /// The scope is a command that had one thread.
    OneThread,
}

/// Which kinds of row have a value. The total always has.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Rows {
    All,
    /// Threads, processes and cgroups, but not CPUs.
    Tasks,
    Cgroups,
    /// Names and thread names. The total has a value only beside such rows.
    Names,
    Total,
}

impl Rows {
    pub fn include(self, by: By) -> bool {
        match self {
            Self::All => true,
            Self::Tasks => by != By::Cpu,
            Self::Cgroups => by == By::Cgroup,
            Self::Names => by.is_name(),
            Self::Total => false,
        }
    }
}

/// Works a value out from a row's stats and the interval's length in nanoseconds.
type Derivation = fn(&Stats, u64) -> Option<u64>;

/// Where a value comes from.
#[derive(Clone, Copy, Debug)]
pub enum Origin {
    /// A field of the stats, which recordings keep under the quantity's name.
    Stored(Field),
    /// It is worked out from these sums.
    Derived(&'static [Sum], Derivation),
    /// Like `Derived`, but the result is an estimate.
    Sampled(&'static [Sum], Derivation),
    /// The length of the interval.
    WallTime,
    /// A histogram with a sample for each context switch.
    EachSwitch,
    /// A histogram with a sample for each pause of a garbage collector.
    EachPause,
    /// A histogram with a sample for each sleep.
    EachSleep,
}

impl Quantity {
    /// The quantities and then the histograms.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        QUANTITIES.iter().chain(HistogramKind::ALL.map(HistogramKind::quantity))
    }

    /// Whether its value depends on this field.
    pub fn reads(&self, field: Field) -> bool {
        match self.origin {
            Origin::Stored(own) => own == field,
            Origin::Derived(..) if matches!(field, Field::OffCpu(OffCpu::Asleep(_))) => self.is_of_sleep_set(),
            Origin::Derived(sums, _) | Origin::Sampled(sums, _) => sums.iter().any(|&sum| Field::Task(sum) == field),
            Origin::WallTime | Origin::EachSwitch | Origin::EachPause | Origin::EachSleep => false,
        }
    }

    /// Whether it depends on a sum that only grows while the switch hook is attached.
    pub fn needs_switch_hook(&self) -> bool {
        let is_added_by_hook = |&sum: &Sum| sum as usize >= Sum::READ_FROM_TASK;
        match &self.origin {
            Origin::Stored(Field::Task(sum)) => is_added_by_hook(sum),
            Origin::Derived(sums, _) | Origin::Sampled(sums, _) => sums.iter().any(is_added_by_hook),
            Origin::Stored(_) | Origin::WallTime | Origin::EachSwitch | Origin::EachPause | Origin::EachSleep => false,
        }
    }

    pub fn is_of_sleep_set(&self) -> bool {
        self.needs == Need::SleepReasons
    }

    /// Whether a user's definition may replace it.
    pub fn yields_its_name(&self) -> bool {
        self.is_of_sleep_set() || self.rows == Rows::Names
    }

    /// The reason whose time it is, if any.
    pub fn sleep_reason(&self) -> Option<Reason> {
        if let Origin::Stored(Field::OffCpu(OffCpu::Asleep(reason))) = self.origin { Some(reason) } else { None }
    }

    pub fn is_resident_memory(&self) -> bool {
        self.reads(Field::PeakBytes) || self.reads(Field::FinalBytes)
    }

    pub fn is_wall_time(&self) -> bool {
        matches!(self.origin, Origin::WallTime)
    }

    /// Its value for one row. A histogram has none.
    pub fn value(&self, stats: &Stats, duration_ns: u64) -> Option<u64> {
        match self.origin {
            Origin::Stored(field) => Some(stats.get(field)),
            Origin::Derived(_, derive) | Origin::Sampled(_, derive) => derive(stats, duration_ns),
            Origin::WallTime => Some(duration_ns),
            Origin::EachSwitch | Origin::EachPause | Origin::EachSleep => None,
        }
    }
}

/// Every field of the stats that holds one number, with its name in recordings.
pub fn stored_fields() -> impl Iterator<Item = (&'static str, Field)> {
    let listed = QUANTITIES.iter().filter_map(|quantity| match quantity.origin {
        Origin::Stored(field) => Some((quantity.name, field)),
        _ => None,
    });
    listed.chain(table::UNLISTED.iter().copied())
}

impl HistogramKind {
    pub fn name(self) -> &'static str {
        self.quantity().name
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }

    pub fn unit(self) -> Unit {
        self.quantity().unit.clone()
    }

    pub fn needs(self) -> Need {
        self.quantity().needs
    }

    /// Whether reports have it only along with a metric that has the same need.
    pub fn is_optional(self) -> bool {
        matches!(self.needs(), Need::Gc | Need::SleepReasons)
    }

    /// Whether it has one sample for each context switch.
    pub fn is_per_switch(self) -> bool {
        matches!(self.quantity().origin, Origin::EachSwitch)
    }
}
