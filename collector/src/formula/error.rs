//! Errors in metric definitions. A message has the cause, the location and an excerpt with a caret.

use std::fmt;

use crate::error::{ErrorKind, Failure};
use crate::text::shortened;

/// Characters quoted on each side of a caret.
const CONTEXT_CHARS: usize = 60;

/// A definition, name or file that cannot be used. It displays the place, the cause and the fix.
#[derive(Clone, Debug)]
pub struct Error {
    cause: String,
    place: Option<String>,
    excerpt: Option<String>,
}

impl Error {
    pub(super) fn new(cause: impl AsRef<str>) -> Self {
        Self { cause: printable(cause.as_ref()), place: None, excerpt: None }
    }

    /// Says where the fault is, unless that is known already.
    pub(super) fn within(mut self, place: &str) -> Self {
        self.place.get_or_insert_with(|| printable(place));
        self
    }

    /// Quotes the line of `text` that holds byte `offset`, with a caret below it.
    pub(super) fn pointing(mut self, text: &str, offset: usize) -> Self {
        let (before, after) = text.split_at(text.floor_char_boundary(offset));
        let before = before.rsplit('\n').next().unwrap_or_default();
        let before = match before.char_indices().nth_back(CONTEXT_CHARS) {
            Some((start, _)) => format!("...{}", &before[start..]),
            None => before.to_owned(),
        };
        let after = shortened(after.lines().next().unwrap_or_default(), CONTEXT_CHARS);
        let indent = before.chars().count();
        self.excerpt = Some(format!("  {}\n  {:indent$}^", printable(&(before + &after)), ""));
        self
    }

    pub(super) fn cause(&self) -> &str {
        &self.cause
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(place) = &self.place {
            write!(f, "{place}: ")?;
        }
        f.write_str(&self.cause)?;
        self.excerpt.iter().try_for_each(|excerpt| write!(f, "\n{excerpt}"))
    }
}

impl std::error::Error for Error {}

/// Replaces control characters one for one, so that they cannot drive a terminal and a caret stays in its column.
fn printable(text: &str) -> String {
    text.replace(['\t', '\r', '\n'], " ").replace(char::is_control, "\u{fffd}")
}

// This conversion serves `?` inside the crate, and is no part of its API.
#[doc(hidden)]
impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::new(ErrorKind::InvalidInput, error.to_string())
    }
}
