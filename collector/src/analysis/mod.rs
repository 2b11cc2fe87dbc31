//! Draws conclusions from intervals: whether a rate held its target, and why two recordings differ.

pub mod diff;
pub mod rate;
