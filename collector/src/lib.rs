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
//! match report.get("instructions") {
//!     Some(instructions) => println!("{} instructions", instructions.as_f64()),
//!     None => println!("no instructions: {}", report.unavailable("instructions").unwrap_or("none ran")),
//! }
//! # Ok::<(), slicestat::Error>(())
//! ```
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
pub use error::Error;
pub use library::{Builder, Collector, Counter};
pub use model::{By, Value};
pub use report::{Report, Row};
