//! Looks up a tracepoint's id by name, whether or not tracefs is mounted.

use std::fs::File;
use std::io::read_to_string;
use std::os::fd::OwnedFd;

use anyhow::{Context as _, Result};
use rustix::fs::{Dir, Mode, OFlags, open, openat};
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsmount, fsopen};

use super::binary::did_you_mean;

const READ: OFlags = OFlags::RDONLY.union(OFlags::CLOEXEC);

/// The `events` folder of tracefs.
pub(super) struct Tracefs(OwnedFd);

impl Tracefs {
    pub fn open() -> Result<Self> {
        let mounted = open("/sys/kernel/tracing/events", READ, Mode::empty());
        let events = mounted.or_else(|_| openat(detached_mount()?, "events", READ, Mode::empty()));
        events.map(Self).context("cannot list tracepoints: run as root, or mount tracefs at /sys/kernel/tracing")
    }

    pub fn id(&self, category: &str, event: &str) -> Result<u64> {
        let Ok(file) = openat(&self.0, format!("{category}/{event}/id"), READ, Mode::empty()) else {
            let wanted = format!("{category}:{event}");
            let names = self.folders(".").into_iter().flat_map(|category| {
                self.folders(&category).into_iter().map(move |event| format!("{category}:{event}"))
            });
            anyhow::bail!("this kernel has no tracepoint `{wanted}`{}", did_you_mean(&wanted, names));
        };
        Ok(read_to_string(File::from(file))?.trim().parse()?)
    }

    fn folders(&self, path: &str) -> Vec<String> {
        let entries = openat(&self.0, path, READ, Mode::empty()).and_then(Dir::new);
        let entries = entries.into_iter().flatten().map_while(Result::ok);
        let folders = entries.filter(|entry| entry.file_type().is_dir());
        let names = folders.map(|entry| entry.file_name().to_string_lossy().into_owned());
        names.filter(|name| !name.starts_with('.')).collect()
    }
}

/// Creates a tracefs mount that appears in no mount table, and disappears when its last descriptor is closed.
fn detached_mount() -> rustix::io::Result<OwnedFd> {
    let context = fsopen("tracefs", FsOpenFlags::FSOPEN_CLOEXEC)?;
    fsconfig_create(&context)?;
    fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::MOUNT_ATTR_RDONLY)
}
