//! Finds the separate file that has the symbols of a stripped program, in the places where GDB looks.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead as _, BufReader};
use std::os::fd::AsRawFd as _;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

use object::{ReadCache, ReadRef};
use rustix::fs::{Mode, OFlags, ResolveFlags};

use super::binary::Elf;
use super::mapped;

const DEBUG_FOLDER: &str = "/usr/lib/debug";

/// How to tell that a debug file belongs to a program.
#[derive(Clone, Copy)]
enum Proof<'d> {
    BuildId(&'d [u8]),
    Checksum(u32),
}

/// The result of a search.
#[derive(Default)]
pub(super) struct DebugFile {
    pub found: Option<ReadCache<File>>,
    /// A file that is in the right place, but belongs to another build.
    pub mismatched: Option<PathBuf>,
}

impl DebugFile {
    /// Looks for the debug file of `elf`, which was read from `file`. It looks under `process_root`, which is a
    /// `/proc/PID/root`, and then under slicestat's own root.
    pub fn find<'d>(elf: &Elf<'d, impl ReadRef<'d>>, file: &File, process_root: Option<&Path>) -> Self {
        let mut result = Self::default();
        let Some(path) = mapped::path_of(file).ok().filter(|_| elf.is_stripped()) else { return result };
        for root in process_root.into_iter().chain([Path::new("/")]) {
            // For a process under chroot, the kernel gives paths that begin with its root.
            let inside = fs::read_link(root).ok().and_then(|root| path.strip_prefix(root).ok());
            for (candidate, proof) in candidates(elf, &Path::new("/").join(inside.unwrap_or(&path))) {
                let Ok(debug) = open_inside(root, &candidate) else { continue };
                if !proof.holds_for(&debug) {
                    result.mismatched.get_or_insert(candidate);
                } else if Elf::parse(&ReadCache::new(&debug)).is_ok_and(|debug| !debug.is_stripped()) {
                    return Self { found: Some(ReadCache::new(debug)), mismatched: None };
                }
            }
        }
        result
    }
}

impl Proof<'_> {
    fn holds_for(self, debug: &File) -> bool {
        match self {
            Self::BuildId(id) => Elf::parse(&ReadCache::new(debug)).is_ok_and(|debug| debug.build_id() == Some(id)),
            Self::Checksum(expected) => checksum(debug).is_ok_and(|found| found == expected),
        }
    }
}

/// Where the debug file of the program at `path` may be.
fn candidates<'d>(elf: &Elf<'d, impl ReadRef<'d>>, path: &Path) -> Vec<(PathBuf, Proof<'d>)> {
    let mut candidates = Vec::new();
    if let Some(id @ [first, rest @ ..]) = elf.build_id() {
        let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
        candidates.push((format!("{DEBUG_FOLDER}/.build-id/{first:02x}/{rest}.debug").into(), Proof::BuildId(id)));
    }
    if let Some(((name, checksum), folder)) = elf.debug_link().filter(|it| !it.0.contains(&b'/')).zip(path.parent()) {
        let mirror = Path::new(DEBUG_FOLDER).join(folder.strip_prefix("/").unwrap_or(folder));
        let linked = [folder, &folder.join(".debug"), &mirror].map(|folder| folder.join(OsStr::from_bytes(name)));
        // A debug file may have the program's own name.
        candidates.extend(linked.into_iter().filter(|it| it != path).map(|it| (it, Proof::Checksum(checksum))));
    }
    candidates
}

/// Opens a regular file as a process with this root would. A container chooses what is at the path, so a link cannot
/// lead out of the root, and a device or a pipe is never opened.
fn open_inside(root: &Path, path: &Path) -> io::Result<File> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let root = rustix::fs::open(root, flags, Mode::empty())?;
    let found = File::from(rustix::fs::openat2(root, path, flags, Mode::empty(), ResolveFlags::IN_ROOT)?);
    if !found.metadata()?.is_file() {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    File::open(format!("/proc/self/fd/{}", found.as_raw_fd()))
}

fn checksum(file: &File) -> io::Result<u32> {
    let (mut reader, mut hasher) = (BufReader::with_capacity(1 << 16, file), crc32fast::Hasher::new());
    while let length @ 1.. = reader.fill_buf()?.len() {
        hasher.update(reader.buffer());
        reader.consume(length);
    }
    Ok(hasher.finalize())
}
