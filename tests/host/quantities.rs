//! Checks the table of quantities against the kernel programs.

use serde_json::Value;
use slicestat_tests::{Scratch, outcome, run, slicestat};

/// The compiler makes sure that a sum which is read from the task has its kernel code. This does the same for the sums
/// that hooks add up. A new one may need a step in the command that makes it grow.
#[test]
fn every_sum_that_a_hook_keeps_grows() {
    let list: Value = serde_json::from_str(&outcome(&mut slicestat("list --format json")).stdout).unwrap();
    let is_kept_by_a_hook = |metric: &&Value| {
        let quantity = &metric["quantity"];
        // The tests of the runtimes cover collections, and those of sleeps each reason.
        let has_own_tests = quantity["needs"] == "gc" || quantity["needs"] == "sleep_reasons";
        quantity["aggregation"] == "sum" && quantity["rows"] == "tasks" && !has_own_tests
    };
    let sums = list["metrics"].as_array().unwrap().iter().filter(is_kept_by_a_hook);
    let sums: Vec<_> = sums.map(|metric| metric["name"].as_str().unwrap()).collect();
    assert!(sums.contains(&"io_wait_ns"), "{sums:?}");

    let scratch = Scratch::default();
    let write = format!("dd if=/dev/zero of={} bs=64k count=20 oflag=dsync status=none", scratch.path("file"));
    let (report, _) =
        run(&format!("-m {}", sums.join(",")), &format!("workload spin 5 sleep 5 fork [ exec {write} ] wait"));
    for sum in sums {
        assert!(
            report.total().get(sum) > 0.0,
            "no kernel code added to {sum}, or the command does nothing that should"
        );
    }
}
