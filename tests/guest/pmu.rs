//! On one CPU with an exact PMU: instruction counts against programs whose counts are known.

pub mod counters;

use prost::Message;
use slicestat::{Collector, Scope};
use slicestat_tests::{Counted, Watch, Workload, assert_near, run};

#[test]
fn a_known_count_is_reported_within_a_hundredth_of_a_percent() {
    let program = Counted::create("known", 1, 100_000_000);
    let (report, _) = run("--user-only", &program.path);
    println!("{} of {}", report.total().get("instructions"), program.instructions);
    assert_near("instructions", report.total().get("instructions"), program.instructions, 1e-4);
    assert_eq!(report.total()["estimated"].get("instructions"), None);
    report.total().assert_histograms_agree();
}

/// As much of Perfetto's format as leads to the values of counters.
#[derive(Message)]
struct Trace {
    #[prost(message, repeated, tag = "1")]
    packets: Vec<Packet>,
}

#[derive(Message)]
struct Packet {
    #[prost(message, optional, tag = "11")]
    track_event: Option<TrackEvent>,
}

#[derive(Message)]
struct TrackEvent {
    #[prost(uint64, tag = "30")]
    counter_value: u64,
}

#[test]
fn slices_have_their_instructions_in_the_histogram_and_the_trace() {
    let program = Counted::create("slices", 50, 1_025_000);
    let options = "--user-only --bins linear:50000 --trace /tmp/slices.pftrace";
    let (report, _) = run(options, &format!("workload realtime exec {}", program.path));
    let row = report.row("name", "slices");
    // Each round of a real-time task is one slice, unless the kernel's watchdog, which runs every few seconds, splits it.
    let (bins, preemptions) = (row.bins("slice_instructions"), row.get("involuntary_switches") as u64);
    let whole = bins.iter().find(|bin| bin["lo"] == 1_000_000 && bin["hi"] == 1_050_000).unwrap()["count"].as_u64();
    let possible = 50 - preemptions.min(3)..=50;
    assert!(possible.contains(&whole.unwrap()), "{row:?}");
    let trace = Trace::decode(&*std::fs::read("/tmp/slices.pftrace").unwrap()).unwrap();
    let counts = Vec::from_iter(trace.packets.iter().flat_map(|it| &it.track_event).map(|it| it.counter_value));
    let exact = counts.iter().filter(|&&count| count.abs_diff(1_025_000) < 100).count();
    assert!(possible.contains(&(exact as u64)), "{preemptions} preemptions: {counts:?}");
}

#[test]
fn two_programs_sharing_a_cpu_each_get_their_own_count() {
    let programs = [Counted::create("long", 1, 100_000_000), Counted::create("short", 3, 20_000_000)];
    let [long, short] = programs.each_ref().map(|program| &program.path);
    let (report, _) = run("--user-only", &format!("workload fork [ exec {long} ] fork [ exec {short} ]"));
    for (name, program) in ["long", "short"].into_iter().zip(&programs) {
        let row = report.row("name", name);
        assert_near(name, row.get("instructions"), program.instructions, 1e-4);
        assert!(row.get("involuntary_switches") >= 3.0, "they did not take turns: {row:?}");
        row.assert_histograms_agree();
    }
}

#[test]
fn a_task_that_never_yields_has_instructions_in_every_interval() {
    let spinner = Workload::start("say spin 60000");
    let reports = Watch::start(&format!("--counters exact -p {} -i 100ms -d 500ms", spinner.pid())).finish();
    assert_eq!(reports.len(), 5);
    for report in &reports[1..] {
        // The guest's clock advances one nanosecond per instruction.
        assert_near("instructions", report.total().get("instructions"), report.total().get("cpu_ns"), 0.05);
        assert_near("cpu_ns", report.total().get("cpu_ns"), 100e6, 0.1);
    }
}

#[test]
fn the_library_counts_a_region_with_a_fixed_overhead() {
    let mut collector = Collector::builder(Scope::ThisThread).user_only().start().unwrap();
    let overheads = [1_000, 1_000_000, 50_000_000].map(|rounds: u64| {
        collector.reset().unwrap();
        // SAFETY: it counts one register down.
        unsafe {
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!("2: subs {0}, {0}, #1; b.ne 2b", inout(reg) rounds => _);
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!("2: dec {0}; jnz 2b", inout(reg) rounds => _);
        }
        collector.collect().unwrap().get("instructions").unwrap().as_f64() - 2.0 * rounds as f64
    });
    println!("overheads: {overheads:?}");
    assert!(overheads.iter().all(|overhead| (0.0..25_000.0).contains(overhead)), "{overheads:?}");
}
