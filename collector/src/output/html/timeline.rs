//! Keeps the totals over time. Neighbouring points are merged as the time line grows, so its size is bounded.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use slicestat_common::record::Sum;

use crate::model::{By, Granularity, Interval, Stats, TaskIdentity};
use crate::output::table::display_name;
use crate::report::{Figures, Label, Report, Reporter};

const MOST_POINTS: usize = 256;
/// The names that a point keeps. The work of the rest is only in its total.
const MOST_NAMES: usize = 24;

/// Time on a CPU and time waiting, by name. Tasks of one name go together, so that short-lived ones show.
type Loads = Vec<(String, [u64; 2])>;

#[derive(Default)]
pub struct Timeline {
    points: Vec<Point>,
    /// How long a point is to be. It doubles when there are too many.
    step_ns: u64,
    isolated_cpus: Vec<u32>,
    /// The length of the last interval.
    last_ns: u64,
}

struct Point {
    /// It has no entries: all its work is in its remainder.
    interval: Interval,
    loads: Loads,
}

/// A point with its figures worked out.
pub struct TimeStep<'a> {
    /// In measured time, from the start of the first.
    pub span_ns: [u64; 2],
    pub start: SystemTime,
    pub figures: Figures,
    pub loads: &'a Loads,
}

impl TimeStep<'_> {
    pub fn duration_ns(&self) -> f64 {
        (self.span_ns[1] - self.span_ns[0]).max(1) as f64
    }
}

impl Timeline {
    /// Intervals shorter than `step` are joined from the start.
    pub fn new(step: Duration, isolated_cpus: &[u32]) -> Self {
        Self { step_ns: step.as_nanos() as u64, isolated_cpus: isolated_cpus.into(), ..Self::default() }
    }

    pub fn push(&mut self, interval: &Interval, by: By) {
        let point = Point::of(interval, by, &self.isolated_cpus);
        // A very short interval, at the end or after a late snapshot, is too noisy to stand alone.
        let is_sliver = interval.duration_ns < std::mem::replace(&mut self.last_ns, interval.duration_ns) / 4;
        match self.points.last_mut() {
            Some(last) if is_sliver => last.extend(point),
            _ => self.place(point),
        }
        while self.points.len() > MOST_POINTS {
            let total_ns = self.points.iter().map(|point| point.interval.duration_ns).fold(0, u64::saturating_add);
            self.step_ns = (total_ns / self.points.len() as u64).max(self.step_ns).max(1).saturating_mul(2);
            std::mem::take(&mut self.points).into_iter().for_each(|point| self.place(point));
        }
    }

    fn place(&mut self, point: Point) {
        let middle_ns = point.interval.duration_ns / 2;
        match self.points.last_mut() {
            Some(last) if last.interval.duration_ns.saturating_add(middle_ns) < self.step_ns => last.extend(point),
            // Only a damaged recording has a duration that overflows.
            Some(last) if self.step_ns == u64::MAX => last.extend(point),
            _ => self.points.push(point),
        }
    }

    /// `report` is that of all the intervals.
    pub fn history(&self, reporter: &Reporter, report: &Report) -> Vec<TimeStep<'_>> {
        let mut end_ns = 0u64;
        let steps = self.points.iter().map(|Point { interval, loads }| {
            let start_ns = end_ns;
            end_ns = start_ns.saturating_add(interval.duration_ns);
            let figures = reporter.figures_of(report, interval, &interval.remainder, None);
            TimeStep { span_ns: [start_ns, end_ns], start: interval.start, figures, loads }
        });
        steps.collect()
    }
}

impl Point {
    fn of(whole: &Interval, by: By, isolated_cpus: &[u32]) -> Self {
        let load = |stats: &Stats| [stats.sums[Sum::CpuNs], stats.sums[Sum::WaitNs]];
        let loads = match by {
            By::Cpu => busiest(whole.cpus.iter().map(|(cpu, stats)| (Label::cpu(*cpu).name, load(stats)))),
            _ => busiest(whole.entries.values().filter_map(|entry| Some((name(&entry.task, by)?, load(&entry.stats))))),
        };
        let interval = Interval {
            duration_ns: whole.duration_ns,
            unhooked_ns: whole.unhooked_ns,
            counting: whole.counting,
            missing_events: whole.missing_events.clone(),
            remainder: if by == By::Cpu {
                crate::report::rollup::total_of_cpus(whole, isolated_cpus)
            } else {
                whole.total()
            },
            lost: whole.lost,
            incompleteness: whole.incompleteness,
            ..Interval::new(whole.start, Granularity::Cgroup)
        };
        Self { interval, loads }
    }

    fn extend(&mut self, next: Self) {
        self.interval.extend(next.interval);
        self.loads = busiest(self.loads.drain(..).chain(next.loads));
    }
}

fn name(task: &TaskIdentity, by: By) -> Option<std::borrow::Cow<'_, str>> {
    Some(match by {
        By::Thread => (*task.thread.as_ref()?.name).into(),
        By::ThreadName => task.thread.as_ref()?.group(task.process.as_ref()?).name.to_string().into(),
        By::Cgroup if task.cgroup.as_ref()?.pod.is_some() => display_name(&Label::of(task, Granularity::Cgroup)).into(),
        By::Cgroup => task.cgroup.as_ref()?.path.as_str().into(),
        _ => (*task.process.as_ref()?.name).into(),
    })
}

/// Adds up the loads of each name, and keeps the largest, in order.
pub fn busiest<N: Into<String> + Ord + std::hash::Hash>(loads: impl Iterator<Item = (N, [u64; 2])>) -> Loads {
    let mut totals = HashMap::<N, [u64; 2]>::new();
    for (name, [cpu_ns, wait_ns]) in loads.filter(|(_, load)| *load != [0; 2]) {
        let total = totals.entry(name).or_default();
        *total = [total[0].saturating_add(cpu_ns), total[1].saturating_add(wait_ns)];
    }
    let mut totals: Vec<_> = totals.into_iter().collect();
    let size = |[cpu_ns, wait_ns]: [u64; 2]| cpu_ns.saturating_add(wait_ns);
    totals.sort_unstable_by(|a, b| (size(b.1), &a.0).cmp(&(size(a.1), &b.0)));
    totals.into_iter().take(MOST_NAMES).map(|(name, load)| (name.into(), load)).collect()
}
