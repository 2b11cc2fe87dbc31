//! Stages stalls whose root is known, and judges what `--explain` says of them. A wrong answer is an error, so that the
//! benchmark can count it. A scene that could not be staged panics.
//!
//! [`Lock`] with [`Service::rust`], [`Socket`] and [`Hog`] need only the binaries of `tests/`, and so run in guests too.

mod build;
mod database;
mod hog;
mod lock;
mod quota;

pub use build::Build;
pub use database::Load;
pub use hog::Hog;
pub use lock::{Holder, Lock, Service};
pub use quota::Socket;

/// The options of every scene.
const EXPLAIN: &str = "--explain --counters off";
