//! Ranks the culprits over all victims.
//!
//! `top` does this at every snapshot, so it builds labels for culprits only, and not for each pair.

use std::cmp::Reverse;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use slicestat_common::record::Sum;

use super::delays::{delay_granularity, label, relation};
use super::extrapolation::Observed;
use super::outsiders::Outsiders;
use super::rollup::{has_row, row_key};
use super::{Label, Relation, Report};
use crate::model::{Culprit, Delay, Entry, Granularity, HistogramKind, Interval, Key, Stats, TaskIdentity};

type Map<K, V> = IndexMap<K, V, RandomState>;

/// How many of the worst culprits keep even their smallest delays when a report is folded.
const WORST: usize = 4;

/// All the waiting of a report, by who caused it. It does not depend on `--top` or `--sort`.
pub struct Culprits {
    /// From the worst down. They add up to `waited_ns`, since `(unattributed)` is among them.
    pub ranked: Vec<Blame>,
    pub waited_ns: u64,
    /// Whether some victim's delays were scaled up, or some were folded.
    pub is_estimated: bool,
    /// Whether small delays were folded into `(other)`, so that a named culprit may lack some.
    pub has_folded: bool,
    /// The longest wait of one victim for another task.
    pub worst_pair: Option<Pair>,
    outsiders: Outsiders,
}

/// How long one culprit kept others waiting.
#[derive(Clone)]
pub struct Blame {
    pub culprit: Label,
    /// What it is to its victims, if it is the same to all of them.
    pub relation: Option<Relation>,
    pub wait_ns: u64,
}

pub struct Pair {
    pub victim: Label,
    pub culprit: Label,
    pub relation: Relation,
    pub wait_ns: u64,
    /// All of the victim's waiting, and its time on a CPU.
    pub victim_wait_ns: u64,
    pub victim_cpu_ns: u64,
}

/// What is needed of a victim's stats. Summing all of them, with their histograms, would double the cost.
#[derive(Default)]
struct Victim<'a> {
    task: Option<&'a TaskIdentity>,
    cpu_ns: u64,
    wait_ns: u64,
    sampled_wait_ns: u64,
    blamed_ns: u64,
}

impl Victim<'_> {
    fn add(&mut self, stats: &Stats) {
        add(&mut self.cpu_ns, stats.sums[Sum::CpuNs]);
        add(&mut self.wait_ns, stats.sums[Sum::WaitNs]);
        add(&mut self.sampled_wait_ns, stats.histogram(HistogramKind::WaitNs).sum);
    }

    fn observed(&self, interval: &Interval) -> Observed {
        let mut stats = Stats::default();
        stats.sums[Sum::WaitNs] = self.wait_ns;
        stats.histograms[HistogramKind::WaitNs as usize].sum = self.sampled_wait_ns;
        Observed::wait_time(interval, &stats, self.blamed_ns)
    }
}

/// The first has no key. It stands for all victims without a row, such as those that were folded.
fn victims(interval: &Interval, granularity: Granularity) -> Map<Option<Key>, Victim<'_>> {
    let mut victims = Map::<_, Victim>::default();
    victims.entry(None).or_default().add(&interval.remainder);
    for Entry { task, stats } in interval.entries.values() {
        let task = Some(task).filter(|task| has_row(task, granularity));
        let victim = victims.entry(task.map(|task| row_key(task, granularity))).or_default();
        victim.task = task;
        victim.add(stats);
    }
    victims
}

