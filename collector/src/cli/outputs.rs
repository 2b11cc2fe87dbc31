//! Opens the outputs that a command line names, once it is known what the command reads.

use std::path::Path;

use anyhow::Result;

use super::args::{CollectArgs, MetricArgs};
use crate::output::Destination;
use crate::output::file::{Claims, Role};
use crate::recording::Recording;

/// Where reports go without `-o`.
#[derive(Clone, Copy)]
pub enum Standard {
    Output = 1,
    Error = 2,
}

/// The inputs of a command that collects.
pub fn of_collection(metrics: &MetricArgs, collect: &CollectArgs) -> Claims {
    let mut claims = Claims::default();
    claims.read("metrics file", &metrics.metrics_file);
    claims.read("probed file", collect.probes.iter().filter_map(|probe| probe.file()));
    claims
}

/// The inputs of a command that reads recordings.
pub fn of_recordings(metrics: &MetricArgs, recordings: &[&Recording]) -> Claims {
    let mut claims = Claims::default();
    claims.read("metrics file", &metrics.metrics_file);
    claims.read("recording", recordings.iter().flat_map(|recording| &recording.files));
    claims
}

/// Opens the file of `-o`, or else `default`.
pub fn reports(mut claims: Claims, path: Option<&Path>, default: Standard) -> Result<Destination> {
    let file = match path {
        Some(path) => claims.open(path, Role::Reports),
        None => claims.inherit(default as i32, Role::Reports),
    };
    file.map(Destination::new)
}
