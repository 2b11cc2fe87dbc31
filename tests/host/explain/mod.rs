//! `--explain`, with real programs whose stalls have a known root.

mod options;
mod roots;
mod sums;
