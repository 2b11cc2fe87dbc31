//! Tells what state a probed process is in, and explains why it cannot be read in `/proc`.

use std::fs;
use std::io;
use std::sync::Arc;

use procfs::FromRead as _;
use procfs::process::{Stat, StatFlags};
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use crate::host::procfs::folder;

/// Whether the process has not been reaped yet.
pub(super) fn exists(pid: u32) -> bool {
    Pid::from_raw(pid as i32).is_some_and(|pid| test_kill_process(pid) != Err(Errno::SRCH))
}

pub(super) fn is_kernel_thread(pid: u32) -> bool {
    stat(pid).is_some_and(|stat| stat.flags & StatFlags::PF_KTHREAD.bits() != 0)
}

/// Whether the main thread has exited while other threads go on.
pub(super) fn outlives_main_thread(pid: u32) -> bool {
    const DYING: u32 = StatFlags::PF_EXITING.union(StatFlags::PF_SIGNALED).bits();
    const KILLED: u64 = 1 << (libc::SIGKILL - 1);
    let goes_on = |thread: fs::DirEntry| {
        Stat::from_file(thread.path().join("stat")).is_ok_and(|it| it.flags & DYING == 0 && it.signal & KILLED == 0)
    };
    stat(pid).is_some_and(|stat| stat.state == 'Z')
        && folder(pid).and_then(|it| fs::read_dir(it.join("task"))).is_ok_and(|threads| threads.flatten().any(goes_on))
}

/// Explains an error in reading the process's files. None if the process, or that program of it, has ended.
pub(super) fn obstacle(pid: u32, error: &io::Error) -> Option<Arc<str>> {
    let is_gone = error.kind() == io::ErrorKind::NotFound || error.raw_os_error() == Some(libc::ESRCH);
    if error.kind() == io::ErrorKind::PermissionDenied {
        Some("a process's files cannot be read without CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH: run as root".into())
    } else if !is_gone {
        Some(format!("a process's files cannot be read: {error}").into())
    } else if !folder(pid).is_ok_and(|folder| folder.exists()) && exists(pid) && hides_processes() {
        Some("/proc is mounted with hidepid, and hides a process: run as root, or add CAP_SYS_PTRACE".into())
    } else {
        None
    }
}

fn hides_processes() -> bool {
    let mounts = fs::read("/proc/self/mounts").unwrap_or_default();
    String::from_utf8_lossy(&mounts).lines().any(|line| line.contains(" /proc proc ") && line.contains("hidepid="))
}

fn stat(pid: u32) -> Option<Stat> {
    Stat::from_file(folder(pid).ok()?.join("stat")).ok()
}
