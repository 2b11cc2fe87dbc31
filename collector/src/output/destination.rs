//! Writes reports to a file, stdout or stderr, each of them whole, and with colour only on a terminal.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;

use anstream::{AutoStream, ColorChoice};
use anyhow::{Result, bail};

use super::file::{Claims, OutputFile, Role, Stream};

/// The other end of the pipe was closed. That ends the work, but is not a failure.
#[derive(Debug, thiserror::Error)]
#[error("the reader has left")]
pub struct ReaderLeft;

pub struct Destination {
    pub file: OutputFile,
    has_colour: bool,
}

impl Destination {
    pub fn new(file: OutputFile) -> Self {
        let copy = file.stream().and_then(|stream| stream.as_fd().try_clone_to_owned().ok()).map(File::from);
        let choice = copy.map_or_else(|| AutoStream::choice(&Vec::new()), |file| AutoStream::choice(&file));
        Self { file, has_colour: choice != ColorChoice::Never }
    }

    pub fn stdout() -> Result<Self> {
        Claims::default().inherit(1, Role::Reports).map(Self::new)
    }

    /// Whether what is written comes before the user's eyes, or goes where the shell was told to send it.
    pub fn is_shown(&self) -> bool {
        self.file.is_stdout || self.file.is_stderr || self.file.is_terminal
    }

    pub fn write(&mut self, text: &str) -> Result<()> {
        let text = if self.has_colour || !text.contains('\x1b') {
            Cow::from(text)
        } else {
            anstream::adapter::strip_str(text).to_string().into()
        };
        self.stream(|out| out.write_all(text.as_bytes()))
    }

    /// Writes one report, a buffer at a time. If it cannot be written, `report` is called again to put it on stderr.
    pub fn stream(&mut self, report: impl Fn(&mut BufWriter<&mut dyn Write>) -> io::Result<()>) -> Result<()> {
        let write_to = |out: &mut dyn Write| {
            let mut out = BufWriter::with_capacity(64 << 10, out);
            let written = report(&mut out).and_then(|()| out.flush());
            // A drop would try again to write what is left.
            drop(out.into_parts());
            written
        };
        let written = write_to(&mut self.file);
        let written = self.file.settle(written).and_then(|()| match self.file.regular() {
            // A file that was only moved, as by log rotation, goes on growing under its new name.
            Some(file) if file.was_removed() => file.restore(),
            _ => Ok(()),
        });
        let (Err(error), name, stream) = (written, &self.file.name, self.file.stream()) else { return Ok(()) };
        if stream.is_some_and(Stream::is_closed) {
            return Err(ReaderLeft.into());
        }
        if stream.is_some_and(Stream::is_stalled) || self.file.is_stderr {
            bail!("cannot write the report to {name}: {error}");
        }
        super::stderr::drain();
        let _ = write_to(&mut Stream::new(io::stderr()));
        bail!("cannot write the report to {name}: {error}; it is on standard error instead")
    }
}
