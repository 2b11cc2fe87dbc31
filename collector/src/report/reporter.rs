//! Rolls an interval up, evaluates the metrics on each row's sums, sorts and folds.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use slicestat_common::record::Sum;

use super::evaluator::Evaluator;
use super::rollup::{self, Summed};
use super::{
    DelayRow, Explained, Figures, Label, ProcessDetails, Report, Row, TimeShares, delays, names, notes, probes,
};
use crate::collect::{MetricEvents, Options};
use crate::error::{Result, refuse};
use crate::formula::Metric;
use crate::model::{
    By, Counting, Granularity, HistogramKind, Input, InputKind, Interval, Members, Need, Quantity, Rows, ScopeKind,
    Setup, Stats, TaskIdentity, Value,
};

/// What a report is to show.
#[derive(Clone, Debug)]
pub struct View {
    pub by: By,
    pub metrics: Vec<Metric>,
    /// The name of one of the metrics. Rows go from its largest value down.
    pub sort: String,
    /// Rows after these are folded into one.
    pub top: Option<usize>,
}

impl View {
    /// What must be collected in order to show this.
    pub fn needs(&self) -> Options {
        Options {
            granularity: granularity(self.by, &self.metrics),
            per_cpu: self.by == By::Cpu,
            sleeps: self.metrics.iter().any(|metric| metric.needs(Need::Sleeps)),
            sleep_reasons: self.metrics.iter().any(|metric| metric.needs(Need::SleepReasons)),
            gc: self.metrics.iter().any(|metric| metric.needs(Need::Gc)),
            events: self
                .metrics
                .iter()
                .filter(|metric| !metric.events().is_empty())
                .map(|metric| MetricEvents { events: metric.events().into(), is_sum: metric.is_additive() })
                .collect(),
            needs_slices: self.metrics.iter().any(|metric| metric.needs(Need::ExactCounters)),
            ..Options::default()
        }
    }
}

/// How finely work must be told apart for these rows and metrics.
fn granularity(by: By, metrics: &[Metric]) -> Granularity {
    let has_threads = by.is_name() && metrics.iter().flat_map(Metric::quantities).any(counts_threads);
    if has_threads { Granularity::Thread } else { by.granularity() }
}

fn counts_threads(quantity: &Quantity) -> bool {
    quantity.name == "threads"
}

pub struct Reporter {
    pub setup: Setup,
    pub by: By,
    pub metrics: Arc<[Metric]>,
    names: Vec<Arc<str>>,
    sort: usize,
    pub top: Option<usize>,
    /// Whether a fork that only goes on to exec is part of the next program's row.
    pub joins_forks: bool,
}

/// The task or CPU of a row. Labels are built only for the rows that are shown.
enum Subject<'a> {
    Task(&'a TaskIdentity),
    Cpu(u32),
}

impl Reporter {
    pub fn new(setup: Setup, View { by, metrics, sort, top }: View) -> Result<Self> {
        if let (By::Cgroup, Some(reason)) = (by, setup.unavailable.get("cgroup")) {
            refuse!("cannot report by cgroup: {reason}");
        }
        if by == By::Cpu && !setup.per_cpu {
            refuse!("cannot report by CPU: work was not collected per CPU");
        }
        let Some(sort) = metrics.iter().position(|metric| metric.name == sort) else {
            refuse!("cannot sort by {sort}, which is a set; choose one of its metrics");
        };
        let names = metrics.iter().map(|metric| metric.name.as_str().into()).collect();
        Ok(Self { setup, by, metrics: metrics.into(), names, sort, top, joins_forks: false })
    }

    /// How finely its intervals must tell work apart.
    pub(super) fn granularity(&self) -> Granularity {
        granularity(self.by, &self.metrics)
    }

