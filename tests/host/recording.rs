//! Tests that a recording gives the same reports as the live run that wrote it.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use slicestat_tests::{Cgroup, Report, Scratch, Watch, Workload, outcome, run, signal, slicestat};

const STEPS: &str = "thread [ repeat 60 [ spin 1 sleep 19 ] ] fork [ name 0xff1b spin 30 ] touch 500";

/// What `slicestat report` prints, which must succeed.
fn report(options: &str) -> String {
    let ended = outcome(&mut slicestat(&format!("report {options}")));
    assert_eq!(ended.status, 0, "{ended:?}");
    ended.stdout
}

fn json(options: &str) -> Report {
    Report::parse(&report(&format!("--format json {options}")))
}

#[test]
fn the_report_of_a_run_is_the_live_one_in_every_format_and_needs_no_root() {
    let scratch = Scratch::default();
    let (file, live, own) = (scratch.path("run"), scratch.path("live"), scratch.path("own.toml"));
    let cases = [
        ("json", "--by thread --delays -m topdown,io_wait_ns --sort wait_ns.p99 --top 2".to_owned()),
        ("table", format!("--hist wait_ns --define double=2*mine --metrics-file {own}")),
        ("csv", "--by cpu".into()),
        ("json", "--rate switches --rate-window 200ms".into()),
        ("table", "--repeat 2".into()),
        ("json", "--explain --repeat 2".into()),
        ("csv", "--explain".into()),
    ];
    std::fs::set_permissions(scratch.path("."), Permissions::from_mode(0o755)).unwrap();
    for (format, options) in cases {
        std::fs::write(&own, "[metrics.mine]\nformula = 'switches + 1'").unwrap();
        let command = format!("run --record {file} --force -o {live} --format {format} {options} -- workload {STEPS}");
        let ended = outcome(&mut slicestat(&command));
        assert_eq!(ended.status, 0);
        std::fs::remove_file(&own).unwrap();
        let replayed = outcome(slicestat(&format!("report {file} --format {format}")).uid(65534).gid(65534));
        assert_eq!((replayed.stdout, replayed.stderr), (std::fs::read_to_string(&live).unwrap(), ended.stderr));
    }
}

#[test]
fn the_reports_of_a_watch_are_the_live_ones_and_can_be_cut_and_grouped_anew() {
    let (scratch, cgroup) = (Scratch::default(), Cgroup::create());
    let (file, inner) = (scratch.path("watch"), cgroup.child("inner"));
    let outer = Workload::start(&format!("{} say repeat 9999 [ spin 1 sleep 9 ]", cgroup.join()));
    let _inner = Workload::start(&format!("{} say repeat 2 [ thread [ repeat 9999 [ sleep 5 ] ] ]", inner.join()));
    let live = Watch::start(&format!("--cgroup {} -i 100ms -d 1s --record {file}", cgroup.path)).outcome();
    assert_eq!(report(&format!("{file} -i 100ms --format json")), live.stdout);

    let switches = |lines: &str| lines.lines().map(|line| Report::parse(line).total().get("switches")).sum::<f64>();
    let of = |options: &str| switches(&report(&format!("{file} --format json {options}")));
    let all = switches(&live.stdout);
    assert_eq!([of(""), of("-i 300ms"), of("--by thread"), of("--by cgroup")], [all; 4]);
    assert_eq!(of("--to 500ms") + of("--from 500ms"), all);
    assert_eq!(of(&format!("-p {}", outer.pid())) + of(&format!("--cgroup {}", inner.path)), all);
    assert!(json(&format!("{file} --by thread")).rows().count() >= 3);
    assert!(json(&format!("{file} --by cpu")).total().get("switches") > 0.0);
    assert_eq!(json(&format!("{file} --define twice=2*switches")).total().get("twice"), 2.0 * all);

    let refusals =
        [("-i 10ms", "100ms long"), ("--from 1h", "it runs from"), ("-p 1", "nothing in"), ("-C 0", "--by cpu")];
    for (options, expected) in refusals {
        let ended = outcome(&mut slicestat(&format!("report {file} {options}")));
        assert!(ended.status == 2 && ended.stderr.contains(expected), "{options}: {ended:?}");
    }
}

