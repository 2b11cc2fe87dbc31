//! Writes a regular file, whose old content stays until the first unit of the new is whole.
//!
//! That unit goes to a draft beside the file, which is then renamed over it. Where a rename is impossible, or would lose
//! the file's owner, hard links or access list, the draft is copied over it instead. Later units are appended.

use std::fs::{self, File, Metadata, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, chown, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::{FallocateFlags, MemfdFlags, fallocate, fgetxattr, memfd_create};
use rustix::io::Errno;
use tempfile::{NamedTempFile, TempPath};

use crate::host::named_file::is_at;

pub struct RegularFile {
    /// Absolute, and without symbolic links.
    path: PathBuf,
    /// It is locked for as long as it is open.
    file: File,
    /// The file and its folder as they were found, for the owner and mode of what takes their place.
    found: Metadata,
    folder: Metadata,
    /// Whether the file was made, empty, only to hold the lock.
    is_placeholder: bool,
    draft: Option<Draft>,
    /// The length of the whole units. None while the file has its old content.
    committed: Option<u64>,
}

struct Draft {
    file: File,
    /// None if it cannot be renamed into place.
    path: Option<TempPath>,
}

impl RegularFile {
    pub fn open(path: &Path, may_replace: bool) -> io::Result<Self> {
        let is_placeholder = !path.exists();
        let open = |read| {
            OpenOptions::new().read(read).write(true).create(true).create_new(!may_replace).truncate(false).open(path)
        };
        let file = open(true).or_else(|_| open(false))?;
        lock(&file)?;
        let path = path.canonicalize()?;
        // The lock's last holder has renamed its draft over the file since it was opened here.
        if !is_at(&file, &path) {
            return Err(busy());
        }
        let (found, folder) = (file.metadata()?, folder_of(&path).metadata()?);
        Ok(Self { path, file, found, folder, is_placeholder, draft: None, committed: None })
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.committed.is_none() && self.draft.is_none() {
            self.begin()?;
        }
        let mut file = self.draft.as_ref().map_or(&self.file, |draft| &draft.file);
        // Log rotation may have emptied the file.
        file.seek(SeekFrom::End(0))?;
        file.write(bytes)
    }

    fn begin(&mut self) -> io::Result<()> {
        let now = self.file.metadata()?;
        if now.nlink() == 0 {
            self.committed = Some(0);
            return self.file.set_len(0);
        }
        let has_access_list = fgetxattr(&self.file, "system.posix_acl_access", &mut [0u8; 0]).is_ok();
        let may_rename = now.nlink() == 1 && !has_access_list && self.is_in_place();
        let beside = may_rename.then(|| self.sibling().ok()).flatten().filter(|it| imitate(it.as_file(), &now).is_ok());
        self.draft = Some(match beside.map(NamedTempFile::into_parts) {
            Some((file, path)) => Draft { file, path: Some(path) },
            None => Draft { file: unnamed_file()?, path: None },
        });
        Ok(())
    }

    pub fn commit(&mut self) -> io::Result<()> {
        if let Some(Draft { file, path }) = self.draft.take() {
            // A file system may report that it is full only now.
            if self.found.len() > 0 && path.is_some() {
                file.sync_data()?;
            }
            // A file that was moved away keeps its content, and the draft waits for `restore`.
            if !self.is_in_place() || path.is_some_and(|path| path.persist(&self.path).is_ok()) {
                self.file = file;
            } else {
                overwrite(&self.file, &file)?;
            }
        }
        self.committed = Some(self.file.metadata()?.len());
        Ok(())
    }

    pub fn roll_back(&mut self) {
        self.draft = None;
        if let Some(length) = self.committed.filter(|&length| self.length() > Some(length)) {
            let _ = self.file.set_len(length);
        }
    }

    /// Whether another program has cut the file or added to it since the last commit.
    pub fn was_changed(&self) -> bool {
        self.committed.is_some() && self.committed != self.length()
    }

    /// Whether the content has no name left, and would go with this process.
    pub fn was_removed(&self) -> bool {
        self.file.metadata().is_ok_and(|file| file.nlink() == 0)
    }

    /// Makes the file again, with its folders and all its content, if its path no longer leads to it.
    pub fn restore(&mut self) -> io::Result<()> {
        if self.committed.is_none() || self.is_in_place() {
            return Ok(());
        }
        if let Ok(other) = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(&self.path) {
            if !self.was_removed() {
                return Err(io::Error::other("it was moved, and another file has taken its place"));
            }
            lock(&other)?;
        }
        self.make_folder(folder_of(&self.path))?;
        let copy = self.sibling()?;
        // The content matters more than its owner.
        let _ = imitate(copy.as_file(), &self.found);
        overwrite(copy.as_file(), &self.file)?;
        self.file = copy.persist(&self.path)?;
        log::info!("{} had gone, and was made again", self.path.display());
        Ok(())
    }

    /// Under sudo, a folder that belonged to root would break the user's next build.
    fn make_folder(&self, folder: &Path) -> io::Result<()> {
        match folder.canonicalize() {
            Ok(real) if real == folder => Ok(()),
            // A command that runs as another user must not be able to send root's writes elsewhere.
            Ok(_) => Err(io::Error::other(format!("a symbolic link has taken the place of {}", folder.display()))),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                self.make_folder(folder_of(folder))?;
                fs::create_dir(folder)?;
                let _ = fs::set_permissions(folder, self.folder.permissions());
                let _ = chown(folder, Some(self.folder.uid()), Some(self.folder.gid()));
                Ok(())
            }
            Err(error) => Err(error),
        }
    }

    /// A new, locked file in the same folder.
    fn sibling(&self) -> io::Result<NamedTempFile> {
        let file = NamedTempFile::with_prefix_in(".slicestat-", folder_of(&self.path))?;
        lock(file.as_file()).map(|()| file)
    }

    fn is_in_place(&self) -> bool {
        is_at(&self.file, &self.path)
    }

    fn length(&self) -> Option<u64> {
        self.file.metadata().ok().map(|file| file.len())
    }
}

impl Drop for RegularFile {
    fn drop(&mut self) {
        if self.is_placeholder && self.length() == Some(0) && self.is_in_place() {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// A file system without locks is no reason to refuse.
fn lock(file: &File) -> io::Result<()> {
    if let Err(TryLockError::WouldBlock) = file.try_lock() { Err(busy()) } else { Ok(()) }
}

fn busy() -> io::Error {
    io::Error::other("another slicestat is writing it, or another program has locked it")
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn imitate(file: &File, model: &Metadata) -> io::Result<()> {
    fchown(file, Some(model.uid()), Some(model.gid()))?;
    file.set_permissions(model.permissions())
}

/// It is in memory only if there is no temporary folder, as in a container with a read-only root.
fn unnamed_file() -> io::Result<File> {
    tempfile::tempfile().or_else(|_| Ok(memfd_create("slicestat", MemfdFlags::CLOEXEC)?.into()))
}

/// Reserves the space first, so that a full disk leaves `file` as it was.
fn overwrite(mut file: &File, mut content: &File) -> io::Result<()> {
    let length = content.metadata()?.len();
    if let Err(error @ (Errno::NOSPC | Errno::DQUOT)) = fallocate(file, FallocateFlags::KEEP_SIZE, 0, length) {
        return Err(error.into());
    }
    file.rewind()?;
    content.rewind()?;
    io::copy(&mut content, &mut file)?;
    file.set_len(length)
}
