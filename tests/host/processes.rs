//! A process's parent, start, end, exit status and arguments, against what the shell and the test itself know.

use std::process::Command;

use serde_json::json;
use slicestat_tests::{Agent, Cgroup, Report, Scratch, Watch, Workload, measured, outcome, run, slicestat, unshared};

/// Each child prints its pid, its parent's and the status that the shell saw.
const CHILDREN: &str = r#"
report() { wait $! 2>/dev/null; echo $! $$ $?; }
sleep 0.05
sleep 0.1 & report
sh -c 'exit 3' & report
sh -c 'kill -KILL $$' & report
workload thread [ sleep 1 exec false ] sleep 5000 & report
workload thread [ sleep 5000 ] thread [ sleep 1 exec sh -c 'exit 7' ] & report
perl -e 'syscall(shift, 9)' $1 & report
"#;

#[test]
fn a_process_has_the_parent_and_status_that_its_shell_saw_in_any_pid_namespace() {
    let scratch = Scratch::default();
    let script = scratch.path("script");
    std::fs::write(&script, CHILDREN).unwrap();
    for namespace in ["", "--pid --fork"] {
        let arguments = format!("run --format json -- sh {script} {}", libc::SYS_exit);
        let (report, said) = measured(&mut unshared(namespace, "true", &arguments));
        let said: Vec<Vec<u64>> =
            said.lines().map(|line| line.split(' ').map(|it| it.parse().unwrap()).collect()).collect();
        assert_eq!(Vec::from_iter(said.iter().map(|line| line[2])), [0, 3, 137, 1, 7, 9]);
        let mut previous_end_ns = 50_000_000;
        for line in &said {
            let programs = || report.rows().filter(|row| row["pid"] == line[0]);
            let ended: Vec<_> = programs().filter(|row| !row["exit_status"].is_null()).collect();
            assert!(ended.len() == 1 && ended[0]["exit_status"] == line[2], "{line:?} {ended:?}");
            assert!(programs().all(|row| row["ppid"] == line[1] && row["args"].is_null()), "{line:?} {ended:?}");
            let [started_ns, ended_ns] = ["started_ns", "ended_ns"].map(|key| ended[0][key].as_u64().unwrap());
            let least_ns = if ended[0]["name"] == "sleep" { 100_000_000 } else { 1 };
            assert!(started_ns >= previous_end_ns && ended_ns >= started_ns + least_ns, "{:?}", ended[0]);
            previous_end_ns = ended_ns;
        }
        let shell = report.row("pid", said[0][1]);
        assert!(shell["started_ns"] == 0 && shell["ended_ns"].as_u64().unwrap() >= previous_end_ns, "{shell:?}");
    }
}

#[test]
fn repeated_runs_follow_each_other_in_time() {
    let (report, _) = run("--repeat 2", "sleep 0.02");
    let mut spans: Vec<_> =
        report.rows().map(|row| ["started_ns", "ended_ns"].map(|key| row[key].as_f64().unwrap())).collect();
    spans.sort_by(|a, b| a[0].total_cmp(&b[0]));
    let [[0.0, first_end_ns], [second_ns, second_end_ns]] = spans[..] else { panic!("{spans:?}") };
    assert!(20e6 <= first_end_ns && first_end_ns <= second_ns && second_ns + 20e6 <= second_end_ns, "{spans:?}");
}

#[test]
fn a_bare_fork_has_a_row_only_for_scripts() {
    let scratch = Scratch::default();
    let file = scratch.path("recording");
    let steps = "workload name boss fork [ exec true ] fork [ name busy spin 30 exec true ]";
    let (report, _) = run(&format!("--record {file}"), steps);
    assert_eq!(report.rows().filter(|row| row["name"] == "boss").count(), 2);

    let table = outcome(&mut slicestat(&format!("report {file} -m page_faults"))).stdout;
    let heading = table.lines().rfind(|line| line.starts_with("PROCESS")).unwrap();
    let lines = table.rsplit(heading).next().unwrap().lines().skip(1).take_while(|line| !line.is_empty());
    let rows: Vec<Vec<_>> =
        lines.map(|line| line.split(['█', '▒', '▪', '·']).next().unwrap().split_whitespace().collect()).collect();
    let mut names: Vec<_> = rows.iter().map(|row| row[0]).collect();
    names.sort();
    assert_eq!(names, ["boss", "busy", "true", "true"], "{table}");
    let faults = rows.iter().map(|row| row.last().unwrap().parse::<f64>().unwrap());
    assert_eq!(faults.sum::<f64>(), report.total().get("page_faults"), "{table}");
}

