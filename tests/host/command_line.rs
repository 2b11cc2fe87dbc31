//! The command as a user meets it: messages, statuses, signals and streams.

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};

use slicestat_tests::{Outcome, Report, Scratch, Terminal, Watch, Workload, outcome, run, signal, slicestat};

fn shell(script: &str) -> Outcome {
    outcome(Command::new("sh").args(["-c", script]))
}

#[track_caller]
fn assert_refused(ended: Outcome, status: i32, cause: &str) {
    let first_line = ended.stderr.lines().next().unwrap_or_default();
    assert!(ended.status == status && first_line.contains(cause) && ended.stdout.is_empty(), "{ended:?}");
    assert!(
        ended.stderr.lines().count() == 1 || !ended.stderr.starts_with("slicestat: ") || cause.contains("metric"),
        "{ended:?}"
    );
}

#[test]
fn bad_input_gets_one_clear_message() {
    let cases = [
        ("watch -p 4194305", 2, "there is no process 4194305"),
        ("watch -p 0", 2, "there is no process 0"),
        ("watch -p x", 2, "invalid value 'x'"),
        ("watch --cgroup /no/such", 2, "there is no cgroup \"/no/such\""),
        ("watch --cgroup ../../..", 2, "there is no cgroup"),
        ("watch -d 10", 2, "as in 500ms, 10s or 5m"),
        ("watch -d -1s", 2, "as in 500ms, 10s or 5m"),
        ("watch -d 5M", 2, "write m for minutes"),
        ("watch -i 0s", 2, "from 1ms"),
        ("watch -C 5000", 2, "there is no CPU 5000"),
        ("watch --bins linear:0", 2, "linear:WIDTH"),
        ("watch --sort cpu_sn", 2, "metric"),
        ("watch -o /no/such/file", 2, "cannot write to /no/such/file"),
        ("run --user no-such-user -- true", 2, "there is no user"),
        ("run -- no-such-command", 127, "cannot run \"no-such-command\""),
        ("run -- /etc/passwd", 126, "cannot run \"/etc/passwd\""),
    ];
    for (arguments, status, cause) in cases {
        assert_refused(outcome(&mut slicestat(arguments)), status, cause);
    }
}

#[test]
fn without_privileges_nothing_runs_and_nothing_is_lost() {
    let scratch = Scratch::default();
    let [kept, made] = ["kept", "made"].map(|name| scratch.path(name));
    std::fs::write(&kept, "an earlier report").unwrap();
    let ended = shell(&format!("setpriv --bounding-set=-all slicestat run -o {kept} -- touch {made}"));
    assert_refused(ended, 125, "lacks CAP_BPF and CAP_PERFMON; run it with sudo");
    assert_eq!(
        (std::fs::read_to_string(kept).unwrap().as_str(), std::fs::exists(made).unwrap()),
        ("an earlier report", false)
    );
}

#[test]
fn ctrl_c_still_prints_the_report() {
    let spinner = Workload::start("say spin 60000");
    assert_eq!(Watch::start(&format!("-d 1h -p {}", spinner.pid())).stop().rows().count(), 1);
}

#[test]
fn a_closed_pipe_is_no_panic() {
    for (arguments, status) in
        [("watch -i 10ms", 0), ("list", 0), ("doctor", 0), ("run -- false", 1), ("watch -p 0", 2)]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ended = slicestat(arguments).stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap();
        assert_eq!(ended.code(), Some(status), "{arguments}");
    }
}

#[test]
fn a_command_keeps_its_streams_and_status() {
    let ended = shell("printf 'in\\0put' | slicestat run -o /dev/null -- sh -c 'cat; echo oops >&2; exit 7'");
    assert_eq!((ended.status, &*ended.stdout, &*ended.stderr), (7, "in\0put", "oops\n"));
    let killed = shell("slicestat run --format json -- sh -c 'kill -USR1 $$'");
    assert_eq!((killed.status, &Report::parse(&killed.stderr)["exit_status"]), (138, &138.into()));
}

