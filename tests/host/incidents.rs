//! Looking back at one recording: two stretches of it, local times, and `top FILE`.

use serde_json::Value;
use slicestat_tests::{Agent, Cgroup, Scratch, Terminal, Watch, Workload, outcome, slicestat, wait_until};

/// Five and a half hours ahead of UTC, in a form that needs no time zone database.
const ZONE: &str = "IST-5:30";

fn printed(arguments: &str) -> String {
    let ended = outcome(slicestat(arguments).env("TZ", ZONE));
    assert_eq!(ended.status, 0, "{arguments}: {ended:?}");
    ended.stdout
}

/// The start in a table's title, such as `2026-01-05T15:30:00.000+05:30`.
fn start_of(table: &str) -> &str {
    table.lines().next().unwrap().rsplit_once(" from ").unwrap().1
}

/// Records `calm` for 8 intervals, and then for 8 or more with `storm` beside it. Returns the table of each interval.
fn record_incident(file: &str) -> Vec<String> {
    let steps = "name calm fork [ name storm say hear repeat 1e9 [ spin 1 sleep 1 ] ] repeat 1e9 [ sleep 20 ]";
    let cgroup = Cgroup::create();
    let mut workload = Workload::start(&format!("{} nice -20 {steps}", cgroup.join()));
    let mut watch = Watch::start(&format!("--cgroup {} -i 100ms --counters off --record {file}", cgroup.path));
    (0..8).for_each(|_| drop(watch.next_report()));
    workload.tell();
    (0..9).for_each(|_| drop(watch.next_report()));
    watch.stop();
    let host = printed(&format!("report {file} -i 100ms"));
    host.split("cgroup /").skip(1).map(|table| format!("cgroup /{table}")).collect()
}

/// The figures of the row with this name.
fn figures(table: &str, name: &str) -> Vec<String> {
    let row = table.lines().find(|line| line.starts_with(name)).unwrap_or_else(|| panic!("no {name} in {table}"));
    row.split_whitespace().map(|word| word.trim_end_matches('%').into()).collect()
}

#[test]
fn two_stretches_of_one_recording_are_chosen_by_local_times_of_day() {
    let scratch = Scratch::default();
    let (file, tables) = (scratch.path("file"), record_incident(&scratch.path("file")));
    let [calm_ends, storm] = [7, 10].map(|index| start_of(&tables[index]));
    assert!(storm.ends_with("+05:30"), "{storm}");
    let of_day = |time: &str| time[11..23].to_owned();
    let arguments = format!("diff {file} --before ..{} --after {}.. --format json", of_day(calm_ends), &storm[..23]);
    let found: Value = serde_json::from_str(&printed(&arguments)).unwrap();
    assert!(
        found["before"]["samples"] == 7 && found["metrics"]["switches"]["percent"].as_f64() > Some(100.0),
        "{found}"
    );
    let report: Value = serde_json::from_str(&printed(&format!("report {file} --from {storm} --format json"))).unwrap();
    assert!(found["after"]["from"] == report["start"] && report["start"].as_str().unwrap().ends_with('Z'), "{found}");

    let page = printed(&format!("report {file} --format html"));
    let labels = Vec::from_iter(page.split(r#"dy="18">"#).skip(1).map(|label| &label[..8.min(label.len())]));
    let seconds = Vec::from_iter(tables.iter().map(|table| &start_of(table)[11..19]));
    assert!(seconds.contains(&labels[0]), "{labels:?} in {seconds:?}");

    for (arguments, expected) in [("--before 0s..1s", "two stretches of one"), ("--before 1s --after 2s..", "FROM..TO")]
    {
        let ended = outcome(&mut slicestat(&format!("diff {file} {arguments}")));
        assert!(ended.status == 2 && ended.stderr.contains(expected), "{ended:?}");
    }
}

#[test]
fn top_steps_through_a_recording_and_shows_the_figures_of_report() {
    let scratch = Scratch::default();
    let (file, tables) = (scratch.path("file"), record_incident(&scratch.path("file")));
    let joined = printed(&format!("report {file} -i 500ms"));
    let replay = |options| {
        let top =
            Terminal::script(&format!("stty -g >modes; TZ={ZONE} slicestat top {file} {options}; echo status $?"));
        top.tmux(&["resize-window", "-x", "140", "-y", "24"]);
        top
    };
    let assert_shows = |top: &Terminal, table: &str, name| {
        // The name, pid, CPU, wait and its percentile with their units, and switches.
        let (title, row) = (table.lines().next().unwrap(), figures(table, name)[..8].to_vec());
        top.wait_until(|screen| {
            screen.contains(title) && screen.contains(&format!("\n{name}")) && figures(screen, name).starts_with(&row)
        });
    };
    let top = replay("");
    assert_shows(&top, &tables[0], "calm");
    for (keys, index) in [("] ] ]", 3), ("[", 2), ("}", 2 + tables.len().div_ceil(10)), ("{ { {", 0)] {
        top.press(keys);
        assert_shows(&top, &tables[index], "calm");
    }
    top.press("t");
    top.enter(&start_of(&tables[12])[11..23]);
    assert_shows(&top, &tables[12], "storm");
    top.press("Enter");
    top.wait_for("that takes --delays");
    top.press("t");
    top.enter("noon");
    top.wait_for("write a time such as 16:22");
    top.press("Space");
    top.wait_for(&format!("■ {0}/{0}", tables.len()));
    top.press("q");
    top.wait_for("status 0");
    top.assert_restored();

    let top = replay("-i 500ms");
    top.wait_for("■ 1/");
    top.press("] ]");
    assert_shows(&top, &format!("cgroup /{}", joined.split("cgroup /").nth(3).unwrap()), "storm");
}

#[test]
fn top_replays_the_directory_of_an_agent_and_says_which_views_it_lacks() {
    let (scratch, cgroup) = (Scratch::default(), Cgroup::create());
    let directory = scratch.path("store");
    let _workload = Workload::start(&format!("{} say repeat 1e9 [ sleep 5 ]", cgroup.join()));
    let agent = Agent::start(&format!("--cgroup {} --record-dir {directory}", cgroup.path));
    wait_until("an interval is stored", || {
        agent.scrape();
        outcome(&mut slicestat(&format!("report {directory}"))).status == 0
    });
    let top = Terminal::top(&directory);
    top.wait_until(|screen| screen.contains("\nworkload") && screen.contains("■ 1/"));
    top.press("1");
    top.wait_for("The recording does not tell these apart.");
    top.press("4");
    top.wait_for("no figures by CPU");
}
