//! Scans a file or a store's directory for intact records, without decompressing intervals, and notes what it skips.

use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use super::frame::{Frames, MARK};
use super::record::Record;
use super::version::{IntervalDecoder, READABLE};
use super::{Window, store};
use crate::error::{ErrorKind, Failure, Result, refuse};
use crate::host::named_file::{is_standard, take_stdin};

/// A file is not a recording if no record starts within this many bytes.
const SEARCH_BYTES: u64 = 1 << 20;
/// Further flaws are only counted.
const MOST_NOTES: usize = 10;
/// How the files of common compressors start.
const COMPRESSORS: [(&[u8], &str); 4] =
    [(b"\x1f\x8b", "gzip"), (b"\x28\xb5\x2f\xfd", "zstd"), (b"\xfd7zXZ\0", "xz"), (b"BZh", "bzip2")];

#[derive(Clone)]
pub struct Recording {
    pub path: PathBuf,
    pub files: Vec<PathBuf>,
    pub(super) is_store: bool,
    /// What came through a pipe, since a recording is read more than once.
    copy: Option<Arc<File>>,
}

/// How much a recording holds.
#[derive(Clone, Debug)]
pub struct Extent {
    pub time: Range<SystemTime>,
    pub intervals: u64,
    /// The total length of the intervals, without the gaps between them.
    pub duration_ns: u64,
}

impl Recording {
    /// Opens a file, a store's directory, a pipe, or stdin for `-`. A pipe is read to its end at once.
    pub fn open(path: &Path) -> Result<Self> {
        if is_standard(path) {
            return Self::from_pipe(path, take_stdin()?);
        }
        let (kind, shown) = (path.metadata().map_err(|error| unreadable(path, &error))?, path.display());
        let files = if kind.is_dir() {
            store::files(path).map_err(|error| unreadable(path, &error))?.into_iter().map(|(_, path)| path).collect()
        } else if kind.is_file() {
            vec![path.into()]
        } else if kind.file_type().is_fifo() {
            return Self::from_pipe(path, File::open(path).map_err(|error| unreadable(path, &error))?);
        } else {
            refuse!("{shown} is not a file, a directory or a pipe; save the recording to a file first");
        };
        if files.is_empty() {
            refuse!("{shown} holds nothing that `serve --record-dir` wrote; name such a directory, or one recording");
        }
        Ok(Self { path: path.into(), files, is_store: kind.is_dir(), copy: None })
    }

    fn from_pipe(path: &Path, mut pipe: impl Read) -> Result<Self> {
        let mut start = Vec::new();
        pipe.by_ref().take(SEARCH_BYTES).read_to_end(&mut start).map_err(|error| unreadable(path, &error))?;
        let copy = tempfile::tempfile().and_then(|mut copy| {
            copy.write_all(&start)?;
            // Something else may have no end.
            if start.windows(MARK.len()).any(|bytes| bytes == MARK) {
                io::copy(&mut pipe, &mut copy)?;
            }
            Ok(copy)
        });
        match copy {
            Ok(copy) => {
                Ok(Self { path: path.into(), files: vec![path.into()], is_store: false, copy: Some(copy.into()) })
            }
            Err(error) => refuse!(
                "cannot copy {} to a temporary file: {error}; set TMPDIR, or save the recording to a file",
                name(path)
            ),
        }
    }

    /// What messages call it.
    pub fn name(&self) -> String {
        name(&self.path)
    }

    /// The extent of what lies in the window. It takes a pass over the files, but decompresses no interval.
    pub fn extent(&self, window: Window) -> Result<Extent> {
        let (mut scan, mut extent) = (Scanner::new(self.clone()), None);
        let time = |record: Record, _: &IntervalDecoder| match record {
            Record::Interval { time, .. } if window.contains(time.middle()) => Some(Some(time)),
            _ => Some(None),
        };
        while let Some(time) = scan.next(time)? {
            let all = extent.get_or_insert(Extent { time: time.start()..time.end(), intervals: 0, duration_ns: 0 });
            all.time = all.time.start.min(time.start())..all.time.end.max(time.end());
            all.intervals += 1;
            all.duration_ns = all.duration_ns.saturating_add(time.duration_ns);
        }
        let path = self.name();
        let nothing = || [vec![format!("{path} holds no finished interval.")], scan.flaws.notes()].concat().join(" ");
        extent.ok_or_else(|| Failure::new(ErrorKind::InvalidInput, nothing()))
    }
}

/// The problems found in a recording, as notes for the user.
#[derive(Default)]
pub struct Flaws {
    notes: Vec<String>,
    more: u64,
}

impl Flaws {
    pub fn add(&mut self, note: String) {
        if self.notes.len() < MOST_NOTES { self.notes.push(note) } else { self.more += 1 }
    }

    pub fn notes(&self) -> Vec<String> {
        let more = (self.more > 0).then(|| format!("The recording has {} more such flaws.", self.more));
        self.notes.iter().cloned().chain(more).collect()
    }
}

struct OpenFile {
    path: PathBuf,
    frames: Frames<File>,
    /// The decoder for the header that applies to the next records.
    decoder: IntervalDecoder,
    /// Where the last record that could be used ends.
    used_until: u64,
    is_closed: bool,
}

