//! Instructions, time, waiting and memory of any thread, process or cgroup on Linux, from eBPF.
//!
//! ```no_run
//! use slicestat::{Collector, Counter, Scope};
//!
//! let bytecodes = Counter::default();
//! let mut collector = Collector::builder(Scope::ThisThread)
//!     .counter("bytecodes", &bytecodes)
//!     .define("ns_per_bytecode = cpu_ns / bytecodes")
//!     .start()?;
//!
//! collector.reset()?;
//! bytecodes.add(1000); // the work to be measured
//! let report = collector.collect()?;
//!
//! match report.try_get("instructions") {
//!     Ok(instructions) => println!("{instructions} instructions"),
//!     Err(absence) => println!("no instructions: {absence}"),
//! }
//! # Ok::<(), slicestat::Error>(())
//! ```
//!
//! # What it does to the process
//!
//! - A collector keeps one thread, and a second one while it has to probe new processes. Starting uses one more, briefly.
//! - It raises the soft limit on open files to the hard limit if fewer than 256 descriptors would otherwise be left. It
//!   does not lower the limit again, and child processes inherit it.
//! - On Linux 5.10 it raises the limit on locked memory as far as it may, and leaves it raised.
//! - With glibc, starting calls `malloc_trim(0)` to give back the tens of megabytes that loading takes. That also trims
//!   the program's own free memory. No later call trims, and no allocator setting is changed.
//!
//! It installs no signal handler, and starts no process.
//!
//! # Features
//!
//! The default feature `cli` builds the `slicestat` command. A program that embeds the library turns
//! it off, and then depends on nothing for terminals or networks. What that feature adds, such as
//! the impls of `clap` traits, is for the command alone and may change in any release.

#![cfg_attr(
    not(feature = "cli"),
    allow(dead_code, unused_imports, reason = "the command uses more than the library does")
)]

// A module imports only those that come after it here. `tests/layers.rs` checks that.
#[cfg(feature = "cli")]
mod cli;

mod library;

#[cfg(feature = "cli")]
mod agent;

#[cfg(feature = "cli")]
mod tui;

#[cfg(feature = "cli")]
mod launch;

#[cfg(feature = "cli")]
mod doctor;

#[cfg(feature = "cli")]
mod pipeline;

#[cfg(feature = "cli")]
mod output;

#[cfg(feature = "cli")]
mod analysis;

#[cfg(feature = "cli")]
mod recording;

mod report;

mod collect;

mod formula;

mod bpf;

mod sys;

mod host;

mod model;

mod error;

mod text;

#[cfg(fuzzing)]
pub mod fuzz;

// For `main.rs` and the `manual` example.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::{command, main};
pub use collect::{CounterMode, Scope};
pub use error::{Error, ErrorKind, Failure};
pub use library::{Absence, Builder, Collector, Counter, Measurement};
pub use model::{By, LossCounts, Value};
pub use report::{
    Bin, DelayRow, Distribution, Estimate, EstimateKind, Label, ProcessDetails, Relation, Report, Row, RowKind,
};
