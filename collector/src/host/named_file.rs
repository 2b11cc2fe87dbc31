//! Tells what a path that the user names stands for: a standard stream, or a file that is known under another name.
//! It also locks a directory that the user names.

use std::fs::{self, File, Metadata, TryLockError};
use std::io::{self, ErrorKind, IsTerminal, Stdin, stdin};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::error::{Result, refuse};

/// Whether it is `-`, which stands for stdin or stdout. `./-` names a file.
pub fn is_standard(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Gives stdin to the one input that is named `-`.
pub fn take_stdin() -> Result<Stdin> {
    static IS_TAKEN: AtomicBool = AtomicBool::new(false);
    if IS_TAKEN.swap(true, Ordering::Relaxed) {
        refuse!("- is given twice, and standard input can be read only once; save one of the inputs to a file");
    }
    if stdin().is_terminal() {
        refuse!("- is standard input, which is a terminal; pipe the file in, or name it");
    }
    Ok(stdin())
}

pub fn is_same_file(a: &Metadata, b: &Metadata) -> bool {
    (a.dev(), a.ino()) == (b.dev(), b.ino())
}

/// Whether `path` still leads to `file`. Writes to a file that was removed succeed, but the data is lost.
pub fn is_at(file: &File, path: &Path) -> bool {
    file.metadata().is_ok_and(|file| path.metadata().is_ok_and(|found| is_same_file(&file, &found)))
}

/// Makes the directory if need be, and locks it.
pub fn lock_directory(directory: &Path) -> io::Result<File> {
    fs::create_dir_all(directory)?;
    rustix::fs::accessat(rustix::fs::CWD, directory, rustix::fs::Access::WRITE_OK, rustix::fs::AtFlags::EACCESS)?;
    let file = File::open(directory)?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => Err(io::Error::new(ErrorKind::ResourceBusy, "another slicestat has taken it")),
        _ => Ok(file),
    }
}
