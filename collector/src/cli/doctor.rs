//! `slicestat doctor`: tries each thing that collection needs, and names what is in the way.

use anyhow::Result;

use super::args::TextFormat;
use super::status;
use crate::doctor::{self, Check, Status};
use crate::output::Destination;
use crate::output::grid::{BOLD, WARNING, paragraph};

#[derive(clap::Args)]
pub struct Args {
    /// How to write the findings
    #[arg(long, default_value = "table")]
    format: TextFormat,
}

pub fn run(args: Args) -> Result<u8> {
    let checks = doctor::examine()?;
    let ok = checks.iter().all(|check| check.status != Status::Failed);
    let line = |check: &Check| {
        let style = [anstyle::Style::new(), WARNING, BOLD][check.status as usize];
        paragraph(style, &format!("{:<8}{:<14}{}", crate::text::word(&check.status), check.name, check.detail))
    };
    let text = match args.format {
        TextFormat::Json => crate::output::json(&serde_json::json!({ "ok": ok, "checks": checks }))?,
        TextFormat::Table => checks.iter().map(line).collect(),
    };
    Destination::stdout()?.write(&text)?;
    Ok(if ok { status::DONE } else { status::NOT_MEASURED })
}
