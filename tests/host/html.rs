//! `--format html` in a real browser.

use serde_json::json;
use slicestat_tests::{
    AWKWARD_NAMES, Browser, Cgroup, CpuLimit, Scratch, Workload, assert_near, awkward_processes, outcome, slicestat,
};

/// Opens what `slicestat SUBCOMMAND --format html OPTIONS` writes, which must end with `status`.
pub fn page(subcommand: &str, options: &str, status: i32) -> Browser {
    let file = tempfile::Builder::new().suffix(".html").tempfile().unwrap();
    let ended = outcome(&mut slicestat(&format!("{subcommand} --format html -o {} {options}", file.path().display())));
    assert_eq!(ended.status, status, "{ended:?}");
    assert_eq!(std::fs::read_to_string(&file).unwrap().matches("<!DOCTYPE").count(), 1);
    let mut browser = Browser::open(file.path());
    assert_eq!(browser.complaints(), [] as [serde_json::Value; 0]);
    browser
}

/// The exact values of one column of the rows.
fn column(browser: &mut Browser, number: usize) -> Vec<f64> {
    let cells = format!("[...document.querySelectorAll('#rows tbody tr > :nth-child({number})')]");
    serde_json::from_value(browser.evaluate(&format!("{cells}.map(cell => +cell.dataset.value)"))).unwrap()
}

#[test]
fn awkward_names_stay_text_on_a_page_that_works() {
    let cgroup = Cgroup::create();
    let inner = cgroup.child("<b>&\"'");
    let crowd = awkward_processes("repeat 1e9 [ spin 1 sleep 10 ]");
    let _crowd = Workload::start(&format!("{} pin 0 {crowd} say hear", inner.join()));
    let mut browser = page("watch", &format!("--cgroup {} -d 1500ms -i 100ms --delays", cgroup.path), 0);

    assert_eq!(browser.texts("h2"), ["Findings", "Time lines", "Heat maps", "Histograms", "Delays", "Tables"]);
    for selector in ["#rows tbody th", ".matrix tbody th span"] {
        let names = browser.texts(selector);
        assert!(AWKWARD_NAMES.iter().all(|(_, shown)| names.iter().any(|name| name == shown)), "{names:?}");
    }
    assert_eq!(browser.texts("#rows tbody td.text")[0], inner.path);
    assert_eq!(browser.evaluate("[document.scripts.length, document.images.length]"), json!([1, 0]));

    let sort = "document.querySelector('#rows th:nth-child(4) button').click()";
    browser.evaluate(sort);
    let waits = column(&mut browser, 4);
    assert!(waits.len() >= AWKWARD_NAMES.len() && waits.is_sorted_by(|a, b| a >= b), "{waits:?}");
    browser.evaluate(sort);
    assert!(column(&mut browser, 4).is_sorted());

    browser
        .evaluate("document.querySelector('.probe').dispatchEvent(new PointerEvent('pointermove', {bubbles: true}))");
    assert!(browser.texts("#tip:not([hidden])")[0].contains("all: "));

    let background = "getComputedStyle(document.body).backgroundColor";
    let [light, dark] = ["light", "dark"].map(|scheme| {
        browser.call(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
        browser.evaluate(background)
    });
    assert_ne!(light, dark);
    assert_eq!(browser.evaluate(&format!("document.getElementById('theme').click(); {background}")), light);

    let phone = json!({"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": false});
    browser.call("Emulation.setDeviceMetricsOverride", phone);
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), true);
    assert_eq!(browser.complaints(), [] as [serde_json::Value; 0]);

    let smuggle = "document.body.append(Object.assign(document.createElement('script'), {text: 'window.ran = true'}))";
    assert_eq!(browser.evaluate(&format!("{smuggle}; 'ran' in window")), false);
    slicestat_tests::wait_until("the policy is said to have been broken", || !browser.complaints().is_empty());
}

#[test]
fn a_short_command_has_a_time_line_and_true_findings() {
    let steps = "pin 0 fork [ name first spin 400 ] fork [ name second spin 400 ] wait exec false";
    let mut browser = page("run", &format!("--delays --counters off -- workload {steps}"), 1);
    let findings = browser.texts(".findings li");
    assert!(findings[0].starts_with("The command ended with exit status 1."), "{findings:?}");
    let says = |words: &[&str]| findings.iter().any(|finding| words.iter().all(|word| finding.contains(word)));
    assert!(says(&["runnable time waiting"]) && says(&[" waited ", "of its waiting, for "]), "{findings:?}");
    assert!(says(&["No instructions"]) && !says(&["CPU limits"]), "{findings:?}");

    assert!(browser.texts("#time-lines figure:first-child .probe").len() > 3);
    let names = browser.texts("#time-lines figure:first-child li");
    assert!(["first", "second"].iter().all(|name| names.contains(&name.to_string())), "{names:?}");
    let row = "[...document.querySelectorAll('#totals tr')].find(row => row.cells[0].textContent == 'cpu_ns')";
    assert_near("cpu_ns", browser.evaluate(&format!("+{row}.cells[1].dataset.value")).as_f64().unwrap(), 850e6, 0.06);
}

#[test]
fn a_missed_target_comes_first_with_its_cause() {
    let limit = CpuLimit::create(20);
    let _spinner = Workload::start(&format!("{} say spin 1e9", limit.join()));
    let options = format!("--cgroup {} -d 2s --rate cpu_ns --target 1000000000 --rate-window 300ms", limit.cgroup.path);
    let mut browser = page("watch", &options, 123);
    let findings = browser.texts(".findings b");
    assert_eq!(findings[0], "The rate of cpu_ns missed its target.");
    assert_eq!(browser.texts("#rate figure:first-child li"), ["rate", "target", "missed"]);
    assert!(browser.texts("#rate .shares span").contains(&"the lost time".into()));
}

#[test]
fn a_page_of_nothing_says_so() {
    let cgroup = Cgroup::create();
    let mut browser = page("watch", &format!("--cgroup {} -d 600ms --delays", cgroup.path), 0);
    assert_eq!(browser.texts(".findings b"), ["No time on a CPU was counted."]);
}

#[test]
fn a_recording_of_repeated_runs_gives_the_page_that_was_written_live() {
    let scratch = Scratch::default();
    let recording = scratch.path("recording");
    let mut live = page("run", &format!("--repeat 3 --record {recording} -- workload spin 30"), 0);
    assert!(live.texts("h3").contains(&"Per run, of 3".into()));
    assert_eq!(page("report", &recording, 0).texts("main"), live.texts("main"));
}
