//! `slicestat top` in a real terminal.

use slicestat_tests::{
    AWKWARD_NAMES, Cgroup, Report, Terminal, Workload, awkward_processes, outcome, signal, slicestat, wait_until,
};

const BUSY: &str = "repeat 1e9 [ spin 10 sleep 1 ]";
const LIGHT: &str = "repeat 1e9 [ sleep 2 ]";

/// A process `hog` in the cgroup `a/b`, and in `a` a process `napper` with a thread `helper`. All share one CPU.
struct Scene {
    hog: Workload,
    napper: Workload,
    _cgroups: [Cgroup; 2],
    root: Cgroup,
}

impl Scene {
    fn start() -> Self {
        let root = Cgroup::create();
        let [inner, outer] = [root.child("a/b"), root.child("a")];
        Self {
            hog: Workload::start(&format!("{} pin 0 name hog say {BUSY}", inner.join())),
            napper: Workload::start(&format!(
                "{} pin 0 nice 5 name napper thread [ name helper say {LIGHT} ] {LIGHT}",
                outer.join()
            )),
            _cgroups: [inner, outer],
            root,
        }
    }

    fn top(&self) -> Terminal {
        let top = Terminal::top(&format!("--cgroup {} -i 200ms --counters off", self.root.path));
        top.wait_until(|screen| names(screen) == ["hog", "napper"]);
        top
    }
}

/// The lines of the table.
fn rows(screen: &str) -> impl Iterator<Item = &str> {
    screen.lines().skip(4).take_while(|line| !line.is_empty() && !line.starts_with('─'))
}

fn names(screen: &str) -> Vec<&str> {
    rows(screen).filter_map(|line| line.split(' ').next()).collect()
}

fn cpu_percent(line: &str) -> f64 {
    line.split(' ').find_map(|word| word.strip_suffix('%')?.parse().ok()).unwrap_or_else(|| panic!("{line}"))
}

/// Once the whole of a paused frame has arrived, it stays.
fn pause(top: &Terminal) -> String {
    top.press("Space ?");
    top.wait_for("Keys");
    top.press("x");
    top.wait_until(|screen| screen.contains("PAUSED") && screen.contains("q quit"))
}

#[test]
fn every_view_of_a_paused_interval_adds_up_to_its_total() {
    let scene = Scene::start();
    let top = scene.top();
    let paused = pause(&top);
    let total = cpu_percent(paused.lines().nth(1).unwrap());
    assert!(total > 0.0 && rows(&paused).next().unwrap().contains(&scene.hog.pid().to_string()), "{paused}");
    let view = |key, last_words: &str| {
        top.press(key);
        let screen = top.wait_for(last_words);
        assert_eq!(screen.lines().next(), paused.lines().next());
        screen
    };
    for screen in [view("1", "helper"), view("2", "2 rows"), view("4", "cpu0")] {
        let shown = cpu_percent(screen.lines().nth(1).unwrap());
        assert!((rows(&screen).map(cpu_percent).sum::<f64>() - shown).abs() < 0.25, "{screen}");
        assert!(shown == total || screen.contains("cpu0"), "{screen}");
    }

    let tree = view("3", "(its own tasks)");
    let branches: Vec<_> = rows(&tree).skip(1).map(|line| line.chars().take(20).collect::<String>()).collect();
    assert_eq!(
        branches.iter().map(|line| line.trim_end()).collect::<Vec<_>>(),
        ["└ a", "  ├ b", "  └ (its own tasks)"]
    );
    let [root, a, b, own] = rows(&tree).map(cpu_percent).collect::<Vec<_>>()[..] else { panic!("{tree}") };
    assert!(root == total && a == total && (b + own - total).abs() < 0.2, "{tree}");

    top.press("Space");
    top.wait_until(|screen| !screen.contains("PAUSED") && screen.lines().next() != paused.lines().next());
}

#[test]
fn rows_are_sorted_and_filtered() {
    let scene = Scene::start();
    let top = scene.top();
    let shows = |keys, text, expected: &[&str]| {
        top.press(keys);
        top.wait_until(|screen| screen.contains(text) && names(screen) == expected);
    };
    shows("r", "▲CPU", &["napper", "hog"]);
    shows("r Right Right Right", "▼SWITCHES", &["napper", "hog"]);
    shows("/ H O Enter", "/HO", &["hog"]);
    shows("/ BSpace BSpace a / b Enter", "/a/b", &["hog"]);
    shows("/ q Enter", "/a/bq", &["No"]);
    shows("Escape", "2 rows", &["napper", "hog"]);
    top.press("1 /");
    top.enter(&scene.napper.pid().to_string());
    top.wait_until(|screen| screen.contains("helper") && screen.contains("2 rows"));
    // A column beyond the right edge comes into view.
    top.press("Right Right Right Right");
    top.wait_for("▼PEAK RSS");
}

