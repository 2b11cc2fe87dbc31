//! Writes intervals to a directory of recordings, and keeps that within an age limit and a size limit.
//!
//! Old data is deleted a file at a time, so each file gets a small share of both limits. Files are numbered, since the
//! clock may step back. Only files with such names are ever touched.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use super::{Header, Writer};
use crate::error::{Result, refuse};
use crate::host::named_file::{is_at, lock_directory};
use crate::model::{Interval, timestamp};

const SHARES: u32 = 16;
const SUFFIX: &str = "Z.slicestat";

pub struct Store {
    pub directory: PathBuf,
    header: Header,
    retain: Duration,
    max_bytes: u64,
    current: Option<CurrentFile>,
    /// The directory, locked.
    lock: File,
}

struct CurrentFile {
    writer: Writer<File>,
    path: PathBuf,
    begun: Instant,
}

impl Store {
    /// Makes the directory if need be. What an earlier store left there counts towards the limits.
    pub fn open(directory: &Path, header: Header, retain: Duration, max_bytes: u64) -> Result<Self> {
        let shown = directory.display();
        match lock_directory(directory) {
            Ok(lock) => Ok(Self { directory: directory.into(), header, retain, max_bytes, current: None, lock }),
            Err(error) if error.kind() == ErrorKind::ResourceBusy => {
                refuse!("another slicestat is recording in {shown}; give each its own directory")
            }
            Err(error) => refuse!("cannot record in {shown}: {error}; choose a directory that this user may write to"),
        }
    }

    /// It may be called again after an error, such as a full disk. Only the intervals that failed are lost.
    pub fn append(&mut self, interval: &Interval) -> io::Result<()> {
        let has_room = self.current.as_mut().is_some_and(|CurrentFile { writer, path, begun }| {
            is_at(writer.file(), path)
                && writer.file().metadata().is_ok_and(|file| file.len() < self.max_bytes / u64::from(SHARES))
                && begun.elapsed() < self.retain / SHARES
        });
        if !has_room {
            self.end_file();
        }
        let current = match self.current.take() {
            Some(current) => current,
            None => self.begin_file(interval.start)?,
        };
        self.current.insert(current).writer.append(interval)
    }

    /// Gives the current file its end, so that it is a whole recording by itself. No interval is lost if that fails.
    pub fn end_file(&mut self) {
        if let Some(mut current) = self.current.take() {
            let _ = current.writer.end(None);
        }
    }

    /// Starts a new file. First deletes the files that are too old, and as many more as it takes to leave room for it.
    fn begin_file(&mut self, start: SystemTime) -> io::Result<CurrentFile> {
        if !is_at(&self.lock, &self.directory) {
            self.lock = lock_directory(&self.directory)?;
            log::warn!("{} had gone, with its recordings, and was made again", self.directory.display());
        }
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
        let path = self.directory.join(format!("{number:06}-{time}{SUFFIX}"));
        Ok(CurrentFile { writer: Writer::new(File::create_new(&path)?, &self.header)?, path, begun: Instant::now() })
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
