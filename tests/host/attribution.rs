//! Tests that work is credited to the right row across execs, reused pids, and moves between cgroups and CPUs.

use std::process::Command;

use slicestat_tests::{
    Agent, Cgroup, CpuLimit, Report, Row, Scratch, Terminal, Watch, Workload, assert_near, name_step, outcome, run,
    signal, slicestat, stolen_ns,
};

/// Checks that a row has this much spinning, and at most a little of anything else.
#[track_caller]
fn assert_spun(row: Row, ms: f64) {
    let cpu_ms = row.get("cpu_ns") / 1e6;
    assert!(cpu_ms > ms - 5.0 && cpu_ms < ms + 25.0, "{} has {cpu_ms} ms, not {ms}", row["name"]);
}

fn sum(reports: &[Report], metric: &str) -> f64 {
    reports.iter().map(|report| report.total().get(metric)).sum()
}

#[test]
fn processes_that_reuse_a_pid_are_not_merged() {
    // A pid namespace has a `pid_max` of its own since Linux 6.14, but its next pid can be set on any.
    let script = "for i in $(seq 300); do echo 99 > /proc/sys/kernel/ns_last_pid; workload spin 1; done";
    let mut command = Command::new("unshare");
    let ended =
        outcome(command.args("--pid --fork --mount-proc slicestat run --format json -- sh -c".split(' ')).arg(script));
    let report = Report::parse(&ended.stderr);
    let rows: Vec<_> = report.rows().filter(|row| row["name"] == "workload").collect();
    assert_eq!((rows.len(), rows.iter().all(|row| row["pid"] == 100)), (300, true));
    for row in rows {
        row.assert_histograms_agree();
        assert!(row.statistic("slice_ns", "max") <= row.get("cpu_ns") && row.get("cpu_ns") >= 1e6, "{row:?}");
    }
}

#[test]
fn a_task_that_never_yields_shows_in_every_interval() {
    let spinner = Workload::start("say spin 60000");
    let mut watch = Watch::start(&format!("-p {} -i 100ms", spinner.pid()));
    let before_ns = stolen_ns();
    let reports: Vec<_> = (0..10).map(|_| watch.next_report()).collect();
    let stolen_ns = stolen_ns() - before_ns;
    // On a busy machine it may have to wait, but it never sleeps.
    let error_ns =
        |report: &Report| report.total().get("cpu_ns") + report.total().get("wait_ns") - report.duration_ns();
    let mut excess_ns: Vec<_> = reports.iter().map(|report| (error_ns(report).abs() - 10e6).max(0.0)).collect();
    excess_ns.sort_by(f64::total_cmp);
    // The worst two are spared. A theft during a snapshot upsets the intervals on both sides of it.
    assert!(excess_ns[..8].iter().sum::<f64>() <= 2.0 * stolen_ns, "{excess_ns:?} with {stolen_ns} ns stolen");
    // The interval after a late snapshot may be too short to hold a tick.
    let long_enough = reports.iter().filter(|report| report.duration_ns() > 90e6);
    let empty = long_enough.filter(|report| report.total().get("cpu_ns") == 0.0).count();
    assert!(empty as f64 * 80e6 <= stolen_ns, "{empty} intervals have no CPU time, with {stolen_ns} ns stolen");
}

#[test]
fn a_starving_task_shows_its_wait_as_it_happens() {
    let _hog = Workload::start("pin 0 nice -20 say spin 60000");
    let starved = Workload::start("nice 19 say pin 0 spin 60000");
    let watch = Watch::start(&format!("-p {} -i 200ms -d 2s", starved.pid()));
    let before_ns = stolen_ns();
    let reports = watch.finish();
    let stolen_ns = stolen_ns() - before_ns;
    let mut unbroken = reports.iter().skip(1).filter(|report| report.total().get("cpu_ns") == 0.0).peekable();
    assert!(unbroken.peek().is_some(), "it never starved for a whole interval");
    for report in unbroken {
        let duration_ns = report.duration_ns();
        assert_near("wait_ns", report.total().get("wait_ns"), duration_ns, 0.25 + stolen_ns / duration_ns);
    }
    let duration_ns: f64 = reports.iter().map(Report::duration_ns).sum();
    let runnable_ns = sum(&reports, "wait_ns") + sum(&reports, "cpu_ns");
    assert_near("all of the wait", runnable_ns, duration_ns, 0.05 + stolen_ns / duration_ns);
}

