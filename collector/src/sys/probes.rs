//! Holds the `unsafe` code that probes need: functions with a known first instruction, file mappings, file leases,
//! and the guardian process.

use std::arch::naked_asm;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::fs::FileExt as _;
use std::time::Duration;

use rustix::process::Pid;
use slicestat_common::probes::MAY_HOLD;

use super::{RawMap, check};

/// Does nothing, and starts with an instruction that a uprobe emulates.
#[unsafe(naked)]
pub extern "C" fn starts_with_nop() {
    naked_asm!("nop", "ret");
}

/// Does nothing, and starts with an instruction that a uprobe single-steps.
#[unsafe(naked)]
pub extern "C" fn starts_with_move() {
    #[cfg(target_arch = "aarch64")]
    naked_asm!("mov x0, x1", "ret");
    #[cfg(not(target_arch = "aarch64"))]
    naked_asm!("mov rax, rdi", "ret");
}

/// Maps the page of `file` that contains `offset`, and calls `work` with its address.
pub fn while_mapped<T>(file: BorrowedFd, offset: u64, work: impl FnOnce(usize) -> T) -> io::Result<T> {
    let page = (offset - offset % rustix::param::page_size() as u64) as libc::off_t;
    let flags = libc::MAP_PRIVATE | libc::MAP_POPULATE;
    // SAFETY: the kernel chooses the address, and nothing reads it.
    let address = unsafe { libc::mmap(std::ptr::null_mut(), 1, libc::PROT_READ, flags, file.as_raw_fd(), page) };
    if address == libc::MAP_FAILED {
        return Err(io::Error::last_os_error());
    }
    let result = work(address as usize);
    // SAFETY: it was mapped above.
    unsafe { libc::munmap(address, 1) };
    Ok(result)
}

/// Whether the first pages of two files are the same physical page. Each overlay mount reports its own device and
/// inode for a file, so this is the only way to tell that two of them share the underlying file. It needs
/// CAP_SYS_ADMIN.
pub fn share_pages(a: BorrowedFd, b: BorrowedFd) -> io::Result<bool> {
    const PRESENT: u64 = 1 << 63;
    const FRAME: u64 = (1 << 55) - 1;
    let pages = File::open("/proc/self/pagemap")?;
    let frame = |address: usize| {
        let mut entry = [0; 8];
        pages.read_exact_at(&mut entry, (8 * (address / rustix::param::page_size())) as u64).ok()?;
        Some(u64::from_ne_bytes(entry)).filter(|entry| entry & PRESENT != 0 && entry & FRAME != 0).map(|it| it & FRAME)
    };
    while_mapped(a, 0, |a| while_mapped(b, 0, |b| frame(a).is_some_and(|of_a| frame(b) == Some(of_a))))?
}

/// Takes or releases a read lease. While the lease is held, opening the file for writing blocks.
pub fn set_lease(file: BorrowedFd, leased: bool) {
    const F_SETSIG: i32 = 10;
    let fd = file.as_raw_fd();
    // SAFETY: the requests take numbers. A waiting writer's default signal would kill this process, so
    // it is changed to SIGURG, which is ignored, and then the file's owner is cleared so that none is sent.
    unsafe {
        libc::fcntl(fd, F_SETSIG, libc::SIGURG);
        libc::fcntl(fd, libc::F_SETLEASE, if leased { libc::F_RDLCK } else { libc::F_UNLCK });
        libc::fcntl(fd, libc::F_SETOWN, 0);
    }
}

/// Whether the file has a read lease that no writer waits for.
pub fn is_leased(file: BorrowedFd) -> bool {
    // SAFETY: the request takes no argument.
    unsafe { libc::fcntl(file.as_raw_fd(), libc::F_GETLEASE) == libc::F_RDLCK }
}

/// Forks a process that waits until `lifeline` is written to or closed. It then forbids the kernel programs to stop
/// any more processes, and sends SIGCONT to each process that is still in `held`.
pub fn fork_guardian(lifeline: BorrowedFd, held: &RawMap<u64, u8>) -> io::Result<Pid> {
    // SAFETY: other threads may hold locks, so the child neither locks nor allocates, and never
    // returns into the caller. It closes only descriptors that it will not use again.
    unsafe {
        if let Some(guardian) = Pid::from_raw(check(libc::fork().into())? as i32) {
            return Ok(guardian);
        }
        // Leave slicestat's process group, so that signals sent to it do not arrive here.
        libc::setsid();
        let mut signals = std::mem::zeroed();
        libc::sigfillset(&mut signals);
        libc::sigprocmask(libc::SIG_BLOCK, &signals, std::ptr::null_mut());
        libc::prctl(libc::PR_SET_NAME, c"slicestat-guard".as_ptr());
        close_all_but([lifeline.as_raw_fd() as u32, held.fd.as_raw_fd() as u32]);

        let _ = rustix::io::read(lifeline, &mut [0]);
        let _ = held.remove(&MAY_HOLD);
        // A hook may be about to send SIGSTOP.
        std::thread::sleep(Duration::from_millis(20));
        while let Some(ticket) = held.first_key()
            && held.remove(&ticket).is_ok()
        {
            if let Some(pid) = Pid::from_raw(ticket as i32) {
                let _ = rustix::process::kill_process(pid, rustix::process::Signal::CONT);
            }
        }
        libc::_exit(0)
    }
}

/// # Safety
/// No other descriptor may be used afterwards.
unsafe fn close_all_but(mut kept: [u32; 2]) {
    kept.sort_unstable();
    for (first, end) in [(0, kept[0]), (kept[0] + 1, kept[1]), (kept[1] + 1, u32::MAX)] {
        if first < end {
            // SAFETY: the caller has given these up.
            unsafe { libc::syscall(libc::SYS_close_range, first, end - 1, 0) };
        }
    }
}
