//! Keeps the docs true: the catalogue's page is generated, and the formulas page states the limits of the code.

use std::path::{Path, PathBuf};
use std::{env, fs};

use super::super::catalogue::{MAX_NAME_BYTES, MAX_NAMES};
use super::super::file::MAX_FILE_BYTES;
use super::super::link::{MAX_CHAIN, MAX_TERMS};
use super::super::parser::{MAX_FORMULA_BYTES, MAX_NESTING};
use super::catalogue;
use crate::formula::Metric;
use crate::host::cpu::MODELS;
use crate::model::EventKind;

const INTRODUCTION: &str = "\
# Metric catalogue

<!-- Generated from collector/catalogue. To rewrite: UPDATE_DOCS=1 cargo test -p slicestat --lib metrics -->

The built-in metrics, and their formulas on each CPU. Ask for one, or for a set, with `-m`. A metric that a CPU cannot
measure is reported as unavailable. `slicestat list` also shows the scheduler's metrics, which need no formula.

Every table follows its vendor's data, and none has been run on the CPU that it describes.
[Formulas](formulas.md#what-differs-between-cpus) gives the sources and what differs between CPUs.
";

fn page(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs").join(name)
}

fn reference() -> String {
    let built_in = |model| catalogue(model).all().into_iter().filter(|metric| !metric.help.is_empty()).collect();
    let mut files: Vec<_> =
        MODELS.chunk_by(|a, b| a.file == b.file).map(|models| (models, Vec::<Metric>::new())).collect();
    files.iter_mut().for_each(|(models, metrics)| *metrics = built_in(models[0].name));
    let across = |index: usize| files.iter().map(move |(_, metrics)| &metrics[index]);
    // The formula that all CPUs share, unless it names an event, whose code they do not.
    let shared = |index: usize| {
        let formula = files[0].1[index].formula.as_deref().filter(|formula| !formula.contains("event("))?;
        across(index).all(|metric| metric.formula.as_deref() == Some(formula)).then_some(formula)
    };

    let mut text =
        format!("{INTRODUCTION}\n## Metrics\n\n| Metric | Unit | Set | Meaning | Formula |\n|---|---|---|---|---|\n");
    for (index, Metric { name, unit, help, .. }) in files[0].1.iter().enumerate() {
        let set = match across(index).find_map(|metric| metric.sets.first()) {
            Some(set) if across(index).all(|metric| metric.sets.contains(set)) => {
                format!("`{set}`")
            }
            Some(set) => format!("`{set}`, on some CPUs"),
            None => String::new(),
        };
        let formula = shared(index).map_or("by CPU".to_owned(), |formula| format!("`{formula}`"));
        text += &format!("| `{name}` | {unit} | {set} | {help} | {formula} |\n");
    }
    for (models, metrics) in &files {
        let names: Vec<_> = models.iter().map(|model| model.name).collect();
        text += &format!("\n## {}\n\n| Metric | Formula | Raw events |\n|---|---|---|\n", names.join(", "));
        for (_, metric) in metrics.iter().enumerate().filter(|&(i, m)| shared(i).is_none() && m.unsupported().is_none())
        {
            let raw = metric.events().iter().filter(|event| event.code.kind == EventKind::Raw);
            let codes: Vec<_> = raw.map(|event| format!("{:#04x}", event.code.config)).collect();
            text += &format!("| `{}` | `{}` | {} |\n", metric.name, metric.formula.as_ref().unwrap(), codes.join(", "));
        }
        let missing = metrics.iter().filter(|metric| metric.unsupported().is_some());
        let missing: Vec<_> = missing.map(|metric| format!("`{}`", metric.name)).collect();
        text += &format!("\nUnavailable: {}.\n", missing.join(", "));
    }
    text
}

#[test]
fn the_catalogue_page_is_current() {
    let (path, text) = (page("catalogue.md"), reference());
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, &text).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == text, "docs/catalogue.md is stale; run this test with UPDATE_DOCS=1");
}

#[test]
fn the_formulas_page_states_the_limits() {
    let text = fs::read_to_string(page("formulas.md")).unwrap();
    for row in [
        format!("| A formula | {MAX_FORMULA_BYTES} bytes, nested {MAX_NESTING} deep |"),
        format!("| A metric with those it uses | {MAX_TERMS} terms, in chains of {MAX_CHAIN} metrics |"),
        format!("| A name | {MAX_NAME_BYTES} characters |"),
        format!("| Metrics in all, and sets | {MAX_NAMES} each |"),
        format!("| A file | {} MiB |", MAX_FILE_BYTES >> 20),
    ] {
        assert!(text.contains(&row), "docs/formulas.md lacks {row}");
    }
}
