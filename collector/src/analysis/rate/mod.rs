//! Analyses a counter's rate: its distribution over windows of time, whether it held a target, and if not, why. The
//! result is a [`Rate`]. There are no side effects, and memory does not grow with the length of a run.

mod cause;

mod breakdown;
mod distribution;
mod missed;
mod roots;
#[cfg(test)]
mod tests;
mod windows;
mod workers;

use std::borrow::Cow;
use std::time::{Duration, SystemTime};

use self::distribution::WindowRates;
use self::missed::Misses;
use self::windows::CauseAnalysis;
use crate::formula::Metric;
use crate::model::{Coverage, Interval, Value};
use crate::report::rate::{Guarantee, Rate, Verdict};
use crate::report::{Evaluator, Reporter};

/// The metric to sample, and the target that its rate must meet.
#[derive(Clone, Debug)]
pub struct Goal {
    pub metric: Metric,
    /// Per second.
    pub target: Option<f64>,
    /// The share of the windows that must hold the target, out of 100.
    pub guarantee_percent: f64,
    pub window_ns: u64,
    pub warmup_ns: u64,
}

pub struct RateAnalysis {
    pub goal: Goal,
    elapsed_ns: u64,
    /// The window under way.
    open: Option<Interval>,
    /// When the latest interval ended. A window's start and length do not tell, since a recording can have gaps.
    end: SystemTime,
    samples: WindowRates,
    misses: Misses,
    analysis: CauseAnalysis,
    /// The number of windows in which the metric had no value, and the latest reason.
    unmeasured: (u64, String),
    is_estimated: bool,
    /// Whether no process has yet run the file of a probe that the metric needs.
    has_no_file: bool,
}

impl RateAnalysis {
    pub fn new(goal: Goal) -> Self {
        Self {
            goal,
            elapsed_ns: 0,
            open: None,
            end: SystemTime::UNIX_EPOCH,
            samples: WindowRates::new(),
            misses: Misses::default(),
            analysis: CauseAnalysis::default(),
            unmeasured: Default::default(),
            is_estimated: false,
            has_no_file: false,
        }
    }

    /// Takes the next interval. A window is made of whole intervals and has their true length. The
    /// short interval after a late snapshot is too noisy to stand alone, so it joins the next.
    pub fn push(&mut self, interval: &Interval, reporter: &Reporter) {
        let slack_ns = (interval.duration_ns / 2).min(self.goal.window_ns / 10);
        let began_ns = self.elapsed_ns;
        self.elapsed_ns = began_ns.saturating_add(interval.duration_ns);
        self.end = interval.start + Duration::from_nanos(interval.duration_ns);
        if began_ns.saturating_add(slack_ns) < self.goal.warmup_ns {
            return;
        }
        let window = self.open.take().map_or(Cow::Borrowed(interval), |mut open| {
            open.extend(interval.clone());
            Cow::Owned(open)
        });
        if window.duration_ns.saturating_add(slack_ns) < self.goal.window_ns {
            self.open = Some(window.into_owned());
        } else {
            self.close(&window, reporter);
        }
    }

    /// Takes the last interval, unless the run stopped short of that window's end.
    pub fn push_last(&mut self, interval: &Interval, reporter: &Reporter) {
        let window_ns = self.goal.window_ns;
        let end_ns = self.elapsed_ns.saturating_add(interval.duration_ns);
        if end_ns.saturating_add(window_ns / 100) % window_ns < window_ns / 2 {
            self.push(interval, reporter);
        } else if let Some(open) = &mut self.open {
            open.extend(interval.clone());
        } else {
            self.open = Some(interval.clone());
        }
    }

    /// Call it after the last interval. What is left is no window, but the sleep that made the last one miss may end in it.
    pub fn finish(&mut self, reporter: &Reporter) {
        let Some(rest) = self.open.take().filter(|_| self.analysis.roots.is_after_miss()) else { return };
        let count = Evaluator::new(&reporter.setup, &rest, &rest.total(), None).value(&self.goal.metric).0;
        self.analysis.add_roots(&rest, None, count.map_or(0.0, Value::as_f64), false);
    }

