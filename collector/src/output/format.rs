//! The formats that `--format` offers for reports, and the sink of each.

use std::time::Duration;

use super::csv::CsvSink;
use super::html::HtmlSink;
use super::json::JsonSink;
use super::messages::WithMessages;
use super::table::{Extras, TableSink};
use super::{Destination, Markup, Sink, columns};
use crate::report::Reporter;

#[derive(clap::ValueEnum, Clone, Copy, Debug, Default, PartialEq)]
pub enum Format {
    #[default]
    Table,
    Json,
    Csv,
    Html,
    Markdown,
}

impl Format {
    /// How many rows it shows without `--top`. None for all.
    pub fn default_rows(self) -> Option<usize> {
        match self {
            Self::Table | Self::Markdown => Some(20),
            Self::Html => Some(500),
            Self::Json | Self::Csv => None,
        }
    }

    /// The metrics that it shows beyond the defaults.
    pub fn metrics(self) -> &'static [&'static str] {
        match self {
            Self::Html => &columns::METRICS,
            Self::Table | Self::Markdown | Self::Json | Self::Csv => &[],
        }
    }

    /// `every` is the user's `-i`.
    pub fn sink(self, out: Destination, reporter: &Reporter, extras: Extras, every: Option<Duration>) -> Box<dyn Sink> {
        Box::new(WithMessages::new(self, out, extras, |out, extras| match self {
            Self::Table => Box::new(TableSink::new(out, extras, Markup::Terminal)),
            Self::Markdown => Box::new(TableSink::new(out, extras, Markup::Markdown)),
            Self::Json => Box::new(JsonSink(out)),
            Self::Csv => Box::new(CsvSink::new(out)),
            Self::Html => Box::new(HtmlSink::new(out, reporter, extras, every)),
        }))
    }
}
