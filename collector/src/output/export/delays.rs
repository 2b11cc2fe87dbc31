//! Accumulates who kept each exported row waiting, and fills in the waits that were not observed.

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::estimate::{Amount, FilledTotal, Growth};
use crate::report::{Basis, DelayRow, Label, Relation};

/// Tells apart all rows that have ever had series. None stands for `(other)`.
pub type RowId = Option<u64>;

/// A victim's wait in nanoseconds, by culprit. Only neighbours are told apart by their rows.
#[derive(Clone, Default)]
pub struct Blame(IndexMap<(Relation, RowId), f64, RandomState>);

impl Amount for Blame {
    fn add(&mut self, other: &Self, factor: f64) {
        for (&culprit, wait_ns) in other.0.iter().filter(|_| factor > 0.0) {
            *self.0.entry(culprit).or_default() += wait_ns * factor;
        }
    }
}

/// What one interval's rows for one victim have measured.
pub fn growth(rows: &[DelayRow], row_of: impl Fn(&Label) -> RowId) -> Growth<Blame> {
    let mut scaled = Blame::default();
    for DelayRow { culprit, relation, wait_ns, .. } in rows {
        let row = if *relation == Relation::Neighbour { row_of(culprit) } else { None };
        *scaled.0.entry((*relation, row)).or_default() += *wait_ns as f64;
    }
    let coverage = rows.first().and_then(|row| row.estimated?.coverage).unwrap_or(1.0);
    Growth::of_scaled(&scaled, scaled.0.values().sum(), coverage)
}

pub struct RowDelays {
    filled: FilledTotal<Blame>,
    pub suffered_ns: IndexMap<Relation, f64>,
    /// How long it kept other cgroups waiting.
    pub caused_ns: f64,
}

impl RowDelays {
    pub fn new() -> Self {
        Self { filled: FilledTotal::new(Basis::WaitTime), suffered_ns: IndexMap::new(), caused_ns: 0.0 }
    }

    /// Adds the row's waits, and passes each neighbour's part of them to `blame`.
    pub fn push(&mut self, growth: Growth<Blame>, mut blame: impl FnMut(RowId, f64)) {
        self.filled.push(growth);
        for ((relation, row), wait_ns) in self.filled.take().0 {
            *self.suffered_ns.entry(relation).or_default() += wait_ns;
            if relation == Relation::Neighbour {
                blame(row, wait_ns);
            }
        }
    }

    /// Makes `(other)` stand for the culprits whose rows have been removed.
    pub fn forget(&mut self, is_removed: impl Fn(RowId) -> bool) {
        let Blame(recent) = self.filled.recent_mut();
        for ((relation, row), wait_ns) in std::mem::take(recent) {
            *recent.entry((relation, row.filter(|_| !is_removed(row)))).or_default() += wait_ns;
        }
    }
}
