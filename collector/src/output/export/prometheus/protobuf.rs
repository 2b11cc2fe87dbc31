//! Encodes a family as a length-delimited `io.prometheus.client.MetricFamily`.

use std::io::{Result, Write};

use prost::Message;

use super::classic_buckets;
use crate::model::Unit;
use crate::output::export::estimate::BinCounts;
use crate::output::export::family::{Datum, Family, Kind, Point};

/// Four buckets to an octave, as our bins are.
const SCHEMA: i32 = 2;
/// A second is 2^(119.59/4) ns, so buckets in seconds do not line up with bins in nanoseconds. This shift maps each bin
/// to the bucket that covers most of it. The bucket's edges are 10^9 / 2^30 of the bin's, or 6.9% lower.
const SHIFT_TO_SECONDS: i32 = 120;
/// Below every non-zero sample. Without a threshold, an empty histogram would not be recognised as native.
const ZERO_THRESHOLD: f64 = 1.0 / (1u64 << 32) as f64;

pub fn write(name: String, family: &Family, out: &mut impl Write) -> Result<()> {
    let kind = match family.kind {
        Kind::Counter => 0,
        Kind::Gauge => 1,
        Kind::Histogram { .. } => 4,
    };
    let metrics = family.points.iter().map(|point| metric(point, family)).collect();
    let message = MetricFamily { name, help: family.help.clone(), kind, metrics };
    out.write_all(&message.encode_length_delimited_to_vec())
}

fn metric(point: &Point, family: &Family) -> Metric {
    let labels = point.labels.iter().map(|(name, value)| LabelPair { name: (*name).into(), value: value.clone() });
    let mut metric = Metric { labels: labels.collect(), ..Metric::default() };
    match (point.datum, &family.kind) {
        (Datum::Number(number), Kind::Counter) => metric.counter = Some(Number { value: family.exported(number) }),
        (Datum::Number(number), _) => metric.gauge = Some(Number { value: family.exported(number) }),
        (Datum::Histogram(samples), _) => metric.histogram = Some(histogram(samples, family)),
    }
    metric
}

fn histogram(samples: &BinCounts, family: &Family) -> Histogram {
    let mut histogram = Histogram {
        count: samples.count(),
        sum: family.exported(samples.sum),
        schema: SCHEMA,
        zero_threshold: ZERO_THRESHOLD,
        ..Histogram::default()
    };
    if let Kind::Histogram { classic_total: None } = family.kind {
        histogram.buckets = classic_buckets(samples, family).map(|(edge, below)| Bucket { below, edge }).into();
    }
    let shift = if family.unit == Unit::Nanoseconds { SHIFT_TO_SECONDS } else { 0 };
    let (mut next_index, mut previous) = (0, 0);
    for (bin, count) in samples.bins() {
        if bin == 0 {
            histogram.zero_count = count;
            continue;
        }
        let index = i32::from(bin) - 1 - shift;
        match histogram.spans.last_mut() {
            Some(span) if index == next_index => span.length += 1,
            _ => histogram.spans.push(Span { offset: index - next_index, length: 1 }),
        }
        histogram.deltas.push(count.wrapping_sub(previous) as i64);
        (next_index, previous) = (index + 1, count);
    }
    histogram
}

#[derive(Message)]
struct MetricFamily {
    #[prost(string, required, tag = "1")]
    name: String,
    #[prost(string, required, tag = "2")]
    help: String,
    #[prost(int32, required, tag = "3")]
    kind: i32,
    #[prost(message, repeated, tag = "4")]
    metrics: Vec<Metric>,
}

#[derive(Message)]
struct Metric {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<LabelPair>,
    #[prost(message, optional, tag = "2")]
    gauge: Option<Number>,
    #[prost(message, optional, tag = "3")]
    counter: Option<Number>,
    #[prost(message, optional, tag = "7")]
    histogram: Option<Histogram>,
}

#[derive(Message)]
struct LabelPair {
    #[prost(string, required, tag = "1")]
    name: String,
    #[prost(string, required, tag = "2")]
    value: String,
}

#[derive(Message)]
struct Number {
    #[prost(double, required, tag = "1")]
    value: f64,
}

#[derive(Message)]
struct Histogram {
    #[prost(uint64, required, tag = "1")]
    count: u64,
    #[prost(double, required, tag = "2")]
    sum: f64,
    #[prost(message, repeated, tag = "3")]
    buckets: Vec<Bucket>,
    #[prost(sint32, required, tag = "5")]
    schema: i32,
    #[prost(double, required, tag = "6")]
    zero_threshold: f64,
    #[prost(uint64, required, tag = "7")]
    zero_count: u64,
    #[prost(message, repeated, tag = "12")]
    spans: Vec<Span>,
    #[prost(sint64, repeated, tag = "13")]
    deltas: Vec<i64>,
}

#[derive(Message)]
struct Bucket {
    #[prost(uint64, required, tag = "1")]
    below: u64,
    #[prost(double, required, tag = "2")]
    edge: f64,
}

#[derive(Message)]
struct Span {
    #[prost(sint32, required, tag = "1")]
    offset: i32,
    #[prost(uint32, required, tag = "2")]
    length: u32,
}
