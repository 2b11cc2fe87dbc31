//! The options that `run` and `compare` share: the conditions of each run.

use std::ffi::OsString;
use std::path::PathBuf;

use super::say;
use crate::launch::{Conditions, Output};
use crate::output::file::Claims;

/// A report keeps some figures of every run.
const MOST_RUNS: i64 = 10_000;

pub fn count_parser(least: i64) -> clap::builder::RangedI64ValueParser<u16> {
    clap::value_parser!(u16).range(least..=MOST_RUNS)
}

#[derive(clap::Args)]
pub struct RunsArgs {
    /// Run the command as this user
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// First run it this many times unmeasured, to fill caches
    #[arg(long, value_name = "N", default_value = "0", value_parser = count_parser(0))]
    warmup_runs: u16,
    /// Run this line in sh, unmeasured, before each run
    #[arg(long, value_name = "CMD")]
    pub prepare: Vec<OsString>,
    /// Give each run this file as its standard input, or with - a copy of slicestat's own
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,
}

impl RunsArgs {
    pub fn conditions(&self, runs: Option<u16>, output: Output) -> Conditions<'_> {
        let Self { user, warmup_runs, input, .. } = self;
        Conditions { user: user.as_deref(), input: input.as_deref(), output, warmup_runs: *warmup_runs, runs }
    }

    pub fn claim(&self, claims: &mut Claims) {
        claims.read("input", &self.input);
    }

    pub fn warn_of_root(&self) {
        if let (None, true, Ok(name)) = (&self.user, rustix::process::geteuid().is_root(), std::env::var("SUDO_USER")) {
            say(&format!("the command runs as root; --user {name} would run it as you"));
        }
    }
}