#[test]
fn a_command_inherits_what_it_would_without_slicestat() {
    let views =
        ["grep -E '^(SigBlk|SigIgn|Umask)' /proc/self/status", "ls /proc/self/fd", "cat /proc/self/limits", "env"];
    for (setting, view) in ["", "--ignore-signal=PIPE,INT,CHLD --block-signal=USR1"]
        .into_iter()
        .flat_map(|setting| views.map(|view| (setting, view)))
    {
        let [alone, measured] =
            ["", "slicestat run --"].map(|prefix| shell(&format!("exec 7<&0; env {setting} {prefix} {view}")));
        assert!(alone.status == 0 && !alone.stdout.is_empty(), "{alone:?}");
        assert_eq!((measured.status, measured.stdout), (0, alone.stdout), "{setting} {view}");
    }
}

#[test]
fn a_signal_for_slicestat_reaches_its_command_and_the_report_follows() {
    for (number, status) in [(libc::SIGINT, 130), (libc::SIGTERM, 143)] {
        let mut command = Command::new("env");
        command.args("--default-signal slicestat run --format json -- workload say sleep 60000".split(' '));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        signal(child.id(), number);
        let mut report = String::new();
        child.stderr.take().unwrap().read_to_string(&mut report).unwrap();
        assert_eq!(
            (child.wait().unwrap().code(), &Report::parse(&report)["exit_status"]),
            (Some(status), &status.into())
        );
    }
}

#[test]
fn ctrl_c_reaches_a_command_that_has_left_the_foreground_group() {
    let terminal = Terminal::script(
        "trap : INT; slicestat run -o report -- timeout 600 workload say sleep 600000; status=$?; grep status report; echo \"ended $status\"",
    );
    terminal.wait_for("ready");
    terminal.press("C-c");
    assert!(terminal.wait_for("ended 130").contains("exit status 130"));
}

#[test]
fn one_ctrl_c_arrives_once() {
    for (wrapper, before) in [("", "interrupt 1"), ("setsid", "ready")] {
        let counter = r#"trap "n=\$((n + 1)); echo interrupt \$n" INT; trap "echo had \$n in all; exit" USR1
                         echo $PPID >pid; echo ready; while :; do sleep 0.05; done"#;
        let terminal =
            Terminal::script(&format!("trap : INT; slicestat run -o /dev/null -- {wrapper} sh -c '{counter}'"));
        terminal.wait_for("ready");
        // Two signals that come together would count as one.
        signal(terminal.pid(), libc::SIGSTOP);
        terminal.press("C-c");
        terminal.wait_until(|screen| screen.contains("^C") && screen.contains(before));
        signal(terminal.pid(), libc::SIGCONT);
        signal(terminal.pid(), libc::SIGUSR1);
        assert!(terminal.wait_for("in all").contains("had 1 in all"), "{}", terminal.screen());
    }
}

#[test]
fn a_command_can_run_as_another_user_and_under_sudo_is_said_to_run_as_root() {
    assert_eq!(run("--user nobody", "/usr/bin/id").1, shell("id nobody").stdout);
    let ended = outcome(slicestat("run -o /dev/null -- true").env("SUDO_USER", "nobody"));
    assert_eq!(ended.stderr, "slicestat: the command runs as root; --user nobody would run it as you\n");
}

#[test]
fn rows_are_sorted_and_the_rest_folded() {
    let steps = "workload fork [ name busy spin 50 ] fork [ name sleepy repeat 50 [ sleep 1 ] ] fork [ name brief ]";
    let names =
        |options| run(options, steps).0.rows().map(|row| row["name"].as_str().unwrap().to_owned()).collect::<Vec<_>>();
    assert_eq!(names("--top 1"), ["busy", "(other)"]);
    assert_eq!(names("--top 1 --sort voluntary_switches"), ["sleepy", "(other)"]);
}

