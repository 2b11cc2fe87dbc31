//! The findings, a function for each. One that a terminal can show is a single sentence.

use slicestat_common::record::Sum;

use super::facts::{Facts, NOTABLE, name};
use super::{Finding, Kind, Tone};
use crate::model::{
    Field, Granularity, HistogramKind, IDLE_REASONS, OffCpu, Reason, ScopeKind, reason_metric, reason_phrase,
};
use crate::output::explanation::stall_sentence;
use crate::output::html::{TOP_DOWN, slots};
use crate::output::human::{self, percent};
use crate::output::table::culprit_is;
use crate::report::rate::Verdict;
use crate::report::{Blame, Culprits, Relation, RowKind, Runs};

/// A stall of this length is flagged.
const NOTABLE_STALL_NS: u64 = 50_000_000;

/// Findings of one tone are listed in this order.
pub const RULES: &[fn(&Facts) -> Option<Finding>] =
    &[exit_status, outliers, rate, stall, throttling, waiting, culprit, sleep, steal, collections, top_down, cpu];

fn exit_status(facts: &Facts) -> Option<Finding> {
    let status = facts.report.exit_status.filter(|status| *status != 0)?;
    let headline = format!("The command ended with exit status {status}.");
    Some(Finding { kind: Kind::ExitStatus, tone: Tone::Bad, headline, rest: String::new() })
}

fn outliers(facts: &Facts) -> Option<Finding> {
    let Runs { count, outliers, .. } = facts.report.runs.as_ref().filter(|runs| !runs.outliers.runs.is_empty())?;
    let (headline, rest) = match (outliers.first_run_ratio, outliers.runs.len()) {
        (Some(ratio), _) => (
            format!("The first run took {ratio:.1} times as long as the median"),
            ", as with a cold cache; --warmup-runs 1 leaves it out, and --prepare can make every run cold.",
        ),
        (None, far) => (
            format!("{far} of {count} runs lay far from the others"),
            ", as on a busy machine, so the median says more than the mean.",
        ),
    };
    Some(Finding { kind: Kind::Outliers, tone: Tone::Warning, headline, rest: rest.into() })
}

fn rate(facts: &Facts) -> Option<Finding> {
    let rate = facts.report.rate.as_ref()?;
    let (tone, outcome) = match rate.verdict {
        Some(Verdict::Met) => (Tone::Good, "met its target"),
        Some(Verdict::Bottleneck | Verdict::Severe) => (Tone::Bad, "missed its target"),
        Some(Verdict::TooShort) | None => (Tone::Warning, "could not be judged"),
    };
    let verdict = crate::output::rate::verdict(rate)?;
    let evidence = rate.evidence.as_ref().map(|found| format!(" {}", found.summary)).unwrap_or_default();
    let headline = format!("The rate of {} {outcome}.", rate.metric);
    Some(Finding { kind: Kind::Rate, tone, headline, rest: format!(" {verdict}{evidence}") })
}

fn stall(facts: &Facts) -> Option<Finding> {
    let stall = facts.report.explanation.as_ref()?.stalls.first()?;
    let tone = if stall.time_ns >= NOTABLE_STALL_NS { Tone::Warning } else { Tone::Fact };
    let (headline, rest) = stall_sentence(stall);
    Some(Finding { kind: Kind::Stall, tone, headline: human::printable(&headline), rest: human::printable(&rest) })
}

fn throttling(facts: &Facts) -> Option<Finding> {
    let headline = format!("CPU limits held cgroups back for {}", facts.time("throttled_ns")?);
    let rest = format!(
        ", summed over CPUs and counted as waiting{}.",
        facts.largest_part_by(Granularity::Cgroup, Field::ThrottledNs)
    );
    Some(Finding { kind: Kind::Throttling, tone: Tone::Warning, headline, rest })
}

