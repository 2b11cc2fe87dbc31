//! Constructed runs, whose changes and causes are known.

mod noise;

use slicestat_common::record::Sum;

use super::*;
use crate::formula::Catalogue;
use crate::host::Cpu;
use crate::model::{
    DEFAULT_METRICS, Field, Granularity, Interval, OffCpu, Process, Reason, ScopeKind, Stats, TaskIdentity, Thread,
};

#[derive(Clone, Copy)]
struct Program {
    instructions: f64,
    ipc: f64,
    ghz: f64,
    wait_ns: f64,
    blocked_ns: f64,
    /// What that blocking is.
    blocked_by: OffCpu,
    threads: u32,
    runs: usize,
    /// How far the runs lie from their mean.
    noise: f64,
}

const PLAIN: Program = Program {
    instructions: 6e8,
    ipc: 2.0,
    ghz: 3.0,
    wait_ns: 1e6,
    blocked_ns: 1e6,
    blocked_by: OffCpu::Asleep(Reason::Disk),
    threads: 1,
    runs: 6,
    noise: 0.01,
};

fn side(program: Program) -> Recorded {
    side_with(program, &[])
}

fn side_with(program: Program, formulas: &[&str]) -> Recorded {
    scaled(program, formulas, [1.0 - program.noise, 1.0 + program.noise].into_iter().cycle().take(program.runs))
}

/// Each run takes its scale times as long as the program.
fn scaled(program: Program, formulas: &[&str], scales: impl IntoIterator<Item = f64>) -> Recorded {
    let names = [&DEFAULT_METRICS[..], &["blocked_ns", "sleep"], formulas].concat();
    let mut catalogue = Catalogue::with_inputs(&Cpu::named("generic").unwrap(), []).unwrap();
    catalogue.define("lead=cpu_ns-wait_ns").unwrap();
    catalogue.define("excess=max(0, lead)").unwrap();
    let metrics = catalogue.select(&names).unwrap();
    let mut setup = Setup::default();
    setup.scope.kind = ScopeKind::Command;
    setup.plan.fixed = metrics[..2].iter().map(|metric| metric.events()[0].clone()).collect();
    let mut samples = MetricSamples::new(setup.clone(), &metrics).unwrap();
    for scale in scales {
        let cycles = program.instructions / program.ipc;
        let [instructions, cycles, cpu_ns, wait_ns, blocked_ns] =
            [program.instructions, cycles, cycles / program.ghz, program.wait_ns, program.blocked_ns]
                .map(|figure| (scale * figure).round() as u64);
        let mut interval = Interval::new(std::time::UNIX_EPOCH, Granularity::Thread);
        interval.duration_ns = cpu_ns + wait_ns + blocked_ns;
        let counters = vec![cpu_ns, cpu_ns, instructions, cycles, 0, 0, 0, 0, 0, 0];
        let mut stats = Stats { counters, ..Stats::default() };
        (stats.sums[Sum::CpuNs], stats.sums[Sum::WaitNs]) = (cpu_ns, wait_ns);
        for tid in 0..program.threads {
            let thread = Some(Thread { tid, start_ns: 0, name: "".into(), ..Thread::default() });
            let process = Some(Process { pid: 1, start_ns: 0, exec_id: 0, name: "".into(), ..Process::default() });
            let mut stats = stats.clone();
            stats.set(Field::OffCpu(program.blocked_by), blocked_ns);
            interval.add_stats(TaskIdentity { thread, process, cgroup: None }, stats);
        }
        samples.extend(&interval);
        samples.end(true);
    }
    samples.set_aside(&Vec::from_iter(catalogue.sleep_set()));
    Recorded {
        path: Some("file".into()),
        stretch: None,
        setup,
        command: None,
        samples,
        has_failure: false,
        notes: Vec::new(),
    }
}

fn diff(before: Program, after: Program, limit: &str) -> Diff {
    of_runs([side(before), side(after)], &[limit.parse().unwrap()])
}

const RULES: Rules = Rules { basis: Basis::Runs, are_interleaved: false, limits: &[], is_strict: false };

fn of_runs(sides: [Recorded; 2], limits: &[Threshold]) -> Diff {
    compare(sides, &Rules { limits, ..RULES })
}

fn table(diff: &Diff) -> String {
    anstream::adapter::strip_str(&crate::output::diff::render(diff, crate::output::Markup::Terminal)).to_string()
}

#[test]
fn more_blocking_is_split_by_reason_and_stolen_time_is_not_called_blocking() {
    for threads in [1, 4] {
        let plain = Program { threads, ..PLAIN };
        let on_disk = diff(plain, Program { blocked_ns: 51e6, ..plain }, "cpu_ns=5%");
        assert!(table(&on_disk).contains("The main cause: more blocking, on the disk."), "{}", table(&on_disk));
        let parts = Vec::from_iter(on_disk.time.unwrap().blocking_ns);
        assert_eq!(parts, [(Blocking::Asleep(Reason::Disk), 50e6)][..usize::from(threads == 1)]);
        let stolen = diff(plain, Program { blocked_ns: 51e6, blocked_by: OffCpu::Steal, ..plain }, "cpu_ns=5%");
        assert!(table(&stolen).contains("The main cause: more time stolen by the hypervisor."), "{}", table(&stolen));
    }
}

