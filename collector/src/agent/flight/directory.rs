//! Keeps dumps in a directory, within a size limit.
//!
//! Dumps are numbered, since the clock may step back. Only files with a dump's kind of name are ever touched.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::dump::Dump;
use super::trigger::SIGNAL;
use crate::error::{Result, refuse};
use crate::host::named_file::{is_at, lock_directory};
use crate::model::{ThreadState, timestamp};

/// In the order in which a dump's files appear.
const EXTENSIONS: [&str; 2] = ["pftrace", "json"];
/// Ends the hidden name that a file has until it is whole.
const PARTIAL: &str = ".partial";

pub struct DumpDirectory {
    pub path: PathBuf,
    pub max_bytes: u64,
    lock: File,
    /// The highest that has been seen, so that none is used again after its dump was deleted.
    last_number: u64,
}

impl DumpDirectory {
    /// Makes the directory if need be.
    pub fn open(path: &Path, max_bytes: u64) -> Result<Self> {
        let shown = path.display();
        match lock_directory(path) {
            Ok(lock) => Ok(Self { path: path.into(), max_bytes, lock, last_number: 0 }),
            Err(error) if error.kind() == ErrorKind::ResourceBusy => {
                refuse!("another slicestat is writing in {shown}; give each its own --trace-dir")
            }
            Err(error) => {
                refuse!("cannot keep dumps in {shown}: {error}; choose a --trace-dir that this user may write to")
            }
        }
    }

    /// Returns the path of the JSON file. After an error, nothing of the dump is left.
    pub fn write(&mut self, dump: &Dump, trigger: &str, at: SystemTime) -> io::Result<PathBuf> {
        if !is_at(&self.lock, &self.path) {
            self.lock = lock_directory(&self.path)?;
            log::warn!("{} had gone, with its dumps, and was made again", self.path.display());
        }
        self.make_room(dump.bytes())?;
        let number = self.last_number.saturating_add(1);
        let time = timestamp(at)[..19].replace(['-', ':'], "");
        let names = EXTENSIONS.map(|extension| format!("{number:06}-{time}Z-{trigger}.{extension}"));
        let partial = names.each_ref().map(|name| self.path.join(format!(".{name}{PARTIAL}")));
        let whole = names.map(|name| self.path.join(name));
        let write = || {
            for (path, bytes) in partial.iter().zip([&dump.perfetto, &dump.json]) {
                let mut file = File::create_new(path)?;
                file.write_all(bytes)?;
                file.sync_data()?;
            }
            partial.iter().zip(&whole).try_for_each(|(from, to)| fs::rename(from, to))
        };
        write().inspect_err(|_| partial.iter().chain(&whole).for_each(|path| drop(fs::remove_file(path))))?;
        self.last_number = number;
        let [_, json] = whole;
        Ok(json)
    }

    /// Deletes what a killed agent left unfinished, and the oldest dumps until `bytes` more would fit.
    pub fn make_room(&mut self, mut bytes: u64) -> io::Result<()> {
        let mut dumps = BTreeMap::<u64, Vec<(PathBuf, u64)>>::new();
        for entry in self.path.read_dir()? {
            let entry = entry?;
            let file = entry.metadata().ok().filter(fs::Metadata::is_file);
            let Some((file, name)) = file.zip(entry.file_name().into_string().ok()) else { continue };
            if let Some(number) = number_of(&name) {
                dumps.entry(number).or_default().push((entry.path(), file.len()));
            } else if name.strip_prefix('.').and_then(|name| number_of(name.strip_suffix(PARTIAL)?)).is_some() {
                remove(&entry.path())?;
            }
        }
        self.last_number = dumps.keys().copied().fold(self.last_number, u64::max);
        for files in dumps.values().rev() {
            bytes = files.iter().fold(bytes, |sum, (_, bytes)| sum.saturating_add(*bytes));
            if bytes > self.max_bytes {
                files.iter().try_for_each(|(path, _)| remove(path))?;
            }
        }
        Ok(())
    }
}

/// None unless the name is like `000012-20260105T100003Z-futex.json`.
fn number_of(name: &str) -> Option<u64> {
    let (stem, extension) = name.split_once('.')?;
    let [number, time, trigger] = stem.split('-').collect::<Vec<_>>()[..] else { return None };
    let is_ours = EXTENSIONS.contains(&extension)
        && time.replace(|letter: char| letter.is_ascii_digit(), "0") == "00000000T000000Z"
        && (trigger == SIGNAL || ThreadState::named(trigger).is_some());
    number.parse().ok().filter(|_| is_ours)
}

fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;

    fn names(path: &Path) -> Vec<String> {
        let mut names =
            Vec::from_iter(path.read_dir().unwrap().map(|it| it.unwrap().file_name().display().to_string()));
        names.sort();
        names
    }

    #[test]
    fn the_oldest_dumps_go_whole_even_if_the_clock_steps_back_and_no_other_file_is_touched() {
        let folder = tempfile::tempdir().unwrap();
        let others = [
            ".notes.partial",
            "000001-19700101T000000Z-futex.json.bak",
            "000001-19700101T000000Z-mine.json",
            "000001-19700101T000000Z.slicestat",
            "000001-yesterday-futex.pftrace",
        ];
        for name in others.iter().chain(&[".000009-19700101T000000Z-disk.json.partial"]) {
            fs::write(folder.path().join(name), [0; 1000]).unwrap();
        }
        let dump = Dump { perfetto: vec![0; 90], json: vec![0; 10] };
        for seconds in [50, 40, 30, 20] {
            let mut directory = DumpDirectory::open(folder.path(), 250).unwrap();
            directory.write(&dump, "futex", UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
        }
        let kept = [
            "000003-19700101T000030Z-futex.json",
            "000003-19700101T000030Z-futex.pftrace",
            "000004-19700101T000020Z-futex.json",
            "000004-19700101T000020Z-futex.pftrace",
        ];
        assert_eq!(names(folder.path()), [&others[..], &kept].concat());
    }
}
