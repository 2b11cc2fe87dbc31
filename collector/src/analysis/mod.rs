//! Draws conclusions from intervals: whether a rate held its target, and why two recordings differ. From a trace it
//! tells what held threads up.

pub mod diff;
pub mod explain;
pub mod rate;
