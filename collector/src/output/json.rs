//! Writes JSON, one object to a line.

use std::io::{self, Write};

use super::findings::Summary;
use super::{Destination, LazyReport, Sink};
use crate::report::DelayRow;

pub struct JsonSink(pub Destination);

impl Sink for JsonSink {
    fn write_report(&mut self, report: &LazyReport) -> anyhow::Result<()> {
        let Summary { findings, culprits } = report.summary();
        let side =
            |row: DelayRow| Delay { outsider: culprits.as_ref().and_then(|it| it.is_outsider(&row.culprit)), row };
        self.0.stream(|out| {
            let delays = report.delays().map(|delays| delays.map(side));
            write_json(&report.outline.document(report.rows(), delays, Some(&findings)), out)
        })
    }
}

#[derive(serde::Serialize)]
struct Delay {
    #[serde(flatten)]
    row: DelayRow,
    /// Whether the culprit is no part of the measured command.
    #[serde(skip_serializing_if = "Option::is_none")]
    outsider: Option<bool>,
}

/// One object on one line.
pub fn json(value: &impl serde::Serialize) -> io::Result<String> {
    let mut bytes = Vec::new();
    write_json(value, &mut bytes)?;
    String::from_utf8(bytes).map_err(io::Error::other)
}

/// Like [`json`], but streams to `out`.
fn write_json(value: &impl serde::Serialize, mut out: impl Write) -> io::Result<()> {
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut out, Inert))?;
    out.write_all(b"\n")
}

/// Uses JSON escapes for every character that a terminal would interpret.
struct Inert;

impl serde_json::ser::Formatter for Inert {
    fn write_string_fragment<W: Write + ?Sized>(&mut self, out: &mut W, mut text: &str) -> io::Result<()> {
        while let Some((at, control)) = text.char_indices().find(|(_, c)| c.is_control()) {
            write!(out, "{}\\u{:04x}", &text[..at], control as u32)?;
            text = &text[at + control.len_utf8()..];
        }
        out.write_all(text.as_bytes())
    }
}