#[test]
fn idle_tasks_add_nothing() {
    // Each of these sleeps is a switch to the idle task and one back, on a CPU that is otherwise free.
    let watch = Watch::start("--by thread");
    Workload::start("say repeat 200 [ sleep 1 ]").finish();
    let report = watch.stop();
    assert!(report.total().get("switches") > 100.0);
    assert!(report.rows().all(|row| row["tid"] != 0 && !row["name"].as_str().unwrap().starts_with("swapper")));

    let empty = Cgroup::create();
    let report = Watch::start(&format!("--by cpu -d 300ms --cgroup {}", empty.path)).finish().remove(0);
    assert_eq!(["cpu_ns", "wait_ns", "switches"].map(|metric| report.total().get(metric)), [0.0; 3]);
}

#[test]
fn work_before_and_after_an_exec_goes_to_its_own_program() {
    let (report, _) = run("", "workload name before spin 100 exec workload name after spin 200");
    assert_spun(report.row("name", "before"), 100.0);
    assert_spun(report.row("name", "after"), 200.0);
    report.rows().for_each(Row::assert_histograms_agree);
}

#[test]
fn an_option_that_adds_a_view_leaves_the_slice_before_an_exec_where_it_is() {
    let scratch = Scratch::default();
    let steps = "workload pin 0 realtime name before spin 100 exec true";
    for options in ["", "-C 0,1", &format!("--record {}", scratch.path("recording"))] {
        let (report, _) = run(options, steps);
        report.rows().for_each(Row::assert_histograms_agree);
        assert!(report.row("name", "true").statistic("slice_ns", "sum") < 25e6, "{options}: {}", report.0);
    }
    let (by_cpu, _) = run("--by cpu", steps);
    by_cpu.rows().for_each(Row::assert_histograms_agree);
    assert!(by_cpu.total().statistic("slice_ns", "max") < 90e6, "{}", by_cpu.0);
    // Nothing of the slice counts if its CPU does not.
    let (elsewhere, _) = run("-C 1", steps);
    assert!(elsewhere.total().statistic("slice_ns", "sum") < 25e6, "{}", elsewhere.0);
    elsewhere.rows().for_each(Row::assert_histograms_agree);
}

#[test]
fn an_interrupt_during_an_exec_leaves_histograms_and_sums_agreeing() {
    // Each wake-up brings the running task's time up to date, from an interrupt.
    let _wakers = Workload::start("pin 0 repeat 20 [ thread [ repeat 200000 [ sleep 1 ] ] ] say");
    let (report, _) = run("", "workload pin 0 repeat 1500 [ fork [ exec true ] wait ]");
    assert_eq!(report.rows().filter(|row| row["name"] == "true").count(), 1500);
    report.rows().for_each(Row::assert_histograms_agree);
}

#[test]
fn a_snapshot_before_an_exec_leaves_histograms_and_sums_agreeing() {
    let mut parent = Workload::start("say hear repeat 2000 [ fork [ spin 0.3 exec true ] wait ]");
    let watch = Watch::start(&format!("-i 1ms -p {}", parent.pid()));
    let reports = std::thread::spawn(|| watch.finish());
    parent.tell();
    parent.finish();
    let reports = reports.join().unwrap();
    let rows = || reports.iter().flat_map(Report::rows).filter(|row| row["name"] == "true");
    let [waits_ns, samples_ns] =
        [rows().map(|row| row.get("wait_ns")).sum::<f64>(), rows().map(|row| row.statistic("wait_ns", "sum")).sum()];
    assert!(waits_ns == samples_ns && rows().count() >= 2000, "{waits_ns} and {samples_ns}");
}

#[test]
fn an_exec_from_a_thread_other_than_the_main_one() {
    let (report, _) =
        run("--by thread", "workload name main thread [ name side spin 50 exec workload name after spin 100 ]");
    assert_spun(report.row("name", "side"), 50.0);
    assert_spun(report.row("name", "after"), 100.0);
    assert_eq!(report.row("name", "after")["tid"], report.row("name", "main")["pid"].as_u64().unwrap());
}

#[test]
fn a_process_is_not_named_after_one_of_its_threads() {
    let steps = "workload spin 20 name boss thread [ spin 50 name worker spin 50 ]";
    assert_spun(run("", steps).0.row("name", "boss"), 120.0);
    let (by_thread, _) = run("--by thread", steps);
    assert_spun(by_thread.row("name", "worker"), 100.0);
    assert_eq!((by_thread.rows().count(), &by_thread.row("name", "worker")["process"]), (2, &"boss".into()));
}

