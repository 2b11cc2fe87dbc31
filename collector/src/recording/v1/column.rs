//! The kinds of column in version 1. Each yields its values in row order.

use std::collections::VecDeque;
use std::sync::Arc;

use indexmap::IndexSet;
use serde::Deserialize;

use crate::recording::limits::MAX_TEXT_BYTES;

#[derive(Deserialize)]
pub struct Column(VecDeque<u64>);

impl Column {
    /// None at the end, and for a value that does not fit.
    pub fn take<T: TryFrom<u64>>(&mut self) -> Option<T> {
        self.0.pop_front()?.try_into().ok()
    }

    pub fn take_flag(&mut self) -> Option<bool> {
        self.take::<u64>()?.try_into().ok()
    }
}

/// A column of values that lie near their predecessors, as wrapping differences.
#[derive(Deserialize)]
pub struct Steps {
    steps: VecDeque<i64>,
    #[serde(skip)]
    last: u64,
}

impl Steps {
    pub fn take<T: TryFrom<u64>>(&mut self) -> Option<T> {
        self.last = self.last.wrapping_add_signed(self.steps.pop_front()?);
        self.last.try_into().ok()
    }
}

/// A column of lists.
#[derive(Deserialize)]
pub struct Lists {
    lengths: Column,
    values: Column,
}

impl Lists {
    /// None for a list of more than `most` values.
    pub fn take(&mut self, most: usize) -> Option<impl Iterator<Item = u64>> {
        let length = self.lengths.take::<usize>().filter(|&length| length <= most.min(self.values.0.len()))?;
        Some(self.values.0.drain(..length))
    }
}

/// A column of optional texts. It stores each distinct text once, and then an index per row, from 1, with 0 for none.
#[derive(Deserialize)]
pub struct Texts {
    distinct: IndexSet<Arc<str>>,
    numbers: Column,
}

impl Texts {
    pub fn take(&mut self) -> Option<Option<Arc<str>>> {
        let Some(index) = self.numbers.take::<usize>()?.checked_sub(1) else { return Some(None) };
        self.distinct.get_index(index).filter(|text| text.len() <= MAX_TEXT_BYTES).cloned().map(Some)
    }
}
