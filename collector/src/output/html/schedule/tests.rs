//! Tests what a browser test cannot wait for: traces far longer than a page can hold.

use std::sync::Arc;
use std::time::Duration;

use super::*;
use crate::model::{
    Actor, Departure, Root, Switch, ThreadGroup, Throttling, Trace, TraceEvent, TraceEventKind, TracedThread, Victim,
};

const MS: u64 = 1_000_000;
const ROOM: usize = 8192;

fn wall(time_ns: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000) + Duration::from_nanos(time_ns)
}

/// For 100 ms, thread 1 and `other` take turns of 1 ms on CPU 0.
fn piece(number: u64, other: Actor) -> Trace {
    let thread = |tid| TracedThread { tid, pid: 1, name: "busy".into(), process: "busy".into(), is_measured: true };
    let from_ns = (1 + number) * 100 * MS;
    let event = |turn: u64| {
        let [prev, next] = [turn, turn + 1].map(|turn| if turn % 2 == 0 { Actor::Thread(0) } else { other });
        let (departure, throttling) = (Departure::Preempted, Throttling::default());
        let switch = Switch { prev, departure, instructions: None, next, queued_us: 1000, throttling };
        TraceEvent { time_ns: from_ns + turn * MS + MS / 2, cpu: 0, kind: TraceEventKind::Switch(switch) }
    };
    let threads = [1, 2].map(|tid| Arc::new(thread(tid))).into();
    Trace { from_ns, to_ns: from_ns + 100 * MS, start: wall(from_ns), threads, events: (0..100).map(event).collect() }
}

fn stall(from_ns: u64, time_ns: u64) -> Stall {
    let victim = Victim { name: "busy".into(), process: "busy".into(), pid: 1, tid: 1 };
    let root = Root { group: ThreadGroup::of("busy", &victim.process), state: ThreadState::Running };
    Stall { at: wall(from_ns), victim, state: ThreadState::Waiting, time_ns, root, threads: 1 }
}

/// Whether CPU 0's lane has every moment of the kept time.
fn is_whole(kept: &KeptTrace) -> bool {
    let lanes = AllLanes::of(kept);
    kept.stretches.iter().all(|stretch| {
        let common_ns = |to_ns: u64, from_ns: u64| to_ns.min(stretch.end).saturating_sub(from_ns.max(stretch.start));
        lanes.cpus[&0].iter().map(|span| common_ns(span.to_ns, span.from_ns)).sum::<u64>()
            == stretch.end - stretch.start
    })
}

#[test]
fn a_long_trace_is_bounded_and_keeps_its_end_and_the_surroundings_of_its_stalls() {
    let mut kept = KeptTrace::with_room(ROOM);
    let stalls = [(30, 60 * MS), (400, 20 * MS), (777, 40 * MS)];
    let stalls = stalls.map(|(number, time_ns)| (number, stall((1 + number) * 100 * MS, time_ns)));
    for number in 0..1000 {
        kept.push(&piece(number, Actor::Thread(1)));
        stalls.iter().filter(|it| it.0 == number).for_each(|it| kept.note_stalls(std::slice::from_ref(&it.1)));
        assert!(kept.spans.capacity() <= ROOM && kept.stretches.len() < 20);
    }
    kept.close();
    assert!(is_whole(&kept));
    assert_eq!(kept.stretches.last().unwrap().end, kept.extent.end);
    for (_, stall) in &stalls {
        let when = kept.stretch_of(stall).unwrap();
        let surrounds = |kept: &Range<u64>| kept.start + 50 * MS < when.start && when.end + 50 * MS < kept.end;
        assert!(kept.stretches.iter().any(surrounds), "{when:?} in {:?}", kept.stretches);
    }
    assert_eq!(kept.stretch_of(&stall(60_000 * MS, MS)), None);
    assert!(caption(&kept, 0).contains("of the 100 s that were traced: the end, and"), "{}", caption(&kept, 0));
}

#[test]
fn other_tenants_are_on_the_cpus_lanes_only_and_a_gap_stays_a_gap() {
    let mut kept = KeptTrace::default();
    [0, 1, 5].into_iter().for_each(|number| kept.push(&piece(number, Actor::OtherTenants)));
    kept.close();
    assert_eq!(kept.stretches, [100 * MS..300 * MS, 600 * MS..700 * MS]);
    assert!(is_whole(&kept));
    assert_eq!(Vec::from_iter(AllLanes::of(&kept).threads.into_keys()), [1]);
    assert_eq!(caption(&kept, 0), "All that was traced");
}
