//! Writes intervals to a directory of recordings, and keeps that within an age limit and a size limit.
//!
//! Old data is deleted a file at a time, so each file gets a small share of both limits. Files are numbered, since the
//! clock may step back. Only files with such names are ever touched.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use super::{Header, Writer};
use crate::error::{Result, refuse};
use crate::model::{Interval, timestamp};

const SHARES: u32 = 16;
const SUFFIX: &str = "Z.slicestat";

pub struct Store {
    directory: PathBuf,
    header: Header,
    retain: Duration,
    max_bytes: u64,
    /// The file being written, and when it was begun.
    current: Option<(Writer<File>, Instant)>,
    _lock: File,
}

impl Store {
    /// Makes the directory if need be. What an earlier store left there counts towards the limits.
    pub fn open(directory: &Path, header: Header, retain: Duration, max_bytes: u64) -> Result<Self> {
        let shown = directory.display();
        let opened = fs::create_dir_all(directory).and_then(|()| {
            rustix::fs::accessat(
                rustix::fs::CWD,
                directory,
                rustix::fs::Access::WRITE_OK,
                rustix::fs::AtFlags::EACCESS,
            )?;
            File::open(directory)
        });
        let lock = match opened {
            Ok(lock) => lock,
            Err(error) => refuse!("cannot record in {shown}: {error}; choose a directory that this user may write to"),
        };
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            refuse!("another slicestat is recording in {shown}; give each its own directory");
        }
        Ok(Self { directory: directory.into(), header, retain, max_bytes, current: None, _lock: lock })
    }

    /// It may be called again after an error, such as a full disk. Only the intervals that failed are lost.
    pub fn append(&mut self, interval: &Interval) -> io::Result<()> {
        let is_full = |(writer, begun): &mut (Writer<File>, Instant)| {
            // Writes to a file that has been deleted succeed, but the data is lost.
            let has_room = writer.file().metadata().is_ok_and(|file| {
                std::os::unix::fs::MetadataExt::nlink(&file) > 0 && file.len() < self.max_bytes / u64::from(SHARES)
            });
            !has_room || begun.elapsed() >= self.retain / SHARES
        };
        self.current.take_if(is_full);
        let current = match self.current.take() {
            Some(current) => current,
            None => (self.begin_file(interval.start)?, Instant::now()),
        };
        self.current.insert(current).0.append(interval)
    }

    /// Starts a new file. First deletes the files that are too old, and as many more as it takes to leave room for it.
    fn begin_file(&self, start: SystemTime) -> io::Result<Writer<File>> {
        let files = files(&self.directory)?;
        let mut bytes = self.max_bytes / u64::from(SHARES);
        for (_, path) in files.iter().rev() {
            let Ok(file) = path.symlink_metadata() else { continue };
            bytes = bytes.saturating_add(file.len());
            if bytes > self.max_bytes || file.modified()?.elapsed().is_ok_and(|age| age > self.retain) {
                fs::remove_file(path)
                    .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })?;
            }
        }
        let number = files.last().map_or(1, |(number, _)| number.saturating_add(1));
        let time = timestamp(start)[..19].replace(['-', ':'], "");
        Writer::new(File::create_new(self.directory.join(format!("{number:06}-{time}{SUFFIX}")))?, &self.header)
    }
}

/// The number and path of each of a store's files, oldest first.
pub(super) fn files(directory: &Path) -> io::Result<Vec<(u64, PathBuf)>> {
    let number = |path: &Path| {
        let (number, time) = path.file_name()?.to_str()?.strip_suffix(SUFFIX)?.split_once('-')?;
        number.parse().ok().filter(|_| time.len() == "20260105T100000".len() && path.is_file())
    };
    let mut files = Vec::new();
    for entry in directory.read_dir()? {
        let path = entry?.path();
        files.extend(number(&path).map(|number| (number, path)));
    }
    files.sort();
    Ok(files)
}
