//! Regular files: what replaces them, and what is refused.

use slicestat_tests::{Report, Scratch, Watch, Workload};

use super::{quiet, read, shell, whole_recording, with_recording};

const RUN: &str = "slicestat run --format json -o build/out/r.json --record build/out/r.ss";

#[test]
fn files_that_the_command_removes_or_replaces_are_made_again_whole() {
    let recorded = "until test -s build/out/r.ss; do sleep 0.01; done";
    let commands = [
        "rm -r build".to_owned(),
        format!("{recorded}; rm -r build; mkdir -p build/out; echo mine | tee build/out/r.json >build/out/r.ss"),
        format!("{recorded}; mv build old"),
    ];
    for command in commands {
        let folder = Scratch::default();
        let run = format!("{RUN} --rate switches --rate-window 20ms -- sh -c '{command}'");
        let ended = shell(&folder, &format!("mkdir -p build/out; chown -R nobody build; {run}"));
        assert_eq!(ended.status, 0, "{command}: {ended:?}");
        let replayed = shell(&folder, "slicestat report build/out/r.ss --format json").stdout;
        assert_eq!(
            (&replayed, &Report::parse(&replayed)["exit_status"]),
            (&read(&folder, "build/out/r.json"), &0.into())
        );
        assert_eq!(quiet(&folder, "ls -A build/out"), "r.json\nr.ss\n");
        assert!(command.contains("mkdir") || quiet(&folder, "stat -c %U build build/out") == "nobody\nnobody\n");
    }
}

#[test]
fn a_file_that_cannot_be_made_again_is_an_error_and_the_report_goes_to_stderr() {
    for (obstacle, cause) in [("touch build", "Not a directory"), ("ln -s other build", "a symbolic link")] {
        let folder = Scratch::default();
        let ended = shell(&folder, &format!("mkdir -p build/out other/out; {RUN} -- sh -c 'rm -r build; {obstacle}'"));
        let [recording, report, error] = ended.stderr.lines().collect::<Vec<_>>()[..] else { panic!("{ended:?}") };
        assert!(ended.status == 125 && recording.contains("r.ss") && error.contains(cause), "{ended:?}");
        assert_eq!((&Report::parse(report)["exit_status"], &*quiet(&folder, "ls -A other/out")), (&0.into(), ""));
    }
}

#[test]
fn a_recording_that_the_command_overwrites_is_an_error() {
    let spoil = "until test -s r.ss; do sleep 0.01; done; echo mine >r.ss";
    let run = format!("slicestat run -o /dev/null --record r.ss --rate switches --rate-window 20ms -- sh -c '{spoil}'");
    let ended = shell(&Scratch::default(), &run);
    assert!(ended.status == 125 && ended.stderr.contains("another program has written to it"), "{ended:?}");
}

#[test]
fn on_a_full_disk_the_old_file_stays_and_the_report_goes_to_stderr() {
    let folder = with_recording();
    let commands = [
        ("slicestat run --format html -o disk/old -- true", "</html>"),
        ("slicestat watch -i 10ms --by thread --format json -o disk/old", "\"schema\""),
        ("slicestat diff a.ss a.ss -o disk/old", "METRIC"),
        ("ln disk/old disk/link; slicestat report a.ss --format json -o disk/old", "\"schema\""),
        ("slicestat run --record disk/old --force -- true", "exit status 0"),
    ];
    for (command, report) in commands {
        let fill = "mkdir -p disk; mount -t tmpfs -o size=4k tmpfs disk; echo OLD >disk/old";
        let ended = shell(&folder, &format!("{fill}; {command}; echo $?; cat disk/old; ls -A disk | grep -v link"));
        assert_eq!(ended.stdout, "125\nOLD\nold\n", "{command}: {ended:?}");
        assert!(ended.stderr.contains("No space left") && ended.stderr.contains(report), "{command}: {ended:?}");
    }
}

