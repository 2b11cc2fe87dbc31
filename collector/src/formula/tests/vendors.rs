//! Every formula of every CPU, against the vendor's formula on the vendor's codes. Nothing here reads the catalogue's
//! files: an expected value comes from raw codes, and no two codes have the same count.

use std::collections::{BTreeMap, HashMap};

use super::{catalogue, one};
use crate::formula::Measurements;
use crate::host::cpu::MODELS;
use crate::model::{EventCode, EventKind, Input, Value};

const CPU_NS: f64 = 400_000_000.0;
const DURATION_NS: f64 = 2_000_000_000.0;
const SWITCHES: f64 = 5_000.0;
const VOLUNTARY: f64 = 1_250.0;
const CYCLES: u64 = 1_000_000_000;
const SHARES: [&str; 5] = ["frontend_bound", "backend_bound", "bad_speculation", "retiring", "smt_contention"];

type Expected = BTreeMap<String, f64>;

/// Counts chosen for the events that must agree with each other. Any other event gets a count made from its code.
struct Counts(HashMap<u64, u64>);

impl Counts {
    fn of(&self, kind: EventKind, config: u64) -> u64 {
        let chosen = self.0.get(&config).filter(|_| kind == EventKind::Raw);
        chosen.copied().unwrap_or(1_000_000 + (config * 8 + kind as u64) * 7_919 % 9_000_011)
    }

    fn raw(&self, config: u64) -> f64 {
        self.of(EventKind::Raw, config) as f64
    }

    /// An x86 event by its number and unit mask, as the vendors' tables give them.
    fn x86(&self, event: u64, umask: u64) -> f64 {
        self.raw(event & 0xff | umask << 8 | (event >> 8) << 32)
    }
}

impl Measurements for Counts {
    fn input(&self, Input { name, .. }: &Input) -> Option<Value> {
        let inputs = [
            ("cpu_ns", CPU_NS),
            ("duration_ns", DURATION_NS),
            ("switches", SWITCHES),
            ("voluntary_switches", VOLUNTARY),
        ];
        inputs.into_iter().find(|(input, _)| *input == name).map(|(_, count)| Value::Count(count as u64))
    }

    fn event(&self, code: EventCode) -> Option<Value> {
        Some(Value::Count(self.of(code.kind, code.config)))
    }
}

fn put<const N: usize>(expected: &mut Expected, values: [(&str, f64); N]) {
    expected.extend(values.map(|(name, value)| (name.to_owned(), value)));
}

/// Adds what follows from the counts by definition, on any CPU.
fn derive(expected: &mut Expected) {
    let (instructions, cycles) = (expected["instructions"], expected["cycles"]);
    put(expected, [("ipc", instructions / cycles), ("instructions_per_switch", instructions / SWITCHES)]);
    put(expected, [("cspki", SWITCHES / (instructions / 1e3)), ("voluntary_share", 0.25), ("duration_s", 2.0)]);
    put(expected, [("cpu_percent", 20.0), ("mips", instructions / 1e6 / 0.4), ("ghz", cycles / 1e9 / 0.4)]);
    for part in ["l1i", "l1d", "l2", "l3", "llc_read", "branch", "dtlb", "itlb"] {
        let Some(&misses) = expected.get(&format!("{part}_misses")) else { continue };
        expected.insert(format!("{part}_mpki"), misses / instructions * 1e3);
        let accesses = match part {
            "llc_read" => "llc_reads".to_owned(),
            "branch" => "branches".to_owned(),
            _ => format!("{part}_accesses"),
        };
        if let Some(&accesses) = expected.get(&accesses) {
            expected.insert(format!("{part}_miss_ratio"), misses / accesses);
        }
    }
    if let Some(&flops) = expected.get("flop_count") {
        put(expected, [("flops_per_s", flops / 2.0), ("gflops", flops / 1e9 / 2.0)]);
    }
}

