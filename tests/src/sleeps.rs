//! Stages a sleep for each reason, and checks that it lands there. The host and the guests share this.

use serde_json::Value;

use crate::slow_disk::SlowDisk;
use crate::{assert_near, run};

/// Each way of the workload's step `doze`, but for the disk, with its reason.
pub const SLEEPS: [(&str, &str); 9] = [
    ("futex", "futex"),
    ("poll", "poll"),
    ("stream", "stream"),
    ("timer", "timer"),
    ("child", "child"),
    ("vfork", "child"),
    ("stopped", "stopped"),
    ("kernel", "kernel"),
    ("other", "other"),
];

/// Runs one process for each of [`SLEEPS`], and then one for the disk and one for each of `more`. Each times its own
/// sleep of about `ms`.
pub fn assert_sleeps_land(ms: u32, more: &[(&str, &str)]) {
    let disk = SlowDisk::create(10);
    let more = [&[(&*disk.path, "disk")], more].concat();
    let together = SLEEPS.map(|(way, _)| format!("fork [ doze {way} {ms} ]")).join(" ");
    let after: String = more.iter().map(|(way, _)| format!(" wait fork [ doze {way} {ms} ]")).collect();
    // If a sleeper changes CPU, some kernels count its sleep as a wait, which would spoil its own timing.
    let (report, output) = run("-m sleep --counters off", &format!("workload pin 0 {} {together}{after}", disk.join()));
    let sleeps: Vec<Value> = output.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    for (way, reason) in SLEEPS.iter().chain(&more) {
        let sleep = sleeps.iter().find(|sleep| sleep["way"] == *way).unwrap_or_else(|| panic!("{way}: {output}"));
        let (row, slept_ns) = (report.row("pid", sleep["pid"].clone()), sleep["slept_ns"].as_f64().unwrap());
        // The sleeper's own clock cannot tell what was taken from it while it ran.
        let taken_ns: f64 = ["steal_ns", "irq_ns"].iter().filter_map(|name| row["metrics"][name].as_f64()).sum();
        let found_ns = row.get(&format!("sleep_{reason}_ns"));
        println!("{way}: {found_ns} ns of {reason} for {slept_ns}, and {taken_ns} taken");
        assert!(slept_ns > 0.5e6 * f64::from(ms), "{way} was not staged: {slept_ns}");
        assert_near(way, found_ns, found_ns.clamp(slept_ns - taken_ns, slept_ns), 0.02);
        assert_eq!(row.statistic("sleep_ns", "sum"), row.get("sleep_ns"), "{way}");
    }
}
