//! Tests the kernel's per-task table: its map types, and what happens when it is full. Guests run these too.

use std::fs;

use serde_json::Value;
use slicestat_tests::{Report, Row, Watch, Workload, run};

/// On kernels that lack a fix, task storage lets a fork that fails corrupt the kernel.
#[test]
fn no_map_is_task_storage() {
    const TASK_STORAGE: &str = "29";
    let sleeper = Workload::start("say hear");
    let watch =
        Watch::start(&format!("--delays --by cpu -m gc --define faults=event(page-faults) -p {}", sleeper.pid()));
    let infos = fs::read_dir(format!("/proc/{}/fdinfo", watch.pid())).unwrap();
    let infos: String = infos.filter_map(|entry| fs::read_to_string(entry.ok()?.path()).ok()).collect();
    watch.stop();
    let types: Vec<_> = infos.lines().filter_map(|line| Some(line.strip_prefix("map_type:")?.trim())).collect();
    assert!(types.len() > 30 && !types.contains(&TASK_STORAGE), "{types:?}");
}

pub fn is_marked(row: Row) -> bool {
    row["estimated"]["cpu_ns"]["how"] == "partial"
}

/// Checks the rows of audited children against the kernel's figures, and gives how many are marked.
#[track_caller]
pub fn assert_exact_or_marked(report: &Report, children: &[Value]) -> usize {
    let row = |child: &Value| report.row("pid", child["pid"].clone());
    for child in children {
        let (ours_ns, kernels_ns) = (row(child).get("cpu_ns"), child["runtime_ns"].as_f64().unwrap());
        assert!(ours_ns == kernels_ns || ours_ns < kernels_ns && is_marked(row(child)), "{child} {:?}", row(child));
    }
    let ours = report.rows().filter(|row| row["name"] == "(other)").chain(children.iter().map(row));
    let kernels_ns: f64 = children.iter().map(|child| child["runtime_ns"].as_f64().unwrap()).sum();
    assert_eq!(ours.map(|row| row.get("cpu_ns")).sum::<f64>(), kernels_ns);
    children.iter().filter(|child| is_marked(row(child))).count()
}

#[test]
fn with_a_full_table_totals_hold_and_low_rows_are_marked() {
    let steps = "workload repeat 12 [ fork [ spin 2 sleep 5 ] ] audit";
    let (report, audits) = run("--max-threads 5", steps);
    let children: Vec<Value> = audits.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!((assert_exact_or_marked(&report, &children), &report["lost"]["tasks"]), (8, &8.into()));
    assert!(!is_marked(report.total()) && report["notes"][0].as_str().unwrap().contains("raise --max-threads"));
    assert!(report.total().statistic("slice_ns", "coverage") < 1.0);
}

#[test]
fn a_task_gets_its_account_once_there_is_room() {
    let mut parent = Workload::start("say hear fork [ hear ] fork [ name late say spin 60000 ]");
    let mut watch = Watch::start(&format!("--max-threads 2 -i 100ms -p {}", parent.pid()));
    parent.tell();
    parent.listen();
    let late =
        |report: Report| report.rows().find(|row| row["name"] == "late").map(|row| (is_marked(row), row.get("cpu_ns")));
    while late(watch.next_report()) != Some((true, 0.0)) {}
    parent.tell();
    let mut reports = std::iter::repeat_with(|| watch.next_report()).take(300);
    assert!(reports.any(|report| late(report).is_some_and(|(is_marked, cpu_ns)| !is_marked && cpu_ns > 0.0)));
}
