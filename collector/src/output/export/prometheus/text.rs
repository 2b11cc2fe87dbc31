//! Encodes a family in Prometheus's text format, which has classic histograms only.

use std::io::{Result, Write};

use super::classic_buckets;
use crate::output::export::estimate::BinCounts;
use crate::output::export::family::{Datum, Family, Kind, Pair};

pub fn write(name: &str, family: &Family, out: &mut impl Write) -> Result<()> {
    let kind = match family.kind {
        Kind::Counter => "counter",
        Kind::Gauge => "gauge",
        Kind::Histogram { .. } => "histogram",
    };
    let help = family.help.replace('\\', r"\\").replace('\n', r"\n");
    writeln!(out, "# HELP {name} {help}\n# TYPE {name} {kind}")?;
    if let Kind::Histogram { classic_total: Some(total) } = family.kind {
        return write_histogram(name, "", total, family, out);
    }
    family.points.iter().try_for_each(|point| {
        let labels = join(&point.labels);
        match point.datum {
            Datum::Number(number) => write_line([name, ""], &labels, family.exported(number), out),
            Datum::Histogram(samples) => write_histogram(name, &labels, samples, family, out),
        }
    })
}

fn write_histogram(name: &str, labels: &str, samples: &BinCounts, family: &Family, out: &mut impl Write) -> Result<()> {
    let comma = if labels.is_empty() { "" } else { "," };
    for (edge, below) in classic_buckets(samples, family) {
        writeln!(out, "{name}_bucket{{{labels}{comma}le=\"{edge}\"}} {below}")?;
    }
    writeln!(out, "{name}_bucket{{{labels}{comma}le=\"+Inf\"}} {}", samples.count())?;
    write_line([name, "_sum"], labels, family.exported(samples.sum), out)?;
    write_line([name, "_count"], labels, samples.count() as f64, out)
}

fn write_line([name, suffix]: [&str; 2], labels: &str, number: f64, out: &mut impl Write) -> Result<()> {
    if labels.is_empty() {
        writeln!(out, "{name}{suffix} {number}")
    } else {
        writeln!(out, "{name}{suffix}{{{labels}}} {number}")
    }
}

fn join(labels: &[Pair]) -> String {
    let mut joined = String::new();
    for (name, value) in labels {
        joined.extend([if joined.is_empty() { "" } else { "," }, name, "=\""]);
        for character in value.chars() {
            match character {
                '\\' | '"' => joined.extend(['\\', character]),
                '\n' => joined.push_str(r"\n"),
                _ => joined.push(character),
            }
        }
        joined.push('"');
    }
    joined
}