fn waiting(facts: &Facts) -> Option<Finding> {
    let wait_ns = facts.total("wait_ns")?;
    let runnable_ns = wait_ns + facts.total("cpu_ns").unwrap_or(0.0);
    let (tone, mark) = (facts.tone(wait_ns, runnable_ns), facts.mark("wait_ns"));
    let headline =
        format!("Tasks spent {mark}{} of their runnable time waiting for a CPU", percent(wait_ns / runnable_ns));
    let part = facts.culprits.and_then(|culprits| cause_of_waiting(facts, culprits));
    let part = part.unwrap_or_else(|| facts.largest_part(Field::Task(Sum::WaitNs)));
    let may_ask = facts.culprits.is_none() && facts.report.unavailable("delays").is_none();
    let is_throttled = facts.total("throttled_ns").is_some_and(|throttled_ns| throttled_ns > wait_ns / 2.0);
    let hint =
        if tone == Tone::Warning && may_ask && !is_throttled { "; collect with --delays to see for whom" } else { "" };
    Some(Finding {
        kind: Kind::Waiting,
        tone,
        headline,
        rest: format!(": {} in all{part}{hint}.", facts.time("wait_ns")?),
    })
}

/// For a command, the shares of its own tasks and of outsiders. Otherwise the worst culprit, if its share is notable.
fn cause_of_waiting(facts: &Facts, culprits: &Culprits) -> Option<String> {
    let share = |wait_ns: u64| wait_ns as f64 / culprits.waited_ns as f64;
    let shown = |wait_ns| format!("{}{}", if culprits.is_estimated { "~" } else { "" }, percent(share(wait_ns)));
    let [own_ns, outside_ns] = [false, true].map(|outsiders| culprits.caused_by(outsiders));
    let has_sides = facts.report.scope.kind == ScopeKind::Command && share(culprits.caused_by_either()) < 0.005;
    if has_sides && share(own_ns.saturating_add(outside_ns)) >= 0.5 {
        let [own, outside] = [own_ns, outside_ns].map(shown);
        return Some(format!(", {own} of it for the command's own tasks and {outside} for outsiders"));
    }
    let is_named = |blame: &&Blame| blame.relation != Some(Relation::Unattributed) && blame.culprit.name != "(other)";
    let worst = culprits.ranked.iter().find(is_named).filter(|worst| share(worst.wait_ns) >= NOTABLE)?;
    let whom = match worst.relation {
        Some(Relation::Throttled) => "under a CPU limit".into(),
        Some(Relation::SameProcess) => format!("among the threads of {}", name(&worst.culprit)),
        Some(Relation::SameCgroup) if worst.culprit.kind == RowKind::Cgroup => {
            format!("within {}", name(&worst.culprit))
        }
        _ => format!("for {}", name(&worst.culprit)),
    };
    Some(format!(", {} of it {whom}", shown(worst.wait_ns)))
}

fn culprit(facts: &Facts) -> Option<Finding> {
    let culprits = facts.culprits?;
    let pair = culprits.worst_pair.as_ref()?;
    let [wait_ns, waited_ns, cpu_ns] = [pair.wait_ns, pair.victim_wait_ns, pair.victim_cpu_ns].map(|ns| ns as f64);
    let [victim, culprit] = [&pair.victim, &pair.culprit].map(name);
    let mark = if culprits.is_estimated { "~" } else { "" };
    let whose = culprit_is(pair.relation, culprits.is_outsider(&pair.culprit))?;
    Some(Finding {
        kind: Kind::Culprit,
        tone: facts.tone(wait_ns, waited_ns + cpu_ns),
        headline: format!("{victim} waited {mark}{} for {culprit}", human::duration(wait_ns)),
        rest: format!(": {mark}{} of its waiting, for {whose}.", percent(wait_ns / waited_ns)),
    })
}

