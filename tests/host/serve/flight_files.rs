//! The flight recorder's directory, and its options.

use std::os::unix::fs::MetadataExt;

use slicestat_tests::{Agent, Dumps, Scratch, Workload, outcome, signal, unshared, wait_until};

use super::flight::{dumped, recorder};

/// Enough switches for a dump of over a megabyte.
fn switch_much() {
    let mut relay = Workload::start("pin 0 relay 2 30000");
    relay.tell();
    relay.listen();
}

fn bytes(dumps: &Dumps, name: &str) -> u64 {
    std::fs::metadata(format!("{}/{name}", dumps.path)).unwrap().len()
}

/// The directory is another user's, which root can write to only by a capability.
#[test]
fn the_size_cap_holds_across_restarts_and_for_a_dump_that_is_larger() {
    let dumps = Dumps::default();
    std::fs::create_dir(&dumps.path).unwrap();
    std::os::unix::fs::chown(&dumps.path, Some(65534), Some(65534)).unwrap();
    std::fs::write(format!("{}/notes.json", dumps.path), vec![b' '; 2_000_000]).unwrap();
    let dump = |size, number| {
        let agent = recorder(&dumps, &format!("--trace-buffer 8MB --trace-retain-size {size}"));
        switch_much();
        signal(agent.pid(), libc::SIGUSR1);
        dumps.wait_for(number)
    };
    let whole = dump("1GB", 1);
    assert!(
        whole.perfetto.len() > 1_000_000 && whole.json["notes"] == serde_json::json!([]),
        "{}",
        whole.json["notes"]
    );
    let cut = dump("1MB", 2);
    assert!(cut.json["notes"][0].as_str().unwrap().contains("--trace-retain-size") && cut.traces("workload"));
    let names = dumps.names();
    assert!(names.len() == 3 && names[2] == "notes.json", "{names:?}");
    assert!((300_000..=1_000_000).contains(&names[..2].iter().map(|name| bytes(&dumps, name)).sum::<u64>()));
}

#[test]
fn a_full_disk_costs_one_dump_and_files_have_the_umask() {
    let dumps = Dumps::default();
    let path = &dumps.path;
    let first = format!("umask 077; mkdir {path}; mount -t tmpfs -o size=16m none {path}; fallocate -l 16m {path}/all");
    let agent = Agent::spawn(&mut unshared("", &first, &format!("serve --listen 127.0.0.1:0 --trace-dir {path}")));
    let inside = format!("/proc/{}/root{path}", agent.pid());
    let files = || Vec::from_iter(std::fs::read_dir(&inside).unwrap().map(|entry| entry.unwrap().metadata().unwrap()));
    signal(agent.pid(), libc::SIGUSR1);
    wait_until("the dump has failed", || dumped(&agent.scrape(), "signal", "failed") == 1.0);
    assert_eq!(files().len(), 1);
    std::fs::remove_file(format!("{inside}/all")).unwrap();
    signal(agent.pid(), libc::SIGUSR1);
    wait_until("the next one is written", || dumped(&agent.scrape(), "signal", "written") == 1.0);
    assert_eq!(Vec::from_iter(files().iter().map(|file| file.mode() & 0o777)), [0o600; 2]);
    assert!(agent.stop().contains("No space left on device"));
}

#[test]
fn a_directory_of_dumps_is_one_agents_and_is_made_again() {
    let dumps = Dumps::default();
    let agent = recorder(&dumps, "");
    let second = outcome(&mut Agent::command(&format!("--trace-dir {}", dumps.path)));
    assert!(second.status == 2 && second.stderr.contains("another slicestat"), "{second:?}");
    std::fs::remove_dir(&dumps.path).unwrap();
    signal(agent.pid(), libc::SIGUSR1);
    assert!(dumps.wait_for(1).json["explanation"].is_object() && agent.stop().contains("was made again"));
}

#[test]
fn without_a_recorder_there_are_no_metrics_of_dumps() {
    let scrape = Agent::start("--max-rows 0").scrape();
    assert!(!scrape.text.contains("agent_dumps") && !scrape.text.contains("agent_triggers"));
}

#[test]
fn bad_options_of_the_recorder_name_their_fix_and_make_nothing() {
    let scratch = Scratch::default();
    std::fs::write(scratch.path("serve.toml"), "trace_dir = 'd'\ntrigger = ['disk=1s', 'futex']").unwrap();
    let check = |options| outcome(Agent::command(&format!("--check {options}")).current_dir(scratch.path("")));
    let cases = [
        ("--trigger waiting=50ms", "add --trace-dir"),
        ("--trace-dir d --trigger waiting", "as in waiting=50ms"),
        ("--trace-dir d --trigger wating=1s", "did you mean `waiting`?"),
        ("--trace-dir d --trigger unknown=1s", "choose from running, waiting, throttled, futex"),
        ("--trace-dir d --trigger disk=50", "a number with a unit"),
        ("--trace-dir d --trigger futex=5ms", "at least 10ms"),
        ("--trace-dir d --trigger disk=1s,disk=2s", "disk=1s and disk=2s are for the same state"),
        ("--trace-dir d --trace-retain-size 10kB", "at least 1MB"),
        ("--trace-dir d --record-dir ./d", "such as d/dumps"),
        ("--trace-dir serve.toml", "is not a directory"),
        ("--trace-dir d -C 0", "leave out -C"),
        ("--config serve.toml", "serve.toml:2: trigger: "),
    ];
    for (options, expected) in cases {
        let ended = check(options);
        assert!(ended.status == 2 && ended.stderr.contains(expected), "{options}: {ended:?}");
    }
    let ended = check("--trace-dir d --trigger running=1ms,futex=10ms --explain");
    assert!(ended.status == 0 && ended.stderr.contains("--explain does nothing without --record-dir"), "{ended:?}");
    assert!(!std::path::Path::new(&scratch.path("d")).exists());
}
