//! x
mod governor;
pub use governor::*;
