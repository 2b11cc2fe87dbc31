//! Inspects mapped files for managed runtimes, and caches the result so that each file is inspected once.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt as _;
use std::sync::Arc;
use std::time::{Duration, Instant};

use object::ReadCache;
use slicestat_common::probes::{FileId, FileVersion};

use super::binary::{Elf, RuntimeDetection};
use super::debug_file::DebugFile;
use super::runtime::{Runtime, Traits};
use crate::host::procfs;

/// How long an unused file stays cached. A runtime that is hooked for every process keeps its file system busy for
/// that long. Any other runtime is dropped at once.
const LINGER: Duration = Duration::from_secs(30);

/// What was found in a file.
#[derive(Clone)]
pub(super) enum FileContent {
    NoRuntime,
    /// The file's garbage collections cannot be counted, for this reason.
    Hidden(Arc<str>),
    Runtime(Arc<Runtime>),
}

impl FileContent {
    /// Whether each process that maps the file needs its own hooks.
    pub fn is_per_process(&self) -> bool {
        matches!(self, Self::Runtime(runtime) if runtime.all_hooked_ns().is_none())
    }
}

struct Entry {
    content: FileContent,
    used: Instant,
}

/// Identifies one version of one file.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct FileKey {
    pub device: u64,
    pub inode: u64,
    pub version: FileVersion,
}

#[derive(Default)]
pub(super) struct Files {
    entries: HashMap<FileKey, Entry>,
    by_kernel_id: HashMap<FileId, FileKey>,
}

impl Files {
    pub fn recall(&mut self, id: FileId) -> Option<FileContent> {
        let entry = self.entries.get_mut(self.by_kernel_id.get(&id)?)?;
        entry.used = Instant::now();
        Some(entry.content.clone())
    }

    /// Inspects `file`, which process `pid` has mapped and the kernel programs know as `id`. If `program` is given,
    /// also hooks the file for every process where that is safe.
    pub fn inspect(
        &mut self,
        file: File,
        pid: u32,
        id: Option<FileId>,
        program: Option<&OwnedFd>,
    ) -> io::Result<FileContent> {
        let metadata = file.metadata()?;
        let mut key = FileKey { device: metadata.dev(), inode: metadata.ino(), version: version(&metadata) };
        if !self.entries.contains_key(&key) {
            let is_same_file =
                |entry: &Entry| matches!(&entry.content, FileContent::Runtime(it) if it.is_behind(&file, key));
            key = self.entries.iter().find(|(_, entry)| is_same_file(entry)).map_or(key, |(first_key, _)| *first_key);
        }
        self.by_kernel_id.extend(id.map(|id| (id, key)));
        let used = Instant::now();
        let entry = self.entries.entry(key);
        let entry = entry.or_insert_with(|| Entry { content: examine(file, key, pid, program), used });
        entry.used = used;
        Ok(entry.content.clone())
    }

    /// Evicts the files that are unused or are being overwritten. Returns their kernel ids, and their contents,
    /// which are slow to drop.
    pub fn sweep(&mut self) -> (Vec<FileId>, Vec<FileContent>) {
        let stale = self.entries.extract_if(|_, entry| {
            if let FileContent::Runtime(runtime) = &entry.content {
                let writer_waits = runtime.keeps_writer_waiting();
                if Arc::strong_count(runtime) > 1 {
                    entry.used = Instant::now();
                    if writer_waits {
                        runtime.admit_writer();
                    }
                } else if writer_waits || runtime.has_changed() || entry.content.is_per_process() {
                    return true;
                }
            }
            entry.used.elapsed() > LINGER
        });
        let contents = stale.map(|(_, entry)| entry.content).collect();
        let ids = self.by_kernel_id.extract_if(|_, key| !self.entries.contains_key(key));
        (ids.map(|(id, _)| id).collect(), contents)
    }
}

pub(super) fn version(metadata: &Metadata) -> FileVersion {
    let (modified_s, modified_ns) = (metadata.mtime() as u32, metadata.mtime_nsec() as u32);
    FileVersion { bytes: metadata.len(), modified_s, modified_ns }
}

fn examine(file: File, key: FileKey, pid: u32, program: Option<&OwnedFd>) -> FileContent {
    let mut runtime = match detect(&file, pid) {
        Ok((RuntimeDetection::Hooks(sites), traits)) => Runtime::new(file, key, sites, traits),
        Ok((RuntimeDetection::NoRuntime, _)) => return FileContent::NoRuntime,
        Ok((RuntimeDetection::Hidden(reason), _)) => return FileContent::Hidden(reason.into()),
        Err(error) => return FileContent::Hidden(format!("its program {error}").into()),
    };
    let hooked = program.filter(|_| runtime.may_hook_all()).map_or(Ok(()), |program| runtime.hook_all(program));
    hooked.map_or_else(FileContent::Hidden, |()| FileContent::Runtime(Arc::new(runtime)))
}

/// Looks for a runtime in a file that the process has mapped. A debug file is read only if the hooks depend on it.
fn detect(file: &File, pid: u32) -> anyhow::Result<(RuntimeDetection, Traits)> {
    let data = ReadCache::new(file.try_clone()?);
    let elf = Elf::parse(&data)?;
    let detection = elf.detect_runtime()?;
    let traits = Traits { copies_its_code: elf.copies_its_code()?, has_debug_file: false };
    if matches!(detection, RuntimeDetection::Hidden(_)) && elf.is_hooked_by_symbols()? {
        let root = procfs::folder(pid).ok().map(|folder| folder.join("root"));
        if let Some(debug) = &DebugFile::find(&elf, file, root.as_deref()).found {
            let detection = elf.with_symbols_of(Elf::parse(debug)?).detect_runtime()?;
            return Ok((detection, Traits { has_debug_file: true, ..traits }));
        }
    }
    Ok((detection, traits))
}
