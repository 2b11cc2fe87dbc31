//! Tells whether a process runs the file that a user's probe is on, or another file in its place.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::{AsFd as _, AsRawFd as _, OwnedFd};
use std::os::unix::fs::MetadataExt as _;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::fs::{Mode, OFlags};

use super::binary::Site;
use super::files::version;
use super::mapped::{self, Mapping};
use super::reach::Reach;
use crate::host::named_file::is_same_file;
use crate::host::procfs;
use crate::sys::probes::share_pages;

/// A file with the sites of one probe.
pub(super) struct ProbedFile {
    pub file: File,
    pub sites: Vec<Site>,
    /// The user's path, which may come to lead to another file.
    given: PathBuf,
    /// The path and the metadata that the file had at the start.
    path: PathBuf,
    metadata: Metadata,
    /// It becomes readable when any process opens the file, as an exec or a loader does.
    opens: Option<OwnedFd>,
}

/// Other code has taken the probed file's place.
pub(super) struct Replacement {
    pub reason: Arc<str>,
    /// Where the user's path leads now.
    path: Option<PathBuf>,
}

impl ProbedFile {
    pub fn new(file: File, given: &Path, sites: Vec<Site>) -> io::Result<Self> {
        let opens = inotify::init(CreateFlags::CLOEXEC).ok().filter(|opens| {
            let path = format!("/proc/self/fd/{}", file.as_raw_fd());
            inotify::add_watch(opens, path, WatchFlags::OPEN | WatchFlags::ONESHOT).is_ok()
        });
        let (given, path) = (std::path::absolute(given)?, mapped::path_of(&file)?);
        Ok(Self { metadata: file.metadata()?, file, sites, given, path, opens })
    }

    /// Whether any process may have begun to run the file since the start.
    pub fn may_have_been_opened(&self) -> bool {
        self.opens.as_ref().is_none_or(|opens| rustix::io::ioctl_fionread(opens) != Ok(0))
    }

    pub fn replacement(&self) -> Option<Replacement> {
        let now = rustix::fs::open(&self.given, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok().map(File::from);
        let is_replaced = match &now {
            Some(now) => now.metadata().is_ok_and(|now| !self.is_unchanged(&now)),
            // A file that took its place may have been run and deleted since.
            None => self.metadata.nlink() > 0 && self.file.metadata().is_ok_and(|now| now.nlink() == 0),
        };
        is_replaced
            .then(|| Replacement { reason: self.replaced(), path: now.and_then(|now| mapped::path_of(&now).ok()) })
    }

    /// What the probe sees of a process that has this `code` mapped.
    pub fn reach(&self, pid: u32, code: &[Mapping], replacement: Option<&Replacement>) -> io::Result<Reach> {
        let mut reach = Reach::Unmapped;
        for mapping in code {
            let is_in_its_place =
                self.is_place_of(mapping) || replacement.is_some_and(|it| it.path.as_deref() == Some(mapping.path()));
            let may_be_it = mapping.inode == self.metadata.ino() || mapping.path().file_name() == self.path.file_name();
            if !is_in_its_place && !may_be_it {
                continue;
            }
            if self.is_same_as(&mapping.open(pid)?)? {
                if version(&self.file.metadata()?) != version(&self.metadata) {
                    return Ok(Reach::Missed(self.replaced()));
                }
                for site in self.sites.iter().filter(|site| mapping.holds(site.offset)) {
                    if !mapping.has_copied(pid, site.offset)? {
                        return Ok(Reach::Missed(self.no_breakpoint(pid)));
                    }
                    reach = Reach::Probed;
                }
            } else if is_in_its_place {
                return Ok(Reach::Missed(other_file(pid, mapping)?));
            }
        }
        Ok(reach)
    }

    fn is_unchanged(&self, now: &Metadata) -> bool {
        is_same_file(now, &self.metadata) && version(now) == version(&self.metadata)
    }

    /// Each overlay mount gives the same file another device and inode.
    fn is_same_as(&self, other: &File) -> io::Result<bool> {
        let metadata = other.metadata()?;
        Ok(is_same_file(&metadata, &self.metadata)
            || version(&metadata) == version(&self.metadata) && share_pages(self.file.as_fd(), other.as_fd())?)
    }

    /// Whether the mapped file has this file's path, or is a version of the same library that an upgrade has deleted.
    fn is_place_of(&self, mapping: &Mapping) -> bool {
        fn without_version(path: &Path) -> Option<&str> {
            Some(path.to_str()?.rsplit_once(".so.")?.0)
        }
        mapping.path() == self.path
            || mapping.is_deleted()
                && without_version(&self.path).is_some_and(|it| without_version(mapping.path()) == Some(it))
    }

    fn replaced(&self) -> Arc<str> {
        let path = &self.path;
        format!("{path:?} was replaced or changed after it was probed: start slicestat once the file is in place")
            .into()
    }

    fn no_breakpoint(&self, pid: u32) -> Arc<str> {
        format!(
            "process {pid} runs {:?} without the breakpoints. The kernel sets none in writable or shared code, or \
             after an exec from a thread other than the main one under -p",
            self.path
        )
        .into()
    }
}

fn other_file(pid: u32, mapping: &Mapping) -> io::Result<Arc<str>> {
    let (link, executable) = (mapping.link(pid)?, procfs::folder(pid)?.join("exe"));
    let is_executable = fs::read_link(&executable)? == fs::read_link(&link)?;
    Ok(format!(
        "process {pid} runs {} {:?}, which is not the probed file: probe {}",
        if mapping.is_deleted() { "a deleted" } else { "another" },
        mapping.path(),
        if is_executable { executable } else { link }.display()
    )
    .into())
}
