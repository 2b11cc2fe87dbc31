//! `slicestat compare`, a cold run before a gate, and Markdown.

use serde_json::Value;

use crate::runs::shell;

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| panic!("{text}"))
}

#[test]
fn commands_run_in_shuffled_turns_and_each_gets_its_own_figures() {
    let (ended, folder) = shell(
        "slicestat compare --format json --repeat 24 --warmup-runs 1 --prepare 'printf a >>log' --prepare 'printf b >>log' \
         --record old --record new --fail-above page_faults=5% 'workload say touch 2000' 'workload say touch 2200'",
    );
    let (found, log) = (json(&ended.stdout), std::fs::read_to_string(folder.expand("@/log")).unwrap());
    let rounds = std::collections::BTreeSet::from_iter(log.as_bytes().chunks(2));
    assert!(log.len() == 50 && rounds.into_iter().eq([b"ab", b"ba"]), "{log}");
    assert_eq!(
        (ended.status, &found["basis"], &found["after"]["samples"]),
        (123, &"runs".into(), &24.into()),
        "{found}"
    );
    assert!(found["metrics"].get("blocked_ns").is_some(), "a shell came between: {found}");
    let (_, recorded) = slicestat_tests::diff(&folder.expand("@/old @/new"));
    for faults in [&found, &recorded].map(|diff| &diff["metrics"]["page_faults"]) {
        let added = faults["after"].as_f64().unwrap() - faults["before"].as_f64().unwrap();
        assert!((190.0..210.0).contains(&added) && faults["significant"] == true, "{faults}");
    }
}

#[test]
fn a_failure_ends_the_comparison_and_bad_usage_runs_nothing() {
    for (arguments, status, expected) in [
        ("true 'exit 7;'", 7, "`exit 7;` ended with exit status 7"),
        ("-N true absent-program", 127, "cannot run"),
        ("--fail-above cpu_ns=900% true 'echo >>log; [ $(wc -l <log) -lt 5 ]'", 1, "cannot be judged"),
        ("true ' '", 2, "is empty"),
        ("-N true \"a 'b\"", 2, "closing quote"),
        ("--record one true true", 2, "--record twice"),
        ("--explain true true", 2, "add --record"),
        ("--fail-above cpu_nz=5% true true", 2, "did you mean"),
    ] {
        let (ended, _folder) = shell(&format!("slicestat compare {arguments}"));
        assert!(ended.status == status && format!("{ended:?}").contains(expected), "{arguments}: {ended:?}");
    }
}

#[test]
fn a_cold_first_run_does_not_let_a_doubling_through() {
    let (ended, _folder) = shell(
        "slicestat run --repeat 10 --record old -- sh -c 'mkdir once 2>/dev/null && sleep 2; sleep 0.1' &&
         slicestat run --repeat 10 --record new -o /dev/null -- sh -c 'mkdir once 2>/dev/null; sleep 0.2' &&
         slicestat diff old new --strict --fail-above duration_ns=10%",
    );
    assert!(ended.stderr.contains("The first run took"), "{ended:?}");
    assert!(ended.stdout.contains("Before, the first run took") && ended.stdout.starts_with("Slower"), "{ended:?}");
    assert_eq!(ended.status, 123, "{ended:?}");
}

#[test]
fn every_command_writes_markdown_in_which_names_stay_text() {
    for (command, expected) in [
        ("run -o - --hist wait_ns --explain -- workload name '<b>|@all' spin 20", r"| \<b\>\|@<!-- -->all |"),
        ("watch -p $$ -d 10ms", "| PROCESS | PID | CPU % |"),
        ("report file", "| PER RUN, OF 3 | MEAN |"),
        ("diff file file", "| METRIC | BEFORE | AFTER | CHANGE | INTERVAL |\n| :-- | --: |"),
        ("compare --repeat 3 'true *' 'true | true'", r"3 runs of true \| true"),
    ] {
        let (name, options) = command.split_once(' ').unwrap();
        let record = if options.contains("file") { "slicestat run --repeat 3 --record file true;" } else { "" };
        let (ended, _folder) = shell(&format!("{record} slicestat {name} --format markdown {options}"));
        assert!(ended.status == 0 && ended.stdout.contains(expected) && !ended.stdout.contains('\x1b'), "{ended:?}");
    }
}