fn arm(model: &str) -> (Counts, Expected) {
    let core = model.strip_prefix("neoverse-").unwrap();
    // Early N2 counts one slot too many per cycle, in STALL_SLOT_FRONTEND and in STALL_SLOT.
    let excess = if core == "n2-r0p2" { CYCLES } else { 0 };
    let (front, back) = (900_000_000 + excess, 2_100_000_000);
    let slot_events = [(0x3a, 1_700_000_000), (0x3b, 1_900_000_000), (0x3d, back), (0x3e, front), (0x3f, front + back)];
    let counts = Counts([(0x11, CYCLES), (0x08, 1_600_000_000)].into_iter().chain(slot_events).collect());
    let (c, mut e) = (|code| counts.raw(code), Expected::new());
    let cycles = c(0x11);
    put(&mut e, [("instructions", c(0x08)), ("cycles", cycles), ("branches", c(0x21)), ("branch_misses", c(0x22))]);
    put(
        &mut e,
        [("l1i_accesses", c(0x14)), ("l1i_misses", c(0x01)), ("l1d_accesses", c(0x04)), ("l1d_misses", c(0x03))],
    );
    put(
        &mut e,
        [("l2_accesses", c(0x16)), ("l2_misses", c(0x17)), ("llc_reads", c(0x36)), ("llc_read_misses", c(0x37))],
    );
    put(&mut e, [("dtlb_accesses", c(0x25)), ("dtlb_misses", c(0x34))]);
    put(&mut e, [("itlb_accesses", c(0x26)), ("itlb_misses", c(0x35))]);
    put(&mut e, [("frontend_stall_ratio", c(0x23) / cycles), ("backend_stall_ratio", c(0x24) / cycles)]);
    if core != "v3" {
        put(&mut e, [("l3_accesses", c(0x2b)), ("l3_misses", c(0x2a))]);
    }
    if !matches!(core, "n1" | "v1") {
        put(&mut e, [("fp_hp_issued", c(0x8014)), ("fp_sp_issued", c(0x8018)), ("fp_dp_issued", c(0x801c))]);
        put(&mut e, [("fp_issued", c(0x8014) + c(0x8018) + c(0x801c))]);
    }
    if core != "n1" {
        let (mispredicts, flushes) = (c(0x10) / cycles, c(0x8162) / cycles);
        let (width, sve_bits, from_front, from_back) = match core {
            "v1" => (8.0, 256.0, 4.0 * mispredicts, 0.0),
            "v2" => (8.0, 128.0, mispredicts, 3.0 * mispredicts),
            "v3" => (10.0, 128.0, flushes, 0.0),
            _ => (5.0, 128.0, mispredicts, 3.0 * mispredicts),
        };
        let (slots, front) = (width * cycles, c(0x3e) - excess as f64);
        let (retired, used) = (c(0x3a) / c(0x3b), 1.0 - (c(0x3f) - excess as f64) / slots);
        put(&mut e, [("flop_count", c(0x80c1) + c(0x80c0) * sve_bits / 128.0)]);
        put(&mut e, [("slots", slots), ("frontend_stall_slots", front), ("backend_stall_slots", c(0x3d))]);
        put(&mut e, [("frontend_bound", front / slots - from_front), ("backend_bound", c(0x3d) / slots - from_back)]);
        put(
            &mut e,
            [("bad_speculation", (1.0 - retired) * used + from_front + from_back), ("retiring", retired * used)],
        );
    }
    (counts, e)
}

