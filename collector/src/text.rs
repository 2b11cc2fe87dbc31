//! Helpers for text in names and messages.

use std::fmt::Write;

/// How many characters of a user's word a message repeats.
const QUOTED_CHARS: usize = 64;

/// A name up to its first zero, with each byte that is not UTF-8 written as `\xNN`.
pub fn from_bytes(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.split(|&byte| byte == 0).next().unwrap_or_default().utf8_chunks() {
        text += chunk.valid();
        for byte in chunk.invalid() {
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text
}

/// The name that a value has in JSON, for the unit variants of enums.
pub fn word(value: &impl serde::Serialize) -> String {
    serde_json::to_value(value).ok().and_then(|value| value.as_str().map(Into::into)).unwrap_or_default()
}

/// Puts a user's word in backticks, and shortens it if it is long.
pub fn quoted(word: &str) -> String {
    format!("`{}`", shortened(word, QUOTED_CHARS))
}

/// Cuts `text` after `chars` characters, and marks the cut with dots.
pub fn shortened(text: &str, chars: usize) -> String {
    match text.char_indices().nth(chars) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

/// Sorts `names` by their edit distance from `word`, nearest first, and gives each with its distance. Case is ignored.
pub fn by_distance<N: AsRef<str>>(word: &str, names: impl IntoIterator<Item = N>) -> Vec<(usize, N)> {
    let word = word.to_lowercase();
    let distance = |name: &N| strsim::osa_distance(&word, &name.as_ref().to_lowercase());
    let mut ranked: Vec<_> = names.into_iter().map(|name| (distance(&name), name)).collect();
    ranked.sort_by_key(|(distance, _)| *distance);
    ranked
}

/// The name that `word` is probably a misspelling of.
pub fn closest<N: AsRef<str>>(word: &str, names: impl IntoIterator<Item = N>) -> Option<N> {
    let word = shortened(word, QUOTED_CHARS);
    let (distance, name) = by_distance(&word, names).into_iter().next()?;
    (distance <= word.len().div_ceil(3) && distance < word.len()).then_some(name)
}

/// Gives "did you mean `x`?" if one of `names` is close to `word`.
pub fn suggestion<'a>(word: &str, names: impl IntoIterator<Item = &'a str>) -> Option<String> {
    closest(word, names).map(|name| format!("did you mean `{name}`?"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_keep_every_byte_as_text() {
        assert_eq!(super::from_bytes(b"caf\xc3\xa9 \xff\xe2\x82\0junk"), "café \\xff\\xe2\\x82");
    }
}
