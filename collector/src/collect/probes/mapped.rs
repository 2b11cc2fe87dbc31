//! Finds and opens the files that a process has mapped. They are opened through `/proc`, which also works if they
//! are in a container or have been deleted.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd as _;
use std::os::unix::fs::FileExt as _;
use std::path::{Path, PathBuf};

use slicestat_common::probes::RUNTIME_LIBRARIES;

use super::procfs;
use crate::host::procfs::folder;

/// What the kernel adds to the path of a file that is no longer there.
const DELETED: &str = " (deleted)";

/// An executable part of a file in a process's memory.
pub(super) struct Mapping {
    pub addresses: Range<u64>,
    /// Where in the file it starts.
    pub offset: u64,
    pub inode: u64,
    path: String,
}

impl Mapping {
    /// Parses a line of `/proc/PID/maps`. procfs's `MemoryMaps` rejects paths that are not UTF-8, and fails or
    /// panics on an ordinary file whose path starts with `/SYSV`, which any process in scope could map.
    fn parse(line: &str) -> Option<Self> {
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let mut fields = line.splitn(6, ' ');
        let (start, end) = fields.next()?.split_once('-')?;
        fields.next().filter(|permissions| permissions.contains('x'))?;
        let offset = hex(fields.next()?)?;
        let inode = fields.nth(1)?.parse().ok()?;
        let path = fields.next()?.trim_start().to_owned();
        path.starts_with('/').then_some(Self { addresses: hex(start)?..hex(end)?, offset, inode, path })
    }

    /// Where the file is, or was until it was deleted.
    pub fn path(&self) -> &Path {
        Path::new(self.path.strip_suffix(DELETED).unwrap_or(&self.path))
    }

    pub fn is_deleted(&self) -> bool {
        self.path.ends_with(DELETED)
    }

    /// A path that leads to the file for as long as it is mapped.
    pub fn link(&self, pid: u32) -> io::Result<PathBuf> {
        let Range { start, end } = self.addresses;
        Ok(folder(pid)?.join(format!("map_files/{start:x}-{end:x}")))
    }

    pub fn open(&self, pid: u32) -> io::Result<File> {
        File::open(self.link(pid)?)
    }

    /// Whether the process has its own copy of the page at this offset of the file, as a breakpoint requires.
    pub fn has_copied(&self, pid: u32, offset: u64) -> io::Result<bool> {
        const PRESENT_OR_SWAPPED: u64 = 3 << 62;
        const FROM_FILE: u64 = 1 << 61;
        let page = (self.addresses.start + offset - self.offset) / rustix::param::page_size() as u64;
        let mut entry = [0; 8];
        if File::open(folder(pid)?.join("pagemap"))?.read_at(&mut entry, 8 * page)? == 0 {
            return Err(io::ErrorKind::NotFound.into());
        }
        let entry = u64::from_ne_bytes(entry);
        Ok(entry & PRESENT_OR_SWAPPED != 0 && entry & FROM_FILE == 0)
    }

    /// Whether the mapping covers this offset of its file.
    pub fn holds(&self, offset: u64) -> bool {
        offset.checked_sub(self.offset).is_some_and(|into| into < self.addresses.end - self.addresses.start)
    }

    fn is_runtime_library(&self) -> bool {
        let name = self.path.rsplit('/').next().unwrap_or_default();
        RUNTIME_LIBRARIES.iter().any(|prefix| name.as_bytes().starts_with(prefix))
    }
}

/// The process's executable file mappings. A kernel thread and a zombie have none.
pub(super) fn code(pid: u32) -> io::Result<Vec<Mapping>> {
    let maps = fs::read(folder(pid)?.join("maps"))?;
    if maps.is_empty() && procfs::outlives_main_thread(pid) {
        return Err(io::Error::other("its main thread has exited"));
    }
    Ok(String::from_utf8_lossy(&maps).lines().filter_map(Mapping::parse).collect())
}

pub(super) fn executable(pid: u32) -> io::Result<File> {
    File::open(folder(pid)?.join("exe"))
}

/// The path that a [`Mapping`] of this file would have.
pub(super) fn path_of(file: &File) -> io::Result<PathBuf> {
    let path = fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
    let path = path.to_string_lossy();
    Ok(path.strip_suffix(DELETED).unwrap_or(&path).into())
}

/// Opens the process's `descriptor`, if that is still a regular file of this length.
pub(super) fn opened(pid: u32, descriptor: i32, bytes: u64) -> Option<File> {
    let path = folder(pid).ok()?.join(format!("fd/{descriptor}"));
    fs::metadata(&path).ok().filter(|file| file.is_file() && file.len() == bytes)?;
    File::open(path).ok()
}

/// The files that could hold a runtime.
pub(super) fn candidates(pid: u32) -> io::Result<Vec<File>> {
    let code = code(pid)?;
    if code.is_empty() {
        return Ok(Vec::new());
    }
    let libraries = code.iter().filter(|mapping| mapping.is_runtime_library());
    libraries.map(|mapping| mapping.open(pid)).chain([executable(pid)]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_code_from_files_is_a_mapping() {
        let line = "7f00-7f80 r-xp 00002000 fe:00 42       /opt/my jdk/libjvm.so (deleted)";
        let mapping = Mapping::parse(line).unwrap();
        assert!(mapping.is_runtime_library());
        assert_eq!((mapping.addresses, mapping.offset), (0x7f00..0x7f80, 0x2000));
        assert!(Mapping::parse(&line.replace("r-xp", "rw-p")).is_none());
        assert!(Mapping::parse("7f00-7f80 r-xp 00000000 00:00 0        [vdso]").is_none());
    }

    #[test]
    fn a_file_may_be_named_like_shared_memory() {
        assert_eq!(Mapping::parse("7f00-7f80 r-xp 00000000 fe:00 42       /SYSV/a").unwrap().path, "/SYSV/a");
    }
}
