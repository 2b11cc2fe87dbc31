//! Scans a file or a store's directory for intact records, without decompressing intervals, and notes what it skips.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::frame::{Frames, MARK};
use super::record::Record;
use super::version::{IntervalDecoder, READABLE};
use super::{Window, store};
use crate::error::{ErrorKind, Failure, Result, refuse};

/// A file is not a recording if no record starts within this many bytes.
const SEARCH_BYTES: u64 = 1 << 20;
/// Further flaws are only counted.
const MOST_NOTES: usize = 10;

#[derive(Clone)]
pub struct Recording {
    pub path: PathBuf,
    pub files: Vec<PathBuf>,
    pub(super) is_store: bool,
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
    pub fn open(path: &Path) -> Result<Self> {
        let (kind, shown) = (path.metadata().map_err(|error| unreadable(path, &error))?, path.display());
        let files = if kind.is_dir() {
            store::files(path).map_err(|error| unreadable(path, &error))?.into_iter().map(|(_, path)| path).collect()
        } else if kind.is_file() {
            vec![path.into()]
        } else {
            refuse!("{shown} is neither a file nor a directory; save the recording to a file first");
        };
        if files.is_empty() {
            refuse!("{shown} holds nothing that `serve --record-dir` wrote; name such a directory, or one recording");
        }
        Ok(Self { path: path.into(), files, is_store: kind.is_dir() })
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
        let path = self.path.display();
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
    file: Option<OpenFile>,
    pub flaws: Flaws,
}

impl Scanner {
    pub fn new(Recording { files, is_store, .. }: Recording) -> Self {
        Self { waiting: files.into_iter(), is_store, file: None, flaws: Flaws::default() }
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
                match OpenFile::open(path) {
                    Ok(file) => self.file = Some(file),
                    Err(error) if self.is_store => self.flaws.add(format!("Skipped a file: {error}.")),
                    Err(error) => return Err(error),
                }
                continue;
            };
            let shown = file.path.display();
            let Some(frame) = file.frames.next(u64::MAX).map_err(|error| unreadable(&file.path, &error))? else {
                let bytes = file.frames.offset - file.used_until;
                if bytes > 0 {
                    self.flaws
                        .add(format!("Skipped the last {bytes} bytes of {shown}, which are cut short or damaged."));
                } else if !file.is_closed && !self.is_store {
                    self.flaws.add(format!("{shown} has no end: it is still being written, or was cut short."));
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
                Some(record) => {
                    file.is_closed = matches!(record, Record::End { .. });
                    take(record, &file.decoder)
                }
                None => Record::is_unknown(frame.body).then_some(None),
            };
            let Some(taken) = taken else { continue };
            let (from, to) = (std::mem::replace(&mut file.used_until, frame.place.end), frame.place.start);
            if from < to {
                self.flaws.add(format!("Skipped {} damaged bytes of {shown}, from byte {from} on.", to - from));
            }
            if taken.is_some() {
                return Ok(taken);
            }
        }
    }
}

impl OpenFile {
    /// Looks ahead for a header, in case the first ones are damaged.
    fn open(path: PathBuf) -> Result<Self> {
        let (shown, failed) = (path.display(), |error| unreadable(&path, &error));
        let open = || File::open(&path).map_err(failed);
        let mut start = Vec::new();
        open()?.take(MARK.len() as u64).read_to_end(&mut start).map_err(failed)?;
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
        let (path, newest) = (path.display(), READABLE.end());
        refuse!(
            "{path} is in format version {version}, and this slicestat reads up to {newest}; use a newer slicestat"
        );
    }
    Ok(())
}

fn unreadable(path: &Path, error: &io::Error) -> Failure {
    Failure::new(ErrorKind::InvalidInput, format!("cannot read the recording {}: {error}", path.display()))
}
