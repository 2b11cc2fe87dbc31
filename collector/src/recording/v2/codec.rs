//! Turns the values of an interval's columns into bytes, and back.
//!
//! A column is a run of LEB128 numbers. Storing one field of all rows together makes it compress well.

use std::io;
use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::schema::{Column, Mapping, Section};
use crate::recording::limits::MAX_TEXT_BYTES;
use crate::recording::record::{serialize, whole};

pub struct Encoder<'a> {
    /// Indexed by [`Column`]: its bytes, and the last value if it is delta-encoded.
    columns: Vec<(Vec<u8>, u64)>,
    texts: IndexSet<&'a str, RandomState>,
}

impl<'a> Encoder<'a> {
    pub fn new(mapping: &Mapping) -> Self {
        Self { columns: vec![Default::default(); mapping.present.len()], texts: IndexSet::default() }
    }

    pub fn number(&mut self, column: Column, value: impl Into<u64>) {
        self.append(column, value.into());
    }

    /// Stores the difference from the column's previous value, which suits values that lie close together.
    pub fn step(&mut self, column: Column, value: impl Into<u64>) {
        let value = value.into();
        let step = value.wrapping_sub(std::mem::replace(&mut self.columns[column.0].1, value));
        self.append(column, step.cast_signed());
    }

    /// Stores a text's number, from 1, or 0 for none.
    pub fn text(&mut self, column: Column, text: Option<&'a str>) {
        let index = text.map(|text| self.texts.insert_full(&text[..text.floor_char_boundary(MAX_TEXT_BYTES)]).0);
        self.number(column, index.map_or(0, |index| index as u64 + 1));
    }

    pub fn list(&mut self, [lengths, values]: [Column; 2], list: &[u64]) {
        self.number(lengths, list.len() as u64);
        list.iter().for_each(|&value| self.number(values, value));
    }

    fn append(&mut self, column: Column, number: impl serde::Serialize) {
        let mut buffer = [0; 10];
        let bytes = postcard::to_slice(&number, &mut buffer).expect("64 bits take at most ten bytes");
        self.columns[column.0].0.extend_from_slice(bytes);
    }

    /// Serialises each non-empty section, with its tag.
    pub fn finish(self, mapping: &Mapping) -> io::Result<Vec<u8>> {
        let mut sections = Vec::new();
        for (tag, section) in mapping.sections.iter().enumerate() {
            match section {
                Section::Texts if !self.texts.is_empty() => sections.push((tag, Bytes(serialize(&self.texts)?))),
                Section::Columns(columns) => {
                    let columns: Vec<_> =
                        columns.iter().flatten().map(|column| Bytes(&self.columns[column.0].0)).collect();
                    if columns.iter().any(|column| !column.0.is_empty()) {
                        sections.push((tag, Bytes(serialize(&columns)?)));
                    }
                }
                Section::Texts | Section::Unknown => {}
            }
        }
        serialize(&sections)
    }
}

/// Serialises in one piece, where serde would take a byte at a time.
struct Bytes<T>(T);

impl<T: AsRef<[u8]>> serde::Serialize for Bytes<T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0.as_ref())
    }
}

/// Each read returns None at the end of its column, and for a value that does not fit its type.
pub struct Decoder<'a> {
    /// Indexed by [`Column`]: the remaining bytes, and the last value if it is delta-encoded. None if the
    /// file lacks the column.
    columns: Vec<Option<(&'a [u8], u64)>>,
    texts: Vec<Arc<str>>,
}

impl<'a> Decoder<'a> {
    pub fn new(bytes: &'a [u8], mapping: &Mapping) -> Option<Self> {
        let columns = mapping.present.iter().map(|is_present| is_present.then_some((&[][..], 0))).collect();
        let mut decoder = Self { columns, texts: Vec::new() };
        for (tag, bytes) in whole::<Vec<(usize, &[u8])>>(bytes)? {
            match mapping.sections.get(tag)? {
                Section::Texts => decoder.texts = whole(bytes)?,
                Section::Columns(columns) => {
                    let stored = whole::<Vec<&[u8]>>(bytes).filter(|stored| stored.len() == columns.len())?;
                    for (column, bytes) in
                        columns.iter().zip(stored).filter_map(|(column, bytes)| column.zip(Some(bytes)))
                    {
                        decoder.columns[column.0] = Some((bytes, 0));
                    }
                }
                Section::Unknown => {}
            }
        }
        decoder.texts.iter().all(|text| text.len() <= MAX_TEXT_BYTES).then_some(decoder)
    }

    pub fn has_more(&self, column: Column) -> bool {
        self.columns[column.0].is_some_and(|(bytes, _)| !bytes.is_empty())
    }

    pub fn number<T: TryFrom<u64>>(&mut self, column: Column) -> Option<T> {
        let Some((bytes, _)) = &mut self.columns[column.0] else { return 0.try_into().ok() };
        take::<u64>(bytes)?.try_into().ok()
    }

    pub fn step<T: TryFrom<u64>>(&mut self, column: Column) -> Option<T> {
        let Some((bytes, last)) = &mut self.columns[column.0] else { return 0.try_into().ok() };
        *last = last.wrapping_add_signed(take(bytes)?);
        (*last).try_into().ok()
    }

    pub fn text(&mut self, column: Column) -> Option<Option<Arc<str>>> {
        let Some(index) = self.number::<usize>(column)?.checked_sub(1) else { return Some(None) };
        self.texts.get(index).cloned().map(Some)
    }

    /// None for a list of more than `most` values.
    pub fn list(&mut self, [lengths, values]: [Column; 2], most: usize) -> Option<Vec<u64>> {
        let mut list = vec![0; self.number(lengths).filter(|&length| length <= most)?];
        for value in &mut list {
            *value = self.number(values)?;
        }
        Some(list)
    }
}

fn take<T: serde::de::DeserializeOwned>(bytes: &mut &[u8]) -> Option<T> {
    let (value, rest) = postcard::take_from_bytes(bytes).ok()?;
    *bytes = rest;
    Some(value)
}