impl Culprits {
    pub fn of(report: &Report, interval: &Interval) -> Self {
        let granularity = delay_granularity(report.by.granularity());
        let mut victims = victims(interval, granularity);
        let mut culprits = Map::<_, Blame>::default();
        // By the indices of the victim and the culprit, and their relation.
        let mut pairs = Map::with_capacity_and_hasher(interval.delays.len(), RandomState::default());
        for delay in interval.delays.values() {
            let victim = row_key(&delay.victim, granularity);
            let culprit = delay.culprit.map(|task| row_key(task, granularity));
            // The tasks of a group can be each other's culprits.
            let is_own = matches!(&culprit, Culprit::Task(key) if *key == victim && !delay.victim.is_group());
            let (culprit, is_own) =
                if culprit == Culprit::OwnThreads { (Culprit::Task(victim.clone()), true) } else { (culprit, is_own) };
            let relation = relation(delay, is_own && granularity == Granularity::Process);
            let is_other_task =
                matches!(&culprit, Culprit::Task(key) if *key != victim) || culprit == Culprit::OtherTenants;
            let (victim, slot) = (victims.get_index_of(&Some(victim)).unwrap_or(0), culprits.entry(culprit));
            let (pair_ns, _) = pairs.entry((victim, slot.index(), relation)).or_insert((0, is_other_task));
            add(pair_ns, delay.wait_ns);
            add(&mut victims[victim].blamed_ns, delay.wait_ns);
            let blame = slot.or_insert_with(|| Blame {
                culprit: label(delay, granularity),
                relation: Some(relation),
                wait_ns: 0,
            });
            blame.relation = blame.relation.filter(|earlier| *earlier == relation);
        }

        let observed: Vec<_> = victims.values().map(|victim| victim.observed(interval)).collect();
        for (&(victim, culprit, _), (wait_ns, _)) in &mut pairs {
            *wait_ns = observed[victim].scale((*wait_ns).into()).unwrap_or(0);
            add(&mut culprits[culprit].wait_ns, *wait_ns);
        }
        let named = pairs
            .iter()
            .filter(|&(&(victim, ..), &(wait_ns, is_other_task))| victim > 0 && wait_ns > 0 && is_other_task);
        // Ties are broken by identity, so that the order of the delays makes no difference.
        let worst = named.max_by_key(|&(&(victim, culprit, _), &(wait_ns, _))| {
            (wait_ns, victims.get_index(victim).map(|(key, _)| key), &culprits[culprit].culprit)
        });
        let worst_pair = worst.and_then(|(&(victim, culprit, relation), &(wait_ns, _))| {
            Some(Pair {
                victim: Label::of(victims[victim].task?, granularity),
                culprit: culprits[culprit].culprit.clone(),
                relation,
                wait_ns,
                victim_wait_ns: victims[victim].wait_ns,
                victim_cpu_ns: victims[victim].cpu_ns,
            })
        });

        let waited_ns = victims.values().map(|victim| victim.wait_ns).fold(0, u64::saturating_add);
        let has_folded = culprits.keys().any(|culprit| matches!(culprit, Culprit::Folded { .. }));
        Self {
            ranked: ranked(culprits.into_values().collect(), waited_ns),
            waited_ns,
            has_folded,
            is_estimated: has_folded || pairs.keys().any(|&(victim, ..)| observed[victim].coverage().is_some()),
            worst_pair,
            outsiders: Outsiders::of(report, interval, granularity),
        }
    }

    /// Whether a culprit is no part of the measured command. None in other scopes, and where that is not known.
    pub fn is_outsider(&self, culprit: &Label) -> Option<bool> {
        self.outsiders.has(culprit)
    }

    /// The waiting that outsiders are known to have caused, or the command's own tasks.
    pub fn caused_by(&self, outsiders: bool) -> u64 {
        let theirs = self.ranked.iter().filter(|blame| self.is_outsider(&blame.culprit) == Some(outsiders));
        theirs.map(|blame| blame.wait_ns).fold(0, u64::saturating_add)
    }

    /// The waiting for tasks that are known to be neither.
    pub fn caused_by_either(&self) -> u64 {
        let is_task = |blame: &&Blame| blame.relation.is_none_or(Relation::is_task);
        let unknown = self.ranked.iter().filter(is_task).filter(|blame| self.is_outsider(&blame.culprit).is_none());
        unknown.map(|blame| blame.wait_ns).fold(0, u64::saturating_add)
    }
}

impl Relation {
    /// Whether the culprit is a task, rather than a limit or nobody.
    pub(crate) fn is_task(self) -> bool {
        !matches!(self, Self::Throttled | Self::Unattributed)
    }
}

/// The culprits that caused the most waiting in all. A noisy neighbour may have done so in thousands of small delays.
pub(super) fn worst<'a>(delays: impl Iterator<Item = &'a Delay>, granularity: Granularity) -> Vec<Key> {
    let mut totals_ns = Map::<_, u64>::default();
    for delay in delays {
        if let Culprit::Task(task) = &delay.culprit {
            add(totals_ns.entry(row_key(task, granularity)).or_default(), delay.wait_ns);
        }
    }
    totals_ns.sort_by_key(|_, total_ns| Reverse(*total_ns));
    totals_ns.into_keys().take(WORST).collect()
}

fn add(total: &mut u64, amount: u64) {
    *total = total.saturating_add(amount);
}

/// Adds the part of `waited_ns` that nobody is blamed for, and sorts.
fn ranked(mut blames: Vec<Blame>, waited_ns: u64) -> Vec<Blame> {
    let wait_ns = blames.iter().map(|blame| blame.wait_ns).fold(waited_ns, u64::saturating_sub);
    blames.push(Blame { culprit: Label::other("(unattributed)"), relation: Some(Relation::Unattributed), wait_ns });
    blames.retain(|blame| blame.wait_ns > 0);
    blames.sort_by(|a, b| (b.wait_ns, &a.culprit).cmp(&(a.wait_ns, &b.culprit)));
    blames
}
