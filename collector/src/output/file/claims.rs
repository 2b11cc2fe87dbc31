//! Opens a command's outputs, and refuses one that is also an input or another output.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, IsTerminal};
use std::os::fd::{AsFd, RawFd};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rustix::fs::{Mode, OFlags};

use super::regular::RegularFile;
use super::{Kind, OutputFile, Stream};
use crate::error::refuse;
use crate::host::named_file::{is_same_file, is_standard};
use crate::sys;

/// What an output is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Reports,
    Recording { may_replace: bool },
    Trace,
}

impl Role {
    fn option(self) -> &'static str {
        match self {
            Self::Reports => "-o",
            Self::Recording { .. } => "--record",
            Self::Trace => "--trace",
        }
    }
}

/// The files that a command reads and writes, by their identity and not by their names.
#[derive(Default)]
pub struct Claims {
    inputs: Vec<(Metadata, &'static str)>,
    outputs: Vec<(Metadata, Role)>,
}

impl Claims {
    /// Protects files that the command reads. Messages call each a `what`.
    pub fn read(&mut self, what: &'static str, paths: impl IntoIterator<Item: AsRef<Path>>) {
        let find = |path: &Path| if is_standard(path) { metadata_of(io::stdin()) } else { path.metadata().ok() };
        let files = paths.into_iter().filter_map(|path| find(path.as_ref())).filter(Metadata::is_file);
        self.inputs.extend(files.map(|file| (file, what)));
    }

    /// Opens `path` for writing, and changes nothing that it holds. `-` is stdout.
    pub fn open(&mut self, path: &Path, role: Role) -> Result<OutputFile> {
        let found = path.metadata().ok();
        // To replace the file behind stdout or stderr would lose what a measured command writes there.
        let standard = found.as_ref().filter(|file| file.is_file()).and_then(|file| {
            [(1, is_behind(io::stdout(), file)), (2, is_behind(io::stderr(), file))].into_iter().find(|it| it.1)
        });
        let (name, option) = (path.display().to_string(), role.option());
        if let Some(number) = descriptor_named(path).or(standard.map(|it| it.0)) {
            return self.inherit(number, role);
        }
        found.iter().try_for_each(|file| self.check(file, &name, role))?;
        let may_replace = role != Role::Recording { may_replace: false };
        let opened = match &found {
            Some(file) if !file.is_file() && (may_replace || !file.file_type().is_block_device()) => {
                let fd = rustix::fs::open(path, OFlags::WRONLY | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty());
                fd.map(|fd| Kind::Stream(Stream::new(fd))).map_err(io::Error::from)
            }
            _ => RegularFile::open(path, may_replace).map(|file| Kind::Regular(file.into())),
        };
        match opened {
            Ok(kind) => self.claim(kind, path.metadata()?, name, None, role),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                refuse!("{name} exists; choose another path for {option}, or add --force to replace it")
            }
            Err(error) => refuse!("cannot write to {name}: {error}; choose another path for {option}"),
        }
    }

    /// Writes to a descriptor that slicestat was started with, from where that stands.
    pub fn inherit(&mut self, number: RawFd, role: Role) -> Result<OutputFile> {
        let name = match number {
            1 => "standard output".into(),
            2 => "standard error".into(),
            _ => format!("descriptor {number}"),
        };
        let file = match sys::process::inherited_output(number) {
            Ok(fd) => File::from(fd),
            Err(error) => refuse!("cannot write to {name}: {error}; choose another path for {}", role.option()),
        };
        let metadata = file.metadata()?;
        self.check(&metadata, &name, role)?;
        self.claim(Kind::Stream(Stream::new(file)), metadata, name, Some(number), role)
    }

    fn check(&self, file: &Metadata, name: &str, role: Role) -> Result<()> {
        let option = role.option();
        if let Some((_, what)) = self.inputs.iter().find(|(input, _)| is_same_file(input, file)) {
            refuse!("{name} is the {what} itself; choose another path for {option}");
        }
        if let Some((_, other)) = self.outputs.iter().find(|(output, _)| collide(output, file)) {
            refuse!("{} and {option} both name {name}; give each its own file", other.option());
        }
        Ok(())
    }

    fn claim(&mut self, kind: Kind, file: Metadata, name: String, fd: Option<RawFd>, role: Role) -> Result<OutputFile> {
        let shares = |other: Option<Metadata>| other.is_some_and(|other| collide(&other, &file));
        let is_stdout = fd == Some(1) || shares(metadata_of(io::stdout()));
        let shares_stderr = shares(metadata_of(io::stderr()));
        let is_terminal = matches!(&kind, Kind::Stream(stream) if stream.as_fd().is_terminal());
        if role != Role::Reports && (is_terminal || shares_stderr) {
            let what = if is_terminal { "is a terminal" } else { "also takes slicestat's messages" };
            let (content, option) = (if role == Role::Trace { "trace" } else { "recording" }, role.option());
            refuse!("{name} {what}, and a {content} is not text; give {option} a file or a pipe of its own");
        }
        self.outputs.push((file, role));
        Ok(OutputFile { name, kind, is_stdout, is_stderr: fd == Some(2) || shares_stderr, is_terminal })
    }
}

/// Any number of outputs may go to a device such as `/dev/null`.
fn collide(a: &Metadata, b: &Metadata) -> bool {
    is_same_file(a, b) && !a.file_type().is_char_device()
}

fn metadata_of(fd: impl AsFd) -> Option<Metadata> {
    File::from(fd.as_fd().try_clone_to_owned().ok()?).metadata().ok()
}

fn is_behind(fd: impl AsFd, file: &Metadata) -> bool {
    metadata_of(fd).is_some_and(|other| is_same_file(&other, file))
}

/// The descriptor that a path such as `-`, `/dev/stderr` or `/dev/fd/3` stands for. To open such a path would open the
/// file anew, at its start and without the shell's `>>`.
fn descriptor_named(path: &Path) -> Option<RawFd> {
    const MOST_LINKS: usize = 40;
    if is_standard(path) {
        return Some(1);
    }
    let descriptors = fs::canonicalize("/proc/self/fd").ok()?;
    let follow = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    let mut links = std::iter::successors(std::path::absolute(path).ok(), follow).take(MOST_LINKS);
    let link = links.find(|link| link.parent().and_then(|it| it.canonicalize().ok()).as_ref() == Some(&descriptors))?;
    link.file_name()?.to_str()?.parse().ok()
}