#[test]
fn the_detail_names_the_culprit_and_follows_resizes() {
    let scene = Scene::start();
    let top = scene.top();
    top.press("Down Enter");
    let title = format!("── napper ({}) in {}/a ─", scene.napper.pid(), scene.root.path);
    let culprit = format!("hog ({}) neighbour", scene.hog.pid());
    let parts = [&title, &culprit, "wait_ns p50", "slice_ns p50", "peak", "█", "q quit"];
    top.wait_until(|screen| parts.iter().all(|part| screen.contains(part)) && !screen.contains("PEAK RSS"));
    for (width, height) in [("1", "1"), ("30", "6"), ("160", "50")] {
        top.tmux(&["resize-window", "-x", width, "-y", height]);
        top.wait_until(|screen| screen.lines().last().is_some_and(|keys| keys.starts_with('↑')));
    }
    top.wait_until(|screen| parts.iter().all(|part| screen.contains(part)) && screen.contains("PEAK RSS"));
}

#[test]
fn tasks_that_exited_are_shown_and_marked() {
    // The main thread never runs, and its process must not be taken for gone when another thread is.
    let steps =
        "name parent thread [ say repeat 1e9 [ thread [ name brief ] wait fork [ name child ] wait sleep 60 ] ]";
    let parent = Workload::start(steps);
    let top = Terminal::top(&format!("-p {} -i 300ms", parent.pid()));
    let screen = top.wait_for("child †");
    assert!(screen.contains("parent ") && !screen.contains("parent †"), "{screen}");
    top.press("1");
    top.wait_for("brief †");
    drop(parent);
    assert!(top.wait_for("status 0").contains("slicestat: the chosen processes have gone"));
    top.assert_restored();
}

#[test]
fn awkward_names_stay_text_and_keep_the_columns() {
    let cgroup = Cgroup::create();
    let _crowd = Workload::start(&format!("{} {} say hear", cgroup.join(), awkward_processes(LIGHT)));
    let top = Terminal::top(&format!("--cgroup {} -i 200ms", cgroup.path));
    top.wait_until(|screen| AWKWARD_NAMES.iter().all(|(_, shown)| screen.contains(shown)));
    let screen = pause(&top);
    let width = |line: &str| line.chars().map(|c| if c > '\u{3000}' { 2 } else { 1 }).sum::<usize>();
    let before_bar = |line: &str| width(line.split(['█', '▒', '▪', '·']).next().unwrap());
    let bar_column = screen.lines().find_map(|line| line.split_once("TIME")).map(|(headings, _)| width(headings));
    assert!(
        rows(&screen).count() >= AWKWARD_NAMES.len() && rows(&screen).all(|line| Some(before_bar(line)) == bar_column),
        "{screen}"
    );
    top.press("/ [ 2 J Enter Enter");
    top.wait_for("── \\x1b[2J\\x1b[31mred (");
}

#[test]
fn it_explains_and_keeps_a_stall_on_its_page_and_in_its_recording() {
    let (cgroup, folder) = (Cgroup::create(), tempfile::tempdir().unwrap());
    let (file, (awkward, shown)) = (folder.path().join("recording"), ("0x1b5b324a", "\\x1b[2J"));
    let victim = Workload::start(&format!("{} name {awkward} say {LIGHT}", cgroup.join()));
    let top = Terminal::top(&format!("--cgroup {} -i 200ms --explain --record {}", cgroup.path, file.display()));
    top.wait_until(|screen| screen.contains("The trace covers") && screen.contains("e why"));
    top.press("e");
    let has_line = |screen: &str, words: &[&str]| screen.lines().any(|line| words.iter().all(|it| line.contains(it)));
    top.wait_until(|screen| has_line(screen, &[shown, "timer", "(interrupt)"]));

    signal(victim.pid(), libc::SIGSTOP);
    top.wait_for("No sleep ended");
    signal(victim.pid(), libc::SIGCONT);
    let stall = [&format!("{shown} ({})", victim.pid()), "stopped"];
    top.wait_until(|screen| has_line(screen, &stall));
    // It stays when its interval has passed.
    let screen = top.wait_until(|screen| has_line(screen, &stall) && !screen.contains("frozen"));
    for (width, height) in [("1", "1"), ("30", "6"), ("80", "24")] {
        top.tmux(&["resize-window", "-x", width, "-y", height]);
        top.wait_until(|screen| screen.lines().last().is_some_and(|keys| keys.starts_with('↑')));
    }
    top.press("q");
    top.wait_for("status 0");

    let replayed = Report::parse(&outcome(&mut slicestat(&format!("report {} --format json", file.display()))).stdout);
    let stalls = replayed["explanation"]["stalls"].as_array().unwrap();
    let at = stalls.iter().find(|stall| stall["state"] == "stopped").unwrap()["at"].as_str().unwrap();
    assert!(has_line(&screen, &[at.split_once('T').unwrap().1, "stopped"]), "{at} in {screen}");
}

