//! Reads a file that the user names, and refuses one that is too large to be what it should be.

use std::io::Read;
use std::path::Path;

use anyhow::Result;

use crate::error::refuse;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// Reads the text of a file. Errors call it a `what`.
pub fn read(path: &Path, what: &str) -> Result<String> {
    let mut text = String::new();
    match std::fs::File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text)) {
        Err(error) => refuse!("cannot read the {what} {}: {error}", path.display()),
        Ok(bytes) if bytes as u64 > MAX_FILE_BYTES => {
            refuse!("{} is larger than 1 MiB; is it a {what}?", path.display())
        }
        Ok(_) => Ok(text),
    }
}