#[test]
fn a_replaced_file_keeps_its_mode_its_owner_and_its_other_names() {
    let nobody = "setpriv --reuid nobody --regid 65534 --clear-groups";
    // Each leaves a file named `seen`, whose content must be replaced by a write to `out`.
    let cases = [
        ("ln -s seen out", ""),
        ("ln seen out", ""),
        ("touch out; mount --bind seen out", ""),
        ("ln -s seen out; chmod 755 .", nobody),
        ("ln -s seen out; chmod 777 .; chown root seen; chmod 666 seen", nobody),
    ];
    for (setting, user) in cases {
        let folder = with_recording();
        let script = format!(
            "cp $(command -v slicestat) S; seq 99999 >seen; chown nobody seen; chmod 640 seen; {setting}
             before=$(ls -A; stat -c '%U %G %a %F' seen out)
             {user} ./S report a.ss -o out 2>/dev/null
             test \"$before\" = \"$(ls -A; stat -c '%U %G %a %F' seen out)\"
             ./S report a.ss"
        );
        assert_eq!(quiet(&folder, &script), read(&folder, "seen"), "{setting}");
    }
}

#[test]
fn an_output_that_is_an_input_or_another_output_is_refused() {
    let folder = with_recording();
    quiet(&folder, "printf '[metrics.m]\\nformula = \"switches\"' >m.toml; ln m.toml link; cp /bin/true app");
    let cases = [
        ("run --metrics-file m.toml -o m.toml -- true", "the metrics file itself"),
        ("watch --metrics-file m.toml --record link --force", "the metrics file itself"),
        ("report a.ss --metrics-file - -o link <m.toml", "the metrics file itself"),
        ("diff a.ss a.ss --metrics-file m.toml -o ./m.toml", "the metrics file itself"),
        ("report - -o a.ss <a.ss", "the recording itself"),
        ("report a.ss >>a.ss", "the recording itself"),
        ("run -o app -- ./app", "the command itself"),
        ("watch --probe n=uprobe:./app:main -o app", "the probed file itself"),
        ("watch --record new -o ./new", "both name"),
        ("watch --record - -o /dev/stdout", "both name"),
        ("watch --record /dev/stderr", "messages"),
        ("watch -o /dev/fd/9", "not open for writing"),
        ("diff - - <a.ss", "given twice"),
    ];
    let before = quiet(&folder, "cksum *");
    for (arguments, expected) in cases {
        let ended = shell(&folder, &format!("slicestat {arguments}"));
        assert!(ended.status == 2 && ended.stderr.contains(expected), "{arguments}: {ended:?}");
        assert_eq!(quiet(&folder, "cksum *"), before, "{arguments}");
    }
}

#[test]
fn a_file_that_another_slicestat_is_writing_is_refused() {
    let (folder, idle) = (Scratch::default(), Workload::start("say sleep 60000"));
    let file = folder.path("r.ss");
    // One has yet to write anything, and the other has replaced the file that it first locked.
    for interval in ["1h", "10ms"] {
        let mut watch = Watch::start(&format!("-p {} -i {interval} --record {file} --force", idle.pid()));
        if interval == "10ms" {
            watch.next_report();
        }
        for output in ["--force --record", "-o"] {
            let ended = shell(&folder, &format!("slicestat run {output} r.ss -- echo ran"));
            assert!(ended.status == 2 && ended.stderr.contains("another slicestat") && ended.stdout.is_empty());
        }
        watch.stop();
        assert_eq!(whole_recording(&file)["scope"]["kind"], "pids");
    }
}

#[test]
fn a_file_of_reports_can_be_read_as_it_grows_and_comes_back_if_removed() {
    let (folder, idle) = (Scratch::default(), Workload::start("say sleep 60000"));
    let file = folder.path("reports");
    let watch = Watch::start(&format!("-p {} -i 10ms -o {file}", idle.pid()));
    let first_of = |count| {
        let text = || std::fs::read_to_string(&file).unwrap_or_default();
        slicestat_tests::wait_until("there are enough reports", || text().lines().count() > count);
        Report::parse(text().lines().next().unwrap()).0
    };
    let first = first_of(2);
    std::fs::remove_file(&file).unwrap();
    assert_eq!(first_of(4), first);
    slicestat_tests::signal(watch.pid(), libc::SIGTERM);
    assert_eq!(watch.outcome().status, 0);
}