    /// The interval with its tasks merged by name, if that is what the rows are.
    pub fn grouped<'a>(&self, interval: &'a Interval) -> Cow<'a, Interval> {
        if self.by.is_name() { Cow::Owned(names::grouped(interval, self.by)) } else { Cow::Borrowed(interval) }
    }

    pub fn report(&self, interval: &Interval) -> Report {
        let outline = self.outline(interval);
        let rows = self.rows(&outline, interval).collect();
        Report { rows, delays: self.delays(interval).map(Iterator::collect), ..outline }
    }

    /// The rows that belong in an [outline](Self::outline), each made when it is asked for.
    pub fn rows<'a>(&'a self, outline: &'a Report, interval: &'a Interval) -> impl Iterator<Item = Row> {
        let rows: Box<dyn Iterator<Item = Row>> = match self.grouped(interval) {
            Cow::Borrowed(interval) => Box::new(self.rows_of(outline, interval)),
            Cow::Owned(grouped) => Box::new(Vec::from_iter(self.rows_of(outline, &grouped)).into_iter()),
        };
        rows
    }

    fn rows_of<'a>(&'a self, outline: &'a Report, interval: &'a Interval) -> impl Iterator<Item = Row> {
        let mut ranked = self.ranked(interval, &outline.unavailable);
        let folded = ranked.split_off(self.top.unwrap_or(usize::MAX).min(ranked.len()));
        let mut other = Stats::default();
        if self.by == By::Cpu {
            other = rollup::on_isolated_cpus(interval, &self.setup.isolated_cpus);
        } else {
            let is_rowless =
                |task: &TaskIdentity| task.process.is_some() && !rollup::has_row(task, self.by.granularity());
            interval.entries.values().filter(|entry| is_rowless(&entry.task)).for_each(|entry| other.add(&entry.stats));
            other.add(&interval.remainder);
        }
        let has_other = !folded.is_empty() || !other.is_idle();
        folded.iter().for_each(|(_, stats)| other.add(stats));
        other.members = names::members_of_rest(interval, other.members);
        let row = move |label, process, stats: &Stats| Row {
            label,
            process,
            figures: self.figures_of(outline, interval, stats, Some(self.by)),
        };
        let named = ranked.into_iter().map(move |(subject, stats)| match subject {
            Subject::Task(task) => {
                let process = task.process.as_ref().filter(|_| self.by == By::Process);
                let details = process.map(|process| ProcessDetails::of(&process.life, interval));
                row(Label::of(task, self.by.granularity()), details.unwrap_or_default(), &stats)
            }
            Subject::Cpu(cpu) => row(Label::cpu(cpu), ProcessDetails::default(), &stats),
        });
        named.chain(has_other.then(|| row(Label::other("(other)"), ProcessDetails::default(), &other)))
    }

    /// The delay rows for an outline, each made on demand. None if delays are not reported.
    pub fn delays<'a>(&self, interval: &'a Interval) -> Option<impl Iterator<Item = DelayRow> + use<'a>> {
        let are_known = self.setup.delays && !self.setup.unavailable.contains_key("delays");
        let (granularity, top) = (self.by.granularity(), self.top);
        are_known.then(|| -> Box<dyn Iterator<Item = DelayRow>> {
            match self.grouped(interval) {
                Cow::Borrowed(interval) => Box::new(delays::share_out(interval, granularity, top)),
                Cow::Owned(grouped) => {
                    Box::new(Vec::from_iter(delays::share_out(&grouped, granularity, top)).into_iter())
                }
            }
        })
    }

    /// The report without its rows and delays, which take many times the memory of the interval.
    pub fn outline(&self, interval: &Interval) -> Report {
        let unavailable = self.unavailable(interval);
        let total = if self.by == By::Cpu {
            rollup::total_of_cpus(interval, &self.setup.isolated_cpus)
        } else {
            self.grouped(interval).total()
        };
        let explanation = self.setup.explains.then(|| Explained::of(&interval.explanation, interval.duration_ns));
        let mut notes = notes::notes(&self.setup, interval, &total, self.by);
        notes.extend(explanation.iter().filter(|it| it.is_partial()).map(|_| notes::on_partial_trace(interval)));
        Report {
            host: self.setup.host.clone(),
            scope: self.setup.scope.clone(),
            by: self.by,
            counters: interval.counting,
            user_only: self.setup.user_only,
            start: interval.start,
            duration_ns: interval.duration_ns,
            command: None,
            exit_status: None,
            runs: None,
            total: self.figures(&self.evaluator(interval, &total, None), &unavailable),
            rows: Vec::new(),
            delays: None,
            explanation,
            has_lost_work: interval.incompleteness.is_any(),
            has_untimed_waits: total.sums[Sum::UntimedWaits] > 0,
            rate: None,
            lost: interval.lost,
            notes,
            metrics: self.metrics.clone(),
            known_metrics: None,
            unavailable,
        }
    }

    /// The figures of any part of the work of `report`, for a front end that shows a few rows of many.
    pub fn figures_of(&self, report: &Report, interval: &Interval, stats: &Stats, by: Option<By>) -> Figures {
        self.figures(&self.evaluator(interval, stats, by), &report.unavailable)
    }

    /// One metric's value, for sorting without computing all the figures.
    pub fn value_of(&self, metric: &Metric, interval: &Interval, stats: &Stats, by: By) -> Option<Value> {
        self.evaluator(interval, stats, Some(by)).value(metric).0
    }

    fn evaluator<'a>(&'a self, interval: &'a Interval, stats: &'a Stats, by: Option<By>) -> Evaluator<'a> {
        let mut evaluator = Evaluator::new(&self.setup, interval, stats, by);
        evaluator.is_whole_thread = by.is_none() && self.is_one_thread(interval);
        // By CPU, the total is the sum of the CPUs, which lacks the work in the remainder.
        evaluator.is_incomplete |= self.by == By::Cpu && interval.incompleteness.is_any();
        evaluator
    }

    /// Whether the interval is that of a command with one thread, all of whose work was counted.
    pub(super) fn is_one_thread(&self, interval: &Interval) -> bool {
        let tasks = interval.entries.values().filter(|entry| entry.task.process.is_some());
        let mut threads = tasks.map(|entry| entry.task.thread.as_ref().map(|thread| (thread.tid, thread.start_ns)));
        let whole = self.setup.scope.kind == ScopeKind::Command
            && self.setup.scope.cpus.is_empty()
            && interval.remainder.is_idle()
            && interval.members == Members::default();
        whole && threads.next().is_some_and(|first| first.is_some() && threads.all(|other| other == first))
    }

    /// The tasks of the rows, in the report's order.
    pub(super) fn order<'a>(&self, interval: &'a Interval) -> impl Iterator<Item = &'a TaskIdentity> + use<'a> {
        let ranked = self.ranked(interval, &self.unavailable(interval)).into_iter();
        ranked.filter_map(|(subject, _)| if let Subject::Task(task) = subject { Some(task) } else { None })
    }

    /// Sorts the rows. Ties are broken by identity, so that the order of the entries makes no difference.
    fn ranked<'a>(
        &self,
        interval: &'a Interval,
        unavailable: &BTreeMap<String, String>,
    ) -> Vec<(Subject<'a>, Summed<'a>)> {
        let rows: Vec<_> = match self.by {
            By::Cpu => interval.cpus.iter().map(|(cpu, stats)| (Subject::Cpu(*cpu), Summed::One(stats))).collect(),
            by => rollup::rows(interval, by.granularity())
                .into_values()
                .map(|(task, stats)| (Subject::Task(task), stats))
                .collect(),
        };
        let metric = Some(&self.metrics[self.sort]).filter(|metric| !unavailable.contains_key(&metric.name));
        let rank = |stats: &Stats| {
            let value =
                metric.and_then(|metric| Evaluator::new(&self.setup, interval, stats, Some(self.by)).value(metric).0);
            (value.map_or(f64::NEG_INFINITY, Value::as_f64), stats.sums[Sum::CpuNs])
        };
        let identity = |subject: &Subject| match *subject {
            Subject::Task(task) => (0, Some(rollup::row_key(task, self.by.granularity()))),
            Subject::Cpu(cpu) => (cpu, None),
        };
        let mut rows: Vec<_> = rows.into_iter().map(|row| (rank(&row.1), row)).collect();
        rows.sort_by(|(a_rank, a), (b_rank, b)| {
            b_rank
                .0
                .total_cmp(&a_rank.0)
                .then(b_rank.1.cmp(&a_rank.1))
                .then_with(|| identity(&a.0).cmp(&identity(&b.0)))
        });
        rows.into_iter().map(|(_, row)| row).collect()
    }

    fn figures(&self, evaluator: &Evaluator, unavailable: &BTreeMap<String, String>) -> Figures {
        let mut figures = Figures::default();
        figures.metrics.reserve(self.names.len());
        for (metric, name) in self.metrics.iter().zip(&self.names) {
            let is_available = !unavailable.contains_key(&metric.name);
            let (value, estimate) = if is_available { evaluator.value(metric) } else { (None, None) };
            figures.metrics.insert(name.clone(), value);
            if value.is_none() && is_available {
                let is_uncounted =
                    metric.quantities().any(|it| it.rows == Rows::Names && it.value(evaluator.stats, 0).is_none());
                let reason = evaluator.absence(metric).or(is_uncounted.then_some("these tasks were not told apart"));
                figures.unavailable.extend(reason.map(|reason| (name.clone(), reason.into())));
            }
            figures.estimated.extend(estimate.map(|estimate| (name.clone(), estimate)));
        }
        let kinds = self
            .histograms()
            .filter(|kind| !unavailable.contains_key(kind.name()))
            .filter(|kind| kind.needs() != Need::Gc || evaluator.gc_absence().is_none())
            .filter(|kind| kind.needs() != Need::SleepReasons || evaluator.by != Some(By::Cpu));
        figures.histograms = kinds.map(|kind| (kind.name(), evaluator.distribution(kind))).collect();
        if figures.histograms.contains_key(HistogramKind::SleepNs.name()) {
            figures.time = TimeShares::of(evaluator.stats, evaluator.interval.duration_ns);
        }
        figures
    }

    fn histograms(&self) -> impl Iterator<Item = HistogramKind> {
        let is_needed = |kind: &HistogramKind| self.metrics.iter().any(|metric| metric.needs(kind.needs()));
        HistogramKind::ALL.into_iter().filter(move |kind| !kind.is_optional() || is_needed(kind))
    }

    fn histogram_absence<'a>(&'a self, kind: HistogramKind, interval: &'a Interval) -> Option<&'a str> {
        match kind.needs() {
            Need::Gc => probes::gc_absence(&self.setup, interval),
            Need::ExactCounters => self.exact_counters_absence(interval),
            _ => None,
        }
        .or(self.setup.unavailable.get(kind.name()).map(String::as_str))
    }

    fn exact_counters_absence<'a>(&'a self, interval: &'a Interval) -> Option<&'a str> {
        let instructions = self.metrics.iter().find(|metric| metric.name == "instructions");
        instructions.and_then(|metric| self.absence(metric, interval)).or(match interval.counting {
            Counting::Sampled => Some("it needs a read at each switch; use --counters exact"),
            _ if !self.setup.plan.has_fixed_instructions() => {
                Some("no counter is free to count instructions all the time")
            }
            _ => None,
        })
    }

    /// Why a metric has no value in any row.
    pub fn absence<'a>(&'a self, metric: &'a Metric, interval: &'a Interval) -> Option<&'a str> {
        let missing = metric.events().iter().find_map(|event| interval.missing_events.get(&event.code));
        let planned = |code| self.setup.plan.events().any(|event| event.code == code);
        let of_input = |input: &Input| {
            let unmet = match (input.kind, input.needs()) {
                (InputKind::Statistic(histogram, _), _) => self.histogram_absence(histogram, interval),
                (InputKind::Custom, _) => probes::probe_absence(&self.setup, interval, &input.name),
                (InputKind::Quantity(quantity), _) if quantity.rows == Rows::Names && !self.by.is_name() => {
                    Some("it is counted for --by name and --by thread-name")
                }
                (InputKind::Quantity(quantity), _)
                    if counts_threads(quantity) && interval.granularity != Granularity::Thread =>
                {
                    Some("the recording was made by process")
                }
                (_, Need::Gc) => probes::gc_absence(&self.setup, interval),
                (_, Need::OneThread) if !self.is_one_thread(interval) => {
                    Some("it is defined for a command with one thread")
                }
                _ => None,
            };
            unmet.or(self.setup.unavailable.get(&input.name).map(String::as_str))
        };
        (metric.unsupported())
            .or(missing.map(String::as_str))
            .or(metric.events().iter().any(|event| !planned(event.code)).then_some("its events were not counted"))
            .or_else(|| metric.inputs().iter().find_map(of_input))
    }

    fn unavailable(&self, interval: &Interval) -> BTreeMap<String, String> {
        let metrics = self.metrics.iter().map(|metric| (metric.name.as_str(), self.absence(metric, interval)));
        let histograms = self.histograms().map(|kind| (kind.name(), self.histogram_absence(kind, interval)));
        let others = ["cgroup", "delays", "explanation"]
            .map(|name| (name, self.setup.unavailable.get(name).map(String::as_str)));
        metrics
            .chain(histograms)
            .chain(others)
            .filter_map(|(name, reason)| Some((name.into(), reason?.into())))
            .collect()
    }
}
