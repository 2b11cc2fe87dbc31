//! Finds the gaps and overlaps in the wall-clock time that a recording's intervals cover.

use std::ops::RangeInclusive;
use std::time::{Duration, SystemTime};

use crate::model::Interval;

/// Anything shorter may be the wall clock being adjusted.
pub const SHORTEST_GAP: Duration = Duration::from_secs(1);
/// Overlaps are sought in this many earlier stretches.
const MOST_STRETCHES: usize = 1000;

#[derive(Default)]
pub struct Continuity {
    /// The starts of the intervals in the unbroken stretch under way, and in earlier ones. Ends are not compared, since
    /// they come from another clock.
    stretch: Option<RangeInclusive<SystemTime>>,
    earlier: Vec<RangeInclusive<SystemTime>>,
    /// The end of the last interval.
    until: Option<SystemTime>,
    /// The gap before the last interval.
    pub last_gap: Option<Duration>,
    gaps: Duration,
    overlaps: Duration,
}

impl Continuity {
    pub fn add(&mut self, interval: &Interval) {
        let (start, duration) = (interval.start, Duration::from_nanos(interval.duration_ns));
        let gap = self.until.replace(start + duration).and_then(|until| start.duration_since(until).ok());
        self.last_gap = gap.filter(|gap| *gap >= SHORTEST_GAP);
        self.gaps = self.gaps.saturating_add(self.last_gap.unwrap_or_default());
        let ended = self.stretch.take_if(|stretch| self.last_gap.is_some() || start <= *stretch.end());
        self.earlier.extend(ended.filter(|_| self.earlier.len() < MOST_STRETCHES));
        self.stretch = Some(self.stretch.as_ref().map_or(start, |stretch| *stretch.start())..=start);
        if self.earlier.iter().any(|stretch| stretch.contains(&start)) {
            self.overlaps = self.overlaps.saturating_add(duration);
        }
    }

    /// The time until the next interval is no gap, as between two runs of a command.
    pub fn pause(&mut self) {
        self.until = None;
    }

    pub fn notes(&self) -> impl Iterator<Item = String> + use<> {
        let gaps = (!self.gaps.is_zero()).then(|| {
            let gaps = humantime::format_duration(Duration::from_secs(self.gaps.as_secs()));
            format!("The recording has gaps of {gaps} in all, which no duration includes.")
        });
        let overlaps = (!self.overlaps.is_zero()).then(|| {
            format!(
                "The recording overlaps itself for {:.3} s, which are counted again: a file was joined to it twice, or \
                 the clock was set back.",
                self.overlaps.as_secs_f64()
            )
        });
        gaps.into_iter().chain(overlaps)
    }
}