fn amd(zen: u32) -> (Counts, Expected) {
    let slots = if zen == 5 { 8 } else { 6 } * CYCLES;
    let (front, back, smt) = (700_000_000, 2_300_000_000, 450_000_000);
    let undispatched = [(0x1_0000_01a0, front), (0x1_0000_1ea0, back), (0x1_0000_60a0, smt)];
    let others = [(0x76, CYCLES), (0xc0, 1_600_000_000), (0xc1, 1_800_000_000), (0x07aa, slots - front - back - smt)];
    let counts = Counts(others.into_iter().chain(undispatched).collect());
    let (c, mut e) = (|event, umask| counts.x86(event, umask), Expected::new());
    let (l1d_accesses, l1d_misses, flops, itlb) = match zen {
        2 => (c(0x40, 0), 0xc8, 0xff, 0x07),
        3 => (c(0x29, 0x07), 0xe8, 0xff, 0x07),
        4 => (c(0x29, 0x07), 0xe8, 0x1f, 0x0f),
        _ => (c(0x29, 0x07), 0xe0, 0x0f, 0x0f),
    };
    put(&mut e, [("instructions", c(0xc0, 0)), ("cycles", c(0x76, 0)), ("flop_count", c(0x03, flops))]);
    put(&mut e, [("l1i_misses", c(0x60, 0x10)), ("l1d_accesses", l1d_accesses), ("l1d_misses", c(0x60, l1d_misses))]);
    put(&mut e, [("l2_accesses", c(0x64, 0xff)), ("l2_misses", c(0x64, 0x09))]);
    put(&mut e, [("branches", c(0xc2, 0)), ("branch_misses", c(0xc3, 0))]);
    put(&mut e, [("dtlb_misses", c(0x45, 0xf0)), ("itlb_misses", c(0x85, itlb))]);
    if zen >= 3 {
        put(&mut e, [("l1i_miss_ratio", c(0x18e, 0x18) / c(0x18e, 0x1f)), ("l1d_dram_fills", c(0x44, 0x48))]);
    }
    if zen >= 4 {
        let (slots, front, back) = (slots as f64, c(0x1a0, 0x01), c(0x1a0, 0x1e));
        put(&mut e, [("slots", slots), ("frontend_stall_slots", front), ("backend_stall_slots", back)]);
        put(&mut e, [("frontend_bound", front / slots), ("backend_bound", back / slots)]);
        put(&mut e, [("bad_speculation", (c(0xaa, 0x07) - c(0xc1, 0)) / slots), ("retiring", c(0xc1, 0) / slots)]);
        put(&mut e, [("smt_contention", c(0x1a0, 0x60) / slots)]);
    }
    if zen == 5 {
        put(&mut e, [("flop_hp_count", c(0x03, 0x2f)), ("flop_sp_count", c(0x03, 0x4f) + c(0x03, 0x6f))]);
        put(&mut e, [("flop_dp_count", c(0x03, 0x8f) + c(0x03, 0xaf))]);
    }
    (counts, e)
}

