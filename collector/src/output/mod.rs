//! A report in, text out. Nothing here measures or prints.

pub mod columns;
pub mod csv;
pub mod diff;
pub mod export;
pub mod grid;
pub mod histogram;
pub mod html;
pub mod human;
pub mod rate;
mod runs;
pub mod table;
#[cfg(test)]
mod tests;

use std::io::{self, Write};

/// One object on one line.
pub fn json(value: &impl serde::Serialize) -> io::Result<String> {
    let mut bytes = Vec::new();
    write_json(value, &mut bytes)?;
    String::from_utf8(bytes).map_err(io::Error::other)
}

/// The same, written as it is made.
pub fn write_json(value: &impl serde::Serialize, mut out: impl Write) -> io::Result<()> {
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut out, Inert))?;
    out.write_all(b"\n")
}

/// Escapes every character that a terminal would obey, as JSON allows.
struct Inert;

impl serde_json::ser::Formatter for Inert {
    fn write_string_fragment<W: Write + ?Sized>(&mut self, out: &mut W, mut text: &str) -> io::Result<()> {
        while let Some((at, control)) = text.char_indices().find(|(_, c)| c.is_control()) {
            write!(out, "{}\\u{:04x}", &text[..at], control as u32)?;
            text = &text[at + control.len_utf8()..];
        }
        out.write_all(text.as_bytes())
    }
}
