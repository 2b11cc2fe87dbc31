//! Limits that keep a small, hostile record from filling memory. Every version's reader applies them.

use slicestat_common::{bins, counters, record};

// The layouts of bins, counters and probes are part of the format.
const _: () = assert!(bins::BINS == 160 && counters::SLOTS == 8 && counters::MAX_GROUPS >= 16 && record::PROBES == 8);

/// A longer text is cut. That limits how large a report a record can make by naming one text in every row.
pub const MAX_TEXT_BYTES: usize = 16 << 10;
/// The time on a CPU, and 16 event groups of a time and 8 counts.
pub const MAX_COUNTERS: usize = 1 + 16 * 9;
/// In one interval's explanation. A collection folds its chains long before that.
pub const MAX_CHAINS: usize = 1 << 15;
/// In one critical path, and in those of all runs together, since a report joins them.
pub const MAX_STEPS: usize = 1 << 20;
const MAX_COPIED_BYTES: usize = 128 << 20;

/// Limits the bytes of text that are copied out of one interval, such as each cgroup's names. Many rows
/// may share a text.
#[derive(Default)]
pub struct TextCopies {
    bytes: usize,
}

impl TextCopies {
    /// Copies a name that may be absent. Returns None once the limit is exceeded.
    pub fn copy(&mut self, name: Option<&str>) -> Option<Option<String>> {
        self.count(name.map_or(0, str::len)).map(|()| name.map(String::from))
    }

    /// Counts text that is copied elsewhere. Returns None once the limit is exceeded.
    pub fn count(&mut self, bytes: usize) -> Option<()> {
        self.bytes += bytes;
        (self.bytes <= MAX_COPIED_BYTES).then_some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_text_cannot_fill_memory() {
        let (mut names, text) = (TextCopies::default(), "x".repeat(MAX_TEXT_BYTES));
        assert_eq!(std::iter::from_fn(|| names.copy(Some(&text))).take(1 << 20).count(), 8192);
    }
}
