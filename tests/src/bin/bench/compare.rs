//! Whether a gate can be trusted: `compare` on a machine that is busy at times, and `diff` after a cold run.

use serde_json::Value;
use slicestat_tests::{Scratch, Workload, command, diff, outcome, slicestat};

use crate::measure::{cpus, seconds};

const TRIALS: usize = 20;
/// The hog's times on and off, in ms. They are uneven, so that it does not keep step with the rounds.
const HOG: [[u32; 2]; 5] = [[700, 400], [250, 1100], [1500, 300], [450, 800], [1000, 650]];

pub fn run() {
    // A fixed amount of work, of about 50 ms.
    let probe_s = seconds(|| drop(outcome(&mut command("workload count 1e9"))));
    let work = |share: f64| format!("workload count {:.0}", share * 0.05 / probe_s * 1e9);
    let cycle: String = HOG.iter().map(|[on, off]| format!("spin {on} sleep {off} ")).collect();
    let _hog = Workload::start(&format!("repeat {} [ thread [ repeat 1e9 [ {cycle} ] ] ] say", cpus()));
    let compare = |share| -> Value {
        let mut compare = slicestat("compare --format json --fail-above duration_ns=5%");
        serde_json::from_str(&outcome(compare.args([work(1.0), work(share)])).stdout).unwrap()
    };
    let (mut quiet, mut found, mut failed) = (0, 0, 0);
    for _ in 0..TRIALS {
        let [same, more] = [1.0, 1.1].map(compare);
        let changed = same["metrics"].as_object().unwrap().iter().filter(|(_, change)| change["significant"] == true);
        let changed = Vec::from_iter(changed.map(|(name, _)| name));
        let wall = &more["metrics"]["duration_ns"];
        let [low, high] = [0, 1].map(|end| wall["interval_percent"][end].as_f64().unwrap_or(f64::NAN));
        let (rounds, cause) = (&more["after"]["samples"], &more["time"]["cause"]);
        println!(
            "  with itself, changes in {changed:?}; with more work, {low:+.1}% to {high:+.1}% in {rounds} rounds, by {cause}"
        );
        quiet += usize::from(changed.is_empty());
        found += usize::from(wall["significant"] == true && low > 0.0);
        failed += usize::from(more["gates"][0]["outcome"] == "failed");
    }
    println!(
        "of {TRIALS} trials: no change in any metric in {quiet}; 10% more work is slower in {found}, and fails a gate of 5% in {failed}"
    );
}

pub fn run_cold() {
    let trial = |_| {
        let scratch = Scratch::default();
        let [old, new, once] = ["old", "new", "once"].map(|name| scratch.path(name));
        for (file, line) in [(&old, format!("mkdir {once} && sleep 2; sleep 0.1")), (&new, "sleep 0.2".into())] {
            assert_eq!(outcome(slicestat(&format!("run --repeat 10 --record {file} -- sh -c")).arg(line)).status, 0);
        }
        diff(&format!("{old} {new} --fail-above duration_ns=10%")).0
    };
    println!("exit statuses: {:?}", Vec::from_iter((0..TRIALS).map(trial)));
}
