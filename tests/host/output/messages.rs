//! Verdicts, losses and notes reach the user once, in every format and wherever the report goes.

use slicestat_tests::{Report, Scratch};

use super::{quiet, shell, with_recording};

/// What the user sees of a command, with lines unwrapped.
fn seen(folder: &Scratch, command: &str, shows_stdout: bool) -> (i32, String) {
    let ended = shell(folder, command);
    let text = if shows_stdout { ended.stdout + &ended.stderr } else { ended.stderr };
    (ended.status, text.split_whitespace().collect::<Vec<_>>().join(" "))
}

#[test]
fn the_verdict_losses_and_absences_are_said_once_in_every_format() {
    let folder = with_recording();
    let report = "slicestat report a.ss --rate switches --target 1e9 -m cache";
    for format in ["table", "json", "csv", "html"] {
        for output in ["", "-o file"] {
            let (status, text) = seen(&folder, &format!("{report} --format {format} {output}"), format == "table");
            assert_eq!(status, 123);
            for message in
                ["severe: 6 of 6 windows missed. 99% of windows", "accounts ended while", "its events were not counted"]
            {
                assert_eq!(text.matches(message).count(), 1, "{format} {output}: {message} in {text}");
            }
        }
    }
    let (_, text) =
        seen(&folder, &format!("cat a.ss a.ss >twice; {} --format csv -i 1s", report.replace("a.ss", "twice")), false);
    for message in [
        "windows missed. 99%",
        "accounts ended while",
        "were not counted",
        "In all, 2 reports lost 2 accounts",
        "Rate of",
    ] {
        assert_eq!(text.matches(message).count(), 1, "{message} in {text}");
    }
}

#[test]
fn a_live_command_says_its_verdict_beside_csv_and_leaves_json_on_stderr_alone() {
    let (folder, rate) = (Scratch::default(), "--rate switches --target 1e9 --rate-window 10ms");
    for command in [format!("watch -d 200ms -p 1 {rate} --format csv"), format!("run {rate} --format csv -- sleep 0.2")]
    {
        let (status, text) = seen(&folder, &format!("slicestat {command}"), false);
        assert_eq!((status, text.matches("slicestat: severe: ").count()), (123, 1), "{text}");
    }
    let ended = shell(&folder, &format!("slicestat run {rate} --format json -- sleep 0.2"));
    assert_eq!(Report::parse(&ended.stderr)["rate"]["verdict"], "severe");
}

#[test]
fn csv_has_the_delays_that_json_has() {
    let folder = with_recording();
    let [json, csv] = ["json", "csv"].map(|format| shell(&folder, &format!("slicestat report a.ss --format {format}")));
    let lines: Vec<Vec<_>> = csv.stdout.lines().map(|line| line.split(',').collect()).collect();
    let columns = ["name", "culprit_name", "relation", "delay_ns"];
    let columns = columns.map(|name| lines[0].iter().position(|heading| *heading == name).unwrap());
    let in_csv = lines.iter().filter(|line| line[2] == "delay").map(|line| columns.map(|at| line[at].to_owned()));
    let json = Report::parse(&json.stdout);
    let in_json = json["delays"].as_array().unwrap().iter().map(|delay| {
        [&delay["victim"]["name"], &delay["culprit"]["name"], &delay["relation"], &delay["wait_ns"]]
            .map(|value| value.to_string().replace('"', ""))
    });
    let in_csv: Vec<_> = in_csv.collect();
    assert!(in_csv.len() > 2 && lines.iter().all(|line| line.len() == lines[0].len()), "{csv:?}");
    assert_eq!(in_csv, in_json.collect::<Vec<_>>());
}

#[test]
fn a_recording_that_is_doubled_or_zipped_is_named_as_such() {
    let folder = with_recording();
    assert!(!quiet(&folder, "cat a.ss a.ss >twice; gzip -k a.ss; slicestat report a.ss").contains("overlaps"));
    for command in ["report twice", "report twice --format csv", "diff a.ss twice"] {
        let (_, text) = seen(&folder, &format!("slicestat {command}"), true);
        assert_eq!(text.matches("overlaps itself for 6.000 s").count(), 1, "{text}");
    }
    let zipped = shell(&folder, "slicestat report a.ss.gz");
    assert!(zipped.status == 2 && zipped.stderr.contains("`gzip -dc FILE | slicestat report -`"), "{zipped:?}");
    assert_eq!(quiet(&folder, "gzip -dc a.ss.gz | slicestat report -"), quiet(&folder, "slicestat report a.ss"));
}

#[test]
fn the_runs_before_one_that_cannot_start_are_reported() {
    let ended = shell(&Scratch::default(), "cp /bin/rm once; slicestat run --repeat 3 -- ./once once");
    assert!(
        ended.status == 127 && ended.stderr.contains("PROCESS") && ended.stderr.contains("cannot run"),
        "{ended:?}"
    );
}
