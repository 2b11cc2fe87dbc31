//! Loads the kernel programs, and adapts them to the running kernel.

pub mod btf;
mod call_reasons;
mod features;
mod maps;
mod offsets;
mod programs;
mod specialise;

pub use features::Features;
pub use maps::MapShape;
pub use programs::{Kernel, check_kernel};
