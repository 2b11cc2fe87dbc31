//! A disk that is equally slow on every machine. A real one may answer in less time than it takes to ask it.

use std::os::unix::fs::MetadataExt;

use crate::{Cgroup, command, mount_point, outcome};

/// A loop device, with a limit that holds for the tasks that join it. It must outlive them.
pub struct SlowDisk {
    /// The device's file.
    pub path: String,
    cgroup: Cgroup,
}

impl SlowDisk {
    /// Allows this many direct reads in a second, and as many writes.
    pub fn create(per_second: u32) -> Self {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(1 << 16).unwrap();
        let v1 = mount_point(Some("blkio"));
        let path = losetup("-f");
        losetup(&format!("{path} {}", file.path().display()));
        let disk = Self { path, cgroup: v1.as_deref().map_or_else(Cgroup::create, Cgroup::create_in) };

        let number = std::fs::metadata(&disk.path).unwrap().rdev();
        let device = format!("{}:{}", libc::major(number), libc::minor(number));
        let set = |file: &str, value: &str| std::fs::write(disk.cgroup.folder.join(file), value).unwrap();
        if v1.is_some() {
            set("blkio.throttle.read_iops_device", &format!("{device} {per_second}"));
            set("blkio.throttle.write_iops_device", &format!("{device} {per_second}"));
        } else {
            set("../cgroup.subtree_control", "+io");
            set("io.max", &format!("{device} riops={per_second} wiops={per_second}"));
        }
        disk
    }

    /// The workload step that comes under the limit.
    pub fn join(&self) -> String {
        self.cgroup.join()
    }
}

impl Drop for SlowDisk {
    fn drop(&mut self) {
        losetup(&format!("-d {}", self.path));
    }
}

fn losetup(arguments: &str) -> String {
    let ended = outcome(&mut command(&format!("losetup {arguments}")));
    assert_eq!(ended.status, 0, "the tests need a loop device: {ended:?}");
    ended.stdout.trim().into()
}
