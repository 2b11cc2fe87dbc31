//! Wraps the system calls that neither aya nor rustix offers in the form that we need. It also has the
//! self-test's assembly, so that all `unsafe` is here.

use std::io;
use std::os::fd::OwnedFd;

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

pub use self::malloc::{keep_little_free_memory, release_free_memory};
pub use self::mapped::MappedArray;
pub use self::maps::{RawMap, RecordMap, try_bpf};
pub use self::perf::{enable_perf_event, open_perf_event};
pub use self::programs::{
    attach_iterator, attach_perf_event, attach_tracepoint, open_iterator, run_program, run_program_on, skipped_runs,
};

mod bpf;
#[cfg(feature = "cli")]
pub mod loops;
mod malloc;
mod mapped;
mod maps;
mod perf;
pub mod probes;
#[cfg(feature = "cli")]
pub mod process;
mod programs;

/// Turns a negative result into the error in `errno`.
fn check(result: i64) -> io::Result<i64> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Lets a task of the current tokio runtime wait until `fd` is readable.
pub fn readable(fd: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an owned descriptor stays open, and the same, for as long as its owner lives.
    Ok(unsafe { AsyncFd::register_with_interest(fd, Interest::READABLE) }?)
}
