//! Pads or cuts text to a given number of terminal columns.

use unicode_width::UnicodeWidthStr;

pub fn left(text: &str, width: usize) -> String {
    text.to_owned() + &" ".repeat(width.saturating_sub(text.width()))
}

pub fn right(text: &str, width: usize) -> String {
    " ".repeat(width.saturating_sub(text.width())) + text
}

/// Keeps the start of a sentence.
pub fn cut(text: &str, width: usize) -> String {
    if text.width() <= width {
        text.into()
    } else {
        text.chars().take(width.saturating_sub(1)).chain(['…']).collect()
    }
}
