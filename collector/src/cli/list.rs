//! `slicestat list`: the metrics of a CPU, with their events and formulas.

use std::path::Path;

use anyhow::Result;

use super::args::{MetricArgs, TextFormat};
use super::status;
use crate::host::Cpu;
use crate::output::{Destination, list};

#[derive(clap::Args)]
pub struct Args {
    /// A CPU other than this machine's, as in neoverse-v2, zen4 or sapphire-rapids
    #[arg(long, value_name = "MODEL")]
    cpu_model: Option<String>,
    /// How to write the list
    #[arg(long, default_value = "table")]
    format: TextFormat,
    #[command(flatten)]
    metrics: MetricArgs,
}

pub fn run(args: Args) -> Result<u8> {
    let cpu = args.cpu_model.as_deref().map_or_else(|| Ok(Cpu::detect(Path::new("/"))), Cpu::named)?;
    let (catalogue, asked) = args.metrics.catalogue(&cpu, &[])?;
    let asked = catalogue.select(&asked.iter().map(String::as_str).collect::<Vec<_>>())?;
    let metrics = if args.metrics.metrics.is_empty() { catalogue.all() } else { asked };
    let text = match args.format {
        TextFormat::Json => list::json(cpu.model(), &metrics)?,
        TextFormat::Table => list::table(cpu.model(), &metrics),
    };
    Destination::stdout()?.write(&text)?;
    Ok(status::DONE)
}
