//! Reads a file that the user names, and refuses one that is too large to be what it should be.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::OnceLock;

use anyhow::Result;

use super::named_file::{is_standard, take_stdin};
use crate::error::refuse;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// Reads the text of a file, or of stdin for `-`. Errors call it a `what`.
pub fn read(path: &Path, what: &str) -> Result<String> {
    /// A file may be read again, so stdin's text is kept, with what it was taken for.
    static STDIN: OnceLock<(String, String)> = OnceLock::new();
    match STDIN.get() {
        _ if !is_standard(path) => read_from(File::open(path), path, what),
        Some((taken_for, text)) if taken_for == what => Ok(text.clone()),
        _ => {
            let text = read_from(Ok(take_stdin()?), path, what)?;
            Ok(STDIN.get_or_init(|| (what.into(), text)).1.clone())
        }
    }
}

fn read_from(file: std::io::Result<impl Read>, path: &Path, what: &str) -> Result<String> {
    let mut text = String::new();
    match file.and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text)) {
        Err(error) => refuse!("cannot read the {what} {}: {error}", path.display()),
        Ok(bytes) if bytes as u64 > MAX_FILE_BYTES => {
            refuse!("{} is larger than 1 MiB; is it a {what}?", path.display())
        }
        Ok(_) => Ok(text),
    }
}