#[test]
fn csv_has_one_header_and_a_total_per_interval() {
    let spinner = Workload::start("say spin 60000");
    let csv = outcome(&mut slicestat(&format!("watch --format csv -d 600ms -i 200ms -p {}", spinner.pid()))).stdout;
    let lines: Vec<Vec<_>> = csv.lines().map(|line| line.split(',').collect()).collect();
    assert!(lines.iter().all(|line| line.len() == lines[0].len()), "{csv}");
    let kinds: Vec<_> = lines.iter().map(|line| line[2]).collect();
    assert!(
        kinds.starts_with(&["kind", "process", "total", "process", "total"]) && !kinds[1..].contains(&"kind"),
        "{csv}"
    );
}

#[test]
fn a_table_fits_and_has_colour_and_a_progress_bar_only_on_a_terminal() {
    let spinner = Workload::start("say repeat 60000 [ spin 1 sleep 1 ]");
    let watch = format!(
        "slicestat watch -d 500ms -p {} --by thread --hist wait_ns,slice_ns -m migrations,page_faults,max_rss_bytes,voluntary_share,slice_ns.p999 --delays",
        spinner.pid()
    );
    let plain = shell(&watch);
    assert!(
        plain.stdout.lines().all(|line| line.chars().count() <= 100) && plain.stdout.contains('█'),
        "{}",
        plain.stdout
    );
    assert!(!plain.stdout.contains('\x1b') && plain.stderr.is_empty(), "{plain:?}");
    let terminal = shell(&format!("env -u NO_COLOR TERM=xterm script -qec '{watch}' /dev/null")).stdout;
    assert!(terminal.contains("\x1b[1m") && terminal.contains("s left"), "{terminal}");
}

#[test]
fn without_a_pmu_the_rest_is_there_and_one_line_says_why() {
    let perf = shell("LC_ALL=C perf stat -x, -e instructions true");
    let counts = || perf.stderr.lines().filter_map(|line| line.split(',').next());
    let has_pmu = counts().any(|count| count.parse::<u64>().is_ok());
    assert!(perf.status == 0 && (has_pmu || counts().any(|count| count == "<not supported>")), "perf failed: {perf:?}");
    let (options, reason) = if has_pmu { ("--counters off", "turned off") } else { ("", "has no hardware counters") };
    let (report, _) = run(options, "workload spin 10");
    let has_reason = |name: &str| report["unavailable"][name].as_str().is_some_and(|text| text.contains(reason));
    for metric in ["instructions", "cycles", "ipc", "instructions_per_switch", "cspki"] {
        assert!(report.total().has_null(metric) && has_reason(metric), "{metric} in {}", report.0);
    }
    assert!(report["total"]["histograms"].get("slice_instructions").is_none() && has_reason("slice_instructions"));
    assert!(report.total().get("cpu_ns") >= 10e6 && report["counters"] == "off");
    let table = outcome(&mut slicestat(&format!("run {options} -- true"))).stderr;
    assert!(table.matches(reason).count() == 1 && !table.contains("IPC"), "{table}");
}

#[test]
fn after_kill_9_nothing_is_left_attached() {
    let watch = Watch::start("");
    let descriptors = std::fs::read_dir(format!("/proc/{}/fdinfo", watch.pid())).unwrap().flatten();
    let infos: String = descriptors.filter_map(|entry| std::fs::read_to_string(entry.path()).ok()).collect();
    let ours: Vec<u32> = infos.lines().filter_map(|line| line.strip_prefix("prog_id:")?.trim().parse().ok()).collect();
    assert!(ours.len() >= 8);
    drop(watch);
    let is_loaded = || aya::programs::loaded_programs().flatten().any(|program| ours.contains(&program.id()));
    slicestat_tests::wait_until("the programs have gone", || !is_loaded());
}
