//! Encodes metric families as an OTLP `ExportMetricsServiceRequest`, and decodes the response.
//!
//! Everything is cumulative, so the next request makes up for any that was lost.

use std::collections::BTreeMap;
use std::time::SystemTime;

use prost::Message;

use super::estimate::BinCounts;
use super::family::{Datum, Family, Kind, Point};
use crate::model::Unit;

const CUMULATIVE: i32 = 2;
/// Four buckets to an octave, as our bins are.
const SCALE: i32 = 2;

/// `began` is the agent's start.
pub fn request<'a>(
    families: impl Iterator<Item = Family<'a>>,
    resource: &BTreeMap<String, String>,
    [began, now]: [SystemTime; 2],
) -> Vec<u8> {
    let scope = Scope { name: "slicestat".into(), version: env!("CARGO_PKG_VERSION").into() };
    let metrics = families.map(|family| metric(&family, began, unix_ns(now)).encode_to_vec()).collect();
    let attributes = resource.iter().map(|(key, value)| attribute(key, value)).collect();
    let scope_metrics = ScopeMetrics { scope, metrics };
    Request { resource_metrics: ResourceMetrics { resource: Resource { attributes }, scope_metrics } }.encode_to_vec()
}

/// The points that a receiver rejected although it took the request, and its message.
pub fn partial_success(response: &[u8]) -> Option<(u64, String)> {
    let PartialSuccess { rejected, message } = Response::decode(response).ok()?.partial_success?;
    (rejected > 0 || !message.is_empty()).then_some((rejected.max(0) as u64, message))
}

pub fn name(stem: &str) -> String {
    format!("slicestat.{stem}")
}

fn metric(family: &Family, began: SystemTime, time_ns: u64) -> Metric {
    let (mut numbers, mut histograms) = (Vec::new(), Vec::new());
    for Point { labels, start, datum } in &family.points {
        let attributes = labels.iter().map(|(key, value)| attribute(key, value)).collect();
        let start_ns = unix_ns(start.unwrap_or(began));
        match *datum {
            Datum::Number(number) => {
                numbers.push(NumberPoint { start_ns, time_ns, value: family.exported(number), attributes });
            }
            Datum::Histogram(samples) => {
                histograms.push(HistogramPoint { attributes, start_ns, time_ns, ..histogram(samples) });
            }
        }
    }
    let unit = match (&family.unit, &family.kind) {
        // OTLP's buckets line up with our bins only if the unit is nanoseconds.
        (Unit::Nanoseconds, Kind::Histogram { .. }) => "ns",
        (Unit::Nanoseconds, _) => "s",
        (Unit::Bytes, _) => "By",
        _ => "",
    };
    let mut metric =
        Metric { name: name(&family.stem), description: family.help.clone(), unit: unit.into(), ..Metric::default() };
    match family.kind {
        Kind::Gauge => metric.gauge = Some(Numbers { points: numbers, ..Numbers::default() }),
        Kind::Counter => metric.sum = Some(Numbers { points: numbers, temporality: CUMULATIVE, is_monotonic: true }),
        Kind::Histogram { .. } => metric.histogram = Some(Histograms { points: histograms, temporality: CUMULATIVE }),
    }
    metric
}

fn histogram(samples: &BinCounts) -> HistogramPoint {
    let mut point =
        HistogramPoint { count: samples.count(), sum: samples.sum.round(), scale: SCALE, ..HistogramPoint::default() };
    for (bin, count) in samples.bins() {
        if bin == 0 {
            point.zero_count = count;
            continue;
        }
        // Bucket i begins at 2^(i/4), as does bin i + 2.
        let (buckets, index) = (&mut point.positive, i32::from(bin) - 2);
        if buckets.counts.is_empty() {
            buckets.offset = index;
        }
        buckets.counts.resize((index - buckets.offset) as usize, 0);
        buckets.counts.push(count);
    }
    point
}

fn attribute(key: &str, value: &str) -> KeyValue {
    KeyValue { key: key.into(), value: AnyValue { text: value.into() } }
}

fn unix_ns(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64)
}

// The fields that we use from opentelemetry-proto's messages. A list that always has one item is declared
// as a required field.

#[derive(Message)]
struct Request {
    #[prost(message, required, tag = "1")]
    resource_metrics: ResourceMetrics,
}

#[derive(Message)]
struct ResourceMetrics {
    #[prost(message, required, tag = "1")]
    resource: Resource,
    #[prost(message, required, tag = "2")]
    scope_metrics: ScopeMetrics,
}

#[derive(Message)]
struct Resource {
    #[prost(message, repeated, tag = "1")]
    attributes: Vec<KeyValue>,
}

#[derive(Message)]
struct KeyValue {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(message, required, tag = "2")]
    value: AnyValue,
}

#[derive(Message)]
struct AnyValue {
    #[prost(string, required, tag = "1")]
    text: String,
}

#[derive(Message)]
struct ScopeMetrics {
    #[prost(message, required, tag = "1")]
    scope: Scope,
    /// Each is a [`Metric`], encoded already to save memory.
    #[prost(bytes = "vec", repeated, tag = "2")]
    metrics: Vec<Vec<u8>>,
}

#[derive(Message)]
struct Scope {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    version: String,
}

#[derive(Message)]
struct Metric {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    description: String,
    #[prost(string, tag = "3")]
    unit: String,
    #[prost(message, optional, tag = "5")]
    gauge: Option<Numbers>,
    #[prost(message, optional, tag = "7")]
    sum: Option<Numbers>,
    #[prost(message, optional, tag = "10")]
    histogram: Option<Histograms>,
}

/// A `Sum`, or with its first field alone a `Gauge`.
#[derive(Message)]
struct Numbers {
    #[prost(message, repeated, tag = "1")]
    points: Vec<NumberPoint>,
    #[prost(int32, tag = "2")]
    temporality: i32,
    #[prost(bool, tag = "3")]
    is_monotonic: bool,
}

#[derive(Message)]
struct NumberPoint {
    #[prost(fixed64, tag = "2")]
    start_ns: u64,
    #[prost(fixed64, tag = "3")]
    time_ns: u64,
    #[prost(double, required, tag = "4")]
    value: f64,
    #[prost(message, repeated, tag = "7")]
    attributes: Vec<KeyValue>,
}

#[derive(Message)]
struct Histograms {
    #[prost(message, repeated, tag = "1")]
    points: Vec<HistogramPoint>,
    #[prost(int32, tag = "2")]
    temporality: i32,
}

#[derive(Message)]
struct HistogramPoint {
    #[prost(message, repeated, tag = "1")]
    attributes: Vec<KeyValue>,
    #[prost(fixed64, tag = "2")]
    start_ns: u64,
    #[prost(fixed64, tag = "3")]
    time_ns: u64,
    #[prost(fixed64, tag = "4")]
    count: u64,
    #[prost(double, required, tag = "5")]
    sum: f64,
    #[prost(sint32, tag = "6")]
    scale: i32,
    #[prost(fixed64, tag = "7")]
    zero_count: u64,
    #[prost(message, required, tag = "8")]
    positive: Buckets,
}

#[derive(Message)]
struct Buckets {
    #[prost(sint32, tag = "1")]
    offset: i32,
    #[prost(uint64, repeated, tag = "2")]
    counts: Vec<u64>,
}

#[derive(Message)]
struct Response {
    #[prost(message, optional, tag = "1")]
    partial_success: Option<PartialSuccess>,
}

#[derive(Message)]
struct PartialSuccess {
    #[prost(int64, tag = "1")]
    rejected: i64,
    #[prost(string, tag = "2")]
    message: String,
}
