//! Remembers the footnotes of earlier tables, so that one which has not changed is printed once.

use std::collections::HashSet;

#[derive(Default)]
pub struct Said {
    /// Those of the previous table, and all earlier ones without figures. Figures could make it grow without end.
    earlier: HashSet<String>,
    current: HashSet<String>,
}

impl Said {
    /// Removes the footnotes that were printed already.
    pub fn keep_new(&mut self, footnotes: &mut Vec<String>) {
        self.current.extend(footnotes.iter().cloned());
        footnotes.retain(|footnote| !self.earlier.contains(footnote));
    }

    pub fn end_table(&mut self) {
        self.earlier.retain(|footnote| !footnote.contains(|c: char| c.is_ascii_digit()));
        self.earlier.extend(self.current.drain());
    }
}
