//! Attaches, runs and queries loaded BPF programs, given only their descriptors.
//!
//! aya offers such calls only on the program objects that its `Ebpf` owns. To make another object for a
//! loaded program it looks the program up by id, which needs CAP_SYS_ADMIN.

use std::fs::File;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use aya_obj::generated::{BPF_F_TEST_RUN_ON_CPU, bpf_attach_type, bpf_attr, bpf_cmd, bpf_prog_info};

use super::bpf::{bpf, bpf_open, object_info, raw_fd, zeroed_attr};

/// Attaches a BTF tracepoint's program. It can be attached again once the link is dropped. A cookie other
/// than zero needs Linux 6.10.
pub fn attach_tracepoint(program: BorrowedFd, cookie: u64) -> io::Result<OwnedFd> {
    let mut attr = zeroed_attr();
    attr.raw_tracepoint.prog_fd = raw_fd(program);
    attr.raw_tracepoint.cookie = cookie;
    bpf_open(bpf_cmd::BPF_RAW_TRACEPOINT_OPEN, &mut attr)
}

/// Attaches a program to run at each hit or overflow of a perf event, with a cookie that it can read.
pub fn attach_perf_event(program: BorrowedFd, event: BorrowedFd, cookie: u64) -> io::Result<OwnedFd> {
    let mut attr = link_attr(program, bpf_attach_type::BPF_PERF_EVENT);
    attr.link_create.__bindgen_anon_2.target_fd = raw_fd(event);
    attr.link_create.__bindgen_anon_3.perf_event.bpf_cookie = cookie;
    bpf_open(bpf_cmd::BPF_LINK_CREATE, &mut attr)
}

/// Attaches an iterator's program, and returns the link for [`open_iterator`].
pub fn attach_iterator(program: BorrowedFd) -> io::Result<OwnedFd> {
    bpf_open(bpf_cmd::BPF_LINK_CREATE, &mut link_attr(program, bpf_attach_type::BPF_TRACE_ITER))
}

fn link_attr(program: BorrowedFd, attach_type: bpf_attach_type) -> bpf_attr {
    let mut attr = zeroed_attr();
    attr.link_create.__bindgen_anon_1.prog_fd = raw_fd(program);
    attr.link_create.attach_type = attach_type as u32;
    attr
}

/// Begins a pass of an attached iterator. aya's `IterLink::into_file` consumes the link, so it allows only one.
pub fn open_iterator(link: BorrowedFd) -> io::Result<File> {
    let mut attr = zeroed_attr();
    attr.iter_create.link_fd = raw_fd(link);
    bpf_open(bpf_cmd::BPF_ITER_CREATE, &mut attr).map(File::from)
}

/// Runs a raw tracepoint's program on `cpu`, or in this thread if there is none, and returns its result.
pub fn run_program(program: BorrowedFd, cpu: Option<u32>, arguments: [u64; 2]) -> io::Result<u32> {
    let mut attr = zeroed_attr();
    attr.test.prog_fd = raw_fd(program);
    attr.test.ctx_in = arguments.as_ptr() as u64;
    attr.test.ctx_size_in = size_of_val(&arguments) as u32;
    if let Some(cpu) = cpu {
        attr.test.flags = BPF_F_TEST_RUN_ON_CPU;
        attr.test.cpu = cpu;
    }
    // SAFETY: the kernel only reads `arguments`, whose size is given. All of `attr` is initialised.
    unsafe {
        bpf(bpf_cmd::BPF_PROG_TEST_RUN, &mut attr)?;
        Ok(attr.test.retval)
    }
}

/// Runs `program` on `cpu` and discards its result. An offline CPU runs no task, so it is skipped without an error.
pub fn run_program_on(program: BorrowedFd, cpu: u32, arguments: [u64; 2]) -> io::Result<()> {
    match run_program(program, Some(cpu), arguments) {
        Err(error) if error.raw_os_error() != Some(libc::ENXIO) => Err(error),
        _ => Ok(()),
    }
}

/// How often the kernel has skipped a program because it, or another, was already running on that CPU.
pub fn skipped_runs(program: BorrowedFd) -> io::Result<u64> {
    // SAFETY: the descriptor is a program's.
    Ok(unsafe { object_info::<bpf_prog_info>(program)? }.recursion_misses)
}
