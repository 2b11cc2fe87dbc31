//! Rows by name and by thread name, against what the workload is told to start and against the rows by process.

use slicestat::{By, Collector, RowKind, Scope, Value};
use slicestat_tests::{Agent, Cgroup, Report, Row, Scratch, Terminal, Workload, command, outcome, run, slicestat};

/// Two processes `server`, each with three workers, and five children that exec `true`.
const SERVICE: &str = "workload name boss \
    repeat 2 [ fork [ name starting spin 2 sleep 40 name server \
        thread [ name worker-1 spin 5 ] thread [ name worker-2 spin 5 ] thread [ name worker-10 spin 5 ] ] ] \
    repeat 5 [ fork [ exec true ] ]";

fn counts(row: Row) -> [f64; 2] {
    ["processes", "threads"].map(|metric| row.get(metric))
}

fn report(options: &str) -> Report {
    Report::parse(&outcome(&mut slicestat(&format!("report --format json {options}"))).stdout)
}

#[test]
fn names_have_the_work_and_the_number_of_their_tasks() {
    let scratch = Scratch::default();
    let file = scratch.path("recording");
    // The rate's windows make several intervals, so that a process is seen under both of its names.
    let (live, _) = run(&format!("--by name --delays --record {file} --rate switches --rate-window 20ms"), SERVICE);
    let found = ["boss", "server", "true"].map(|name| counts(live.row("name", name)));
    assert_eq!((found, counts(live.total()), live.rows().count()), ([[1.0; 2], [2.0, 8.0], [5.0; 2]], [8.0, 14.0], 3));
    assert!(live.rows().all(|row| row["kind"] == "name" && row["pid"].is_null()), "{live:?}");

    let processes = report(&format!("{file} --by process"));
    for row in live.rows() {
        let namesakes = processes.rows().filter(|process| process["name"] == row["name"]);
        assert_eq!(namesakes.map(|process| process.get("cpu_ns")).sum::<f64>(), row.get("cpu_ns"));
        let delays = live["delays"].as_array().unwrap().iter().filter(|delay| delay["victim"]["name"] == row["name"]);
        assert_eq!(delays.map(|delay| delay["wait_ns"].as_f64().unwrap()).sum::<f64>(), row.get("wait_ns"));
    }

    let threads = report(&format!("{file} --by thread-name --sort threads --top 2"));
    let names: Vec<_> = threads.rows().map(|row| (row.0["name"].as_str().unwrap(), row.get("threads"))).collect();
    assert_eq!(names, [("worker-*", 6.0), ("true", 5.0), ("(other)", 3.0)]);
    let workers = threads.row("name", "worker-*");
    assert!(workers["process"] == "server" && workers.get("processes") == 2.0 && workers.get("cpu_ns") >= 30e6);

    let table = |options| outcome(&mut slicestat(&format!("report {file} {options}"))).stdout;
    assert!(table("--by process").contains("5 of these rows are true; --by name would fold them"));
    assert!(!table("--by name").contains("would fold") && !processes["notes"].to_string().contains("fold"));
}

#[test]
fn thousands_of_short_tasks_are_counted_exactly() {
    let steps = "workload name boss repeat 3000 [ fork [ name child ] wait thread [ name helper-1 ] wait ]";
    let (report, _) = run("--by thread-name --top 5", steps);
    let found = ["boss", "child", "helper-*"].map(|name| counts(report.row("name", name)));
    assert_eq!((found, counts(report.total())), ([[1.0; 2], [3000.0; 2], [1.0, 3000.0]], [3001.0, 6001.0]));
}

#[test]
fn a_names_series_outlives_its_processes_and_the_agents_recording_has_names() {
    let (cgroup, scratch) = (Cgroup::create(), Scratch::default());
    let directory = scratch.path("recordings");
    let agent = Agent::start(&format!("--by name --linger 1ms --cgroup {} --record-dir {directory}", cgroup.path));
    let work = || outcome(&mut command(&format!("workload name job {} repeat 3 [ fork [ spin 10 ] ]", cgroup.join())));
    let cpu_s = || agent.scrape().get("cpu_seconds_total", "process=\"job\"");
    work();
    let (first_s, idle_s) = (cpu_s(), cpu_s());
    work();
    assert!(first_s >= 0.03 && idle_s >= first_s && cpu_s() >= first_s + 0.03, "{first_s} {idle_s}");
    assert_eq!(agent.stop(), "");

    let names = report(&format!("{directory} --by name"));
    let job = names.row("name", "job");
    assert!(job.get("processes") == 8.0 && job.has_null("threads") && names["unavailable"]["threads"].is_string());
    let refused = outcome(&mut slicestat(&format!("report {directory} --by thread-name")));
    assert!(refused.status == 2 && refused.stderr.contains("made by process"), "{refused:?}");
}

const POOL: &str = "name server thread [ name worker-1 repeat 1e9 [ sleep 2 ] ] \
    thread [ name worker-2 say repeat 1e9 [ sleep 2 ] ] repeat 1e9 [ sleep 2 ]";

#[test]
fn top_has_a_view_of_each() {
    let load = Workload::start(POOL);
    let top = Terminal::top(&format!("-p {} -i 100ms --by thread-name --counters off", load.pid()));
    top.tmux(&["resize-window", "-x", "140"]);
    // The columns of CPU and wait time lie between the names and the counts.
    let shows = |names: &str, counts: &str| {
        let is_it = |line: &str| {
            let line = line.split_whitespace().collect::<Vec<_>>().join(" ") + " ";
            line.starts_with(names) && line.contains(&format!("s {counts} "))
        };
        top.wait_until(|screen| screen.lines().any(is_it))
    };
    shows("worker-* server", "1 2");
    top.press("5 Enter");
    shows("server", "1 3");
    assert!(!top.wait_for("waited for").contains("ended"));
}

#[test]
fn the_library_has_both() {
    let load = Workload::start(POOL);
    for (by, kind, threads) in [(By::Name, RowKind::Name, 3), (By::ThreadName, RowKind::ThreadName, 1)] {
        let mut collector = Collector::builder(Scope::Pids(vec![load.pid()])).by(by).start().unwrap();
        let report = collector.collect().unwrap();
        let row = report.rows().iter().find(|row| row.name() == "server").unwrap();
        assert_eq!((row.label().kind, row.id(), row.get("threads")), (kind, None, Some(Value::Count(threads))));
    }
}
