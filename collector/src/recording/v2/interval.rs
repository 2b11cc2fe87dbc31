//! Writes and reads all of an interval but its time.

use std::io;
use std::sync::LazyLock;

use super::codec::{Decoder, Encoder};
use super::explanation::ExplanationColumns;
use super::identities::{IdentityColumns, SeenCgroups};
use super::schema::{Column, Mapping, Schema};
use super::stats::StatsColumns;
use crate::model::{Counting, Culprit, Delay, Entry, EventCode, Granularity, Incompleteness, Interval, LossCounts};
use crate::recording::limits::TextCopies;
use crate::recording::record::Time;

/// Every column that this release knows.
pub struct Layout {
    pub schema: Schema,
    clock_ns: Column,
    unhooked_ns: Column,
    unsampled_switches: Column,
    counting: Column,
    entries: Column,
    lost: [Column; 3],
    incompleteness: [Column; 3],
    missing_events: [Column; 3],
    /// `config1`, and the PMU or zero.
    missing_event_details: [Column; 2],
    own_counts: [Column; 2],
    cpu: Column,
    delays: [Column; 2],
    between_unnamed_cgroups: Column,
    /// A row for each entry, then for each delay's victim, and for its culprit if that is a task.
    identities: IdentityColumns,
    /// A row for each entry, then for the remainder, then for each CPU.
    pub stats: StatsColumns,
    explanation: ExplanationColumns,
}

pub static LAYOUT: LazyLock<Layout> = LazyLock::new(|| {
    let mut schema = Schema::default();
    Layout {
        unhooked_ns: schema.required("interval", "unhooked_ns"),
        unsampled_switches: schema.optional("interval", "unsampled_switches"),
        clock_ns: schema.optional("interval", "clock_ns"),
        counting: schema.required("interval", "counting"),
        entries: schema.required("interval", "entries"),
        lost: ["lost_accounts", "lost_tasks", "lost_counter_reads"].map(|name| schema.required("interval", name)),
        incompleteness: ["marked_rows_incomplete", "every_row_incomplete", "totals_incomplete"]
            .map(|name| schema.required("interval", name)),
        missing_events: ["type", "config", "reason"].map(|name| schema.required("missing_events", name)),
        missing_event_details: ["config1", "pmu"].map(|name| schema.optional("missing_events", name)),
        own_counts: ["name", "count"].map(|name| schema.required("own_counts", name)),
        cpu: schema.required("cpus", "cpu"),
        delays: ["culprit", "wait_ns"].map(|name| schema.required("delays", name)),
        between_unnamed_cgroups: schema.optional("delays", "between_unnamed_cgroups"),
        identities: IdentityColumns::declare(&mut schema),
        stats: StatsColumns::declare(&mut schema),
        explanation: ExplanationColumns::declare(&mut schema),
        schema,
    }
});

static OWN_MAPPING: LazyLock<Mapping> =
    LazyLock::new(|| LAYOUT.schema.map(&LAYOUT.schema.names()).expect("a schema has its own columns"));

/// In the order of their numbers in a file.
const COUNTINGS: [Counting; 3] = [Counting::Off, Counting::Exact, Counting::Sampled];

