//! Repeated runs: what comes before each, what each reads, and what carries over from one to the next.

use std::process::Command;

use slicestat_tests::{Outcome, Report, Sandbox, Terminal, outcome};

/// Runs a script in a folder of its own, which is returned too.
pub fn shell(script: &str) -> (Outcome, Sandbox) {
    let sandbox = Sandbox::prepare("true");
    let mut shell = Command::new("sh");
    (outcome(shell.args(["-c", script]).current_dir(sandbox.expand("@")).env_remove("SUDO_USER")), sandbox)
}

fn report(ended: &Outcome) -> Report {
    assert_eq!(ended.status, 0, "{ended:?}");
    Report::parse(ended.stderr.lines().last().unwrap())
}

#[test]
fn warm_up_runs_and_preparations_come_in_order_and_are_not_measured() {
    let (ended, _folder) = shell(
        "slicestat run --format json --repeat 3 --warmup-runs 2 --prepare 'echo p; exec workload name other touch 50000' \
         -- workload say touch 1000",
    );
    let (report, runs) = (report(&ended), 3.0);
    assert_eq!(ended.stdout, "p\nready\n".repeat(5));
    let faults = &report.0["runs"]["metrics"]["page_faults"];
    assert!(
        faults["count"] == runs && faults["min"].as_f64() > Some(1000.0) && faults["max"].as_f64() < Some(1300.0),
        "{faults}"
    );
    assert_eq!(Vec::from_iter(report.0["rows"].as_array().unwrap().iter().map(|row| &row["name"])), ["workload"; 3]);
}

#[test]
fn every_run_reads_the_same_input_or_the_report_says_so() {
    let run = "slicestat run --format json --repeat 2 --warmup-runs 1";
    for script in [
        format!("echo in >file; {run} --input file -- cat"),
        format!("echo in >file; {run} -- cat <file"),
        format!("echo in | {run} --input - -- cat"),
        format!("mkfifo pipe; echo in >pipe & {run} --input pipe --user nobody -- cat"),
        format!("{run} --prepare 'rm -f file; echo in >file' --input file -- cat"),
    ] {
        let (ended, _folder) = shell(&script);
        assert_eq!(
            (ended.stdout.as_str(), &report(&ended).0["notes"]),
            ("in\nin\nin\n", &serde_json::json!([])),
            "{script}"
        );
    }
    let (ended, _folder) = shell(&format!("echo in | {run} -- cat"));
    assert!(ended.stdout == "in\n" && report(&ended).0["notes"].to_string().contains("--input -"), "{ended:?}");
}

#[test]
fn the_programs_are_loaded_once() {
    let ids = "grep -h prog_id /proc/$PPID/fdinfo/* 2>/dev/null | sort -u | cksum";
    let (ended, _folder) = shell(&format!("slicestat run --repeat 3 --prepare true -- sh -c '{ids}'"));
    let sums = Vec::from_iter(ended.stdout.lines());
    assert!(sums == [sums[0]; 3] && !sums[0].ends_with(" 0"), "{ended:?}");
}

#[test]
fn what_a_run_leaves_behind_is_named_and_does_not_count_for_the_next() {
    // The first run leaves a process that works only once the second has begun.
    let (ended, _folder) = shell(
        r#"mkfifo go done; slicestat run --format json --repeat 2 -- sh -c '
           if mkdir once 2>/dev/null; then workload name leftover say hear touch 50000 say 0<>go >done & exec 3<done; read x <&3
           else exec 3<done; echo >go; read x <&3; fi'"#,
    );
    let report = report(&ended);
    assert!(report.0["notes"].to_string().contains("left processes behind: leftover"), "{ended:?}");
    assert!(report.0["runs"]["metrics"]["page_faults"]["max"].as_f64() < Some(5000.0), "{ended:?}");
}

#[test]
fn a_probed_file_may_be_built_anew_before_each_run() {
    let (ended, _folder) = shell(
        r#"echo 'void hit(void) {} int main() { hit(); hit(); }' >a.c; cc a.c -o first; cp first a
           slicestat run --format json --repeat 2 --prepare 'cp first b; mv b a' --probe hits=uprobe:$PWD/a:hit -- ./a"#,
    );
    let report = report(&ended);
    let hits = &report.0["runs"]["metrics"]["hits"];
    assert!(hits["min"] == 2.0 && hits["max"] == 2.0 && hits["estimated"] == false, "{hits}");
}

#[test]
fn what_goes_wrong_is_named_with_its_fix() {
    for (options, status, expected) in [
        ("--warmup 3 -- true", 2, "--warmup-runs"),
        ("--warmup 1s -- true", 2, "--warmup-runs"),
        ("--repeat 2 --warmup 1s -- true", 0, "--warmup-runs"),
        ("--repeat 2 --target 5 -- true", 2, "--target judges a --rate"),
        ("--input absent -- true", 2, "cannot read absent"),
        ("--input file -o file -- true", 2, "is the input itself"),
        ("--prepare false -- echo ran", 125, "--prepare ended with exit status 1"),
        ("--repeat 3 --prepare 'mkdir once' -- true", 125, "PER RUN, OF 1"),
        ("--warmup-runs 1 -- sh -c 'exit 7'", 7, "a warm-up run of sh -c exit 7 ended"),
    ] {
        let (ended, _folder) = shell(&format!("touch file; slicestat run {options}"));
        assert!(ended.status == status && ended.stderr.contains(expected) && ended.stdout.is_empty(), "{ended:?}");
    }
}

#[test]
fn a_terminal_shows_the_progress_beside_the_output_and_ctrl_c_ends_the_runs() {
    let command = r#"sh -c 'trap "exit 0" INT; echo asks; read answer'"#;
    let terminal =
        Terminal::script(&format!("trap : INT; slicestat run --repeat 9 -o out -- {command}; echo status $?; cat out"));
    terminal.wait_until(|screen| screen.lines().any(|line| line.starts_with("asks") && line.contains("run 1 of 9")));
    terminal.enter("");
    terminal.wait_until(|screen| screen.lines().any(|line| line.starts_with("asks") && line.contains("run 2 of 9")));
    terminal.press("C-c");
    terminal.wait_for("prompt>\n");
    let all = terminal.tmux(&["capture-pane", "-p", "-S", "-"]);
    assert!(all.contains("status 130") && all.contains("PER RUN, OF 2"), "{all}");
}

#[test]
fn sigterm_ends_the_runs_even_if_the_command_handles_it() {
    let command = r#"sh -c 'trap "echo handled; exit 0" TERM; kill $PPID; while :; do :; done'"#;
    let (ended, _folder) = shell(&format!("exec slicestat run --repeat 5 -- {command}"));
    assert_eq!((ended.status, ended.stdout.as_str()), (143, "handled\n"), "{ended:?}");
}
