//! The system calls that neither aya nor rustix wraps as we need them. All `unsafe` is here.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use perf_event_open_sys::bindings::{PERF_FLAG_FD_CLOEXEC, perf_event_attr};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

mod maps;
pub mod probes;
#[cfg(feature = "cli")]
pub mod process;

pub use self::maps::{RawMap, RecordMap};

const MAP_CREATE: i32 = 0;
const MAP_LOOKUP_ELEM: i32 = 1;
const MAP_UPDATE_ELEM: i32 = 2;
const MAP_DELETE_ELEM: i32 = 3;
const MAP_GET_NEXT_KEY: i32 = 4;
const PROG_TEST_RUN: i32 = 10;
const OBJ_GET_INFO_BY_FD: i32 = 15;
const RAW_TRACEPOINT_OPEN: i32 = 17;
const MAP_LOOKUP_BATCH: i32 = 24;
const MAP_LOOKUP_AND_DELETE_BATCH: i32 = 25;
const LINK_CREATE: i32 = 28;
const ITER_CREATE: i32 = 33;

/// `union bpf_attr` as 64-bit words. Where a word holds two 32-bit fields, the first is the low half.
type Attr = [u64; 10];

fn attr<const N: usize>(words: [u64; N]) -> Attr {
    std::array::from_fn(|index| words.get(index).copied().unwrap_or(0))
}

fn number(fd: BorrowedFd) -> u64 {
    fd.as_raw_fd() as u64
}

fn check(result: i64) -> io::Result<i64> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// # Safety
/// Each address in `attr` must be valid for what `command` does with it.
unsafe fn bpf(command: i32, attr: &mut Attr) -> io::Result<i64> {
    // SAFETY: `attr` has the given size, and the caller vouches for its contents.
    check(unsafe { libc::syscall(libc::SYS_bpf, command, attr.as_mut_ptr(), size_of::<Attr>()) })
}

/// For commands that take no address and give a descriptor.
fn bpf_open(command: i32, mut attr: Attr) -> io::Result<OwnedFd> {
    // SAFETY: the callers pass no addresses, and the new descriptor is nobody else's.
    unsafe { bpf(command, &mut attr).map(|fd| OwnedFd::from_raw_fd(fd as i32)) }
}

/// Creates and drops a tiny array, to see whether BPF is allowed at all.
pub fn try_bpf() -> io::Result<()> {
    bpf_open(MAP_CREATE, attr([2 | 4 << 32, 4 | 1 << 32])).map(drop)
}

/// Attaches a BTF tracepoint's program. It can be attached again once the link is dropped. A cookie other
/// than zero takes Linux 6.10.
pub fn attach_tracepoint(program: BorrowedFd, cookie: u64) -> io::Result<OwnedFd> {
    bpf_open(RAW_TRACEPOINT_OPEN, attr([0, number(program), cookie]))
}

/// How often the kernel has skipped a program because it, or another, was under way on that CPU.
pub fn skipped_runs(program: BorrowedFd) -> io::Result<u64> {
    // `struct bpf_prog_info`, up to its `recursion_misses`.
    let mut info = [0u64; 27];
    let mut attr = attr([number(program) | (size_of_val(&info) as u64) << 32, info.as_mut_ptr() as u64]);
    // SAFETY: the kernel writes at most the given size to `info`, whose own addresses are all null.
    unsafe { bpf(OBJ_GET_INFO_BY_FD, &mut attr)? };
    Ok(info[26])
}

/// Runs a program at each hit or overflow of a perf event, with a cookie that it can read.
pub fn attach_perf_event(program: BorrowedFd, event: BorrowedFd, cookie: u64) -> io::Result<OwnedFd> {
    const BPF_PERF_EVENT: u64 = 41;
    bpf_open(LINK_CREATE, attr([number(program) | number(event) << 32, BPF_PERF_EVENT, cookie]))
}

pub fn attach_iterator(program: BorrowedFd) -> io::Result<OwnedFd> {
    const BPF_TRACE_ITER: u64 = 28;
    bpf_open(LINK_CREATE, attr([number(program), BPF_TRACE_ITER]))
}

/// Begins a pass of an attached iterator.
pub fn open_iterator(link: BorrowedFd) -> io::Result<std::fs::File> {
    bpf_open(ITER_CREATE, attr([number(link)])).map(Into::into)
}

/// Runs a raw tracepoint's program on `cpu`, or else in this thread, and gives its result.
pub fn run_program(program: BorrowedFd, cpu: Option<u32>, arguments: [u64; 2]) -> io::Result<u32> {
    const BPF_F_TEST_RUN_ON_CPU: u64 = 1;
    let place = cpu.map_or(0, |cpu| BPF_F_TEST_RUN_ON_CPU | u64::from(cpu) << 32);
    let mut attr =
        attr([number(program), 0, 0, 0, 0, size_of_val(&arguments) as u64, arguments.as_ptr() as u64, 0, place]);
    // SAFETY: the kernel only reads `arguments`, whose size is given.
    unsafe { bpf(PROG_TEST_RUN, &mut attr)? };
    Ok((attr[0] >> 32) as u32)
}

/// Runs `program` on `cpu` for its effect. A CPU that is offline runs nothing, so there is nothing to do there.
pub fn run_program_on(program: BorrowedFd, cpu: u32, arguments: [u64; 2]) -> io::Result<()> {
    match run_program(program, Some(cpu), arguments) {
        Err(error) if error.raw_os_error() != Some(libc::ENXIO) => Err(error),
        _ => Ok(()),
    }
}

/// Opens a perf event for a task (0 is this thread, -1 any) on a CPU (-1 is any).
pub fn open_perf_event(attr: &mut perf_event_attr, pid: i32, cpu: i32) -> io::Result<OwnedFd> {
    attr.size = size_of::<perf_event_attr>() as u32;
    // SAFETY: `attr` has the size that it states, and the new descriptor is nobody else's.
    unsafe {
        let fd = perf_event_open_sys::perf_event_open(attr, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC.into());
        check(fd.into()).map(|_| OwnedFd::from_raw_fd(fd))
    }
}

pub fn enable_perf_event(event: BorrowedFd, enabled: bool) -> io::Result<()> {
    let ioctl = if enabled { perf_event_open_sys::ioctls::ENABLE } else { perf_event_open_sys::ioctls::DISABLE };
    // SAFETY: neither request takes an address.
    check(unsafe { ioctl(event.as_raw_fd(), 0) }.into()).map(drop)
}

/// Lets a task of the current tokio runtime wait until `fd` is readable.
pub fn readable(fd: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an owned descriptor stays open, and the same, for as long as its owner lives.
    Ok(unsafe { AsyncFd::register_with_interest(fd, Interest::READABLE) }?)
}

/// Returns the allocator's free pages to the kernel.
pub fn release_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it has no preconditions.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Makes the allocator give memory back as it is freed. Left alone it learns from loading the
/// programs to keep megabytes, where [`release_free_memory`] does not reach.
pub fn keep_little_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes numbers only.
    unsafe {
        libc::mallopt(libc::M_TRIM_THRESHOLD, 512 << 10);
    }
}