/// The largest sleep that cannot be idleness. For the other reasons, a stalled thread and an idle one sleep alike.
fn sleep(facts: &Facts) -> Option<Finding> {
    // Somewhere on a host, a process is often left stopped on purpose.
    let is_host = matches!(facts.report.scope.kind, ScopeKind::Host | ScopeKind::PidNamespace);
    let is_blocked = |reason: &Reason| !(IDLE_REASONS.contains(reason) || is_host && *reason == Reason::Stopped);
    let times =
        Reason::ALL.into_iter().filter(is_blocked).filter_map(|it| Some((it, facts.total(&reason_metric(it))?)));
    let (reason, time_ns) = times.max_by(|a, b| a.1.total_cmp(&b.1))?;
    let runnable_ns = ["cpu_ns", "wait_ns"].map(|name| facts.total(name).unwrap_or(0.0)).iter().sum::<f64>();
    Some(Finding {
        kind: Kind::Sleep,
        tone: facts.tone(time_ns, time_ns + runnable_ns),
        headline: format!("Threads slept {} for {}", reason_phrase(reason), facts.time(&reason_metric(reason))?),
        rest: format!(" in all{}.", facts.largest_part(Field::OffCpu(OffCpu::Asleep(reason)))),
    })
}

fn steal(facts: &Facts) -> Option<Finding> {
    let steal_ns = facts.total("steal_ns")?;
    let whole_ns = steal_ns + facts.total("cpu_ns").unwrap_or(0.0);
    let headline = format!("The hypervisor stole {} from running tasks", facts.time("steal_ns")?);
    let rest = format!(": {}{} of their time on a CPU.", facts.mark("steal_ns"), percent(steal_ns / whole_ns));
    (facts.tone(steal_ns, whole_ns) == Tone::Warning).then_some(Finding {
        kind: Kind::Steal,
        tone: Tone::Warning,
        headline,
        rest,
    })
}

/// `gc_count` is of collections, and in Go each has two pauses. The histogram has a sample for each pause.
fn collections(facts: &Facts) -> Option<Finding> {
    let headline = format!("Garbage collection took {}", facts.time("gc_ns")?);
    let pauses = facts.report.total.histograms.get(HistogramKind::GcPauseNs.name());
    let pauses = match pauses.filter(|_| !facts.report.has_lost_work).map_or(0, |pauses| pauses.count) {
        0 => String::new(),
        1 => format!(", in {}1 pause", facts.mark("gc_ns")),
        count => format!(", in {}{} pauses", facts.mark("gc_ns"), human::exact(count)),
    };
    let rest = format!("{pauses}{}.", facts.largest_part(Field::GcNs));
    Some(Finding { kind: Kind::Gc, tone: facts.tone(facts.total("gc_ns")?, 0.0), headline, rest })
}

fn top_down(facts: &Facts) -> Option<Finding> {
    let shares = slots(&facts.report.total)?;
    let (lost, (metric, name)) = shares.iter().zip(TOP_DOWN).skip(1).max_by(|a, b| a.0.total_cmp(b.0))?;
    let show = |metric, share| format!("{}{}", facts.mark(metric), percent(share));
    let headline = format!("{} of the pipeline's slots did useful work.", show("retiring", shares[0]));
    let rest = format!(" The largest loss is {name}, at {}.", show(metric, *lost));
    Some(Finding { kind: Kind::TopDown, tone: Tone::Fact, headline, rest })
}

fn cpu(facts: &Facts) -> Option<Finding> {
    let (report, finding) =
        (facts.report, |headline, rest| Finding { kind: Kind::Cpu, tone: Tone::Fact, headline, rest });
    let Some(cpu_ns) = facts.total("cpu_ns") else {
        return Some(finding("No time on a CPU was counted.".into(), String::new()));
    };
    let cpus = if report.scope.cpus.is_empty() { report.host.cpus as usize } else { report.scope.cpus.len() };
    let used = human::count(cpu_ns / report.duration_ns.max(1) as f64);
    Some(finding(
        format!("Tasks used {}{used} of {cpus} CPUs on average", facts.mark("cpu_ns")),
        format!(": {} of CPU time{}.", facts.time("cpu_ns")?, facts.largest_part(Field::Task(Sum::CpuNs))),
    ))
}
