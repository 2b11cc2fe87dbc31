//! Tests the features that need a kernel later than Linux 5.10, on every guest that has one.

use slicestat_tests::{Sandbox, assert_diagnosed, assert_near, run, slicestat};

#[test]
fn doctor_misses_nothing() {
    assert_diagnosed(slicestat, "ok", &["has all that slicestat uses"]);
}

#[test]
fn final_memory_and_sampled_counters_are_measured() {
    let (report, _) = run("--counters sampled --define faults=event(page-faults)", "workload hold 20");
    assert_near("final_rss_bytes", report.total().get("final_rss_bytes"), 21e6, 0.1);
    assert!(report["counters"] == "sampled" && report.total().get("faults") > 0.0, "{}", report.0);
}

#[test]
fn probes_count_and_a_late_library_is_hooked_in_time() {
    let sandbox = Sandbox::prepare("cp $(which caller) .; echo '$1/caller 10; collects 7 $1/libpython3.so' > both");
    let (report, _) = sandbox.run(
        "-m gc --probe calls=uprobe:@/caller:caller::serve \
         --probe asked=tracepoint:syscalls:sys_enter_getpgid",
        "sh @/both @",
    );
    assert_eq!(["calls", "asked"].map(|name| report.row("name", "caller").get(name)), [100.0; 2]);
    assert_eq!(report.total().get("gc_count"), 14.0);
    assert!(report.total()["estimated"].get("gc_count").is_none(), "{}", report.0);
}
