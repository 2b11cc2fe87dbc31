//! Tests that on Linux 5.10 the features of later kernels are unavailable with a reason, and the rest works.

use std::process::Command;

use slicestat_tests::{
    Agent, CAP_BPF, CAP_PERFMON, Confine, assert_diagnosed, assert_near, assert_stopped, lift_locked_memory_limit, run,
    slicestat,
};

#[test]
fn what_the_kernel_lacks_is_named() {
    let options = "-m gc --probe calls=tracepoint:syscalls:sys_enter_getpid --define faults=event(page-faults)";
    let (report, _) = run(&format!("{options} --counters sampled"), "workload spin 5");
    for (metric, version) in [("gc_count", "5.15"), ("calls", "5.15"), ("faults", "5.15"), ("final_rss_bytes", "5.11")]
    {
        assert!(report.total().has_null(metric), "{metric}");
        assert!(report["unavailable"][metric].as_str().unwrap().contains(version), "{}", report["unavailable"]);
    }
    assert_diagnosed(slicestat, "limited", &["--probe, -m gc and sampled counters", "5.15", "final_rss_bytes"]);

    let (report, _) = run(&format!("{options} --counters auto"), "workload touch 5000");
    assert_eq!(report["counters"], "exact");
    assert_near("faults", report.total().get("faults"), report.total().get("page_faults"), 0.02);

    let agent = Agent::start(&format!("{options} --counters sampled"));
    let scrape = agent.scrape();
    agent.stop();
    for metric in ["calls", "faults"] {
        assert_eq!(scrape.get("agent_unavailable_info", &format!("metric=\"{metric}\"")), 1.0);
    }
}

#[test]
fn a_limit_on_locked_memory_that_cannot_be_lifted_is_named() {
    lift_locked_memory_limit();
    for kilobytes in [0, 8192] {
        let limited = |arguments: &str| {
            let mut command = Command::new("sh");
            command.arg("-c").arg(format!("ulimit -l {kilobytes}; exec slicestat {arguments}"));
            command.as_nobody(&[CAP_BPF, CAP_PERFMON]);
            command
        };
        assert_stopped(limited, &["locked memory", &format!("{kilobytes} KiB"), "ulimit -l unlimited"]);
    }
}
