//! Recordings with explanations. A fixture holds [`file`], so that must not change.

use std::time::{Duration, UNIX_EPOCH};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{example, intervals, read, written};
use crate::model::*;
use crate::recording::exercise::EXPLAINED;
use crate::recording::limits::{MAX_CHAINS, MAX_STEPS, MAX_TEXT_BYTES};
use crate::recording::{Header, v2};

const MS: u64 = 1_000_000;

pub fn header() -> Header {
    let mut header = Header { runs: Some(1), ..example::header() };
    header.setup.explains = true;
    header
}

fn group(name: &str) -> ThreadGroup {
    ThreadGroup { name: name.into(), process: "workload".into() }
}

fn chain(victim: &str, waker: Option<&str>, root: &str, state: ThreadState) -> Chain {
    let root = Root { group: group(root), state };
    Chain { victim: group(victim), reason: ThreadState::Asleep(Reason::Futex), waker: waker.map(group), root }
}

fn step(name: &str, pid: Option<u32>, time_ns: u64) -> Step {
    Step { group: group(name), pid, state: ThreadState::Running, time_ns, is_folded: pid.is_none() }
}

/// It has few tasks, so that most of the fuzzer's edits fall into the explanation.
pub fn interval(second: u64) -> Interval {
    let mut interval = example::interval(second);
    interval.entries.truncate(1);
    (interval.cpus, interval.delays) = Default::default();
    let held_up = chain("workload", Some("wörker-*"), "holder", ThreadState::Asleep(Reason::Disk));
    let stall = Stall {
        at: interval.start - Duration::from_millis(50),
        victim: Victim { name: "workload".into(), process: "workload".into(), pid: 70, tid: 72 },
        state: held_up.reason,
        time_ns: (300 + second) * MS,
        root: held_up.root.clone(),
        threads: 4,
    };
    let path = [step("cc", Some(71), 1900 * MS), step("sh", None, 100 * MS)];
    interval.explanation = Explanation {
        covered_ns: 900 * MS,
        chains: [(held_up, 600 * MS), (chain("holder", None, "holder", ThreadState::Unknown), 7)].into_iter().collect(),
        stalls: vec![stall],
        critical_path: if second == 1 { path.into() } else { Vec::new() },
    };
    interval
}

pub fn file() -> Vec<u8> {
    written(&header(), [0, 1].map(interval))
}

#[test]
fn todays_writer_and_the_first_that_explained_are_read_back_whole() {
    for file in [&file(), EXPLAINED] {
        let (header, items, notes) = read(file).unwrap();
        assert_eq!(
            (header.setup.explains, intervals(items), notes),
            (true, [0, 1].map(interval).into(), String::new())
        );
    }
}

#[test]
fn a_recording_without_an_explanation_spends_no_byte_on_one() {
    let text = String::from_utf8(v2::write_header(example::header()).unwrap()).unwrap();
    assert!(["expla", "chains", "\"stalls\":", "critical"].iter().all(|word| !text.contains(word)), "{text}");
    let bare = |second| Interval { explanation: Explanation::default(), ..interval(second) };
    assert_eq!(written(&example::header(), [interval(1)]), written(&example::header(), [bare(1)]));
}

fn holding(explanation: Explanation) -> Interval {
    Interval { explanation, ..Interval::new(UNIX_EPOCH, Granularity::Thread) }
}

fn path(steps: usize, name: &str) -> Interval {
    holding(Explanation { critical_path: vec![step(name, None, 1); steps], ..Explanation::default() })
}

#[test]
fn an_explanation_that_no_collection_gives_costs_only_its_interval() {
    let chains = (0..=MAX_CHAINS).map(|number| (chain(&number.to_string(), None, "", ThreadState::Running), 1));
    let stalls = vec![interval(0).explanation.stalls[0].clone(); MOST_STALLS + 1];
    for too_large in [
        holding(Explanation { chains: chains.collect(), ..Explanation::default() }),
        holding(Explanation { stalls, ..Explanation::default() }),
        path(8192, &"x".repeat(MAX_TEXT_BYTES)),
    ] {
        let (_, items, notes) = read(&written(&header(), [too_large, interval(0)])).unwrap();
        assert_eq!((intervals(items), notes.contains("Skipped")), (vec![interval(0)], true));
    }
}

#[test]
fn critical_paths_cannot_fill_memory_between_them() {
    let (_, items, notes) = read(&written(&header(), vec![path(4096, &"x".repeat(MAX_TEXT_BYTES - 8)); 2])).unwrap();
    let steps = Vec::from_iter(intervals(items).iter().map(|interval| interval.explanation.critical_path.len()));
    const { assert!(2 * 4096 * (1 + MAX_TEXT_BYTES / 128) > MAX_STEPS) };
    assert_eq!((steps, notes.contains("too long to join")), (vec![4096, 0], true));
}

fn any_state() -> impl Strategy<Value = ThreadState> {
    prop::sample::select(Vec::from_iter(ThreadState::known().chain([ThreadState::Unknown])))
}

fn any_group() -> impl Strategy<Value = ThreadGroup> {
    let name = || prop::sample::select(&["", "a", "pool-*", "running", "\x1b[2J\0é"][..]);
    (name(), name()).prop_map(|(name, process)| ThreadGroup { name: name.into(), process: process.into() })
}

fn any_root() -> impl Strategy<Value = Root> {
    (any_group(), any_state()).prop_map(|(group, state)| Root { group, state })
}

fn any_explanation() -> impl Strategy<Value = Explanation> {
    use prop::collection::vec;
    let chain = (any_group(), any_state(), prop::option::of(any_group()), any_root(), any::<u64>())
        .prop_map(|(victim, reason, waker, root, time_ns)| (Chain { victim, reason, waker, root }, time_ns));
    let stall = (any_group(), any_state(), any_root(), any::<([u64; 2], [u32; 3])>()).prop_map(
        |(ThreadGroup { name, process }, state, root, ([at_ns, time_ns], [pid, tid, threads]))| {
            let (at, victim) = (UNIX_EPOCH + Duration::from_nanos(at_ns), Victim { name, process, pid, tid });
            Stall { at, victim, state, time_ns, root, threads: threads.max(1) }
        },
    );
    let step = (any_group(), any_state(), any::<(Option<u32>, u64, bool)>())
        .prop_map(|(group, state, (pid, time_ns, is_folded))| Step { group, pid, state, time_ns, is_folded });
    (any::<u64>(), vec(chain, 0..8), vec(stall, 0..=MOST_STALLS), vec(step, 0..8)).prop_map(
        |(covered_ns, chains, stalls, critical_path)| Explanation {
            covered_ns,
            chains: chains.into_iter().collect(),
            stalls,
            critical_path,
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_explanation_is_read_back(explanation in any_explanation()) {
        let interval = Interval { explanation, ..interval(0) };
        prop_assert_eq!(intervals(read(&written(&header(), [interval.clone()])).unwrap().1), vec![interval]);
    }
}