    fn close(&mut self, window: &Interval, reporter: &Reporter) {
        let (metric, total) = (&self.goal.metric, window.total());
        let absence = reporter.absence(metric, window);
        // A window before the probed file is first run has a true count of zero, provided that the file is ever run.
        let is_unused = absence == Some(Coverage::UNUSED_FILE);
        let absence = absence.filter(|_| !is_unused);
        let evaluator = Evaluator::new(&reporter.setup, window, &total, None);
        let (count, estimate) = evaluator.value(metric);
        // The hits that a probe could not see may have made up for a miss.
        let misses = |(count, target): (Value, f64)| {
            Verdict::of(1e9 * count.as_f64() / window.duration_ns as f64, target).is_miss()
        };
        let absence =
            absence.or(evaluator.blind_spot(metric).filter(|_| count.zip(self.goal.target).is_some_and(misses)));
        let (Some(count), None) = (count, absence) else {
            self.unmeasured = (self.unmeasured.0 + 1, absence.unwrap_or("it was not counted all the time").into());
            self.misses.interrupt();
            return;
        };
        self.has_no_file = is_unused && (self.has_no_file || self.samples.len() == 0);
        self.is_estimated |= estimate.is_some();
        let rate =
            self.samples.add(window.start, self.elapsed_ns - window.duration_ns, window.duration_ns, count.as_f64());
        if let Some(target) = self.goal.target {
            let missed = Verdict::of(rate, target).is_miss();
            self.analysis.add(window, reporter, metric, count.as_f64(), missed);
            if missed {
                self.misses.add(window.start..self.end, window.duration_ns, count.as_f64(), target);
            } else {
                self.misses.interrupt();
            }
        }
    }

    /// The result for all complete windows so far.
    pub fn rate(&self) -> Rate {
        if self.has_no_file {
            let unmeasured = (self.unmeasured.0 + self.samples.len(), Coverage::UNUSED_FILE.into());
            return Self { unmeasured, ..Self::new(self.goal.clone()) }.rate();
        }
        let (Goal { metric, target, guarantee_percent, .. }, samples) = (&self.goal, &self.samples);
        let guarantee = Guarantee { percent: *guarantee_percent, value: samples.held_in(*guarantee_percent) };
        let verdict = target.map(|target| match guarantee.value {
            Some(value) if samples.len() >= Verdict::FEWEST_SAMPLES => Verdict::of(value, target),
            _ => Verdict::TooShort,
        });
        // If some windows could not be measured, they are assumed to have met the target. There is a verdict only if
        // the run misses even so.
        let at_best = samples.held_at_best(*guarantee_percent, self.unmeasured.0).zip(*target);
        let is_sure_miss = at_best.is_some_and(|(value, target)| Verdict::of(value, target).is_miss());
        let verdict = verdict.filter(|verdict| self.unmeasured.0 == 0 || verdict.is_miss() && is_sure_miss);
        let missed_target = target.filter(|_| verdict.is_some_and(Verdict::is_miss));
        let (cause, evidence) = missed_target.map(|target| cause::find(&self.analysis, &metric.name, target)).unzip();
        let [min, p1, p10, p50, p90, p99, max] = [100.0, 99.0, 90.0, 50.0, 10.0, 1.0, 0.0].map(|p| samples.held_in(p));
        Rate {
            metric: metric.name.clone(),
            unit: metric.unit.clone(),
            target: *target,
            window_ns: self.window_ns(),
            samples: samples.len(),
            unmeasured: self.unmeasured.0,
            mean: samples.mean(),
            min,
            p1,
            p10,
            p50,
            p90,
            p99,
            max,
            guarantee,
            verdict,
            cause,
            evidence,
            missed: target.map(|_| self.misses.so_far()),
            notes: self.notes(),
            bins: samples.bins(),
            series: samples.series.clone(),
        }
    }

    /// The requested window length, or the actual mean length if the intervals did not allow that.
    fn window_ns(&self) -> u64 {
        let asked_ns = self.goal.window_ns;
        self.samples.mean_window_ns().filter(|mean_ns| mean_ns.abs_diff(asked_ns) > asked_ns / 4).unwrap_or(asked_ns)
    }

    fn notes(&self) -> Vec<String> {
        let (Goal { metric: Metric { name, .. }, target, .. }, (unmeasured, reason)) = (&self.goal, &self.unmeasured);
        let step = target.map_or(0.0, |target| 1e9 / (target * self.window_ns() as f64));
        let notes = [
            (*unmeasured > 0).then(|| format!("{unmeasured} windows have no {name}: {reason}.")),
            self.is_estimated.then(|| format!("The counts of {name} are estimates, and so are these rates.")),
            (self.window_ns() != self.goal.window_ns)
                .then(|| "Snapshots were too far apart for the window that was asked for.".into()),
            (step > 1.0 - Verdict::MET).then(|| {
                format!("One count is {:.0}% of a window's target; use a longer --rate-window.", 100.0 * step)
            }),
        ];
        notes.into_iter().flatten().collect()
    }
}
