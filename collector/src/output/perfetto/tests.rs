//! Tests what a host without counters, or a quiet one, does not give the tests with Perfetto's own decoder.

use std::sync::Arc;

use prost::Message;

use super::protos::{Event, TracePacket};
use super::*;
use crate::model::{Actor, Departure, Reason, Switch, Throttling, TraceEvent, TracedThread, WakeCause, Wakeup};

#[derive(Message)]
struct File {
    #[prost(message, repeated, tag = "1")]
    packets: Vec<TracePacket>,
}

fn piece(from_ns: u64, name: &str, events: &[(u64, TraceEventKind)]) -> Trace {
    let thread =
        |id, name: &str| TracedThread { tid: id, pid: id, name: name.into(), process: name.into(), is_measured: true };
    let threads = vec![Arc::new(thread(10, "make")), Arc::new(thread(11, name))];
    let events = events.iter().map(|&(time_ns, kind)| TraceEvent { time_ns, cpu: 0, kind }).collect();
    Trace { from_ns, to_ns: from_ns + 100, start: SystemTime::UNIX_EPOCH, threads, events }
}

fn switch(departure: Departure, instructions: Option<u64>) -> TraceEventKind {
    let (prev, next, throttling) = (Actor::Thread(0), Actor::Thread(1), Throttling::default());
    TraceEventKind::Switch(Switch { prev, departure, instructions, next, queued_us: 0, throttling })
}

fn wakeup(cause: WakeCause) -> TraceEventKind {
    TraceEventKind::Wakeup(Wakeup { current: Actor::Thread(0), cause, target: 1, reason: None })
}

fn packets(pieces: &[Trace]) -> Vec<(Option<u64>, Data)> {
    let (mut writer, mut bytes) = (PerfettoWriter::default(), Vec::new());
    pieces.iter().for_each(|trace| writer.write(trace, &mut bytes).unwrap());
    File::decode(&*bytes).unwrap().packets.into_iter().map(|packet| (packet.timestamp, packet.data.unwrap())).collect()
}

#[test]
fn instructions_stand_for_as_long_as_their_slice_and_never_across_a_gap() {
    let counted = |time_ns, instructions| (time_ns, switch(Departure::Preempted, instructions));
    let pieces = [
        piece(0, "cc", &[counted(10, Some(1)), counted(20, Some(2)), counted(30, None), counted(40, Some(4))]),
        piece(100, "cc", &[counted(150, Some(5))]),
        piece(900, "cc", &[counted(910, Some(6))]),
    ];
    let values = packets(&pieces).into_iter().filter_map(|packet| match packet {
        (time_ns, Data::TrackEvent(event)) => time_ns.zip(event.counter_value),
        _ => None,
    });
    assert_eq!(Vec::from_iter(values), [(10, 2), (20, 0), (30, 4), (40, 0), (40, 5), (150, 0)]);
}

#[test]
fn a_process_keeps_its_parent_through_an_exec() {
    let pieces =
        [piece(0, "make", &[(10, wakeup(WakeCause::Fork))]), piece(100, "cc", &[(110, wakeup(WakeCause::Task))])];
    let processes = packets(&pieces).into_iter().filter_map(|packet| match packet {
        (time_ns, Data::ProcessTree(mut tree)) => {
            tree.processes.pop().map(|it| (time_ns, it.ppid, it.cmdline.concat()))
        }
        _ => None,
    });
    let expected = [(Some(11), None, "make"), (Some(11), Some(10), "make"), (Some(111), Some(10), "cc")];
    assert_eq!(Vec::from_iter(processes), expected.map(|(time_ns, ppid, name)| (time_ns, ppid, name.to_owned())));
}

#[test]
fn an_interrupted_task_is_no_waker_and_the_disk_is_io_wait() {
    let events = [(10, wakeup(WakeCause::Interrupt)), (20, switch(Departure::Sleeps(Reason::Disk), None))];
    let Some((_, Data::FtraceEvents(bundle))) = packets(&[piece(0, "cc", &events)]).pop() else { panic!("no events") };
    let [waking, switch, reason] = &bundle.event[..] else { panic!("{bundle:?}") };
    assert_eq!((waking.pid, waking.common_flags), (0, Some(8)));
    assert!(matches!(&switch.event, Some(Event::SchedSwitch(it)) if it.prev_state == 2));
    assert!(matches!(&reason.event, Some(Event::SchedBlockedReason(it)) if (it.pid, it.io_wait) == (10, 1)));
}
