//! Lays cells out in aligned lines of at most [`WIDTH`] columns. Styles are ANSI codes, which are stripped unless the
//! output is a terminal.

use anstyle::Style;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::human::printable;

pub const WIDTH: usize = 100;
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const ACCENT: Style = anstyle::AnsiColor::Cyan.on_default();
pub const WARNING: Style = anstyle::AnsiColor::Yellow.on_default();
const GAP: usize = 2;

pub fn styled(style: Style, text: &str) -> String {
    format!("{style}{text}{style:#}")
}

#[derive(Clone)]
pub struct Column {
    /// The heading, and then the cells.
    pub(super) cells: Vec<String>,
    pub(super) left: bool,
    style: Style,
}

impl Column {
    /// Text, of which at most `width` columns are shown.
    pub fn text(heading: &str, cells: impl IntoIterator<Item = impl AsRef<str>>, width: usize) -> Self {
        let cells = cells.into_iter().map(|cell| shorten(&printable(cell.as_ref()), width));
        Self { cells: std::iter::once(heading.into()).chain(cells).collect(), left: true, style: Style::new() }
    }

    pub fn numbers(heading: &str, cells: impl IntoIterator<Item = String>) -> Self {
        let heading = shorten(&printable(heading), 40);
        Self { cells: std::iter::once(heading).chain(cells).collect(), left: false, style: Style::new() }
    }

    pub fn styled(self, style: Style) -> Self {
        Self { style, ..self }
    }

    fn width(&self) -> usize {
        self.cells.iter().map(|cell| cell.width()).max().unwrap_or(0)
    }

    fn cell(&self, line: usize, width: usize) -> String {
        let text = self.cells.get(line).map_or("", String::as_str);
        let padding = " ".repeat(width - text.width());
        let text = if text.is_empty() { String::new() } else { styled(if line == 0 { DIM } else { self.style }, text) };
        if self.left { text + &padding } else { padding + &text }
    }
}

/// The width that is left for one more column beside these.
pub fn room<'a>(columns: impl IntoIterator<Item = &'a Column>) -> usize {
    WIDTH.saturating_sub(columns.into_iter().map(|column| column.width() + GAP).sum())
}

/// Lays columns out. Those that do not fit go to further blocks, each of which repeats the `keys`.
pub fn grid(keys: &[Column], columns: &[Column]) -> String {
    let room = (WIDTH + GAP).saturating_sub(keys.iter().map(|key| key.width() + GAP).sum());
    let (mut blocks, mut rest) = (Vec::new(), columns);
    loop {
        let mut used = 0;
        let fitting = rest.iter().take_while(|column| {
            used += column.width() + GAP;
            used <= room
        });
        let (block, later) = rest.split_at(fitting.count().max(1).min(rest.len()));
        blocks.push(lines(&keys.iter().chain(block).map(|column| (column, column.width())).collect::<Vec<_>>()));
        rest = later;
        if rest.is_empty() {
            return blocks.join("\n");
        }
    }
}

fn lines(columns: &[(&Column, usize)]) -> String {
    let first = usize::from(columns.iter().all(|(column, _)| column.cells[0].is_empty()));
    let line = |line| {
        let cells: Vec<_> = columns.iter().map(|(column, width)| column.cell(line, *width)).collect();
        cells.join(&" ".repeat(GAP)).trim_end().to_owned() + "\n"
    };
    (first..columns.iter().map(|(column, _)| column.cells.len()).max().unwrap_or(0)).map(line).collect()
}

/// Cuts out the middle, because paths and names tend to differ at both ends.
pub fn shorten(text: &str, width: usize) -> String {
    fn take(characters: impl Iterator<Item = char>, mut room: usize) -> Vec<char> {
        characters.take_while(|c| room.checked_sub(c.width().unwrap_or(0)).map(|left| room = left).is_some()).collect()
    }
    if text.width() <= width {
        return text.into();
    }
    let (head, tail) = (take(text.chars(), width / 3), take(text.chars().rev(), width.saturating_sub(width / 3 + 1)));
    head.into_iter().chain(['…']).chain(tail.into_iter().rev()).collect()
}

/// Wraps a sentence at spaces, with later lines indented.
pub fn paragraph(style: Style, text: &str) -> String {
    wrap(style, text, 0)
}

/// Like [`paragraph`], with every line indented further.
pub fn indented(style: Style, text: &str) -> String {
    wrap(style, text, 2 * GAP)
}

fn wrap(style: Style, text: &str, indent: usize) -> String {
    wrapped(text, WIDTH, indent).iter().map(|line| styled(style, line) + "\n").collect()
}

/// The lines of a paragraph, in any width.
pub fn wrapped(text: &str, width: usize, indent: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in printable(text).split(' ').map(|word| shorten(word, width.saturating_sub(indent + GAP))) {
        match lines.last_mut() {
            Some(line) if line.width() + 1 + word.width() <= width => *line += &format!(" {word}"),
            Some(_) => lines.push(" ".repeat(indent + GAP) + &word),
            None => lines.push(" ".repeat(indent) + &word),
        }
    }
    lines
}