pub struct Scanner {
    waiting: std::vec::IntoIter<PathBuf>,
    is_store: bool,
    copy: Option<Arc<File>>,
    file: Option<OpenFile>,
    pub flaws: Flaws,
}

impl Scanner {
    pub fn new(Recording { files, is_store, copy, .. }: Recording) -> Self {
        Self { waiting: files.into_iter(), is_store, copy, file: None, flaws: Flaws::default() }
    }

    /// How many files it has yet to open.
    pub fn files_left(&self) -> usize {
        self.waiting.len()
    }

    /// Passes interval and end records to `take` until it produces a value. `take` returns `Some(None)` to skip a
    /// record, and `None` for an invalid one.
    pub fn next<T>(
        &mut self,
        mut take: impl FnMut(Record, &IntervalDecoder) -> Option<Option<T>>,
    ) -> Result<Option<T>> {
        loop {
            let Some(file) = &mut self.file else {
                let Some(path) = self.waiting.next() else { return Ok(None) };
                match OpenFile::open(path, self.copy.as_deref()) {
                    Ok(file) => self.file = Some(file),
                    Err(error) if self.is_store => self.flaws.add(format!("Skipped a file: {error}.")),
                    Err(error) => return Err(error),
                }
                continue;
            };
            let shown = || name(&file.path);
            let Some(frame) = file.frames.next(u64::MAX).map_err(|error| unreadable(&file.path, &error))? else {
                let bytes = file.frames.offset - file.used_until;
                if bytes > 0 {
                    self.flaws
                        .add(format!("Skipped the last {bytes} bytes of {}, which are cut short or damaged.", shown()));
                } else if !file.is_closed && !self.is_store {
                    self.flaws.add(format!("{} has no end: it is still being written, or was cut short.", shown()));
                }
                self.file = None;
                continue;
            };
            check_version(&file.path, frame.version)?;
            let taken = match Record::parse(frame.body) {
                Some(Record::Header(header)) => IntervalDecoder::new(frame.version, header).map(|decoder| {
                    (file.decoder, file.is_closed) = (decoder, false);
                    None
                }),
                // The header for this frame's version was lost.
                _ if frame.version != file.decoder.version() => None,
                // Each of a store's files has an end, but together they are one watch.
                Some(Record::End { .. }) if self.is_store => Some(None),
                Some(record) => {
                    file.is_closed = matches!(record, Record::End { .. });
                    take(record, &file.decoder)
                }
                None => Record::is_unknown(frame.body).then_some(None),
            };
            let Some(taken) = taken else { continue };
            let (from, to) = (std::mem::replace(&mut file.used_until, frame.place.end), frame.place.start);
            if from < to {
                self.flaws.add(format!("Skipped {} damaged bytes of {}, from byte {from} on.", to - from, shown()));
            }
            if taken.is_some() {
                return Ok(taken);
            }
        }
    }
}

impl OpenFile {
    /// Looks ahead for a header, in case the first ones are damaged.
    fn open(path: PathBuf, copy: Option<&File>) -> Result<Self> {
        let (shown, failed) = (name(&path), |error| unreadable(&path, &error));
        let source = copy.map_or(path.clone(), |copy| format!("/proc/self/fd/{}", copy.as_raw_fd()).into());
        let open = || File::open(&source).map_err(failed);
        let mut start = Vec::new();
        open()?.take(MARK.len() as u64).read_to_end(&mut start).map_err(failed)?;
        if let Some((_, tool)) = COMPRESSORS.iter().find(|(magic, _)| start.starts_with(magic)) {
            refuse!("{shown} is compressed with {tool}; unzip it first, as in `{tool} -dc FILE | slicestat report -`");
        }
        let mut is_ours = MARK.starts_with(&start);
        let mut frames = Frames::new(open()?);
        while let Some(frame) = frames.next(if is_ours { u64::MAX } else { SEARCH_BYTES }).map_err(failed)? {
            check_version(&path, frame.version)?;
            is_ours = true;
            if let Some(Record::Header(packed)) = Record::parse(frame.body)
                && let Some(decoder) = IntervalDecoder::new(frame.version, packed)
            {
                return Ok(Self { frames: Frames::new(open()?), path, decoder, used_until: 0, is_closed: false });
            }
        }
        match is_ours {
            _ if start.is_empty() => refuse!("{shown} is empty: no interval was recorded in it"),
            true => refuse!("{shown} is cut short or damaged, and has no intact header; nothing in it can be read"),
            false => refuse!("{shown} is not a slicestat recording; `--record FILE` makes one"),
        }
    }
}

fn check_version(path: &Path, version: u16) -> Result<()> {
    if !READABLE.contains(&version) {
        let (path, newest) = (name(path), READABLE.end());
        refuse!(
            "{path} is in format version {version}, and this slicestat reads up to {newest}; use a newer slicestat"
        );
    }
    Ok(())
}

fn unreadable(path: &Path, error: &io::Error) -> Failure {
    Failure::new(ErrorKind::InvalidInput, format!("cannot read the recording {}: {error}", name(path)))
}

fn name(path: &Path) -> String {
    if is_standard(path) { "standard input".into() } else { path.display().to_string() }
}