/// `explains` must be as in the header, which otherwise lacks the sections of an explanation.
pub fn write_interval(interval: &Interval, explains: bool) -> io::Result<Vec<u8>> {
    // Listing every field makes a new one a compile error here, until it is stored.
    let Interval {
        start,
        duration_ns: _,
        granularity: _,
        explanation,
        members: _,
        clock_ns,
        unhooked_ns,
        unsampled_switches,
        counting,
        missing_events,
        entries,
        remainder,
        cpus,
        delays,
        own_counts,
        lost: LossCounts { accounts, tasks, counter_reads },
        incompleteness: Incompleteness { marked_rows, every_row, totals },
    } = interval;
    let (layout, mut out, mut cgroups) = (&*LAYOUT, Encoder::new(&OWN_MAPPING), SeenCgroups::default());
    out.number(layout.clock_ns, *clock_ns);
    out.number(layout.unhooked_ns, *unhooked_ns);
    out.number(layout.unsampled_switches, *unsampled_switches);
    out.number(layout.counting, COUNTINGS.iter().take_while(|known| *known != counting).count() as u64);
    out.number(layout.entries, entries.len() as u64);
    layout
        .lost
        .into_iter()
        .zip([accounts, tasks, counter_reads])
        .for_each(|(column, count)| out.number(column, *count));
    layout
        .incompleteness
        .into_iter()
        .zip([marked_rows, every_row, totals])
        .for_each(|(column, flag)| out.number(column, *flag));
    for (code, reason) in missing_events {
        let [kind_column, config_column, reason_column] = layout.missing_events;
        out.number(kind_column, code.kind as u32);
        out.number(config_column, code.config);
        out.text(reason_column, Some(reason));
        out.number(layout.missing_event_details[0], code.config1);
        out.number(layout.missing_event_details[1], code.pmu.unwrap_or(0));
    }
    for (name, count) in own_counts {
        out.text(layout.own_counts[0], Some(name));
        out.number(layout.own_counts[1], *count);
    }
    for Entry { task, stats } in entries.values() {
        layout.identities.write(task, &mut cgroups, &mut out);
        layout.stats.write(stats, &mut out);
    }
    layout.stats.write(remainder, &mut out);
    for (cpu, stats) in cpus {
        out.number(layout.cpu, *cpu);
        layout.stats.write(stats, &mut out);
    }
    for Delay { victim, culprit, wait_ns, is_between_unnamed_cgroups } in delays.values() {
        layout.identities.write(victim, &mut cgroups, &mut out);
        let kind: u8 = match culprit {
            Culprit::Task(task) => {
                layout.identities.write(task, &mut cgroups, &mut out);
                0
            }
            Culprit::OtherTenants | Culprit::Folded { .. } | Culprit::OwnThreads => 1,
            Culprit::Throttled => 2,
        };
        out.number(layout.delays[0], kind);
        out.number(layout.delays[1], *wait_ns);
        out.number(layout.between_unnamed_cgroups, *is_between_unnamed_cgroups);
    }
    if explains {
        layout.explanation.write(explanation, *start, &mut out);
    }
    out.finish(&OWN_MAPPING)
}

/// None if the bytes are invalid.
pub fn read_interval(bytes: &[u8], mapping: &Mapping, time: Time, granularity: Granularity) -> Option<Interval> {
    let (layout, mut from) = (&*LAYOUT, Decoder::new(bytes, mapping)?);
    let [accounts, tasks, counter_reads] = layout.lost.map(|column| from.number(column));
    let [marked_rows, every_row, totals] = layout.incompleteness.map(|column| from.number(column));
    let mut interval = Interval {
        duration_ns: time.duration_ns,
        clock_ns: from.number(layout.clock_ns)?,
        unhooked_ns: from.number(layout.unhooked_ns)?,
        unsampled_switches: from.number(layout.unsampled_switches)?,
        counting: *COUNTINGS.get(from.number::<usize>(layout.counting)?)?,
        lost: LossCounts { accounts: accounts?, tasks: tasks?, counter_reads: counter_reads? },
        incompleteness: Incompleteness { marked_rows: marked_rows?, every_row: every_row?, totals: totals? },
        explanation: layout.explanation.read(time, &mut from)?,
        ..Interval::new(time.start(), granularity)
    };
    let mut copies = TextCopies::default();
    let ([kind, config, reason], [config1, pmu]) = (layout.missing_events, layout.missing_event_details);
    while from.has_more(kind) {
        let code = EventCode {
            config1: from.number(config1)?,
            pmu: Some(from.number(pmu)?).filter(|&perf_type| perf_type != 0),
            ..EventCode::from_attr(from.number(kind)?, from.number(config)?)?
        };
        interval.missing_events.insert(code, copies.copy(from.text(reason)?.as_deref())??);
    }
    let [name, count] = layout.own_counts;
    while from.has_more(name) {
        interval.own_counts.insert(copies.copy(from.text(name)?.as_deref())??, from.number(count)?);
    }
    let cgroups = layout.identities.read_cgroups(&mut from)?;
    let entries: usize = from.number(layout.entries)?;
    interval.entries.reserve(entries.min(1 << 12));
    for _ in 0..entries {
        interval.add_stats(layout.identities.read(&cgroups, &mut from)?, layout.stats.read(&mut from)?);
    }
    interval.remainder = layout.stats.read(&mut from)?;
    while from.has_more(layout.cpu) {
        interval.cpus.insert(from.number(layout.cpu)?, layout.stats.read(&mut from)?);
    }
    let [kind, wait_ns] = layout.delays;
    while from.has_more(kind) {
        let victim = layout.identities.read(&cgroups, &mut from)?;
        let culprit = match from.number::<u8>(kind)? {
            0 => Culprit::Task(layout.identities.read(&cgroups, &mut from)?),
            1 => Culprit::OtherTenants,
            2 => Culprit::Throttled,
            _ => return None,
        };
        let is_between_unnamed_cgroups = from.number(layout.between_unnamed_cgroups)?;
        interval.add_delay(Delay { victim, culprit, wait_ns: from.number(wait_ns)?, is_between_unnamed_cgroups });
    }
    Some(interval)
}
