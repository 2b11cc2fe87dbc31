//! Tests `--children`, and the note on children that are left out without it.

use std::collections::BTreeSet;

use slicestat::{Collector, Scope};
use slicestat_tests::{Agent, Report, Scratch, Watch, Workload, outcome, slicestat, unshared};

/// A parent with a child and a grandchild. Each is asleep under its own name by the time that a line is printed.
const FAMILY: &str = "name parent fork [ name child fork [ name grandchild say hear ] hear ] hear";

fn names(report: &Report) -> BTreeSet<&str> {
    report.rows().map(|row| row.0["name"].as_str().unwrap()).collect()
}

fn json(arguments: &str) -> Report {
    let ended = outcome(&mut slicestat(&format!("{arguments} --format json")));
    assert_eq!(ended.status, 0, "{ended:?}");
    Report::parse(&ended.stdout)
}

#[test]
fn existing_descendants_are_measured_or_said_to_be_left_out() {
    let (family, _stranger, scratch) = (Workload::start(FAMILY), Workload::start("say hear"), Scratch::default());
    let (pid, file) = (family.pid(), scratch.path("recording"));
    let options = format!("-p {pid} --children --delays --counters off --user-only --max-threads 500");
    let with = json(&format!("watch -d 20ms {options} --record {file}"));
    assert_eq!(names(&with), ["parent", "child", "grandchild"].into());
    assert!(with["scope"]["children"] == true && !with["notes"].to_string().contains("--children"));
    assert_eq!(json(&format!("report {file} {options}")).0, with.0);
    let refused = outcome(&mut slicestat(&format!("report {file} -p {} --children", pid + 1)));
    assert!(refused.status == 2 && refused.stderr.contains("leave out -p"), "{refused:?}");

    let without = json(&format!("watch -d 20ms -p {pid}"));
    assert_eq!(names(&without), ["parent"].into());
    assert!(without["notes"].to_string().contains(&format!("Process {pid} has 1 child")), "{}", without["notes"]);
}

#[test]
fn a_line_of_forty_descendants_is_followed_to_its_end() {
    let steps = format!("{} name last say hear {}", "fork [ ".repeat(40), "] hear ".repeat(40));
    let root = Workload::start(&steps);
    let mut collector = Collector::start(Scope::PidsAndDescendants(vec![root.pid()])).unwrap();
    let report = collector.collect().unwrap();
    assert_eq!((report.rows().len(), report.rows().iter().filter(|row| row.name() == "last").count()), (41, 1));
}

/// A grandchild forks throughout the start, and every child of it lives to the end.
#[test]
fn no_child_that_is_forked_during_the_start_is_lost() {
    let mut root =
        Workload::start("fork [ fork [ say repeat 400 [ fork [ name late hear ] sleep 1 ] say hear ] hear ] hear");
    let watch = Watch::start(&format!("-p {} --children", root.pid()));
    root.listen();
    assert_eq!(watch.stop().rows().count(), 403);
}

#[test]
fn in_a_pid_namespace_the_descendants_are_those_of_its_pid() {
    // The shell is pid 1 there, and becomes slicestat. The second case has the host's `/proc`.
    for (namespace, option) in [("--mount-proc", "--children"), ("", "")] {
        let scratch = Scratch::default();
        let ready = scratch.path("ready");
        let first =
            format!("mkfifo {ready}; workload {FAMILY} <>{ready}.in >{ready} & read _ <{ready}; set -- \"$@\" -p $!");
        let arguments = format!("watch -d 20ms --format json {option}");
        let ended = outcome(&mut unshared(
            &format!("--pid --fork {namespace}"),
            &format!("mkfifo {ready}.in; {first}"),
            &arguments,
        ));
        let report = Report::parse(&ended.stdout);
        let found = (names(&report).len(), report["notes"].to_string().contains("has 1 child"));
        assert_eq!(found, if option.is_empty() { (1, true) } else { (3, false) }, "{ended:?}");
    }
}

#[test]
fn the_agent_takes_it_from_its_configuration() {
    let (family, scratch) = (Workload::start(FAMILY), Scratch::default());
    let file = scratch.path("serve.toml");
    std::fs::write(&file, "children = true\n").unwrap();
    for command in [format!("serve --check --config {file}"), "watch --children".into(), "top --children".into()] {
        let ended = outcome(&mut slicestat(&command));
        assert!(ended.status == 2 && ended.stderr.contains("give -p PID"), "{ended:?}");
    }
    std::fs::write(&file, format!("children = true\npid = [{}]\nby = 'process'\n", family.pid())).unwrap();
    let scrape = Agent::start(&format!("--config {file}")).scrape();
    assert!(scrape.text.contains("\"grandchild\""), "{}", scrape.text);
}
