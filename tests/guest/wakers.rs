//! Tests the trace on each way of finding the preemption count, the backlog of packets and a queue's throttling.

use anyhow::Result;
use slicestat_tests::scenes::Socket;
use slicestat_tests::{Explanation, Workload, run};

#[test]
fn a_wait_on_loopback_tcp_leads_to_the_quota_of_the_peer() -> Result<()> {
    Socket::Tcp.stage()
}

#[test]
fn a_hog_that_a_timer_lands_on_is_no_waker_and_a_child_is() {
    let _hog = Workload::start("name hog pin 0 say zeros");
    let (report, _) = run("--explain --counters off", "workload pin 0 fork [ name child repeat 20 [ doze futex 10 ] ]");
    let explanation = Explanation::of(&report);
    let timed_out_ns = explanation.time_ns(|chain| chain.victim.name == "child" && chain.waker.is_none());
    let behind_child_ns = explanation.time_ns(|chain| chain.is_woken_by("child") && chain.root.is("child", "futex"));
    assert!(timed_out_ns > 150e6 && behind_child_ns > 150e6, "{}", report["explanation"]);
    assert_eq!(explanation.time_ns(|chain| chain.is_woken_by("hog")), 0.0, "{}", report["explanation"]);
}
