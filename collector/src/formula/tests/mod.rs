//! Tests of the formula language and the catalogue, through the API that the rest of the crate uses.

mod cpus;
mod definitions;
mod files;
mod properties;
mod reference;
mod vendors;

use crate::formula::{Catalogue, Measurements, Metric};
use crate::host::Cpu;
use crate::model::{EventCode, Input, Unit, Value};

/// A model's catalogue, with the inputs that the built-in formulas use.
fn catalogue(model: &str) -> Catalogue {
    let mut catalogue = Catalogue::new(&Cpu::named(model).unwrap());
    for name in ["cpu_ns", "duration_ns", "wait_ns.p99"] {
        catalogue.declare(name, Unit::Nanoseconds, "").unwrap();
    }
    for name in ["switches", "voluntary_switches"] {
        catalogue.declare(name, Unit::Count, "").unwrap();
    }
    catalogue
}

fn one(catalogue: &Catalogue, name: &str) -> Metric {
    let [metric] = catalogue.select(&[name]).unwrap().try_into().unwrap();
    metric
}

fn names(metrics: &[Metric]) -> Vec<&str> {
    metrics.iter().map(|metric| metric.name.as_str()).collect()
}

/// A row that has some inputs by name, and some events by raw code.
#[derive(Default)]
struct Row<'a> {
    inputs: &'a [(&'a str, u64)],
    events: &'a [(u64, u64)],
}

impl Measurements for Row<'_> {
    fn input(&self, Input { name, .. }: &Input) -> Option<Value> {
        self.inputs.iter().find(|(input, _)| *input == name).map(|&(_, count)| Value::Count(count))
    }

    fn event(&self, code: EventCode) -> Option<Value> {
        self.events.iter().find(|&&(config, _)| EventCode::raw(config) == code).map(|&(_, count)| Value::Count(count))
    }
}

#[track_caller]
fn assert_says(error: impl ToString, parts: &[&str]) {
    let message = error.to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "expected {parts:?} in:\n{message}");
}
