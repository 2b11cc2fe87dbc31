//! Entry points for the targets in `fuzz/`. They take arbitrary input, and any panic is a bug.

use std::sync::LazyLock;

use crate::formula::{Catalogue, Measurements};
use crate::host::Cpu;
use crate::model::{EventCode, Value};

/// A row in which each event's count is its code, so that the input chooses the counts too.
struct Echo;

impl Measurements for Echo {
    fn input(&self, _: &crate::model::Input) -> Option<Value> {
        None
    }

    fn event(&self, code: EventCode) -> Option<Value> {
        Some(Value::Count(code.config))
    }
}

/// Defines, links and evaluates the formulas in `text`. They are separated by `;`, and named `a`, `b` and so on.
pub fn formula(text: &str) {
    static BUILT_IN: LazyLock<Catalogue> =
        LazyLock::new(|| Catalogue::new(&Cpu::named("neoverse-v2").expect("a known model")));
    let mut catalogue = BUILT_IN.clone();
    let defined: Result<Vec<_>, _> = ('a'..='z')
        .zip(text.split(';'))
        .map(|(name, formula)| catalogue.define(&format!("{name}={formula}")))
        .collect();
    match defined.and_then(|names| catalogue.select(&names.iter().map(String::as_str).collect::<Vec<_>>())) {
        Ok(metrics) => {
            assert!(metrics.iter().filter_map(|metric| metric.evaluate(&Echo)).all(|value| value.as_f64().is_finite()));
        }
        Err(error) => assert!(!error.to_string().replace('\n', "").contains(char::is_control)),
    }
}

/// Looks for USDT probes, functions and a runtime in `bytes` as an ELF file.
pub fn usdt(bytes: &[u8]) {
    crate::collect::exercise_elf(bytes);
}

/// Looks for a field and a tracepoint in `bytes` as BTF.
pub fn btf(bytes: &[u8]) {
    if let Some(btf) = crate::bpf::btf::Btf::parse(bytes) {
        std::hint::black_box((
            btf.member("a.b.c"),
            btf.member("a.a"),
            btf.tracepoint_arguments("a"),
            btf.per_cpu_offset("a"),
            btf.attach_points(),
        ));
    }
}

/// Reads `bytes` as a recording, and reports from it in every way.
#[cfg(feature = "cli")]
pub fn recording(bytes: &[u8]) {
    crate::recording::exercise::exercise(bytes);
}
