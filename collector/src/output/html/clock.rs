//! Labels an axis of measured time, which leaves out gaps, with local clock times.

use std::time::{Duration, SystemTime};

use super::chart::Tick;
use crate::model::local;

const MINUTE_MS: u64 = 60_000;
const DAY_MS: u64 = 24 * 60 * MINUTE_MS;
/// An axis is shorter than this many steps, so that their labels have room.
const STEPS: u64 = 5;

/// A stretch of the axis that has no gap.
pub struct Piece {
    /// From the start of the axis.
    pub span_ns: [u64; 2],
    pub start: SystemTime,
}

/// Ticks at round clock times, such as every 15 s or 2 min. The axis ends where the last piece does.
pub fn clock_axis(pieces: &[Piece]) -> Vec<Tick> {
    let (Some(first), Some(last)) = (pieces.first(), pieces.last()) else { return Vec::new() };
    let (length_ns, step_ms) = (last.span_ns[1].max(1), step_ms(last.span_ns[1] / 1_000_000));
    let is_days = last.start.duration_since(first.start).is_ok_and(|apart| apart.as_millis() >= DAY_MS.into());
    let format = match step_ms {
        DAY_MS.. => "%b %-d",
        _ if is_days => "%b %-d %H:%M",
        MINUTE_MS.. => "%H:%M",
        1000.. => "%H:%M:%S",
        100.. => "%H:%M:%S%.1f",
        _ => "%H:%M:%S%.3f",
    };
    let (mut ticks, step_ns) = (Vec::<Tick>::new(), i128::from(step_ms) * 1_000_000);
    for &Piece { span_ns: [from_ns, to_ns], start } in pieces {
        let zoned = local(start);
        let on_clock_ns = zoned.timestamp().as_nanosecond() + 1_000_000_000 * i128::from(zoned.offset().seconds());
        let round = (0..=STEPS).map(|index| (-on_clock_ns).rem_euclid(step_ns) + i128::from(index) * step_ns);
        for into_ns in round.map_while(|ns| u64::try_from(ns).ok().filter(|&ns| ns < to_ns.saturating_sub(from_ns))) {
            let place = (from_ns + into_ns) as f64 / length_ns as f64;
            if ticks.last().is_none_or(|(last, _)| place - last >= 0.8 / STEPS as f64) {
                ticks.push((place, local(start + Duration::from_nanos(into_ns)).strftime(format).to_string()));
            }
        }
    }
    if ticks.is_empty() {
        ticks.push((0.0, local(first.start).strftime("%H:%M:%S").to_string()));
    }
    ticks
}

fn step_ms(length_ms: u64) -> u64 {
    let short = [1, 10, 100, 1000].into_iter().flat_map(|decade| [decade, 2 * decade, 5 * decade]);
    let long = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720].map(|minutes| minutes * MINUTE_MS);
    let step_ms = short.chain([10_000, 15_000, 30_000]).chain(long).find(|step_ms| length_ms < STEPS * step_ms);
    step_ms.unwrap_or((length_ms / STEPS + 1).next_multiple_of(DAY_MS))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_keep_to_the_clock_across_a_gap() {
        let at = |seconds: u64| SystemTime::UNIX_EPOCH + Duration::from_secs(86_400 + seconds);
        let piece = |span_s: [u64; 2], start| Piece { span_ns: span_s.map(|s| s * 1_000_000_000), start: at(start) };
        let label = |seconds| local(at(seconds)).strftime("%H:%M:%S").to_string();
        let expected = [(0.125, 10), (0.375, 20), (0.625, 3610), (0.875, 3620)].map(|(place, s)| (place, label(s)));
        assert_eq!(clock_axis(&[piece([0, 20], 5), piece([20, 40], 3605)]), expected);
    }
}
