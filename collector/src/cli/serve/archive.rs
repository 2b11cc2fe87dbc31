//! The options of `--record-dir`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use crate::cli::args::{parse_duration, parse_size};
use crate::output::{Archive, Sinks};
use crate::recording::{Header, Store};

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Recording")]
pub struct ArchiveArgs {
    /// Also keep recordings in this directory, for `slicestat report DIR`
    #[arg(long, value_name = "DIR")]
    pub record_dir: Option<PathBuf>,
    /// The longest time between two recorded snapshots, up to 31s
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = parse_duration)]
    record_interval: Duration,
    /// Delete recordings that are older than this
    #[arg(long, value_name = "TIME", default_value = "24h", value_parser = parse_duration)]
    retain: Duration,
    /// Delete the oldest recordings to stay within this size
    #[arg(long, value_name = "SIZE", default_value = "1GB", value_parser = parse_size)]
    retain_size: u64,
}

impl ArchiveArgs {
    pub fn open(&self, header: impl FnOnce() -> Result<Header>) -> Result<Sinks> {
        let Some(directory) = &self.record_dir else { return Ok(Vec::new()) };
        let store = Store::open(directory, header()?, self.retain, self.retain_size)?;
        Ok(vec![Box::new(Archive::new(store, self.record_interval))])
    }
}