#[test]
fn the_arguments_of_a_short_process_are_kept_cut_and_inert() {
    const HOSTILE: &str = "\x1b[2J<script>alert(1)</script>\"\n";
    let scratch = Scratch::default();
    let (file, long) = (scratch.path("recording"), "x".repeat(5000));
    let mut command = slicestat(&format!("run --format json --args --record {file} -- sh -c"));
    let script = r#"/bin/true 'a b' '' "$HOSTILE"; /bin/echo $LONG; perl -e '$0 = "=title " . "y" x 99'"#;
    let (report, _) = measured(command.arg(script).env("HOSTILE", HOSTILE).env("LONG", &long));
    let [short, cut] = ["true", "echo"].map(|name| report.row("name", name));
    assert!(short["args"] == json!(["/bin/true", "a b", "", HOSTILE]) && short["args_cut"].is_null(), "{short:?}");
    assert!(cut["args"] == json!(["/bin/echo", long[..4096 - "/bin/echo ".len()]]) && cut["args_cut"] == true);
    let title = report.rows().find(|row| row["name"].as_str().unwrap().starts_with("=title")).unwrap();
    assert_eq!(title["args"][0].as_str().unwrap().trim_end(), format!("=title {}", "y".repeat(99)));

    let shown = |format| outcome(&mut slicestat(&format!("report {file} --format {format}"))).stdout;
    assert_eq!(Report::parse(&shown("json"))["rows"], report["rows"]);
    for format in ["table", "csv", "html", "json"] {
        let text = shown(format);
        assert!(text.contains("/bin/true") && !text.contains('\x1b'), "{text}");
        assert!(format != "html" || !text.contains("<script>alert"));
        assert!(format != "csv" || !text.contains(",=title"));
    }
}

#[test]
fn a_process_that_is_older_than_the_collection_has_its_title() {
    let title = "db: walwriter, with a title that is longer than the arguments that it was started with";
    let script = "$0 = $ENV{TITLE}; $| = 1; print qq(ready\n); <STDIN>";
    let server = Workload::spawn(Command::new("perl").args(["-e", script]).env("TITLE", title));
    let report = Watch::start(&format!("--args -p {}", server.pid())).stop();
    let row = report.row("pid", server.pid());
    assert_eq!((row["args"][0].as_str().unwrap().trim_end(), &row["ppid"]), (title, &json!(std::process::id())));
    assert!(["started_ns", "ended_ns", "exit_status"].iter().all(|key| row[key].is_null()), "{row:?}");
}

#[test]
fn the_agent_records_arguments_only_when_asked_and_never_exports_them() {
    let (cgroup, scratch) = (Cgroup::create(), Scratch::default());
    let directories = ["with", "without"].map(|name| scratch.path(name));
    let start = |args, directory| {
        Agent::start(&format!("{args} --by process --cgroup {} --record-dir {directory}", cgroup.path))
    };
    let agents = [start("--args", &directories[0]), start("", &directories[1])];
    Workload::start(&format!("{} say exec true hunter2", cgroup.join())).finish();
    let exported = agents[0].scrape().text;
    assert!(exported.contains("true") && !exported.contains("hunter2"), "{exported}");
    assert_eq!(agents.map(Agent::stop), ["", ""]);
    let recorded =
        directories.map(|directory| outcome(&mut slicestat(&format!("report {directory} --format json"))).stdout);
    assert_eq!(recorded.map(|json| json.contains("hunter2")), [true, false]);
}
