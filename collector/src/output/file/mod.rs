//! Opens and writes every file that `-o`, `--record` and `--trace` can name.
//!
//! A writer puts down a unit, such as a report or an interval, and then commits it or rolls it back. A regular file only
//! ever gains whole units.

mod claims;
mod regular;
mod stream;

use std::io::{self, Write};

pub use self::claims::{Claims, Role};
use self::regular::RegularFile;
pub use self::stream::{Stream, interrupted};

/// A recording or a trace to a pipe ends once its reader is this far behind.
const MOST_BACKLOG: usize = 32 << 20;

pub struct OutputFile {
    /// What messages call it.
    pub name: String,
    kind: Kind,
    /// Whether it is slicestat's own stdout, or its stderr, under any name.
    pub is_stdout: bool,
    pub is_stderr: bool,
    pub is_terminal: bool,
}

enum Kind {
    Regular(Box<RegularFile>),
    /// An inherited descriptor, a FIFO or a device.
    Stream(Stream),
}

impl OutputFile {
    /// None for a regular file, which has no reader to wait for.
    pub fn stream(&self) -> Option<&Stream> {
        if let Kind::Stream(stream) = &self.kind { Some(stream) } else { None }
    }

    pub fn regular(&mut self) -> Option<&mut RegularFile> {
        if let Kind::Regular(file) = &mut self.kind { Some(file) } else { None }
    }

    /// Fails if one more unit of a recording or a trace would be of no use, or would only pile up in memory.
    pub fn check_appendable(&self) -> io::Result<()> {
        match &self.kind {
            Kind::Regular(file) if file.was_changed() => Err(io::Error::other("another program has written to it")),
            Kind::Stream(stream) if stream.backlog() > MOST_BACKLOG => {
                Err(io::Error::other("its reader has stopped reading"))
            }
            _ => Ok(()),
        }
    }

    /// Commits what was written since the last call if `written` is a success, and otherwise takes it back.
    pub fn settle(&mut self, written: io::Result<()>) -> io::Result<()> {
        let Some(file) = self.regular() else { return written };
        written.and_then(|()| file.commit()).inspect_err(|_| file.roll_back())
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.kind {
            Kind::Regular(file) => file.write(bytes),
            Kind::Stream(stream) => stream.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
