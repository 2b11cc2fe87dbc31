//! Tests that the table, `top`, JSON and HTML say the same of real contention.

use slicestat_tests::{Report, Scratch, Terminal, Workload, name_step, outcome, slicestat};

fn unwrapped(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn a_run_and_its_recording_tell_its_own_tasks_from_an_outsider() {
    let hog = Workload::start(&format!("{} nice -15 pin 0 say spin 60000", name_step(b"<i>\x1b[2J")));
    let scratch = Scratch::default();
    let file = scratch.path("recording");
    let steps = "nice -15 pin 0 fork [ name first spin 100 ] fork [ name second spin 100 ] wait";
    let live = outcome(&mut slicestat(&format!("run --delays --top 1 --record {file} -- workload {steps}"))).stderr;
    let report = |options| outcome(&mut slicestat(&format!("report {file} --delays {options}"))).stdout;
    assert_eq!(report("").trim(), live.trim());
    let ranking = live.lines().skip_while(|line| !line.starts_with("CULPRIT")).take_while(|line| !line.is_empty());
    let ranking = unwrapped(&ranking.collect::<Vec<_>>().join(" "));
    assert!(ranking.contains(&format!("<i>\\x1b[2J ({}) outsider", hog.pid())), "{live}");
    assert!(ranking.matches(") the command ").count() >= 2 && !live.contains('\x1b'), "{live}");

    let (json, page) = (Report::parse(&report("--format json --top 9")), report("--format html"));
    let side = |name: &str| {
        let delay = json["delays"].as_array().unwrap().iter().find(|delay| delay["culprit"]["name"] == name).unwrap();
        delay["outsider"].as_bool()
    };
    assert_eq!(["<i>\x1b[2J", "first", "second"].map(side), [Some(true), Some(false), Some(false)]);
    let waiting = &json["findings"][0];
    let text = waiting["text"].as_str().unwrap();
    assert!(
        waiting["kind"] == "waiting" && waiting["flagged"] == true && text.ends_with("for outsiders."),
        "{waiting}"
    );
    assert!(unwrapped(&live).contains(text) && page.replace("</b>", "").contains(text), "{text}");
    assert!(page.contains("&lt;i&gt;") && !page.contains("<i>\\x1b"));
}

#[test]
fn top_names_the_culprit_while_there_is_one() {
    let [hog, victim] =
        ["hog", "victim"].map(|name| Workload::start(&format!("name {name} nice -15 pin 0 say spin 60000")));
    let top = Terminal::top(&format!("-p {} -i 200ms", victim.pid()));
    let blame = format!("for hog ({}): ", hog.pid());
    top.wait_until(|screen| screen.contains("runnable time waiting for a CPU") && unwrapped(screen).contains(&blame));
    slicestat_tests::signal(victim.pid(), libc::SIGSTOP);
    top.wait_until(|screen| screen.contains("victim") && !screen.contains("waiting"));
}

#[test]
fn a_quiet_watch_has_no_findings_and_says_its_footnotes_once() {
    let sleeper = Workload::start("say hear");
    let table = outcome(&mut slicestat(&format!("watch -p {} --counters off -d 150ms -i 50ms", sleeper.pid()))).stdout;
    let sentences: Vec<_> = table.lines().filter(|line| line.ends_with('.')).collect();
    assert!(table.matches("PROCESS").count() > 1 && sentences.len() == 2, "{table}");
    assert!(sentences[0].contains("waiting for a CPU") && sentences[1].starts_with("No instructions"), "{table}");
}
