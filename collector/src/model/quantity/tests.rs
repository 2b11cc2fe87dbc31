//! Checks the table against the stats, and writes its part of the manual.

use std::collections::HashSet;
use std::{env, fs};

use super::*;
use crate::model::{DEFAULT_METRICS, RUN_METRICS};

#[test]
fn stats_add_up_as_the_table_says() {
    for quantity in QUANTITIES {
        let Origin::Stored(field) = quantity.origin else { continue };
        let [mut first, second] = [5, 3].map(|value| {
            let mut stats = Stats::default();
            stats.set(field, value);
            stats
        });
        first.add(&second);
        let (expected, is_idle) = if quantity.aggregation == Aggregation::Sum { (8, false) } else { (5, true) };
        assert_eq!((first.get(field), first.is_idle()), (expected, is_idle), "{}", quantity.name);
    }
}

#[test]
fn no_two_quantities_share_a_name() {
    let are_distinct = |names: Vec<&str>| HashSet::<_>::from_iter(&names).len() == names.len();
    // The reasons share the name of their sum, and are told apart by a label.
    assert!(are_distinct(
        Quantity::all().filter(|quantity| quantity.sleep_reason().is_none()).map(|quantity| quantity.export).collect()
    ));
    let unlisted = table::UNLISTED.iter().map(|(name, _)| *name);
    assert!(are_distinct(QUANTITIES.iter().map(|quantity| quantity.name).chain(unlisted).collect()));
}

fn markdown(quantities: impl Iterator<Item = &'static Quantity>) -> String {
    let row = |quantity: &Quantity| {
        let rows = match quantity.rows {
            Rows::All => "all",
            Rows::Tasks => "not CPUs",
            Rows::Cgroups => "cgroups",
            Rows::Names => "names",
            Rows::Total => "total only",
        };
        let meaning = format!("{}. {}", quantity.help, quantity.details);
        format!("| `{}` | {} | {rows} |\n", quantity.name, meaning.trim_end())
    };
    format!("| Name | Meaning | Rows |\n|---|---|---|\n{}", quantities.map(row).collect::<String>())
}

#[test]
fn the_manual_has_the_table() {
    const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/metrics.md");
    const MARK: &str = "<!-- Generated from collector/src/model/quantity/table.rs -->\n";
    let among = |names: &[&str], quantity: &Quantity| names.contains(&quantity.name);
    let mut tables = [
        markdown(QUANTITIES.iter().filter(|it| among(&DEFAULT_METRICS, it))),
        markdown(QUANTITIES.iter().filter(|it| among(&RUN_METRICS, it))),
        markdown(QUANTITIES.iter().filter(|it| it.is_of_sleep_set())),
        markdown(
            QUANTITIES
                .iter()
                .filter(|it| !among(&DEFAULT_METRICS, it) && !among(&RUN_METRICS, it) && !it.is_of_sleep_set()),
        ),
        markdown(HistogramKind::ALL.into_iter().map(HistogramKind::quantity)),
    ]
    .into_iter();
    let page = fs::read_to_string(PATH).unwrap();
    let mut parts = page.split(MARK);
    let mut expected = parts.next().unwrap().to_owned();
    for part in parts {
        let (_old_table, rest) = part.split_once("\n\n").unwrap();
        expected += &format!("{MARK}{}\n{rest}", tables.next().unwrap());
    }
    assert_eq!(tables.len(), 0, "docs/metrics.md has lost a generated table");
    if env::var_os("UPDATE_DOCS").is_some() {
        return fs::write(PATH, expected).unwrap();
    }
    assert!(page == expected, "docs/metrics.md is stale; run this test with UPDATE_DOCS=1");
}
