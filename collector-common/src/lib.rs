//! Defines the data layouts and histogram bins that slicestat's kernel programs and its user space share.
//!
//! This crate is an internal part of `slicestat`, and its contents change with the kernel programs.

#![no_std]

pub mod bins;
pub mod config;
pub mod counters;
pub mod delays;
pub mod probes;
pub mod processes;
pub mod record;
pub mod sleeps;
pub mod table;
pub mod trace;
