//! Columns: one field of many rows goes in, and comes out in the same order. Like values side by side compress well.

use std::collections::VecDeque;
use std::sync::Arc;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

/// A longer text is cut, which limits how large a report a small record can make by naming one text in every row.
const MAX_TEXT_BYTES: usize = 16 << 10;

#[derive(Default, Serialize, Deserialize)]
pub struct Column(VecDeque<u64>);

impl Column {
    pub fn push(&mut self, value: impl Into<u64>) {
        self.0.push_back(value.into());
    }

    /// None at the end, and for a value that does not fit.
    pub fn take<T: TryFrom<u64>>(&mut self) -> Option<T> {
        self.0.pop_front()?.try_into().ok()
    }

    pub fn take_flag(&mut self) -> Option<bool> {
        self.take::<u64>()?.try_into().ok()
    }
}

/// A column of values that lie near their predecessors, as wrapping differences.
#[derive(Default, Serialize, Deserialize)]
pub struct Steps {
    steps: VecDeque<i64>,
    #[serde(skip)]
    last: u64,
}

impl Steps {
    pub fn push(&mut self, value: impl Into<u64>) {
        let before = std::mem::replace(&mut self.last, value.into());
        self.steps.push_back(self.last.wrapping_sub(before).cast_signed());
    }

    pub fn take<T: TryFrom<u64>>(&mut self) -> Option<T> {
        self.last = self.last.wrapping_add_signed(self.steps.pop_front()?);
        self.last.try_into().ok()
    }
}

/// A column of lists.
#[derive(Default, Serialize, Deserialize)]
pub struct Lists {
    lengths: Column,
    values: Column,
}

impl Lists {
    pub fn push(&mut self, list: &[u64]) {
        self.lengths.push(list.len() as u64);
        self.values.0.extend(list);
    }

    /// None for a list of more than `most` values.
    pub fn take(&mut self, most: usize) -> Option<impl Iterator<Item = u64>> {
        let length = self.lengths.take::<usize>().filter(|&length| length <= most.min(self.values.0.len()))?;
        Some(self.values.0.drain(..length))
    }
}

/// A column of texts that may be absent: each distinct one once, and then their numbers from 1, with 0 for none.
#[derive(Default, Serialize, Deserialize)]
pub struct Texts {
    distinct: IndexSet<Arc<str>>,
    numbers: Column,
}

impl Texts {
    pub fn push(&mut self, text: Option<&str>) {
        let index = text
            .map(|text| &text[..text.floor_char_boundary(MAX_TEXT_BYTES)])
            .map(|text| self.distinct.get_index_of(text).unwrap_or_else(|| self.distinct.insert_full(text.into()).0));
        self.numbers.push(index.map_or(0, |index| index as u64 + 1));
    }

    pub fn take(&mut self) -> Option<Option<Arc<str>>> {
        let Some(index) = self.numbers.take::<usize>()?.checked_sub(1) else { return Some(None) };
        self.distinct.get_index(index).filter(|text| text.len() <= MAX_TEXT_BYTES).cloned().map(Some)
    }
}