#[test]
fn a_watch_keeps_its_explanation_which_is_shown_only_for_all_that_was_recorded() {
    let (scratch, cgroup) = (Scratch::default(), Cgroup::create());
    let start = |name| Workload::start(&format!("{} name {name} say repeat 9999 [ sleep 5 ]", cgroup.join()));
    let (file, one, _other) = (scratch.path("watch"), start("one"), start("other"));
    let options = format!("--cgroup {} --explain -i 100ms", cgroup.path);
    let live = Watch::start(&format!("{options} -d 400ms --record {file}")).outcome();
    assert_eq!(report(&format!("{file} {options} --format json")), live.stdout);

    let chains_ns = |report: Report| -> u64 {
        report["explanation"]["chains"].as_array().unwrap().iter().map(|chain| chain["time_ns"].as_u64().unwrap()).sum()
    };
    let (all_ns, of) =
        (live.stdout.lines().map(Report::parse).map(chains_ns).sum::<u64>(), |it| json(&format!("{file} {it}")));
    assert!(all_ns > 0);
    assert_eq!([chains_ns(of("")), chains_ns(of("--to 200ms")) + chains_ns(of("--from 200ms"))], [all_ns; 2]);

    let said = |options: &str| outcome(&mut slicestat(&format!("report {file} --format csv {options}"))).stderr;
    assert_eq!(said("-i 100ms").matches("The trace covers").count(), 1);
    let part = said(&format!("--explain -p {}", one.pid()));
    assert!(part.contains("No explanation: it knows threads only by name") && !part.contains("covers"), "{part}");

    run(&format!("--record {file} --force"), "true");
    assert!(said("--explain").contains("made without --explain; leave out --explain, or record again with it"));
}

#[test]
fn every_interval_that_was_reported_outlives_kill_9() {
    let (scratch, workload) = (Scratch::default(), Workload::start("say repeat 9999 [ sleep 5 ]"));
    let file = scratch.path("killed");
    let mut watch = Watch::start(&format!("-p {} -i 50ms --record {file}", workload.pid()));
    let live: Vec<_> = (0..4).map(|_| watch.next_report().total().0.clone()).collect();
    signal(watch.pid(), libc::SIGKILL);
    drop(watch);
    let replayed: Vec<_> = report(&format!("{file} -i 50ms --format json")).lines().map(Report::parse).collect();
    assert_eq!(replayed[..4].iter().map(|report| report.total().0.clone()).collect::<Vec<_>>(), live);
    assert!(report(&file).contains("cut short"));
}

#[test]
fn a_full_disk_ends_the_recording_and_not_the_measurement() {
    let (scratch, workload) = (Scratch::default(), Workload::start("say repeat 9999 [ sleep 2 ]"));
    let (disk, copy) = (scratch.path("disk"), scratch.path("copy"));
    std::fs::create_dir(&disk).unwrap();
    let script = format!(
        "mount -t tmpfs -o size=8k tmpfs {disk} && slicestat watch -p {} -i 10ms -d 2s --format json --record {disk}/full
         status=$?; cp {disk}/full {copy}; exit $status",
        workload.pid()
    );
    let live = outcome(Command::new("unshare").args(["--mount", "sh", "-c", &script]));
    assert!(live.status == 125 && live.stderr.matches("No space left").count() == 1, "{live:?}");
    let totals = |lines: &str| lines.lines().map(|line| Report::parse(line).total().0.clone()).collect::<Vec<_>>();
    let (live, kept) = (totals(&live.stdout), totals(&report(&format!("{copy} -i 10ms --format json"))));
    assert!(kept.len() >= 5 && live.len() > kept.len() && live.starts_with(&kept), "{} of {}", kept.len(), live.len());
}

#[test]
fn no_file_is_lost_to_a_slip_or_to_a_run_that_does_not_start() {
    let scratch = Scratch::default();
    let (file, fresh) = (scratch.path("precious"), scratch.path("fresh"));
    run(&format!("--record {file}"), "true");
    let before = std::fs::read(&file).unwrap();
    let cases = [
        (format!("run --record {file} -- true"), 2, "--force"),
        (format!("run --record {file} --force -- no-such-program"), 127, "cannot run"),
        (format!("run --record {fresh} -- no-such-program"), 127, "cannot run"),
        (format!("run --record {file} --force -o {file} -- true"), 2, "both name"),
        (format!("report {file} -o {file}"), 2, "the recording itself"),
        (format!("report {fresh}"), 2, "No such file"),
        ("report /bin/sh".into(), 2, "not a slicestat recording"),
    ];
    for (arguments, status, expected) in cases {
        let ended = outcome(&mut slicestat(&arguments));
        assert!(ended.status == status && ended.stderr.contains(expected), "{arguments}: {ended:?}");
        assert_eq!(std::fs::read(&file).unwrap(), before, "{arguments}");
    }
}

#[test]
fn each_repeated_run_is_measured_alone_and_starts_as_the_first_did() {
    let (report, said) = run("--repeat 4", "workload spin 20 exec grep ^Sig[BI] /proc/self/status");
    let (runs, said) = (&report["runs"], said.lines().collect::<Vec<_>>());
    assert_eq!((&runs["count"], said[..2].repeat(4)), (&4.into(), said));
    let cpu_ns = |figure| runs["metrics"]["cpu_ns"][figure].as_f64().unwrap();
    assert!(cpu_ns("min") > 15e6 && ["min", "p50", "p90", "max"].map(cpu_ns).is_sorted(), "{runs}");
    assert!((4.0 * cpu_ns("mean") - report.total().get("cpu_ns")).abs() < 1.0);

    let failed = outcome(slicestat("run --repeat 3 -- sh -c").arg("echo once; exit 7"));
    assert_eq!((failed.status, &*failed.stdout), (7, "once\n"));
}
