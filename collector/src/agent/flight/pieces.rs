//! Cuts a trace into pieces, since encoding or explaining it takes several times its own memory.

use crate::model::Trace;

const PIECE_EVENTS: usize = 1 << 14;

/// The part of `trace` between two of its times, with no gap from one piece to the next. There is at least one piece.
/// An event at `to_ns` is included only if the trace ends there.
pub fn pieces(trace: &Trace, from_ns: u64, to_ns: u64) -> impl Iterator<Item = Trace> {
    let index = |ns| trace.events.partition_point(|event| event.time_ns < ns);
    let end = if to_ns == trace.to_ns { trace.events.len() } else { index(to_ns) };
    let mut rest = Some((from_ns, &trace.events[index(from_ns)..end]));
    std::iter::from_fn(move || {
        let (from_ns, events) = rest?;
        let (events, later) = events.split_at(events.len().min(PIECE_EVENTS));
        rest = later.first().map(|next| (next.time_ns, later));
        let (start, to_ns) = (trace.wall_time(from_ns), rest.map_or(to_ns, |(next_ns, _)| next_ns));
        Some(Trace { from_ns, to_ns, start, threads: trace.threads.clone(), events: events.to_vec() })
    })
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use super::*;
    use crate::model::{Actor, TraceEvent, TraceEventKind, WakeCause, Wakeup};

    #[test]
    fn the_pieces_on_both_sides_of_a_time_have_each_event_once_and_no_gap() {
        let wakeup = |target| Wakeup { current: Actor::Idle, cause: WakeCause::Interrupt, target, reason: None };
        let event = |n| TraceEvent { time_ns: 10 + u64::from(n / 3), cpu: 0, kind: TraceEventKind::Wakeup(wakeup(n)) };
        let events = (0..60_001).map(event).collect();
        let trace = Trace { from_ns: 5, to_ns: 20_010, start: UNIX_EPOCH, threads: Vec::new(), events };
        for middle_ns in [5, 10, 7_000, 20_009] {
            let all = Vec::from_iter(pieces(&trace, 5, middle_ns).chain(pieces(&trace, middle_ns, 20_010)));
            assert!(all.iter().flat_map(|piece| &piece.events).eq(&trace.events));
            assert!(all.windows(2).all(|pair| pair[0].to_ns == pair[1].from_ns));
            assert!(all.iter().all(|it| it.events.len() <= PIECE_EVENTS && it.start == trace.wall_time(it.from_ns)));
        }
    }
}
