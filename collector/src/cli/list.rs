//! `slicestat list`: the metrics of a CPU, with their events and formulas.

use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::args::MetricArgs;
use super::output::Output;
use super::status;
use crate::formula::Metric;
use crate::host::Cpu;
use crate::output::grid::{BOLD, DIM, paragraph};

#[derive(clap::Args)]
pub struct Args {
    /// A CPU other than this machine's, as in neoverse-v2, zen4 or sapphire-rapids
    #[arg(long, value_name = "MODEL")]
    cpu_model: Option<String>,
    /// How to write the list
    #[arg(long, default_value = "table")]
    format: Format,
    #[command(flatten)]
    metrics: MetricArgs,
}

/// The formats of what is not a report.
#[derive(clap::ValueEnum, Clone, Copy, PartialEq)]
pub enum Format {
    Table,
    Json,
}

pub fn run(args: Args) -> Result<u8> {
    let cpu = args.cpu_model.as_deref().map_or_else(|| Ok(Cpu::detect(Path::new("/"))), Cpu::named)?;
    let (catalogue, asked) = args.metrics.catalogue(&cpu, &[])?;
    let asked = catalogue.select(&asked.iter().map(String::as_str).collect::<Vec<_>>())?;
    let metrics = if args.metrics.metrics.is_empty() { catalogue.all() } else { asked };
    let (offered, absent): (Vec<_>, Vec<_>) = metrics.iter().partition(|metric| metric.unsupported().is_none());
    let text = match args.format {
        Format::Json => {
            let unavailable: serde_json::Map<_, _> =
                absent.iter().map(|metric| (metric.name.clone(), metric.unsupported().into())).collect();
            let metrics: Vec<_> = offered.into_iter().map(to_json).collect();
            crate::output::json(&json!({ "cpu_model": cpu.model(), "metrics": metrics, "unavailable": unavailable }))?
        }
        Format::Table => {
            let absent: Vec<_> = absent.iter().map(|metric| metric.name.as_str()).collect();
            let absent = (!absent.is_empty())
                .then(|| format!("\n{}", paragraph(DIM, &format!("Not on this CPU: {}.", absent.join(", ")))));
            let title = paragraph(BOLD, &format!("Metrics of {}", cpu.model())) + "\n";
            std::iter::once(title).chain(offered.into_iter().map(describe)).chain(absent).collect()
        }
    };
    Output::stdout()?.write(&text)?;
    Ok(status::DONE)
}

fn to_json(metric: &Metric) -> serde_json::Value {
    let events: Vec<_> = metric
        .events()
        .iter()
        .map(|event| json!({ "name": event.name, "type": event.code.kind as u32, "config": event.code.config }))
        .collect();
    let mut object = json!({ "name": metric.name, "unit": metric.unit, "help": metric.help, "formula": metric.formula, "sets": metric.sets, "events": events });
    if let Some(quantity) = metric.quantity() {
        object["quantity"] = json!(quantity);
    }
    object
}

fn describe(metric: &Metric) -> String {
    let sets = metric.sets.iter().map(|set| format!(", set {set}")).collect::<String>();
    let events: Vec<_> =
        metric.events().iter().map(|event| format!("{} {:#x}", event.name, event.code.config)).collect();
    let details = [
        Some(metric.help.clone()).filter(|help| !help.is_empty()),
        metric.formula.as_ref().map(|formula| format!("= {formula}")),
        (!events.is_empty()).then(|| format!("events: {}", events.join(", "))),
    ];
    let styles = [anstyle::Style::new(), DIM, DIM];
    let details =
        details.into_iter().zip(styles).filter_map(|(text, style)| Some(crate::output::grid::indented(style, &text?)));
    std::iter::once(paragraph(BOLD, &format!("{} ({}{sets})", metric.name, metric.unit))).chain(details).collect()
}
