//! Makes the `bpf(2)` system call, for the commands in `maps` and `programs`.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use aya_obj::generated::{bpf_attr, bpf_cmd};

use super::check;

/// The kernel rejects a call unless every byte after the command's last field is zero, including the fields
/// that are newer than the kernel. So set fields one by one: assigning a whole struct may overwrite padding.
pub fn zeroed_attr() -> bpf_attr {
    // SAFETY: the union holds only integers.
    unsafe { std::mem::zeroed() }
}

/// A descriptor as `bpf_attr` holds it.
pub fn raw_fd(fd: BorrowedFd) -> u32 {
    fd.as_raw_fd() as u32
}

/// Neither locks nor allocates, so it may be called in a forked child.
///
/// # Safety
/// Each address in `attr` must be valid for what `command` does with it.
pub unsafe fn bpf(command: bpf_cmd, attr: &mut bpf_attr) -> io::Result<i64> {
    // SAFETY: `attr` has the given size, and the caller vouches for its contents.
    check(unsafe { libc::syscall(libc::SYS_bpf, command as u32, std::ptr::from_mut(attr), size_of::<bpf_attr>()) })
}

/// Runs a command that takes no address and returns a new descriptor.
pub fn bpf_open(command: bpf_cmd, attr: &mut bpf_attr) -> io::Result<OwnedFd> {
    // SAFETY: the callers pass no addresses, and nothing else owns the new descriptor.
    unsafe { bpf(command, attr).map(|fd| OwnedFd::from_raw_fd(fd as i32)) }
}

/// Reads the kernel's description of a map or a program. Fields that this kernel lacks are zero.
///
/// # Safety
/// `Info` must be `bpf_map_info` for a map, and `bpf_prog_info` for a program.
pub unsafe fn object_info<Info>(object: BorrowedFd) -> io::Result<Info> {
    // SAFETY: both structs hold only integers.
    let mut info: Info = unsafe { std::mem::zeroed() };
    let mut attr = zeroed_attr();
    attr.info.bpf_fd = raw_fd(object);
    attr.info.info_len = size_of::<Info>() as u32;
    attr.info.info = &raw mut info as u64;
    // SAFETY: the kernel writes at most the given size to `info`, whose own addresses are all null.
    unsafe { bpf(bpf_cmd::BPF_OBJ_GET_INFO_BY_FD, &mut attr)? };
    Ok(info)
}
