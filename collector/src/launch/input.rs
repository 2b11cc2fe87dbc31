//! Gives each run of a command the same standard input, or notices that it could not.

use std::fs::File;
use std::io::{self, IsTerminal, Read, stdin};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{SeekFrom, seek};

use crate::error::{Result, refuse};
use crate::host::named_file::{is_standard, take_stdin};

/// The most that is copied from a pipe.
const MOST_COPIED_BYTES: u64 = 1 << 30;

pub enum Input {
    /// Each run opens it anew. `_copy` holds what came through a pipe.
    Named {
        path: PathBuf,
        _copy: Option<File>,
    },
    /// Our own, which is a file. It is wound back to this offset for each run.
    Rewound(u64),
    /// Our own, which is a pipe or a socket, with what the first run found in it.
    Stream {
        first: Option<Contents>,
        has_differed: bool,
    },
    Terminal,
}

/// The bytes that wait in a stream, and whether its writer has gone.
type Contents = (u64, bool);

impl Input {
    /// `path` is that of `--input`. A pipe is read to its end at once.
    pub fn open(path: Option<&Path>) -> Result<Self> {
        Ok(match path {
            Some(path) if is_standard(path) => Self::copy("standard input", take_stdin()?)?,
            Some(path) if path.metadata().is_ok_and(|file| file.file_type().is_fifo()) => {
                Self::copy(&path.display().to_string(), open(path)?)?
            }
            Some(path) => Self::Named { path: path.into(), _copy: None },
            None if stdin().is_terminal() => Self::Terminal,
            None => seek(stdin(), SeekFrom::Current(0))
                .map_or(Self::Stream { first: None, has_differed: false }, Self::Rewound),
        })
    }

    fn copy(name: &str, pipe: impl Read) -> Result<Self> {
        let copied = tempfile::tempfile()
            .and_then(|mut copy| Ok((io::copy(&mut pipe.take(MOST_COPIED_BYTES + 1), &mut copy)?, copy)));
        match copied {
            Ok((..=MOST_COPIED_BYTES, copy)) => {
                Ok(Self::Named { path: format!("/proc/self/fd/{}", copy.as_raw_fd()).into(), _copy: Some(copy) })
            }
            Ok(_) => refuse!("{name} holds more than 1 GiB; save it to a file, and give that to --input"),
            Err(error) => {
                refuse!("cannot copy {name} to a temporary file: {error}; set TMPDIR, or give --input a file")
            }
        }
    }

    /// The file that each run opens, unless runs inherit our standard input.
    pub fn path(&self) -> Option<&Path> {
        if let Self::Named { path, .. } = self { Some(path) } else { None }
    }

    pub fn check(&self) -> Result<()> {
        self.path().map_or(Ok(()), |path| open(path).map(drop))
    }

    /// Call it before each run.
    pub fn reset(&mut self) -> Result<()> {
        match self {
            Self::Rewound(offset) => drop(seek(stdin(), SeekFrom::Start(*offset))),
            Self::Stream { first, has_differed } => {
                let now = contents();
                *has_differed |= *first.get_or_insert(now) != now;
            }
            Self::Named { .. } | Self::Terminal => {}
        }
        self.check()
    }

    pub fn note(&self) -> Option<String> {
        matches!(self, Self::Stream { has_differed: true, .. }).then(|| {
            "Standard input is a pipe, and the runs did not all find the same in it. --input - gives each a copy."
                .into()
        })
    }
}

fn open(path: &Path) -> Result<File> {
    match File::open(path) {
        Ok(file) if !path.is_dir() => Ok(file),
        Ok(_) => refuse!("{} is a directory; give --input a file", path.display()),
        Err(error) => refuse!("cannot read {}: {error}; give --input a file that can be read", path.display()),
    }
}

fn contents() -> Contents {
    let stdin = stdin();
    let mut polled = [PollFd::new(&stdin, PollFlags::IN)];
    let _ = poll(&mut polled, Some(&Timespec::default()));
    (rustix::io::ioctl_fionread(&stdin).unwrap_or(0), polled[0].revents().contains(PollFlags::HUP))
}
