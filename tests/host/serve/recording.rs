use slicestat_tests::{Agent, Cgroup, Outcome, Report, Scratch, outcome, signal, slicestat, wait_until};

use super::{contend, of};

/// The directory is another user's, which root can write to only by a capability.
#[test]
fn a_directory_of_recordings_holds_all_that_was_exported() {
    let (cgroup, folder) = (Cgroup::create(), tempfile::tempdir().unwrap());
    std::os::unix::fs::chown(&folder, Some(65534), Some(65534)).unwrap();
    let directory = folder.path().display();
    let agent = Agent::start(&format!("--cgroup {} --record-dir {directory} --retain-size 10MB", cgroup.path));
    contend(&cgroup, 0.1);
    let scrape = agent.scrape();
    contend(&cgroup, 0.1);
    assert_eq!((scrape.get("agent_unrecorded_intervals_total", ""), agent.stop()), (0.0, String::new()));

    let ended = outcome(&mut slicestat(&format!("report {directory} --format json --by process")));
    let report = Report::parse(&ended.stdout);
    assert_eq!(report.rows().count(), 8, "the last four come from the snapshot at SIGTERM: {ended:?}");
    assert!(report.total().get("switches") >= scrape.get("switches_total", &of(&cgroup)) + 300.0);
}

fn report(options: &str) -> Outcome {
    outcome(&mut slicestat(&format!("report --format json {options}")))
}

fn files(directory: &str) -> Vec<String> {
    let entries = std::fs::read_dir(directory).into_iter().flatten();
    entries.map(|entry| entry.unwrap().path().display().to_string()).collect()
}

#[test]
fn after_a_hangup_each_file_is_whole_and_reports_are_cut_by_time() {
    let (cgroup, scratch) = (Cgroup::create(), Scratch::default());
    let directory = scratch.path("recordings");
    // A file is ended after a sixteenth of the retention time.
    let agent = Agent::start(&format!("--cgroup {} --record-dir {directory} --retain 16s", cgroup.path));
    wait_until("a second file is begun", || {
        agent.scrape().get("agent_unrecorded_intervals_total", "") == 0.0 && files(&directory).len() > 1
    });
    contend(&cgroup, 0.1);
    signal(agent.pid(), libc::SIGHUP);
    let has_last_snapshot = || report(&directory).stdout.matches("\"name\":\"workload\"").count() == 4;
    wait_until("the last snapshot is recorded", has_last_snapshot);
    assert_eq!(agent.stop(), "");
    for file in files(&directory) {
        let ended = report(&file);
        assert_eq!((ended.status, &*ended.stderr), (0, ""));
    }

    let whole = report(&directory).stdout;
    assert_eq!(report(&format!("{directory} -i 1h")).stdout, whole);
    let each = report(&format!("{directory} -i 1ms"));
    assert!(each.stdout.lines().count() >= 3 && each.stderr.contains("some reports cover more than -i"), "{each:?}");
    let durations = each.stdout.lines().map(|line| Report::parse(line).duration_ns());
    assert_eq!(durations.sum::<f64>(), Report::parse(&whole).duration_ns());
}

#[test]
fn a_directory_that_is_removed_is_made_again_and_locked() {
    let scratch = Scratch::default();
    let directory = scratch.path("above/recordings");
    let agent = Agent::start(&format!("--record-dir {directory} --max-rows 0"));
    agent.scrape();
    std::fs::remove_dir_all(scratch.path("above")).unwrap();
    assert_eq!(agent.scrape().get("agent_unrecorded_intervals_total", ""), 0.0);
    let second = outcome(&mut Agent::command(&format!("--record-dir {directory}")));
    assert!(second.status == 2 && second.stderr.contains("another slicestat"), "{second:?}");
    assert!(agent.stop().contains("was made again"));
    assert!(Report::parse(&report(&directory).stdout).total().get("switches") > 0.0);
}