#[test]
fn work_before_and_after_a_move_goes_to_its_own_cgroup() {
    let [first, second] = [Cgroup::create(), Cgroup::create()];
    let steps = format!("workload {} spin 100 {} spin 200", first.join(), second.join());
    let (report, _) = run("--by cgroup", &steps);
    assert_spun(report.row("cgroup", &*first.path), 100.0);
    assert_spun(report.row("cgroup", &*second.path), 200.0);
    report.rows().for_each(Row::assert_histograms_agree);
    assert_eq!(run("", &steps).0.rows().map(|row| row["cgroup"].clone()).collect::<Vec<_>>(), [second.path.as_str()]);
}

#[test]
fn running_and_sleeping_threads_that_are_moved_agree_with_cpu_stat() {
    let [first, second] = [Cgroup::create(), Cgroup::create()];
    let mut workload = Workload::start("say hear thread [ spin 300 say spin 500 ] thread [ hear spin 200 ]");
    first.admit(workload.pid());
    let watch = Watch::start(&format!("--by cgroup -p {}", workload.pid()));
    let before_us = first.cpu_stat("usage_usec").unwrap();
    workload.tell();
    workload.listen();
    let before_ns = stolen_ns();
    second.admit(workload.pid());
    workload.finish();
    // The running thread counts for its old cgroup for as long as slicestat is kept from looking.
    let stolen_ns = stolen_ns() - before_ns;
    let report = watch.finish().remove(0);
    for (cgroup, before_us) in [(&first, before_us), (&second, 0.0)] {
        let used_ns = 1e3 * (cgroup.cpu_stat("usage_usec").unwrap() - before_us);
        assert_near("cpu_ns", report.row("cgroup", &*cgroup.path).get("cpu_ns"), used_ns, 0.1 + stolen_ns / used_ns);
    }
}

#[test]
fn a_cgroup_scope_has_the_subtree_and_only_while_a_task_is_in_it() {
    let [top, outside] = [Cgroup::create(), Cgroup::create()];
    let inner = top.child("inner");
    for (scope, by) in [(top.path.clone(), "cgroup"), (top.folder.display().to_string(), "cpu")] {
        let watch = Watch::start(&format!("--by {by} --cgroup {scope}"));
        Workload::start(&format!(
            "say spin 50 {} spin 100 {} spin 200 {} spin 50",
            top.join(),
            inner.join(),
            outside.join()
        ))
        .finish();
        let report = watch.stop();
        assert_spun(report.total(), 300.0);
        if by == "cgroup" {
            assert_spun(report.row("cgroup", &*top.path), 100.0);
            assert_spun(report.row("cgroup", &*inner.path), 200.0);
        }
    }
}

#[test]
fn threads_that_come_into_a_cgroup_scope_and_leave_it_agree_with_cpu_stat() {
    let [inside, outside] = [Cgroup::create(), Cgroup::create()];
    let steps = "repeat 2 [ thread [ repeat 1e9 [ spin 0.5 sleep 0.5 ] ] ] say repeat 1e9 [ hear spin 100 say ]";
    let mut workload = Workload::start(steps);
    let watch = Watch::start(&format!("--cgroup {}", inside.path));
    let work = |workload: &mut Workload| drop((workload.tell(), workload.listen()));
    for cgroup in [&outside, &inside, &outside] {
        cgroup.admit(workload.pid());
        if cgroup.path == inside.path {
            // From here on, the switch hook alone must notice the next move.
            work(&mut workload);
            signal(watch.pid(), libc::SIGSTOP);
        }
        work(&mut workload);
    }
    signal(watch.pid(), libc::SIGCONT);
    assert_near("cpu_ns", watch.stop().total().get("cpu_ns"), 1e3 * inside.cpu_stat("usage_usec").unwrap(), 0.03);
}

#[test]
fn cgroups_are_named_even_when_they_are_gone() {
    let top = Cgroup::create();
    let watch = Watch::start(&format!("--by cgroup --cgroup {}", top.path));
    signal(watch.pid(), libc::SIGSTOP);
    for index in 0..50 {
        let cgroup = top.child(&format!("gone-{index}"));
        Workload::start(&format!("{} say spin 1", cgroup.join())).finish();
    }
    signal(watch.pid(), libc::SIGCONT);
    let report = watch.stop();
    assert!((0..50).all(|index| report.row("cgroup", format!("{}/gone-{index}", top.path)).get("cpu_ns") >= 1e6));
}

