//! Decides where one report of `-i` ends and the next begins.
//!
//! The cuts lie at multiples of the reports' length, so errors do not add up however uneven the intervals are. A report
//! is made of whole intervals, and ends with the one that ends nearest to its cut.

use std::time::Duration;

pub struct Cuts {
    every: Duration,
    /// From the start of the first interval, gaps included.
    elapsed: Duration,
    next: Duration,
}

impl Cuts {
    pub fn new(every: Duration) -> Self {
        Self { every, elapsed: Duration::ZERO, next: every }
    }

    pub fn pass(&mut self, time: Duration) {
        self.elapsed = self.elapsed.saturating_add(time);
    }

    /// Whether a report ends here, if the next interval is about `interval` long. If so, it moves on to the next cut.
    pub fn take(&mut self, interval: Duration) -> bool {
        let reach = self.elapsed.saturating_add(interval.min(self.every) / 2);
        let is_due = reach >= self.next;
        if is_due {
            let beyond = Duration::from_nanos((reach.as_nanos() % self.every.as_nanos()) as u64);
            self.next = (reach - beyond).saturating_add(self.every);
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The length of each finished report, in ms.
    fn reports(every_ms: u64, intervals_ms: &[u64]) -> Vec<u64> {
        let (mut cuts, mut open_ms) = (Cuts::new(Duration::from_millis(every_ms)), 0);
        let push = |&interval_ms: &u64| {
            open_ms += interval_ms;
            cuts.pass(Duration::from_millis(interval_ms));
            cuts.take(Duration::from_millis(interval_ms)).then(|| std::mem::take(&mut open_ms))
        };
        intervals_ms.iter().filter_map(push).collect()
    }

    #[test]
    fn uneven_intervals_give_one_report_for_each_stretch_of_time() {
        let hour = [250, 10_000, 300, 4450].repeat(240);
        assert_eq!(reports(7_200_000, &hour), [0; 0]);
        let minutes = reports(60_000, &hour);
        assert!(minutes.len() == 60 && minutes.iter().all(|ms| ms.abs_diff(60_000) <= 10_000), "{minutes:?}");
        assert_eq!(reports(10_000, &[7000; 100]).len(), 70);
    }

    #[test]
    fn an_interval_as_long_as_a_report_or_longer_is_a_report() {
        assert_eq!(reports(1000, &[999, 1002, 998, 1001]), [999, 1002, 998, 1001]);
        assert_eq!(reports(1000, &[10_001; 2000]), [10_001; 2000]);
    }
}
