//! Tests more task exits than the ring buffer holds. Before Linux 6.1 the switch hook cannot fill the backlog itself.

use slicestat_tests::{Watch, Workload, is_in_state, signal, wait_until};

#[test]
fn nothing_is_lost_of_processes_that_end_unread_whether_or_not_they_are_reaped() {
    let mut parent = Workload::start(
        "say hear repeat 1000 [ fork [ name reaped ] wait ] repeat 50 [ fork [ name zombie say ] ] hear",
    );
    let watch = Watch::start(&format!("-p {}", parent.pid()));
    signal(watch.pid(), libc::SIGSTOP);
    parent.tell();
    (0..50).for_each(|_| drop(parent.listen()));
    let children = parent.children();
    assert_eq!(children.len(), 50);
    let read = |pid, file| std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
    let is_dead = |pid| is_in_state(pid, 'Z') && !read(pid, "syscall").starts_with("running");
    wait_until("the last have ended", || children.iter().copied().all(is_dead));
    signal(watch.pid(), libc::SIGCONT);
    let report = watch.stop();
    assert_eq!(report["lost"]["accounts"], 0);
    assert_eq!(["reaped", "zombie"].map(|name| report.rows().filter(|row| row["name"] == name).count()), [1000, 50]);
    for pid in children {
        let runtime_ns: f64 = read(pid, "schedstat").split(' ').next().unwrap().parse().unwrap();
        assert_eq!(report.row("pid", pid).get("cpu_ns"), runtime_ns);
    }
    report.rows().filter(|row| row["pid"] != parent.pid()).for_each(|row| row.assert_histograms_agree());
}
