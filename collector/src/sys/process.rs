//! Wraps the system calls that the command needs to fork, switch users, handle signals and use what it inherits.

use std::ffi::{CStr, CString, OsStr};
use std::io;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::Pid;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::check;

static SIGPIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);

/// Rust's runtime ignores SIGPIPE before `main`, so the inherited disposition is saved in a constructor.
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_SIGPIPE: extern "C" fn() = {
    extern "C" fn note() {
        SIGPIPE_WAS_IGNORED.store(is_ignored(libc::SIGPIPE), Ordering::Relaxed);
    }
    note
};

/// Whether a signal is ignored, as SIGHUP is under nohup.
pub fn is_ignored(signal: i32) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and a null new action changes nothing.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

/// Runs `child` in a new process, which exits with its result. Call it before any thread starts.
pub fn fork(child: impl FnOnce() -> i32) -> io::Result<Pid> {
    let threads = std::fs::read_dir("/proc/self/task")?.count();
    assert_eq!(threads, 1, "another thread could hold a lock that the child needs");
    // SAFETY: this is the only thread, and the child never returns into the caller. An inherited
    // "ignore" of SIGCHLD would make the kernel discard the child's status.
    unsafe {
        match Pid::from_raw(check(libc::fork().into())? as i32) {
            Some(pid) => {
                libc::signal(libc::SIGCHLD, libc::SIG_DFL);
                Ok(pid)
            }
            None => libc::_exit(child()),
        }
    }
}

/// Like [`fork`], but the new process is a child of this one's parent. Call it in a process that has one thread.
pub fn fork_sibling(child: impl FnOnce() -> i32) -> io::Result<Pid> {
    // SAFETY: without CLONE_VM and a stack, `clone` copies the process as `fork` does, and the child never returns into
    // the caller. No other thread can hold a lock.
    unsafe {
        let flags = libc::c_long::from(libc::CLONE_PARENT | libc::SIGCHLD);
        match Pid::from_raw(check(libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize))? as i32) {
            Some(pid) => Ok(pid),
            None => libc::_exit(child()),
        }
    }
}

/// Executes `command` in this process, with the signal dispositions that this process was started with.
pub fn exec(command: &mut Command) -> io::Error {
    let restore = || {
        if SIGPIPE_WAS_IGNORED.load(Ordering::Relaxed) {
            // SAFETY: ignoring a signal installs no handler.
            unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
        }
        Ok(())
    };
    // SAFETY: `exec` does not fork, so the closure runs in an ordinary process.
    unsafe { command.pre_exec(restore) }.exec()
}

/// An entry of the user database.
pub struct User {
    pub name: CString,
    pub home: PathBuf,
    uid: libc::uid_t,
    gid: libc::gid_t,
}

impl User {
    /// Looks up a user by name or, failing that, by uid.
    pub fn find(name: &str) -> Option<Self> {
        let c_name = CString::new(name).ok()?;
        let mut strings = vec![0; 1 << 16];
        // SAFETY: the entry's strings point into `strings`, and are copied before it is dropped.
        unsafe {
            let (mut entry, mut found) = (std::mem::zeroed(), std::ptr::null_mut());
            libc::getpwnam_r(c_name.as_ptr(), &mut entry, strings.as_mut_ptr(), strings.len(), &mut found);
            if found.is_null() {
                libc::getpwuid_r(name.parse().ok()?, &mut entry, strings.as_mut_ptr(), strings.len(), &mut found);
            }
            let entry = found.as_ref()?;
            let home = OsStr::from_bytes(CStr::from_ptr(entry.pw_dir).to_bytes()).into();
            Some(Self { name: CStr::from_ptr(entry.pw_name).into(), home, uid: entry.pw_uid, gid: entry.pw_gid })
        }
    }

    /// Switches permanently to the user's ids and groups.
    pub fn assume(&self) -> io::Result<()> {
        // SAFETY: the name is a C string, and the other calls take numbers.
        unsafe {
            check(libc::initgroups(self.name.as_ptr(), self.gid).into())?;
            check(libc::setgid(self.gid).into())?;
            check(libc::setuid(self.uid).into()).map(drop)
        }
    }
}

/// Blocks `signals` in this thread and in those that it starts later, and returns a signalfd for them.
pub fn catch_signals(signals: &[i32]) -> io::Result<OwnedFd> {
    let set = mask(libc::SIG_BLOCK, signals);
    // SAFETY: the set is initialised, and nothing else owns the new descriptor.
    unsafe {
        let fd = check(libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK).into())?;
        Ok(OwnedFd::from_raw_fd(fd as i32))
    }
}

/// Lets `signals` reach their handlers in this thread again.
pub fn unblock_signals(signals: &[i32]) {
    mask(libc::SIG_UNBLOCK, signals);
}

fn mask(how: i32, signals: &[i32]) -> libc::sigset_t {
    // SAFETY: the set is initialised before use.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigemptyset(&mut set);
        for &signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        libc::pthread_sigmask(how, &set, std::ptr::null_mut());
        set
    }
}

/// A copy of a descriptor that this process was started with, and may write to. Its own descriptors are told from those
/// by being closed on exec.
pub fn inherited_output(number: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: these calls take any number, and nothing else owns the new descriptor.
    unsafe {
        if libc::fcntl(number, libc::F_GETFD) != 0
            || libc::fcntl(number, libc::F_GETFL) & libc::O_ACCMODE == libc::O_RDONLY
        {
            return Err(io::Error::other("it is not open for writing"));
        }
        Ok(OwnedFd::from_raw_fd(check(libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 0).into())? as i32))
    }
}

/// Lets a task of the current tokio runtime wait until `fd` is writable.
pub fn writable(fd: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an owned descriptor stays open, and the same, for as long as its owner lives.
    Ok(unsafe { AsyncFd::register_with_interest(fd, Interest::WRITABLE) }?)
}
