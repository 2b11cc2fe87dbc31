//! Pipes and inherited descriptors, readers that stall or leave, and hangups.

use std::io::{PipeReader, PipeWriter, Read, Write};
use std::process::{Child, Stdio};

use slicestat_tests::{Report, Scratch, Terminal, Watch, Workload, command, outcome, signal, slicestat, wait_until};

use super::{quiet, read, shell, whole_recording, with_recording};

const PIPE_BYTES: usize = 64 << 10;

/// A pipe that has no room.
fn full_pipe() -> (PipeReader, PipeWriter) {
    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(&[b' '; PIPE_BYTES]).unwrap();
    (reader, writer)
}

/// It is killed when dropped.
struct Running(Child);

impl Running {
    /// Sends SIGTERM, and gives the exit status.
    fn terminate(mut self) -> Option<i32> {
        signal(self.0.id(), libc::SIGTERM);
        wait_until("it has ended", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap().code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn wait_for_intervals(file: &str, count: usize) {
    let mut report = slicestat(&format!("report {file} -i 10ms --format json"));
    wait_until("the recording has grown", || outcome(&mut report).stdout.lines().count() >= count);
}

#[test]
fn a_name_for_an_inherited_descriptor_appends_to_it() {
    let folder = Scratch::default();
    for (output, redirection) in [("-", ""), ("/dev/stdout", ""), ("/dev/fd/3", "3>>log"), ("log", "")] {
        quiet(
            &folder,
            &format!("echo old >log; slicestat run --format json -o {output} -- echo hi >>log {redirection}"),
        );
        let log = read(&folder, "log");
        assert_eq!(Report::parse(log.strip_prefix("old\nhi\n").expect(&log))["exit_status"], 0);
    }
    assert_eq!(quiet(&folder, "ls -A"), "log\n");
}

#[test]
fn a_dash_carries_a_recording_through_a_pipe() {
    let folder = with_recording();
    let piped = "slicestat run --record - -o live --metrics-file - -- echo hi <m.toml 2>said | slicestat report -";
    let replayed = quiet(&folder, &format!("printf '[metrics.mine]\\nformula = \"switches\"' >m.toml; {piped}"));
    assert!(replayed.contains("mine") && replayed == read(&folder, "live"), "{replayed}");
    assert_eq!(read(&folder, "said"), "hi\n");

    let replayed = quiet(&folder, "slicestat watch -d 50ms --record - 2>live | slicestat report /dev/stdin");
    assert_eq!(replayed, read(&folder, "live"));
    assert!(quiet(&folder, "cat a.ss | slicestat diff - a.ss -o -").contains("Before: standard input"));
    assert!(shell(&folder, "yes | slicestat report -").stderr.contains("standard input is not a slicestat recording"));
    assert!(!std::fs::exists(folder.path("-")).unwrap());
}

#[test]
fn a_stalled_reader_stops_neither_the_recording_nor_a_signal() {
    let (folder, (_reader, writer)) = (Scratch::default(), full_pipe());
    let file = folder.path("r.ss");
    let mut watch = slicestat(&format!("watch -v -i 10ms -p 1 --record {file}"));
    let watch = Running(watch.stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap());
    wait_for_intervals(&file, 20);
    assert_eq!(watch.terminate(), Some(125));
    whole_recording(&file);
}

#[test]
fn a_terminal_that_is_stopped_under_the_progress_bar_does_not_stop_the_recording() {
    let folder = Scratch::default();
    let (file, rate) = (folder.path("r.ss"), "--rate switches --rate-window 10ms");
    let terminal = Terminal::script(&format!("TERM=xterm slicestat watch -d 1h -p 1 {rate} --record {file}"));
    terminal.wait_for("s left");
    terminal.press("C-s");
    let recorded = outcome(&mut slicestat(&format!("report {file} -i 10ms --format json"))).stdout.lines().count();
    // The bar is drawn every 20 intervals.
    wait_for_intervals(&file, recorded + 50);
    terminal.press("C-q C-c");
    terminal.wait_for("Rate of switches");
}

#[test]
fn a_signal_ends_a_run_whose_report_nobody_reads() {
    let (folder, (_reader, writer)) = (Scratch::default(), full_pipe());
    let file = folder.path("r.ss");
    let run = Running(slicestat(&format!("run --record {file} -- true")).stderr(writer).spawn().unwrap());
    wait_until("the command has ended", || {
        outcome(&mut slicestat(&format!("report {file}"))).stdout.contains("status 0")
    });
    assert_eq!(run.terminate(), Some(125));
}

#[test]
fn a_reader_that_comes_back_has_missed_nothing() {
    let (folder, (mut reader, writer)) = (Scratch::default(), full_pipe());
    let (file, sleeper) = (folder.path("r.ss"), Workload::start("say repeat 99999 [ sleep 1 ]"));
    let options = format!("watch -i 10ms --format json -p {} --record {file}", sleeper.pid());
    let mut watch = Running(slicestat(&options).stdout(writer).spawn().unwrap());
    wait_for_intervals(&file, 20);
    // The first byte of a report shows that the backlog flows without a signal.
    let mut text = vec![0; PIPE_BYTES + 1];
    reader.read_exact(&mut text).unwrap();
    signal(watch.0.id(), libc::SIGINT);
    reader.read_to_end(&mut text).unwrap();
    assert!(watch.0.wait().unwrap().success());
    let reports: Vec<_> = str::from_utf8(&text).unwrap().lines().map(Report::parse).collect();
    let whole = whole_recording(&file);
    assert_eq!(reports.iter().map(Report::duration_ns).sum::<f64>(), whole.duration_ns());
    assert_eq!(reports.iter().map(|it| it.total().get("switches")).sum::<f64>(), whole.total().get("switches"));
    assert!(reports[1].duration_ns() > 150e6, "the second report covers the stall");
}

#[test]
fn the_recording_has_its_end_when_the_reader_leaves_or_the_reports_fail() {
    for (rest, status) in [("| head -1", "0"), ("--rate switches --target 1 | head -1", "125"), (">/dev/full", "125")] {
        let folder = Scratch::default();
        let (options, reader) = rest.split_at(rest.find(['|', '>']).unwrap());
        shell(
            &folder,
            &format!("{{ slicestat watch -i 10ms -p 1 --record r.ss {options}; echo $? >status; }} {reader}"),
        );
        let replayed = shell(&folder, "slicestat report r.ss");
        assert!(replayed.stdout.contains("total") && !replayed.stdout.contains("no end"), "{rest}: {replayed:?}");
        assert_eq!(read(&folder, "status").trim(), status, "{rest}");
    }
}

#[test]
fn a_hangup_ends_a_watch_with_its_report_except_under_nohup() {
    let folder = Scratch::default();
    let file = folder.path("r.ss");
    let watch = |setting: &str, options: &str| {
        let line = format!("env {setting}=HUP slicestat watch -v -p 1 --format json {options}");
        let watch = Watch::spawn(command(&line).stdin(Stdio::null()));
        signal(watch.pid(), libc::SIGHUP);
        watch
    };
    let reports = watch("--default-signal", &format!("--record {file}")).finish();
    assert_eq!(Vec::from_iter(reports.iter().map(|report| &report.0)), [&whole_recording(&file).0]);

    let mut immune = watch("--ignore-signal", "-i 10ms");
    (0..20).for_each(|_| drop(immune.next_report()));
    immune.stop();
}

#[test]
fn a_trace_that_nobody_reads_stops_neither_the_reports_nor_a_signal() {
    let (folder, (_reader, writer)) = (Scratch::default(), full_pipe());
    let mut watch = slicestat(&format!("watch -i 10ms -p 1 --format json --trace - -o {}", folder.path("out")));
    let watch = Running(watch.stdout(writer).stderr(Stdio::null()).spawn().unwrap());
    let reports = || std::fs::read_to_string(folder.path("out")).unwrap_or_default().lines().count();
    wait_until("the reports go on", || reports() >= 20);
    assert_eq!(watch.terminate(), Some(125));
}
