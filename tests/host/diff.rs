//! Staged slowdowns, and the cause that `diff` names for each. More work is staged in the VM, which counts instructions.

use slicestat_tests::{Sandbox, Scratch, Watch, Workload, assert_near, diff, outcome, run, slicestat};

/// Records eight runs of a workload.
fn record(scratch: &Scratch, name: &str, steps: &str) -> String {
    let file = scratch.path(name);
    // The priority keeps the rest of a busy machine out of the comparison.
    run(&format!("--repeat 8 --record {file}"), &format!("nice -n -20 workload {steps}"));
    file
}

#[test]
fn a_cpu_hog_shows_as_waiting_and_added_sleeps_as_blocking() {
    let scratch = Scratch::default();
    let alone = record(&scratch, "alone", "pin 0 spin 60");
    let sleepy = record(&scratch, "sleepy", "pin 0 repeat 6 [ spin 10 sleep 40 ]");
    let hogs = Workload::start("nice -20 pin 0 repeat 3 [ thread [ spin 600000 ] ] say");
    let crowded = record(&scratch, "crowded", "pin 0 spin 60");
    drop(hogs);
    for (after, cause) in [(&crowded, "waiting"), (&sleepy, "blocking")] {
        let (status, found) = diff(&format!("{alone} {after} --fail-above duration_ns=10%,cpu_ns=50%"));
        assert_eq!((status, &found["time"]["cause"]), (123, &cause.into()), "{found}");
        assert_eq!([0, 1].map(|gate| &found["gates"][gate]["outcome"]), ["failed", "passed"]);
        if cause == "blocking" {
            let time = &found["time"];
            let reasons = time["blocking_ns"].as_object().unwrap().values().map(|ns| ns.as_f64().unwrap());
            assert_eq!((&time["reason"], found["metrics"].get("sleep_ns")), (&"timer".into(), None), "{found}");
            assert_near("the reasons", reasons.sum(), time["parts_ns"]["blocking"].as_f64().unwrap(), 0.02);
        }
    }
}

/// A machine that is busier during one recording really does change its times. It changes neither of these figures.
#[test]
fn two_recordings_of_the_same_work_raise_no_alarm() {
    let scratch = Scratch::default();
    let [first, second] = ["first", "second"].map(|name| record(&scratch, name, "touch 20000"));
    let (status, found) = diff(&format!("{first} {second} --fail-above page_faults=1%,max_rss_bytes=1%"));
    assert_eq!(status, 0, "{found}");
    for metric in ["page_faults", "max_rss_bytes"] {
        assert_eq!(found["metrics"][metric]["significant"], false, "{metric} in {found}");
    }
}

/// The noise is staged, so that it is the same on any machine: each run of one script touches the next number of pages.
#[test]
fn a_rise_within_the_scatter_of_the_runs_raises_no_alarm() {
    let sandbox = Sandbox::prepare(
        r#"printf '%s\n' 4000 6000 4500 5500 5000 4200 5800 5000  6200 4300 5300 5900 4600 6100 4400 5600 > pages
           echo 'read next < $1; sed -i 1d $1; exec workload touch $next' > script"#,
    );
    for name in ["first", "second"] {
        sandbox.run(&format!("--repeat 8 --record @/{name}"), "sh @/script @/pages");
    }
    let (status, found) = diff(&sandbox.expand("@/first @/second --fail-above page_faults=1%"));
    let faults = &found["metrics"]["page_faults"];
    assert!((3.0..9.0).contains(&faults["percent"].as_f64().unwrap()), "the rise was not staged: {faults}");
    assert_eq!((status, &faults["significant"]), (0, &false.into()), "{found}");
}

#[test]
fn a_gate_does_not_pass_what_it_cannot_judge() {
    let scratch = Scratch::default();
    let [once, often] = ["once", "often"].map(|name| scratch.path(name));
    run(&format!("--record {once}"), "true");
    run(&format!("--record {often} --repeat 3 --counters off"), "true");
    let cases = [
        (&once, "cpu_ns=5%", 125, "Too few samples"),
        (&often, "instructions=5%", 125, "instructions=5% cannot be judged"),
        (&often, "cpu_nz=5%", 2, "did you mean"),
        (&often, "cache=5%", 2, "is a set"),
        (&often, "cpu_ns=5", 2, "as in cpu_ns=5%"),
    ];
    for (file, limit, status, expected) in cases {
        let ended = outcome(&mut slicestat(&format!("diff {file} {file} --fail-above {limit}")));
        assert!(ended.status == status && format!("{ended:?}").contains(expected), "{limit}: {ended:?}");
    }
}

#[test]
fn watches_of_different_lengths_are_compared_by_the_second() {
    let scratch = Scratch::default();
    let [before, after] = [("1s", 1), ("2s", 10)].map(|(duration, threads)| {
        let workload =
            Workload::start(&format!("nice -20 repeat {threads} [ thread [ repeat 9999 [ sleep 10 ] ] ] say"));
        let file = scratch.path(duration);
        Watch::start(&format!("-p {} -i 100ms -d {duration} --record {file}", workload.pid())).finish();
        file
    });
    let (status, found) = diff(&format!("{before} {after} --fail-above switches=100%"));
    let switches = &found["metrics"]["switches"];
    assert_eq!((status, &found["basis"], &switches["per_second"]), (123, &"intervals".into(), &true.into()), "{found}");
    slicestat_tests::assert_near("switches per second", switches["after"].as_f64().unwrap(), 1000.0, 0.3);
}