fn intel(model: &str) -> (Counts, Expected) {
    let pipeline = [(0x019c, 600_000_000), (0x010e, 1_900_000_000), (0x02c2, 1_700_000_000), (0x02a4, 2_200_000_000)];
    let others =
        [(0x3c, CYCLES), (0xc0, 1_600_000_000), (0x01a4, 5 * CYCLES), (0x013c, 10_000_000), (0x023c, 6_000_000)];
    let mut counts = Counts(others.into_iter().chain(pipeline).collect());
    // A unit mask of two bits counts what each bit counts.
    for (a, b) in [(0x01c7, 0x02c7), (0x08c7, 0x10c7), (0x20c7, 0x40c7)] {
        counts.0.insert(a | b, (counts.raw(a) + counts.raw(b)) as u64);
    }
    let (c, mut e) = (|event, umask| counts.x86(event, umask), Expected::new());
    let rapids = model.ends_with("rapids");
    let [l2, load_walks, store_walks, fetch_walks] =
        if rapids { [0x25, 0x12, 0x13, 0x11] } else { [0xf1, 0x08, 0x49, 0x85] };
    put(&mut e, [("instructions", c(0xc0, 0)), ("cycles", c(0x3c, 0))]);
    put(&mut e, [("l1i_misses", c(0x24, 0xe4)), ("l1d_misses", c(0x51, 0x01)), ("l2_misses", c(l2, 0x1f))]);
    put(&mut e, [("l3_accesses", c(0x2e, 0x4f)), ("l3_misses", c(0x2e, 0x41))]);
    put(&mut e, [("llc_reads", c(0xd1, 0x10)), ("llc_read_misses", c(0xd1, 0x20))]);
    put(&mut e, [("branches", c(0xc4, 0)), ("branch_misses", c(0xc5, 0))]);
    put(&mut e, [("dtlb_misses", c(load_walks, 0x0e) + c(store_walks, 0x0e)), ("itlb_misses", c(fetch_walks, 0x0e))]);

    let packed = |event, umasks: [u64; 3], lane_bits: f64| -> f64 {
        umasks.into_iter().zip([128.0, 256.0, 512.0]).map(|(umask, bits)| c(event, umask) * bits / lane_bits).sum()
    };
    let single = c(0xc7, 0x02) + packed(0xc7, [0x08, 0x20, 0x80], 32.0);
    let double = c(0xc7, 0x01) + packed(0xc7, [0x04, 0x10, 0x40], 64.0);
    put(&mut e, [("flop_sp_count", single), ("flop_dp_count", double), ("flop_count", single + double)]);
    if rapids {
        put(&mut e, [("flop_hp_count", c(0xcf, 0x01) + 2.0 * c(0xcf, 0x02) + packed(0xcf, [0x04, 0x08, 0x10], 16.0))]);
    }

    let (smt, skylake) = (model.ends_with("-smt"), model.starts_with("skylake") || model.starts_with("cascade"));
    let core_cycles = if smt { c(0x3c, 0) / 2.0 * (1.0 + c(0x3c, 0x02) / c(0x3c, 0x01)) } else { c(0x3c, 0) };
    let slots = if skylake { 4.0 * core_cycles } else { c(0xa4, 0x01) };
    let dropped = if skylake { 0.0 } else { c(if rapids { 0xad } else { 0x0d }, 0x10) };
    let (front, retiring) = (c(0x9c, 0x01) / slots - dropped / slots, c(0xc2, 0x02) / slots);
    put(&mut e, [("slots", slots), ("frontend_stall_slots", c(0x9c, 0x01))]);
    put(&mut e, [("frontend_bound", front), ("retiring", retiring)]);
    if !skylake {
        let clears = if rapids { 0.0 } else { counts.raw(0x0d | 0x01 << 8 | 1 << 18 | 1 << 24) };
        let back = c(0xa4, 0x02) / slots + 5.0 * clears / slots;
        put(&mut e, [("backend_stall_slots", c(0xa4, 0x02)), ("backend_bound", back)]);
        put(&mut e, [("bad_speculation", 1.0 - (front + back + retiring))]);
    } else if !smt {
        let bad = (c(0x0e, 0x01) - c(0xc2, 0x02) + 4.0 * c(0x0d, 0x01)) / slots;
        let back = 1.0 - (front + bad + retiring);
        put(&mut e, [("backend_stall_slots", back * slots), ("backend_bound", back), ("bad_speculation", bad)]);
    }
    (counts, e)
}

fn generic() -> (Counts, Expected) {
    use perf_event_open_sys::bindings::*;
    let (counts, mut e) = (Counts(HashMap::new()), Expected::new());
    let c = |id: u32| counts.of(EventKind::Hardware, id.into()) as f64;
    let reads = |id: u32, result: u32| counts.of(EventKind::Cache, (id | result << 16).into()) as f64;
    let cycles = c(PERF_COUNT_HW_CPU_CYCLES);
    put(&mut e, [("instructions", c(PERF_COUNT_HW_INSTRUCTIONS)), ("cycles", cycles)]);
    put(
        &mut e,
        [("branches", c(PERF_COUNT_HW_BRANCH_INSTRUCTIONS)), ("branch_misses", c(PERF_COUNT_HW_BRANCH_MISSES))],
    );
    put(&mut e, [("frontend_stall_ratio", c(PERF_COUNT_HW_STALLED_CYCLES_FRONTEND) / cycles)]);
    put(&mut e, [("backend_stall_ratio", c(PERF_COUNT_HW_STALLED_CYCLES_BACKEND) / cycles)]);
    for (id, accesses, misses) in [
        (PERF_COUNT_HW_CACHE_L1I, "l1i_accesses", "l1i_misses"),
        (PERF_COUNT_HW_CACHE_L1D, "l1d_accesses", "l1d_misses"),
        (PERF_COUNT_HW_CACHE_LL, "llc_reads", "llc_read_misses"),
    ] {
        put(&mut e, [(accesses, reads(id, PERF_COUNT_HW_CACHE_RESULT_ACCESS))]);
        put(&mut e, [(misses, reads(id, PERF_COUNT_HW_CACHE_RESULT_MISS))]);
    }
    (counts, e)
}

