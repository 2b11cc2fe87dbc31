//! The kernel programs, and everything that it takes to load and talk to them.

pub mod btf;
pub mod cpus;
mod features;
pub mod files;
mod maps;
pub mod obstacles;
mod offsets;
mod programs;
pub mod sys;

pub use features::Features;
pub use maps::MapShape;
pub use programs::{Kernel, release};

/// The clock that the kernel programs read.
pub fn monotonic_ns() -> u64 {
    clock_ns(rustix::time::ClockId::Monotonic)
}

pub fn clock_ns(clock: rustix::time::ClockId) -> u64 {
    let now = rustix::time::clock_gettime(clock);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}
