//! Reads figures about the host and its processes from `/proc`.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read as _};
use std::os::fd::AsRawFd as _;
use std::path::PathBuf;
use std::sync::LazyLock;

use procfs::process::{Stat, StatM, Status};
use procfs::{Current as _, FromBufRead as _, FromRead as _, LoadAverage};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

/// The host's context switches since boot, or zero if they cannot be read.
///
/// The agent polls this. `procfs::KernelStats` also parses every CPU's line, which with 512 CPUs takes
/// twelve times as long as finding this one.
pub fn context_switches() -> u64 {
    // The file reports no size, so without spare capacity it would be read a few bytes at a time.
    let mut stat = String::with_capacity(8 << 10);
    let _ = File::open("/proc/stat").and_then(|mut file| file.read_to_string(&mut stat));
    stat.lines().find_map(|line| line.strip_prefix("ctxt ")?.parse().ok()).unwrap_or(0)
}

/// The number of threads on the host.
pub fn thread_count() -> Option<u32> {
    Some(LoadAverage::current().ok()?.max)
}

/// This process's resident memory.
pub fn resident_bytes() -> Option<u64> {
    Some(StatM::from_file("/proc/self/statm").ok()?.resident * procfs::page_size())
}

/// How far this process's time namespace sets the monotonic clock ahead of the host's. None outside such a namespace.
pub(super) fn monotonic_offset_ns() -> Option<i64> {
    const INITIAL: u64 = 0xefff_fffa;
    // The offsets are those of the children's namespace, which a process in the initial one may have unshared.
    rustix::fs::stat("/proc/self/ns/time").ok().filter(|namespace| namespace.st_ino != INITIAL)?;
    let offsets = fs::read_to_string("/proc/self/timens_offsets").ok()?;
    let mut numbers = offsets.lines().find_map(|line| line.strip_prefix("monotonic"))?.split_whitespace();
    let mut number = || numbers.next()?.parse::<i64>().ok();
    number()?.checked_mul(1_000_000_000)?.checked_add(number()?)
}

/// The pid by which `/proc` knows a process. It differs if slicestat is in a pid namespace without its own `/proc`.
pub fn pid_there(pid: u32) -> io::Result<u32> {
    static IS_OUTER: LazyLock<bool> =
        LazyLock::new(|| field("/proc/self/status", "NSpid:").is_some_and(|pids| pids.split_whitespace().count() > 1));
    if !*IS_OUTER {
        return Ok(pid);
    }
    let pidfd = Pid::from_raw(pid as i32).and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
    let there = pidfd.and_then(|pidfd| field(&format!("/proc/self/fdinfo/{}", pidfd.as_raw_fd()), "Pid:"));
    there.and_then(|pid| pid.parse().ok()).ok_or(io::ErrorKind::NotFound.into())
}

/// A process's folder in `/proc`.
pub fn folder(pid: u32) -> io::Result<PathBuf> {
    Ok(format!("/proc/{}", pid_there(pid)?).into())
}

/// How many living children these processes have, other than each other and the caller.
pub fn count_children(pids: &[u32]) -> usize {
    let (parents, own) = (pids_there(pids), pid_there(std::process::id()).ok());
    let is_counted = |pid| !parents.contains(&pid) && Some(pid) != own;
    parentage().filter(|(pid, parent)| parents.contains(parent) && is_counted(*pid)).count()
}

/// These processes and their living descendants, by the pids that `/proc` knows.
pub fn with_descendants(pids: &[u32]) -> Vec<u32> {
    let (mut found, mut rest) = (pids_there(pids), parentage().collect::<Vec<_>>());
    loop {
        let children: Vec<_> = rest.extract_if(.., |(_, parent)| found.contains(parent)).collect();
        if children.is_empty() {
            return found.into_iter().collect();
        }
        found.extend(children.into_iter().map(|(pid, _)| pid));
    }
}

fn pids_there(pids: &[u32]) -> BTreeSet<u32> {
    pids.iter().filter_map(|&pid| pid_there(pid).ok()).collect()
}

/// Each living process with its parent. Not every kernel has the `children` files.
fn parentage() -> impl Iterator<Item = (u32, u32)> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let stats = entries.filter_map(|entry| stat(entry.file_name().to_str()?.parse().ok()?));
    stats.filter(|stat| stat.state != 'Z' || stat.num_threads > 1).map(|stat| (stat.pid as u32, stat.ppid as u32))
}

/// The pid of the process that a thread belongs to.
pub fn process_of(tid: u32) -> Option<u32> {
    status(&format!("/proc/{tid}/status"))?.tgid.try_into().ok()
}

/// The number of threads in a process.
pub fn threads_of(pid: u32) -> Option<usize> {
    stat(pid)?.num_threads.try_into().ok()
}

/// Whether a process is runnable or asleep, rather than stopped or dead.
pub fn is_running(pid: u32) -> bool {
    stat(pid).is_some_and(|stat| matches!(stat.state, 'R' | 'S' | 'D'))
}

/// Whether the calling thread has a seccomp filter.
pub(super) fn has_seccomp_filter() -> bool {
    status("/proc/thread-self/status").is_some_and(|status| status.seccomp == Some(libc::SECCOMP_MODE_FILTER))
}

/// The name of a thread or process.
pub fn name_of(id: u32) -> Option<String> {
    Some(crate::text::from_bytes(std::fs::read(folder(id).ok()?.join("comm")).ok()?.strip_suffix(b"\n")?))
}

fn stat(pid: u32) -> Option<Stat> {
    Stat::from_file(format!("/proc/{pid}/stat")).ok()
}

fn status(path: &str) -> Option<Status> {
    // The parser accepts only UTF-8, but a task's name can be any bytes.
    Status::from_buf_read(String::from_utf8_lossy(&fs::read(path).ok()?).as_bytes()).ok()
}

fn field(path: &str, name: &str) -> Option<String> {
    String::from_utf8_lossy(&fs::read(path).ok()?).lines().find_map(|line| Some(line.strip_prefix(name)?.trim().into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_is_read_whatever_its_name() {
        let check = || {
            rustix::thread::set_name(c"\xff) T (a:\nb").unwrap();
            // The ids come from `/proc` itself, which may belong to another pid namespace.
            let link = fs::read_link("/proc/thread-self").unwrap();
            let (pid, tid) = link.to_str().unwrap().split_once("/task/").unwrap();
            let tid = tid.parse().unwrap();
            assert_eq!(process_of(tid), Some(pid.parse().unwrap()));
            assert!(is_running(tid) && threads_of(tid) > Some(1));
        };
        std::thread::spawn(check).join().unwrap();
    }

    #[test]
    fn a_missing_task_has_no_figures() {
        assert_eq!((process_of(u32::MAX), threads_of(u32::MAX), is_running(u32::MAX)), (None, None, false));
    }

    #[test]
    fn children_and_descendants_are_found() {
        use std::io::BufRead as _;
        use std::process::{Command, Stdio};
        // Each `cat` ends with the shell's input.
        let script = "exec 3<&0; (cat <&3 & echo; wait) & (echo; exec cat <&3) & wait";
        let mut shell =
            Command::new("sh").args(["-c", script]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        assert_eq!(io::BufReader::new(shell.stdout.as_mut().unwrap()).lines().take(2).count(), 2);
        assert_eq!((count_children(&[shell.id()]), with_descendants(&[shell.id()]).len()), (2, 4));
        assert!(shell.wait().unwrap().success());
    }

    #[test]
    fn the_hosts_figures_are_found() {
        assert!(context_switches() > 0 && thread_count() > Some(0) && resident_bytes() > Some(100 << 10));
    }
}