#[test]
fn it_writes_a_trace_and_says_when_it_cannot() {
    let (scene, folder) = (Scene::start(), tempfile::tempdir().unwrap());
    let file = folder.path().join("trace");
    for (path, ending) in [(file.to_str().unwrap(), "status 0"), ("/dev/full", "status 125")] {
        let top = Terminal::top(&format!("--cgroup {} -i 200ms --counters off --trace {path}", scene.root.path));
        top.wait_for("napper");
        top.press("q");
        top.wait_for(ending);
    }
    let trace = String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned();
    assert!(["napper", "helper", "hog"].iter().all(|name| trace.contains(name)));
}

#[test]
fn the_terminal_is_restored_however_it_ends() {
    let cgroup = Cgroup::create();
    let start = || {
        let top = Terminal::top(&format!("--cgroup {} --counters off", cgroup.path));
        top.wait_for("q quit");
        top
    };
    let keys = ["q", "C-c"].map(Ok);
    for ending in keys.into_iter().chain([libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT].map(Err)) {
        let top = start();
        ending.map_or_else(|number| signal(top.pid(), number), |key| top.press(key));
        top.wait_for("status 0");
        top.assert_restored();
    }

    let top = start();
    top.press("C-z");
    top.wait_for("Stopped");
    top.assert_restored();
    top.enter("fg");
    top.wait_for("Nothing ran in this interval");
    let stat = format!("/proc/{}/stat", top.pid());
    drop(top);
    wait_until("top ends with its terminal", || {
        std::fs::read_to_string(&stat).map_or(true, |stat| stat.contains(") Z"))
    });
}

#[test]
fn it_refuses_what_it_cannot_show() {
    let ended = outcome(&mut slicestat("top"));
    assert!(ended.status == 2 && ended.stdout.is_empty() && ended.stderr.contains("slicestat watch"), "{ended:?}");
    for (options, message) in [("--sort cpu", "no metric"), ("--sort cache", "a set"), ("-p 0", "no process 0")] {
        let top = Terminal::top(options);
        assert!(top.wait_for("status 2").contains(message), "{}", top.screen());
        top.assert_restored();
    }
}

#[test]
fn it_records_what_it_shows_and_says_when_it_cannot() {
    let (scene, folder) = (Scene::start(), tempfile::tempdir().unwrap());
    let (options, file) = (format!("--cgroup {} -i 200ms", scene.root.path), folder.path().join("recording"));
    let top = Terminal::top(&format!("{options} --record {}", file.display()));
    top.tmux(&["resize-window", "-x", "120"]);
    top.wait_until(|screen| screen.contains("napper") && screen.contains("SWITCHES"));
    let shown = pause(&top);
    top.press("q");
    top.wait_for("status 0");
    let replayed = outcome(&mut slicestat(&format!("report {} -i 200ms", file.display()))).stdout;
    let title = shown.lines().next().unwrap().rsplit(": ").next().unwrap();
    let hog = replayed.lines().skip_while(|line| !line.ends_with(title)).find(|line| line.starts_with("hog"));
    let figures = |line: &str| line.replace('%', "").split_whitespace().take(8).collect::<Vec<_>>().join(" ");
    assert_eq!(hog.map(figures), rows(&shown).find(|line| line.starts_with("hog")).map(figures), "{replayed}");

    let top = Terminal::top(&format!("{options} --record /dev/full --force"));
    top.wait_until(|screen| screen.contains("napper") && screen.contains("cannot write to /dev/full"));
    top.press("q");
    assert!(top.wait_for("status 125").contains("cannot write to /dev/full"));
    top.assert_restored();
}
