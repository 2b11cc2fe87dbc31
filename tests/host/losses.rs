//! Tests how reports show the work that the kernel had no room for.

use slicestat_tests::{Report, Scratch, outcome, run, slicestat};

use crate::table::is_marked;

#[test]
fn a_loss_is_marked_in_every_view_and_in_a_recording() {
    let scratch = Scratch::default();
    let (file, steps) = (scratch.path("recording"), "workload repeat 3 [ thread [ spin 5 ] ]");
    for by in ["thread", "cgroup", "cpu"] {
        let (report, _) = run(&format!("--max-threads 1 --by {by} --record {file} --force"), steps);
        let recorded = Report::parse(&outcome(&mut slicestat(&format!("report {file} --format json"))).stdout);
        for report in [&report, &recorded] {
            let named = || report.rows().filter(|row| row["name"] != "(other)");
            assert!(named().count() > 0 && named().all(is_marked), "{}", report.0);
            assert!(report.total().get("cpu_ns") >= 15e6 || is_marked(report.total()), "{}", report.0);
        }
    }
    assert!(is_marked(run("--max-threads 1 -C 0", &format!("workload pin 0 exec {steps}")).0.total()));
}
