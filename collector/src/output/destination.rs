//! Where text goes: a file, stdout or stderr, with colour only on a terminal.

use std::fs::{File, Metadata, OpenOptions};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anstream::AutoStream;
use anyhow::{Context, Result};

use crate::error::refuse;

/// The other end of the pipe was closed. That ends the work, but is not a failure.
#[derive(Debug, thiserror::Error)]
#[error("the reader has left")]
pub struct ReaderLeft;

pub struct Destination {
    stream: AutoStream<File>,
    /// The file is left unchanged until the first write, so that a failed run does not destroy its contents.
    untouched: Option<Untouched>,
}

enum Untouched {
    Existing(File),
    Created(PathBuf),
}

impl Destination {
    pub fn stdout() -> Result<Self> {
        Self::open(None, std::io::stdout().as_fd())
    }

    /// The file at `path`, or else `fallback`.
    pub fn open(path: Option<&Path>, fallback: BorrowedFd) -> Result<Self> {
        let Some(path) = path else {
            return Ok(Self { stream: AutoStream::auto(fallback.try_clone_to_owned()?.into()), untouched: None });
        };
        let existed = path.symlink_metadata().is_ok();
        let file = match OpenOptions::new().write(true).create(true).truncate(false).open(path) {
            Ok(file) => file,
            Err(error) => {
                refuse!("cannot write to {}: {error}; choose another path for -o", path.display())
            }
        };
        let untouched = if existed { Untouched::Existing(file.try_clone()?) } else { Untouched::Created(path.into()) };
        Ok(Self { stream: AutoStream::auto(file), untouched: Some(untouched) })
    }

    pub fn write(&mut self, text: &str) -> Result<()> {
        // The stream would strip styles too, but with a system call for each piece between them.
        let plain = self.stream.current_choice() == anstream::ColorChoice::Never;
        let text = if plain && text.contains('\x1b') {
            anstream::adapter::strip_str(text).to_string().into()
        } else {
            std::borrow::Cow::from(text)
        };
        self.stream(|out| out.write_all(text.as_bytes()))
    }

    /// Passes on what `write` writes, a buffer at a time.
    pub fn stream(&mut self, write: impl FnOnce(&mut BufWriter<Stream>) -> io::Result<()>) -> Result<()> {
        if let Some(Untouched::Existing(file)) = self.untouched.take()
            && file.metadata()?.is_file()
        {
            file.set_len(0).context("cannot empty the output file")?;
        }
        let mut out = BufWriter::with_capacity(64 << 10, Stream { stream: &mut self.stream, is_broken: false });
        let written = write(&mut out).and_then(|()| out.flush());
        if out.into_parts().0.is_broken { Err(ReaderLeft.into()) } else { written.context("cannot write the report") }
    }
}

/// Remembers a broken pipe, which an encoder's own error would otherwise hide.
pub struct Stream<'a> {
    stream: &'a mut AutoStream<File>,
    is_broken: bool,
}

impl Write for Stream<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.stream.write_all(bytes);
        self.is_broken |= written.as_ref().is_err_and(|error| error.kind() == ErrorKind::BrokenPipe);
        written.map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }
}

pub fn is_same_file(a: &Path, b: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().filter(Metadata::is_file).map(|file| (file.dev(), file.ino()));
    identity(a).is_some() && identity(a) == identity(b)
}

impl Drop for Destination {
    fn drop(&mut self) {
        if let Some(Untouched::Created(path)) = &self.untouched {
            let _ = std::fs::remove_file(path);
        }
    }
}