#[test]
fn chosen_processes_come_with_their_later_children_only() {
    let mut parent = Workload::start("fork [ name earlier hear spin 30 ] say hear fork [ name later spin 50 ] spin 20");
    parent.wait_until_still();
    let watch = Watch::start(&format!("-p {}", parent.pid()));
    let [cpu_before_ns, _] = parent.schedstat_ns();
    parent.tell();
    parent.tell();
    let report = watch.finish().remove(0);
    assert_eq!(report.rows().count(), 2);
    assert_spun(report.row("name", "later"), 50.0);
    assert_near(
        "cpu_ns",
        report.row("pid", parent.pid()).get("cpu_ns"),
        parent.schedstat_ns()[0] - cpu_before_ns,
        0.01,
    );
    report.rows().for_each(Row::assert_histograms_agree);
}

#[test]
fn work_goes_to_the_cpu_that_did_it() {
    let steps = "workload pin 0 spin 100 pin 1 spin 200";
    let (report, _) = run("--by cpu", steps);
    assert_spun(report.row("cpu", 0), 100.0);
    assert_spun(report.row("cpu", 1), 200.0);
    report.rows().for_each(Row::assert_histograms_agree);
    assert_spun(run("-C 1", steps).0.total(), 200.0);
}

#[test]
fn throttled_time_is_the_cpu_controllers() {
    let limit = CpuLimit::create(20);
    let (report, _) = run("--by cgroup", &format!("workload {} spin 100 sleep 200", limit.join()));
    let row = report.row("cgroup", &*limit.cgroup.path);
    assert_near("throttled_ns", row.get("throttled_ns"), limit.throttled_ns(), 0.01);
    assert!(row.get("throttled_ns") > 100e6 && row.get("wait_ns") > 100e6, "{row:?}");
}

#[test]
fn throttling_is_shown_whatever_the_rows_are() {
    let limit = CpuLimit::create(20);
    let _spinner = Workload::start(&format!("{} say spin 60000", limit.join()));
    let scope = format!("--cgroup {} --counters off", limit.cgroup.path);
    let sentence = format!("A CPU limit throttled {} for", limit.cgroup.path);
    let (top, agent) = (Terminal::top(&format!("{scope} -i 300ms")), Agent::start(&format!("{scope} --by process")));
    for by in ["process", "thread", "cpu"] {
        let table = outcome(&mut slicestat(&format!("watch {scope} -d 400ms --by {by}"))).stdout;
        assert!(table.contains(&sentence), "{table}");
    }
    top.wait_until(|screen| {
        screen.contains(&sentence) && screen.lines().nth(1).is_some_and(|it| it.contains("throttled"))
    });
    let scrape = agent.scrape();
    assert!(scrape.get("scope_throttled_seconds_total", "") > 0.0);
    assert_eq!(scrape.values("throttled_seconds_total", ""), [0.0; 0], "a process has no throttled time of its own");
}

#[test]
fn awkward_names_stay_text() {
    let names: [(&[u8], &str); 6] = [
        (b"bad\xff\xfe", "bad\\xff\\xfe"),
        ("12345678901234é".as_bytes(), "12345678901234\\xc3"),
        (b"a\"b,'c\nd", "a\"b,'c\nd"),
        (b"\x1b[2J\x1b]0;x\x07", "\x1b[2J\x1b]0;x\x07"),
        (b"<script>", "<script>"),
        (b"=1+1", "=1+1"),
    ];
    let steps: String = names.iter().map(|(bytes, _)| format!(" fork [ {} spin 1 ]", name_step(bytes))).collect();
    let (report, _) = run("", &format!("workload {steps}"));
    names.iter().for_each(|(_, text)| _ = report.row("name", *text));

    let render =
        |format| outcome(&mut slicestat(&format!("run --delays --format {format} -- workload {steps}"))).stderr;
    let [table, csv] = ["table", "csv"].map(render);
    assert!(![&table, &csv].iter().any(|text| text.contains(|c: char| c.is_control() && c != '\n')));
    assert!(table.contains("a\"b,'c\\x0ad ") && table.contains("\\x1b[2J\\x1b]0;x\\x07 "), "{table}");
    assert!(csv.contains(",\"a\"\"b,'c\nd\",") && csv.contains(",'=1+1,") && csv.contains(",bad\\xff\\xfe,"), "{csv}");
}