fn worked(model: &str) -> (Counts, Expected) {
    let (counts, mut expected) = match model.strip_prefix("zen") {
        Some(generation) => amd(generation.parse().unwrap()),
        None if model.starts_with("neoverse") => arm(model),
        None if model == "generic" => generic(),
        None => intel(model),
    };
    derive(&mut expected);
    (counts, expected)
}

fn shares(model: &str, counts: &Counts) -> Vec<f64> {
    let catalogue = catalogue(model);
    SHARES.iter().filter_map(|name| one(&catalogue, name).evaluate(counts)).map(Value::as_f64).collect()
}

#[test]
fn each_cpu_gives_the_vendors_values_and_no_others() {
    for model in MODELS.map(|model| model.name) {
        let (counts, mut expected) = worked(model);
        for metric in catalogue(model).all().into_iter().filter(|metric| metric.as_input().is_none()) {
            let (name, value) = (&metric.name, metric.evaluate(&counts).map(Value::as_f64));
            match (value, expected.remove(name)) {
                (Some(value), Some(want)) => {
                    assert!((value / want - 1.0).abs() < 1e-12, "{model} {name}: {value} {want}")
                }
                (None, None) => assert!(metric.unsupported().is_some() && metric.events().is_empty(), "{model} {name}"),
                (value, want) => panic!("{model} {name}: {value:?}, not {want:?}"),
            }
            assert!(!metric.help.is_empty(), "{model} defines {name}, which common.toml does not declare");
        }
        assert_eq!(expected, Expected::new(), "{model}");
    }
}

#[test]
fn top_down_shares_sum_to_one() {
    let partial = |name: &&str| matches!(*name, "neoverse-n1" | "zen2" | "zen3" | "generic") || name.ends_with("-smt");
    for model in MODELS.iter().map(|model| model.name).filter(|name| !partial(name)) {
        let shares = shares(model, &worked(model).0);
        assert!(shares.len() >= 4 && shares.iter().all(|&share| share > 0.0), "{model}: {shares:?}");
        assert!((shares.iter().sum::<f64>() - 1.0).abs() < 1e-12, "{model}: {shares:?}");
    }
}

#[test]
fn a_share_that_arms_correction_takes_below_zero_is_clamped_and_the_sum_stays_one() {
    let (mut counts, _) = worked("neoverse-v2");
    counts.0.insert(0x10, CYCLES / 5);
    let shares = shares("neoverse-v2", &counts);
    assert_eq!(shares[..2], [0.0, 0.0]);
    assert!((shares.iter().sum::<f64>() - 1.0).abs() < 1e-12, "{shares:?}");
}

#[test]
fn each_metric_fits_the_counters_beside_instructions_and_cycles() {
    let mut too_wide = Vec::new();
    for model in MODELS.map(|model| model.name) {
        let catalogue = catalogue(model);
        let always = one(&catalogue, "ipc");
        let amd = model.starts_with("zen");
        // AMD's six counters include those two, and Arm's six include instructions. Intel has fixed ones for both.
        let free = match model {
            _ if amd || model.ends_with("-smt") => 4,
            _ if model.starts_with("neoverse") => 5,
            _ => 6,
        };
        for metric in catalogue.all() {
            let extra = metric.events().iter().filter(|event| always.events().iter().all(|e| e.code != event.code));
            let counters: usize = extra.map(|event| if amd && event.code.config & 0xff == 0x03 { 2 } else { 1 }).sum();
            if counters > free {
                too_wide.push(format!("{model} {}", metric.name));
            }
        }
    }
    // Five different weights need five counters. It is a plain sum, so its events can be multiplexed.
    let flops = |model| ["flop_count", "flops_per_s", "gflops"].map(|name| format!("{model} {name}"));
    assert_eq!(too_wide, ["skylake-sp-smt", "cascade-lake-smt"].map(flops).concat());
}