#[test]
fn each_slowdown_of_50_ms_goes_wholly_to_its_cause() {
    for (threads, blocking) in [(1, TimePart::Blocking), (4, TimePart::BlockingOrOverlap)] {
        let plain = Program { threads, ..PLAIN };
        let cases = [
            (Program { instructions: 9e8, ..plain }, TimePart::Instructions),
            (Program { ipc: 2.0 / 1.5, ..plain }, TimePart::Ipc),
            (Program { ghz: 2.0, ..plain }, TimePart::Frequency),
            (Program { wait_ns: 51e6, ..plain }, TimePart::Waiting),
            (Program { blocked_ns: 51e6, ..plain }, blocking),
        ];
        for (slower, cause) in cases {
            for (before, after, added_ns) in [(plain, slower, 50e6), (slower, plain, -50e6)] {
                let time = diff(before, after, "cpu_ns=5%").time.unwrap();
                assert_eq!(time.cause, Some(cause), "{time:?}");
                assert!((time.parts_ns[&cause] / added_ns - 1.0).abs() < 0.02, "{time:?}");
                assert!((time.parts_ns.values().sum::<f64>() - added_ns).abs() < 10.0, "{time:?}");
            }
        }
    }
}

#[test]
fn a_change_within_the_noise_is_not_significant() {
    let diff = diff(PLAIN, Program { instructions: 6.3e8, noise: 0.1, ..PLAIN }, "cpu_ns=1%");
    assert!(diff.metrics.values().all(|change| change.significant == Some(false)), "{diff:?}");
    assert_eq!((diff.time.unwrap().cause, diff.gates[0].outcome), (None, GateOutcome::Passed));
}

#[test]
fn only_what_can_be_negative_can_fall_by_more_than_all_of_it() {
    let [before, after] =
        [PLAIN, Program { noise: 0.9, runs: 4, ..PLAIN }].map(|program| side_with(program, &["lead", "excess"]));
    let metrics = of_runs([before, after], &[]).metrics;
    let lowest = |name: &str| metrics[name].interval_percent.unwrap()[0];
    assert_eq!(["duration_ns", "instructions", "cpu_ns", "excess"].map(lowest), [-100.0; 4]);
    assert!(lowest("lead") < -140.0, "{metrics:?}");
}

#[test]
fn a_gate_fails_only_when_sure_and_never_passes_unmeasured() {
    let slower = Program { instructions: 7.2e8, ..PLAIN };
    let cases = [
        (slower, "cpu_ns=5%", GateOutcome::Failed),
        (slower, "cpu_ns=19%", GateOutcome::Passed),
        (slower, "cpu_ns=50%", GateOutcome::Passed),
        (PLAIN, "page_faults=0%", GateOutcome::Passed),
        (PLAIN, "max_rss_bytes=5%", GateOutcome::Unjudged),
        (Program { runs: 2, ..PLAIN }, "cpu_ns=50%", GateOutcome::Unjudged),
        (Program { runs: 3, noise: 0.1, ..slower }, "cpu_ns=5%", GateOutcome::Unjudged),
    ];
    for (after, limit, outcome) in cases {
        assert_eq!(diff(PLAIN, after, limit).gates[0].outcome, outcome, "{limit}");
    }
    let failed = Recorded { has_failure: true, ..side(PLAIN) };
    let limits = ["cpu_ns=50%".parse().unwrap()];
    assert_eq!(of_runs([side(PLAIN), failed], &limits).gates[0].outcome, GateOutcome::Unjudged);
}

#[test]
fn other_cpus_and_modes_are_pointed_out() {
    let mut after = side(PLAIN);
    (after.setup.host.cpu_model, after.samples.counting) = ("zen4".into(), Counting::Sampled);
    let warnings = of_runs([side(PLAIN), after], &[]).warnings;
    assert!(matches!(&warnings[..], [cpu, mode] if cpu.contains("zen4 after") && mode.contains("sampled after")));
}

#[test]
fn the_table_leads_with_the_cause() {
    let after = Program { instructions: 7.2e8, ipc: 1.9, wait_ns: 4e6, ..PLAIN };
    insta::assert_snapshot!(table(&diff(PLAIN, after, "cpu_ns=5%")));
}

#[test]
fn the_headline_says_first_whether_the_time_changed() {
    let text = table(&diff(PLAIN, Program { instructions: 7.2e8, ipc: 2.4, ..PLAIN }, "cpu_ns=5%"));
    let expected = "No significant change in wall time, from 102 ms to 102 ms. A significant change in instructions";
    assert!(text.starts_with(expected), "{text}");
    let text = table(&diff(PLAIN, Program { instructions: 12e8, noise: 0.5, runs: 3, ..PLAIN }, "cpu_ns=5%"));
    assert!(text.starts_with("The wall time went from 102 ms to") && text.contains("too noisy to judge"), "{text}");
}

#[test]
fn an_interval_that_includes_the_limit_is_inconclusive_and_unjudged_if_strict() {
    let limits = ["cpu_ns=19%", "cpu_ns=50%", "page_faults=0%"].map(|limit| limit.parse().unwrap());
    for (is_strict, outcome) in [(false, GateOutcome::Passed), (true, GateOutcome::Unjudged)] {
        let sides = [side(PLAIN), side(Program { instructions: 7.2e8, ..PLAIN })];
        let diff = compare(sides, &Rules { limits: &limits, is_strict, ..RULES });
        let gates = Vec::from_iter(diff.gates.iter().map(|gate| (gate.outcome, gate.inconclusive)));
        assert_eq!(gates, [(outcome, true), (GateOutcome::Passed, false), (GateOutcome::Passed, false)]);
        assert!(table(&diff).contains("cpu_ns=19% is inconclusive"), "{}", table(&diff));
    }
}

#[test]
fn a_metric_without_an_interval_is_unjudged() {
    let noisy = Program { noise: 0.95, ..PLAIN };
    for after in [PLAIN, noisy] {
        let diff = diff(noisy, after, "cpu_ns=5%");
        assert_eq!((diff.metrics["cpu_ns"].interval_percent, diff.gates[0].outcome), (None, GateOutcome::Unjudged));
    }
}
